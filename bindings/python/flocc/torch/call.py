"""One call of a process group: turns torch's arguments into arrays that flocc takes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

import flocc
from flocc.torch.work import Copies

OPS = {
    ReduceOp.SUM: flocc.Op.SUM,
    ReduceOp.AVG: flocc.Op.AVG,
    ReduceOp.PRODUCT: flocc.Op.PROD,
    ReduceOp.MIN: flocc.Op.MIN,
    ReduceOp.MAX: flocc.Op.MAX,
    ReduceOp.BAND: flocc.Op.BAND,
    ReduceOp.BOR: flocc.Op.BOR,
    ReduceOp.BXOR: flocc.Op.BXOR,
}


def single(tensors: Any) -> Tensor:
    if isinstance(tensors, Tensor):
        return tensors
    if len(tensors) != 1:
        raise flocc.UnsupportedError(f"flocc: a rank gives one tensor, not {len(tensors)}")
    return tensors[0]


def root_of(opts: Any) -> int:
    return 0 if opts is None else int(getattr(opts, "rootRank", opts))


def reduction_of(opts: Any) -> tuple[flocc.Op, Any]:
    """The operator, and the factor of a PREMUL_SUM."""
    if opts is None:
        return flocc.Op.SUM, None
    given = getattr(opts, "reduceOp", opts)
    kind = getattr(given, "op", given)
    if (op := OPS.get(kind)) is not None:
        return op, None
    if kind != ReduceOp.PREMUL_SUM:
        raise flocc.UnsupportedError(f"flocc: {kind} is not supported")
    return flocc.Op.SUM, given.__getstate__()[1]  # nothing else reveals the factor


def check_dense(tensor: Tensor) -> None:
    if tensor.layout is not torch.strided or not tensor.is_cpu:
        raise flocc.UnsupportedError(
            f"flocc: only dense CPU tensors are supported, not {tensor.layout} on {tensor.device}"
        )


def readable(tensor: Tensor, factor: Any = None) -> Tensor:
    """The tensor itself if flocc can read it where it lies, or else a copy."""
    check_dense(tensor)
    if factor is not None:
        if not (tensor.is_floating_point() or tensor.is_complex()):
            raise flocc.UnsupportedError(f"flocc: PREMUL_SUM has no meaning for {tensor.dtype}")
        return (tensor.detach() * factor).to(tensor.dtype).contiguous()
    if tensor.is_contiguous() and not tensor.is_neg() and not tensor.is_conj():
        return tensor
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def lengths(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.numel() for tensor in tensors]


def joined(blocks: Sequence[Tensor], factor: Any = None) -> Tensor:
    return torch.cat([readable(block, factor).detach().view(-1) for block in blocks])


class Call:
    __slots__ = ("blocking", "comm", "copies", "outputs", "parts", "refused")

    def __init__(self, comm: flocc.Communicator, blocking: bool) -> None:
        self.comm = comm
        self.blocking = blocking
        self.parts: list[Any] = []
        self.copies: Copies = []
        self.outputs: list[Tensor] = []
        self.refused = False  # by the library, which has then counted the call

    def run(self, operation: str, *arguments: Any) -> None:
        try:
            if self.blocking:
                getattr(self.comm, operation)(*arguments)
            else:
                self.parts.append(getattr(self.comm, "i" + operation)(*arguments))
        except Exception:
            self.refused = True
            raise

    def writable(self, tensor: Tensor) -> Tensor:
        """The tensor, or a copy that is written back to it at the end."""
        self.outputs.append(tensor)
        staged = readable(tensor)
        if staged is not tensor:
            self.copies.append((tensor, staged))
        return staged

    def blocks(self, tensors: Any) -> Sequence[Tensor]:
        """A tensor for each rank, from such a list or from a list that holds one."""
        if len(tensors) == 1 and not isinstance(tensors[0], Tensor):
            tensors = tensors[0]
        if len(tensors) != self.comm.size:
            raise flocc.ArgumentError(
                f"flocc: the list has {len(tensors)} tensors, for {self.comm.size} ranks"
            )
        if len({tensor.dtype for tensor in tensors}) > 1:
            raise flocc.ArgumentError("flocc: the tensors of the list differ in dtype")
        return list(tensors)

    def even_blocks(self, tensors: Any) -> Sequence[Tensor]:
        blocks = self.blocks(tensors)
        if len(set(lengths(blocks))) > 1:
            raise flocc.ArgumentError(f"flocc: the tensors differ in size: {lengths(blocks)}")
        return blocks

    def room_for(self, blocks: Sequence[Tensor]) -> Tensor:
        """One array that is dealt out to the blocks at the end."""
        for block in blocks:
            check_dense(block)
        counts = lengths(blocks)
        room = torch.empty(sum(counts), dtype=blocks[0].dtype, device="cpu")
        self.outputs += blocks
        self.copies += zip(blocks, room.split(counts), strict=True)
        return room

    def split_counts(self, tensor: Tensor, rows: Sequence[int]) -> list[int]:
        """The elements for each rank, from all_to_all_single's split sizes."""
        size = self.comm.size
        total = tensor.shape[0] if tensor.dim() else 1
        rows = rows or [total // size] * size
        if sum(rows) != total:
            raise flocc.ArgumentError(f"flocc: {total} rows cannot be split into {list(rows)}")
        return [count * tensor.shape[1:].numel() for count in rows]
