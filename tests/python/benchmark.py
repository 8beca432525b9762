"""flocc beside Gloo, in one run: torchrun --nproc-per-node 2 tests/python/benchmark.py

Each figure is the median of turns that alternate between the backends, on the slowest rank.
"""

import statistics
import time
import timeit
from functools import partial

import numpy as np
import torch
import torch.distributed as dist

import flocc
from transformer import Transformer, ddp, decoding, sharded_by_hand, tensor_parallel, training

TURNS, TURN_SECONDS = 5, 0.1
SIZES = [8, 1 << 10, 64 << 10, 1 << 20, 8 << 20, 64 << 20]


def show(line):
    if dist.get_rank() == 0:
        print(line, flush=True)


def seconds_each(step, repeats):
    dist.barrier()
    seconds = torch.tensor(timeit.timeit(step, number=repeats, timer=time.perf_counter))
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return seconds.item() / repeats


def compare(label, steps):
    for step in steps:
        seconds_each(step, 3)
    repeats = [max(2, int(TURN_SECONDS / seconds_each(step, 3))) for step in steps]
    turns = [list(map(seconds_each, steps, repeats)) for _ in range(TURNS)]
    ours, gloo = map(statistics.median, zip(*turns, strict=True))
    show(f"{label:44}{ours * 1e6:12.1f}{gloo * 1e6:12.1f}{gloo / ours:9.1f}x")


def overhead():
    """On one rank the C call does next to nothing, so the whole time bounds what Python adds."""
    with flocc.init(rank=0, size=1) as comm:
        for name, make in ("NumPy", np.zeros), ("torch", torch.zeros):
            names = {"comm": comm, "a": make(2), "b": make(2), "op": flocc.Op.MAX}
            for call in "comm.allreduce(a)", "comm.allreduce(a, b, op=op)":
                seconds = statistics.median(timeit.repeat(call, globals=names, number=20_000))
                show(f"{call + ', one rank, ' + name:44}{seconds / 20_000 * 1e6:12.2f}")


def main():
    dist.init_process_group("flocc")
    groups = dist.group.WORLD, dist.new_group(backend="gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    show(f"{f'{size} ranks, microseconds':44}{'flocc':>12}{'Gloo':>12}{'ratio':>10}")
    for nbytes in SIZES:
        values = torch.zeros(nbytes // 4)
        steps = [partial(dist.all_reduce, values, group=group) for group in groups]
        compare(f"all_reduce of {nbytes} bytes", steps)
    steps = [training(ddp(Transformer(256, 4), group), rank, size).__next__ for group in groups]
    compare("DDP step, 3.3M parameters", steps)
    for name, shard in ("DTensor", tensor_parallel), ("by hand", sharded_by_hand):
        steps = [decoding(shard(Transformer(256, 4), group), 1).__next__ for group in groups]
        compare(f"tensor-parallel decoding step, {name}", steps)
    overhead()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
