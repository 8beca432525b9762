"""Large blocking calls run on torch's intra-op threads."""

import mmap
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from flocc.torch import pool
from torch_ranks import equal, feature, run_group

PAGES = 2048
COUNT = PAGES * mmap.PAGESIZE // 4


def threads():
    return {int(name) for name in os.listdir("/proc/self/task")}


def page_faults(thread):
    return int(Path(f"/proc/self/task/{thread}/stat").read_text().rpartition(")")[2].split()[7])


def start_pool(size):
    """Returns the threads that it has gained."""
    torch.set_num_threads(size)
    before = threads()
    torch.ones(COUNT)
    return threads() - before


def shares_written_by(workers, async_op=False):
    """A thread takes a fault for each fresh page that it is the first to write."""
    memory = mmap.mmap(-1, PAGES * mmap.PAGESIZE, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    out = torch.frombuffer(memory, dtype=torch.uint8)
    mine = torch.frombuffer(bytearray(b"x" * (len(out) // dist.get_world_size())), dtype=out.dtype)
    before, existing = [page_faults(thread) for thread in workers], threads()
    if work := dist.all_gather_into_tensor(out, mine, async_op=async_op):
        work.wait()
    assert memory[:] == b"x" * len(out)
    assert async_op or threads() <= existing  # no second pool
    return [(page_faults(each) - was) / PAGES for each, was in zip(workers, before, strict=True)]


def pretend_three_cores_each():
    pool.cores_for = lambda *_: 3


@feature("Large blocking calls on torch's threads", size=2, before=pretend_three_cores_each)
def test_torchs_threads_do_the_work(rank):
    workers = start_pool(2)
    assert len(workers) == 1 and min(shares_written_by(workers)) > 0.2
    workers |= start_pool(3)
    assert len(workers) == 2 and min(shares_written_by(workers)) > 0.15

    assert max(shares_written_by(workers, async_op=True)) < 0.01
    with ThreadPoolExecutor() as other_thread:
        assert max(other_thread.submit(shares_written_by, workers).result()) < 0.01
    workers |= start_pool(4)  # more than its cores
    assert max(shares_written_by(workers)) < 0.01
    torch.set_num_threads(1)
    assert max(shares_written_by(workers)) < 0.01


def test_the_bits_do_not_depend_on_the_threads():
    def body(rank):
        torch.manual_seed(rank)
        for dtype in torch.float, torch.bfloat16:
            values = torch.randn(COUNT // 2 + 5).to(dtype)
            results = []
            for count in 1, 2, 1 + rank:
                torch.set_num_threads(count)
                dist.all_reduce(out := values.clone())
                results.append(out.view(torch.uint8))
            equal(results[1:], [results[0]] * 2)

    run_group(body, before=pretend_three_cores_each)


@pytest.mark.parametrize(("size", "lends"), [(1, True), (2, False)])
def test_ranks_on_two_cores_lend_only_what_they_have(size, lends):
    def body(rank):
        assert (shares_written_by(start_pool(2))[0] > 0.2) == lends

    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("this machine has one core")
    run_group(body, size, before=lambda: os.sched_setaffinity(0, cpus))


def test_the_cpus_of_threads_that_are_bound_count():
    def bind():
        workers.update(start_pool(2))
        for thread, cpu in zip([threading.get_native_id(), *workers], cpus, strict=True):
            os.sched_setaffinity(thread, [cpu])

    def body(rank):
        assert shares_written_by(workers)[0] > 0.2

    workers, cpus = set(), sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("this machine has one core")
    run_group(body, 1, before=bind)


def test_cores_are_divided_among_the_ranks_of_a_host():
    first, second = set(range(48)), set(range(48, 96))
    assert pool.cores_for(first, [first, second], 0) == 48
    assert pool.cores_for(first, [first] * 3, 0) == 16
    assert pool.cores_for(first, [first, first | second], 0) == 24
    assert pool.cores_for(first, [first, second], 9500) == 4
    assert pool.cores_for(first, [first] * 49, 0) == 0
