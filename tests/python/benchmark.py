"""flocc beside Gloo, in one run: torchrun --nproc-per-node 2 tests/python/benchmark.py [PART...]

Each figure is the median of turns that alternate between the candidates, on the slowest rank.
"""

import statistics
import sys
import time
import timeit
from functools import partial

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook

import flocc
from flocc.torch.version import HAS_PYTHON_BACKENDS
from flocc.torch.work import Finished
from transformer import Transformer, ddp, decoding, sharded_by_hand, tensor_parallel, training

SIZES = [8, 1 << 10, 64 << 10, 1 << 20, 8 << 20, 64 << 20]


class Nothing(torch._C._distributed_c10d.Backend if HAS_PYTHON_BACKENDS else dist.ProcessGroup):
    """What torch costs: a backend of flocc's base class, which only returns finished work."""

    supports_splitting = supports_coalescing = supports_shrinking = False
    options = property(lambda self: self.Options("nothing"))

    @classmethod
    def create(cls, store, rank, size, timeout):
        return cls(rank, size)

    def allreduce(self, tensors, opts):
        work = Finished()
        work.tensors = tensors
        return work

    def getBackendName(self):
        return type(self).__name__.lower()

    def setGroupName(self, name):
        pass

    def setGroupDesc(self, description):
        pass


class Minimal(Nothing):
    """Nothing, and a comm.allreduce, which costs more amid torch's code than in a loop of its own."""

    comm = None

    def allreduce(self, tensors, opts):
        self.comm.allreduce(tensors[0])
        work = Finished()
        work.tensors = tensors
        return work


def show(label, *columns):
    if dist.get_rank() == 0:
        print(f"{label:44}" + "".join(f"{column:>12}" for column in columns), flush=True)


def seconds_each(step, repeats):
    dist.barrier()
    seconds = torch.tensor(timeit.timeit(step, number=repeats, timer=time.perf_counter))
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return seconds.item() / repeats


def turns_of(steps, turns, turn_seconds):
    for step in steps:
        seconds_each(step, 3)
    repeats = [max(2, int(turn_seconds / seconds_each(step, 3))) for step in steps]
    return [list(map(seconds_each, steps, repeats)) for _ in range(turns)]


def microseconds(steps, turns=5, turn_seconds=0.1):
    return medians(turns_of(steps, turns, turn_seconds))


def medians(times):
    return [statistics.median(column) * 1e6 for column in zip(*times, strict=True)]


def compare(label, steps):
    ours, gloo = microseconds(steps)
    show(label, f"{ours:.1f}", f"{gloo:.1f}", f"{gloo / ours:.1f}x")


def collectives(groups):
    show(f"{dist.get_world_size()} ranks, microseconds", "flocc", "Gloo", "speed-up")
    for nbytes in SIZES:
        values = torch.zeros(nbytes // 4)
        steps = [partial(dist.all_reduce, values, group=group) for group in groups]
        compare(f"all_reduce of {nbytes} bytes", steps)

    def make_group(backend):
        group = dist.new_group(backend=backend)
        dist.barrier(group)
        dist.destroy_process_group(group)

    steps = [partial(make_group, backend) for backend in ("flocc", "gloo")]
    compare("new_group, a barrier, and its destruction", steps)


def models(groups):
    show("microseconds", "flocc", "Gloo", "speed-up", "none", "bound")
    for name, shard in ("DTensor", tensor_parallel), ("by hand", sharded_by_hand):
        steps = [decoding(shard(Transformer(256, 4), group), 1).__next__ for group in groups]
        compare(f"tensor-parallel decoding step, {name}", steps)
    replicas = [ddp(Transformer(256, 4), group) for group in (*groups, groups[0])]
    replicas[-1].register_comm_hook(None, noop_hook)
    steps = [training(each, dist.get_rank(), dist.get_world_size()).__next__ for each in replicas]
    ours, gloo, none = microseconds(steps, turns=15, turn_seconds=0.2)
    columns = (
        f"{ours:.0f}",
        f"{gloo:.0f}",
        f"{gloo / ours:.2f}x",
        f"{none:.0f}",
        f"{gloo / none:.2f}x",
    )
    show("DDP step, 3.3M parameters", *columns)


def overhead(groups):
    """What flocc adds to torch's own cost, beside a comm.allreduce on as many ranks."""
    for kind in Nothing, Minimal:
        name = kind.__name__.lower()
        dist.Backend.register_backend(name, kind.create, devices=["cpu"])
    values = torch.zeros(2)
    calls = {
        "blocking": lambda group: dist.all_reduce(values, group=group),
        "with wait": lambda group: dist.all_reduce(values, group=group, async_op=True).wait(),
        "with future": lambda group: (
            dist.all_reduce(values, group=group, async_op=True).get_future().wait()
        ),
    }
    backends = "flocc", "minimal", "nothing"
    show("all_reduce of 8 bytes, microseconds", *backends, "comm", "added/comm")
    with flocc.init() as world, world.create_group([world.rank]) as alone:
        for comm in alone, world:
            Minimal.comm = comm
            groups = [dist.new_subgroups(comm.size, backend=name)[0] for name in backends]
            for name, call in calls.items():
                steps = [partial(call, group) for group in groups]
                turns = turns_of([*steps, partial(comm.allreduce, values)], 101, 0.005)
                # Within each turn, since the machine's speed drifts by more than the difference.
                added = [(ours - nothing) / bare for ours, _, nothing, bare in turns]
                columns = [f"{value:.2f}" for value in (*medians(turns), statistics.median(added))]
                show(f"{name}, group of {comm.size}", *columns)


def main():
    parts = {part.__name__: part for part in (collectives, models, overhead)}
    if unknown := set(sys.argv[1:]) - set(parts):
        raise SystemExit(f"{', '.join(unknown)}: the parts are {', '.join(parts)}")
    dist.init_process_group("flocc")
    groups = dist.group.WORLD, dist.new_group(backend="gloo")
    show(f"torch {torch.__version__}")
    for name in sys.argv[1:] or parts:
        show("")
        parts[name](groups)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
