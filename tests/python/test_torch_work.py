"""When work ends, and what it has written by then."""

import os
import signal
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import flocc
from flocc._core import Mutex
from torch_ranks import RANKS, SIZE, data, equal, in_group, strided, total


@in_group
def test_work_advances_while_its_rank_does_something_else(rank):
    other, values = dist.new_group(), torch.ones(1 << 22)
    work = dist.all_reduce(values, async_op=True)
    if rank > 0:
        work.wait()
    dist.barrier(other)  # rank 0 gets past this only if its share was done meanwhile
    work.wait()
    assert (values == SIZE).all()

    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()

    called = threading.Event()
    time.sleep(0.1 * rank)
    dist.all_reduce(values, async_op=True).get_future().then(again).then(lambda _: called.set())
    assert called.wait(30) and (values == SIZE**3).all()

    dist.all_gather(out := [torch.empty(6, 2) for _ in RANKS], data(rank), async_op=True)
    dist.barrier()
    equal(out, [data(other) for other in RANKS])
    time.sleep(0.1 * rank)
    work = dist.all_reduce(values, async_op=True)
    assert rank == 0 or work.wait()  # rank 0 leaves without waiting


@in_group
def test_a_sparse_all_reduce_returns_before_the_other_ranks_call_it(rank):
    other = dist.new_group()
    twice, dense, once = data(rank).to_sparse(), data(rank), data(rank).to_sparse(1)
    if rank > 0:
        dist.barrier(other)
    works = [dist.all_reduce(each, async_op=rank < 2) for each in (twice, dense, twice, once)]
    if rank == 0:
        assert not any(work.is_completed() for work in works)
        dist.barrier(other)
    dist.barrier()
    equal([twice.to_dense(), dense, once.to_dense()], [SIZE * total(), total(), total()])


@in_group
def test_a_sparse_all_reduce_reports_a_dead_rank_and_an_abort(rank):
    values, aborted = data(rank).to_sparse(), dist.new_group()
    dist.all_reduce(values)
    if rank == 0:
        work = dist.all_reduce(values, group=aborted, async_op=True)
        aborted.abort()
        with pytest.raises(flocc.AbortedError):
            work.wait()
    dist.barrier()
    if rank == 1:
        os._exit(0)
    with pytest.raises(flocc.PeerLostError, match="rank 1 is lost"):
        dist.all_reduce(values, async_op=True).wait()


@in_group
def test_an_asynchronous_call_leaves_its_failure_and_its_timeout_to_the_wait(rank):
    options, group = dist.AllreduceOptions(), dist.new_group()
    options.timeout = timedelta(seconds=0.1)
    if rank == 0:
        work = group.allreduce([torch.ones(1)], options)
        with pytest.raises(flocc.TimedOutError, match="0.1 s"):
            work.wait()
    dist.barrier()
    if rank > 0:
        dist.all_reduce(torch.ones(1), group=group)

    pair = dist.new_group([0, 1])
    if rank < 2:
        time.sleep(0.2 * rank)  # so that rank 1 finds the mismatch within the call
        work = dist.all_reduce(torch.ones(1 + rank), group=pair, async_op=True)
        with pytest.raises(flocc.MismatchError):
            work.wait()


def start_staged_work(rank):
    """Work that nobody waits for, of each kind that passes through a copy: (output, expected)."""
    every = [data(other) for other in RANKS]
    time.sleep(0.02 * rank)
    dist.all_gather(gathered := [torch.zeros(6, 2) for _ in RANKS], data(rank), async_op=True)
    dist.gather(
        data(rank), rooted := [torch.zeros(6, 2) for _ in RANKS if rank == 0], async_op=True
    )
    swapped = [torch.zeros(2, 2) for _ in RANKS]
    dist.all_to_all(swapped, list(data(rank).chunk(SIZE)), async_op=True)
    dist.all_reduce(summed := strided(data(rank)), async_op=True)
    dist.broadcast(copied := strided(data(rank)), 2, async_op=True)
    return [gathered, rooted, swapped, summed, copied], [
        every,
        every if rank == 0 else [],
        [block.chunk(SIZE)[rank] for block in every],
        total(),
        every[2],
    ]


@in_group
def test_outputs_are_complete_once_a_later_collective_has_ended(rank):
    from flocc.torch import completion

    completion.SWEEP_SECONDS = 1  # so that it is not the sweep that completes them

    def polled(tensor):
        work = dist.all_reduce(tensor, async_op=True)
        while not work.is_completed():
            pass

    for later in [
        dist.all_reduce,
        lambda tensor: dist.reduce(tensor, 1),
        lambda tensor: dist.all_reduce(tensor, async_op=True).wait(),
        lambda tensor: dist.all_reduce(tensor, async_op=True).get_future().wait(),
        lambda tensor: dist.all_reduce(tensor.to_sparse(), async_op=True).wait(),
        lambda tensor: dist.all_reduce(tensor.to_sparse()),
        polled,
        lambda _: dist.barrier(),
        lambda _: dist.destroy_process_group(),
    ]:
        outputs, expected = start_staged_work(rank)
        later(torch.ones(1))
        equal(outputs, expected)


@in_group
def test_a_blocking_collective_reads_what_earlier_ones_wrote(rank):
    time.sleep(0.02 * rank)
    dist.all_gather(out := [torch.zeros(6, 2) for _ in RANKS], data(rank), async_op=True)
    dist.all_reduce(out[1])
    equal(out[1], SIZE * data(1))
    time.sleep(0.02 * rank)
    dist.all_reduce(values := data(rank), async_op=True)
    dist.all_reduce(values[:, 0])
    equal(values, total() * torch.tensor([SIZE, 1]))


@in_group
def test_outputs_become_complete_with_no_further_call(rank):
    outputs, expected = start_staged_work(rank)
    dist.irecv(received := strided(torch.zeros(6, 2)), (rank - 1) % SIZE)
    dist.send(data(rank), (rank + 1) % SIZE)
    deadline = time.monotonic() + 30
    while True:
        try:
            equal([outputs, received], [expected, data((rank - 1) % SIZE)])
            break
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def test_a_signal_ends_the_wait_for_another_threads_turn():
    mutex, held, done = Mutex(), threading.Event(), threading.Event()

    def hold():
        with mutex, mutex:
            held.set()
            done.wait(60)

    holder = threading.Thread(target=hold)
    holder.start()
    assert held.wait(60)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGUSR1]).start()
        with mutex:
            pass
    signal.signal(signal.SIGUSR1, before)
    assert holder.is_alive()
    done.set()
    with mutex:
        holder.join()


@in_group
def test_threads_take_turns_in_one_group(rank):
    def add(lay_out):
        for _ in range(100):
            dist.all_reduce(out := lay_out(torch.ones(2)))
            results.append(out.tolist())

    results = []
    threads = [threading.Thread(target=add, args=[way]) for way in (torch.clone, strided) * 2]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [[SIZE, SIZE]] * 400
