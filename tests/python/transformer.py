"""A small transformer over bytes, and ways to train and run it on several ranks."""

from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn import functional

TEXT = torch.tensor(list(Path("/usr/share/common-licenses/GPL-3").read_bytes()))
CONTEXT, BATCH, HEAD = 32, 8, 16


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        normal = functional.layer_norm(x, x.shape[-1:])
        heads = [
            layer(normal).unflatten(-1, (-1, HEAD)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        ]
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(functional.layer_norm(x, x.shape[-1:]))))


class Transformer(nn.Module):
    def __init__(self, width=64, depth=2):
        super().__init__()
        torch.manual_seed(0)
        self.bytes, self.places = nn.Embedding(256, width), nn.Embedding(CONTEXT, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)))
        self.head = nn.Linear(width, 256)

    def forward(self, text):
        return self.head(self.blocks(self.bytes(text) + self.places(torch.arange(text.shape[1]))))


def ddp(model, group=None):
    return nn.parallel.DistributedDataParallel(model, process_group=group)


def mesh_of(group):
    # DTensor's caches take meshes of the same ranks and names for one, whatever their backends.
    names = (str(dist.get_backend(group)),)
    return DeviceMesh.from_group(group or dist.group.WORLD, "cpu", mesh_dim_names=names)


def fsdp(model, group=None):
    mesh = mesh_of(group)
    for block in model.blocks:
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def tensor_parallel(model, group=None):
    plan = {name: ColwiseParallel() for name in ("query", "key", "value", "up")}
    plan |= {name: RowwiseParallel() for name in ("out", "down")}
    for block in model.blocks:
        parallelize_module(block, mesh_of(group), plan)
    return model


def sharded_by_hand(model, group=None):
    """Tensor parallelism as inference servers write it: plain tensors and blocking calls."""
    rank, size = dist.get_rank(group), dist.get_world_size(group)
    for block in model.blocks:
        for layer in block.query, block.key, block.value, block.up:
            layer.weight.data = layer.weight.data.chunk(size)[rank]
            layer.bias.data = layer.bias.data.chunk(size)[rank]
        for layer in block.out, block.down:
            layer.weight.data = layer.weight.data.chunk(size, 1)[rank].contiguous()
            layer.bias.data /= size
            layer.register_forward_hook(lambda _, __, output: dist.all_reduce(output, group=group))
    return model


def training(model, rank=0, size=1):
    """Yields each step's loss on this rank's share of the batch."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5, foreach=False)
    generator = torch.Generator().manual_seed(1)
    while True:
        starts = torch.randint(len(TEXT) - CONTEXT, (BATCH, 1), generator=generator)
        text = TEXT[starts.chunk(size)[rank] + torch.arange(CONTEXT + 1)]
        loss = functional.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


@torch.no_grad()
def decoding(model, window=CONTEXT):
    """Yields the likeliest next byte, again and again."""
    text = TEXT[None, 20 : 20 + window]
    while True:
        following = model(text)[:, -1:].argmax(-1)
        text = torch.cat([text[:, 1:], following], 1)
        yield following.item()
