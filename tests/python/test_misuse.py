"""Bad arguments, failures and misuse raise; none crashes or hangs."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flocc
from ranks import on_ranks, run_processes


def later(function, *arguments):
    threading.Timer(0.2, function, arguments).start()


@on_ranks(2)
def test_refused_arguments_leave_the_communicator_working(comm):
    ones = np.ones(4)
    with flocc.init(rank=0, size=1) as other:
        foreign = other.create_op("add", np.add, float)
    refused = {
        "send is not contiguous": lambda: comm.allreduce(np.ones(8)[::2]),
        "recv is not contiguous": lambda: comm.iallreduce(ones, np.ones((2, 2)).T),
        "read-only": lambda: comm.allreduce(b"1234"),
        "not an array": lambda: comm.allreduce([1.0]),
        "recv is not an array": lambda: comm.allgather(ones, None),
        "cannot be read": lambda: comm.allreduce(np.zeros(1, "M8[s]")),
        "send is f64, but recv is f32": lambda: comm.allreduce(ones, np.ones(4, "f4")),
        "recv has 4 elements, but the result has 8": lambda: comm.allgather(ones, np.ones(4)),
        "do not divide": lambda: comm.alltoall(np.ones(3)),
        "ends at element 8": lambda: comm.allgatherv(ones, np.ones(7), [4, 4]),
        "ends at element 9": lambda: comm.allgatherv(ones, np.ones(8), [4, 4], [0, 5]),
        "2 integers of 0 or more": lambda: comm.allgatherv(ones, np.ones(8), [4, -4]),
        "one for each rank": lambda: comm.allgatherv(ones, np.ones(8), [4]),
        "root 2": lambda: comm.broadcast(ones, 2),
        "32 bits": lambda: comm.broadcast(ones, 1 << 32),
        "overlap": lambda: comm.allreduce(ones[:3], ones[1:]),
        "256 is not an operator": lambda: comm.allreduce(ones, op=256),
        "same init": lambda: comm.allreduce(ones, op=foreign),
        "-1 bytes": lambda: comm.alloc(-1),
        "negative": lambda: comm.zeros((-1, -1)),
    }
    for words, call in refused.items():
        with pytest.raises(flocc.ArgumentError, match=words):
            call()
    for array, op in (ones, flocc.Op.BAND), (ones.astype(">f8"), 0), (ones.astype(object), 0):
        with pytest.raises(flocc.UnsupportedError):
            comm.allreduce(array, op=op)
    for call in comm.allreduce, lambda: comm.barrier(1), lambda: comm.scan(ones, root=0):
        with pytest.raises(TypeError):
            call()
    comm.allreduce(ones)
    assert (ones == 2).all()


@on_ranks(2)
def test_a_call_that_one_rank_refuses_does_not_pair_with_its_next(comm):
    if comm.rank == 1:
        with pytest.raises(flocc.ArgumentError):
            comm.allreduce(np.ones(8)[::2])
    with pytest.raises(flocc.MismatchError):
        comm.allreduce(np.ones(4))


@on_ranks(3, exit_codes=[0, -signal.SIGKILL, 0])
def test_survivors_shrink(comm):
    if comm.rank == 1:
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGKILL)
    request = comm.ibarrier()
    for look in request.wait, request.wait, request.test:
        with pytest.raises(flocc.PeerLostError, match="rank 1 is lost"):
            look()
    assert comm.lost_ranks() == [1]
    with comm.shrink() as rest:
        assert rest.allgather_object(comm.rank) == [0, 2]


@on_ranks(1)
def test_ctrl_c_ends_a_wait(comm):
    for wait in lambda c: c.recv(bytearray(1)), lambda c: c.irecv(bytearray(1)).wait():
        part = comm.split(0)
        with pytest.raises(KeyboardInterrupt):
            later(os.kill, os.getpid(), signal.SIGINT)
            wait(part)
        with pytest.raises(flocc.AbortedError, match="interrupted"):
            part.barrier()


def test_ctrl_c_ends_init():
    def body(rank, folder):
        with pytest.raises(KeyboardInterrupt):
            later(os.kill, os.getpid(), signal.SIGINT)
            flocc.init(rank=0, size=2, rendezvous=f"file://{folder}")

    run_processes(1, body)


def test_init_says_what_is_wrong(tmp_path):
    class Broken:
        def set(self, *arguments):
            raise KeyError("the store is down")

        get = set

    with pytest.raises(KeyError, match="is down"):
        flocc.init(rank=0, size=2, store=Broken())
    with pytest.raises(flocc.ConfigError, match="chunk_size"):
        flocc.init(settings={"shm.chunk_sise": 4096})
    with pytest.raises(flocc.TimedOutError, match="rank 1"):
        settings = {"runtime.timeout": "100ms"}
        flocc.init(rank=0, size=2, rendezvous=f"file://{tmp_path}", settings=settings)
    for made_by_hand in flocc.Communicator, flocc.Request, flocc.UserOp:
        with pytest.raises(TypeError):
            made_by_hand()


@on_ranks(1)
def test_closing_releases_those_who_wait(comm):
    part = comm.split(0)
    signal.signal(signal.SIGUSR1, lambda *_: part.close())
    later(os.kill, os.getpid(), signal.SIGUSR1)
    with pytest.raises(flocc.AbortedError):
        part.recv(bytearray(1))

    shared, unwatched = comm.irecv(bytearray(1)), comm.irecv(bytearray(1))
    with ThreadPoolExecutor(3) as pool:
        waits = [pool.submit(shared.wait), pool.submit(shared.wait)]
        waits.append(pool.submit(comm.recv, bytearray(1)))
        time.sleep(0.5)
        comm.close()
    assert all(isinstance(wait.exception(), flocc.AbortedError) for wait in waits)
    with pytest.raises(flocc.AbortedError):
        unwatched.wait()
    comm.close()
    with pytest.raises(flocc.ArgumentError, match="closed"):
        comm.barrier()


@on_ranks(2)
def test_two_threads_cannot_share_a_collective(comm):
    if comm.rank == 1:
        comm.recv(bytearray(1))
        return comm.barrier()

    def enter():
        try:
            comm.barrier()
        except flocc.ArgumentError as error:
            comm.send(b"!", 1)
            return str(error)

    with ThreadPoolExecutor(2) as pool:
        outcomes = [pool.submit(enter), pool.submit(enter)]
    assert sum("another thread" in str(outcome.result()) for outcome in outcomes) == 1


@on_ranks(1)
def test_a_dropped_request_keeps_its_array_until_it_ends(comm):
    room = np.zeros(1 << 20)
    alive = weakref.ref(room)
    comm.irecv(room, tag=1)
    comm.irecv(bytearray(1), tag=2)
    del room
    gc.collect()
    assert alive() is not None
    comm.send(np.ones(1 << 20), 0, tag=1)
    for _ in range(100):
        comm.ibarrier()
    assert alive() is None


@on_ranks(3)
def test_an_operator_that_raises_fails_the_call_on_every_rank(comm):
    op = comm.create_op("add", lambda a, b: comm.barrier() if comm.rank == 1 else a + b, float)
    expected = flocc.ArgumentError if comm.rank == 1 else flocc.AbortedError
    with pytest.raises(expected, match="must not call flocc|raised on another rank"):
        comm.allreduce(np.ones(1 << 18), op=op)
    comm.barrier()


ENDINGS = {
    "a daemon thread waits": "threading.Thread(target=wait, daemon=True).start(); time.sleep(0.2)",
    "requests are pending": "kept = comm.irecv(comm.alloc(8)); comm.irecv(bytearray(1))",
    "a child was forked": """
request, memory = comm.irecv(bytearray(1)), comm.alloc(8)
if os.fork() == 0:
    for call in comm.barrier, request.test:
        try:
            call()
            sys.exit("the child used the communicator")
        except flocc.Error:
            pass
    sys.exit()
assert os.wait()[1] == 0
comm.send(b"!", 0)
assert request.wait().elements == 1
""",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_interpreter_exits_cleanly(ending):
    start = """
import contextlib, os, sys, threading, time, flocc
comm = flocc.init(log=lambda *line: None, settings={"log.level": "debug"})
def wait():
    with contextlib.suppress(flocc.AbortedError):
        comm.recv(bytearray(1))
"""
    command = [sys.executable, "-Xdev", "-Wignore", "-c", start + ENDINGS[ending]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, "")
