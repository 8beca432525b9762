"""torch's collectives as flocc's. Each takes a Call, torch's options, and torch's arguments."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from flocc.torch.call import Call, joined, lengths, readable, reduction_of, root_of, single


def barrier(call: Call, opts: Any) -> None:
    call.run("barrier")


def broadcast(call: Call, opts: Any, tensors: Any) -> None:
    call.run("broadcast", call.writable(single(tensors)), root_of(opts))


def allreduce(call: Call, opts: Any, tensors: Any) -> None:
    op, factor = reduction_of(opts)
    recv = call.writable(single(tensors))
    if factor is None:
        call.run("allreduce", recv, None, op)
    else:
        call.run("allreduce", readable(recv, factor), recv, op)


def reduce(call: Call, opts: Any, tensors: Any) -> None:
    op, factor = reduction_of(opts)
    recv = call.writable(single(tensors))
    call.run("reduce", readable(recv, factor), recv, op, root_of(opts))


def allgather_tensor(call: Call, opts: Any, output: Tensor, tensor: Tensor) -> None:
    call.run("allgather", readable(tensor), call.writable(output))


def allgather(call: Call, opts: Any, outputs: Any, tensors: Any) -> None:
    blocks = call.blocks(outputs)
    call.run("allgatherv", readable(single(tensors)), call.room_for(blocks), lengths(blocks))


def reduce_scatter_tensor(call: Call, opts: Any, output: Tensor, tensor: Tensor) -> None:
    op, factor = reduction_of(opts)
    call.run("reduce_scatter", readable(tensor, factor), call.writable(output), op)


def reduce_scatter(call: Call, opts: Any, outputs: Any, tensors: Any) -> None:
    op, factor = reduction_of(opts)
    blocks = call.blocks(tensors)
    recv = call.writable(single(outputs))
    call.run("reduce_scatterv", joined(blocks, factor), recv, lengths(blocks), op)


def gather(call: Call, opts: Any, outputs: Any, tensors: Any) -> None:
    root = root_of(opts)
    recv = call.room_for(call.even_blocks(outputs)) if call.comm.rank == root else None
    call.run("gather", readable(single(tensors)), recv, root)


def scatter(call: Call, opts: Any, outputs: Any, tensors: Any) -> None:
    root = root_of(opts)
    send = joined(call.even_blocks(tensors)) if call.comm.rank == root else None
    call.run("scatter", send, call.writable(single(outputs)), root)


def alltoall(call: Call, opts: Any, outputs: Any, tensors: Any) -> None:
    sent, received = call.blocks(tensors), call.blocks(outputs)
    call.run("alltoallv", joined(sent), call.room_for(received), lengths(sent), lengths(received))


def alltoall_tensor(
    call: Call,
    opts: Any,
    output: Tensor,
    tensor: Tensor,
    output_rows: Sequence[int],
    input_rows: Sequence[int],
) -> None:
    counts = call.split_counts(tensor, input_rows), call.split_counts(output, output_rows)
    call.run("alltoallv", readable(tensor), call.writable(output), *counts)


def each(call: Call, opts: Any, collective: Any, *lists: Sequence[Any]) -> None:
    """A coalesced collective. Calls are so cheap that joining the tensors would cost more."""
    for arguments in list(zip(*lists, strict=True)):
        collective(call, opts, *arguments)
