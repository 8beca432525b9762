"""torch.distributed's calls on the backend "flocc", and tensors in the package's own calls."""

import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook

import flocc
from ranks import on_ranks, run_processes

SIZE = 3
RANKS = range(SIZE)


def in_group(function):
    def body(rank, folder):
        torch.set_num_threads(1)
        timeout = timedelta(seconds=30)
        dist.init_process_group("flocc", f"file://{folder}/store", timeout, SIZE, rank)
        function(rank)
        dist.destroy_process_group()

    return lambda: run_processes(SIZE, body)


def data(rank, *shape):
    generator = torch.Generator().manual_seed(rank)
    return torch.randint(0, 5, shape or (6, 2), generator=generator).float()


def equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def strided(tensor):
    return torch.stack([tensor, -tensor], -1)[..., 0]


def blocking(function, *args, **keywords):
    function(*args, **keywords)


def waiting(function, *args, **keywords):
    assert function(*args, **keywords, async_op=True).wait()


def polling(function, *args, **keywords):
    work = function(*args, **keywords, async_op=True)
    while not work.is_completed():
        time.sleep(0.001)


def by_future(function, *args, **keywords):
    function(*args, **keywords, async_op=True).get_future().wait()


def check_collectives(rank, call, lay_out):
    every = torch.stack([data(other) for other in RANKS])
    own = slice(2 * rank, 2 * rank + 2)

    def mine():
        return lay_out(every[rank])

    def room(*shape):
        return lay_out(torch.full(shape, -1.0))

    call(dist.barrier)
    call(dist.all_reduce, out := mine())
    equal(out, every.sum(0))
    call(dist.broadcast, out := mine(), 1)
    equal(out, every[1])
    call(dist.reduce, out := mine(), 2, ReduceOp.MAX)
    equal(out, every.amax(0) if rank == 2 else every[rank])
    call(dist.all_gather_into_tensor, out := room(18, 2), mine())
    equal(out, every.view(18, 2))
    call(dist.all_gather, out := [room(other, 2) for other in RANKS], mine()[:rank])
    equal(out, [every[other, :other] for other in RANKS])
    call(dist.reduce_scatter_tensor, out := room(2, 2), mine())
    equal(out, every.sum(0)[own])
    call(dist.reduce_scatter, out := room(rank + 1, 2), list(mine().split([1, 2, 3])))
    equal(out, every.sum(0).split([1, 2, 3])[rank])
    call(dist.gather, mine(), out := [room(6, 2) for _ in RANKS if rank == 1], 1)
    equal(out, list(every) if rank == 1 else [])
    call(dist.scatter, out := room(2, 2), list(mine().chunk(3)) if rank == 2 else None, 2)
    equal(out, every[2, own])
    call(dist.all_to_all_single, out := room(6, 2), mine())
    equal(out, every[:, own].reshape(6, 2))
    uneven = [block.split([1, 2, 3])[rank] for block in every]
    call(dist.all_to_all_single, out := room(3 * rank + 3, 2), mine(), [rank + 1] * 3, [1, 2, 3])
    equal(out, torch.cat(uneven))
    call(dist.all_to_all, out := [room(rank + 1, 2) for _ in RANKS], list(mine().split([1, 2, 3])))
    equal(out, uneven)


@in_group
def test_collectives(rank):
    assert dist.get_backend() == dist.group.WORLD.name() == "flocc"
    for call in blocking, waiting, polling, by_future:
        for lay_out in torch.clone, strided:
            check_collectives(rank, call, lay_out)


@in_group
def test_dtypes_and_operators(rank):
    a, b, c = every = torch.stack([data(other) for other in RANKS])
    integers = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
    floats = [torch.half, torch.bfloat16, torch.double, torch.float8_e4m3fn, torch.float8_e5m2]
    cases = [(dtype, ReduceOp.SUM, a + b + c) for dtype in [*integers, *floats, torch.cfloat]]
    cases += [
        (torch.float, ReduceOp.AVG, (a + b + c) / 3),
        (torch.float, ReduceOp.PRODUCT, a * b * c),
        (torch.float, ReduceOp.MIN, every.amin(0)),
        (torch.float, dist._make_nccl_premul_sum(rank + 1.0), a + 2 * b + 3 * c),
        (torch.half, dist._make_nccl_premul_sum(torch.tensor([0.5])), (a + b + c) / 2),
        (torch.int, ReduceOp.BAND, a.int() & b.int() & c.int()),
        (torch.int, ReduceOp.BOR, a.int() | b.int() | c.int()),
        (torch.int, ReduceOp.BXOR, a.int() ^ b.int() ^ c.int()),
    ]
    for dtype, op, expected in cases:
        dist.all_reduce(out := data(rank).to(dtype), op)
        assert out.tolist() == expected.to(dtype).tolist(), (dtype, op)
    dist.all_reduce(leaf := strided(data(rank)).requires_grad_())
    equal(leaf, a + b + c)
    dist.broadcast(lazy := torch.tensor([rank * 1j]).conj().imag, 1)
    assert lazy == -1
    dist.all_reduce(scalar := torch.tensor(rank))
    assert scalar == 3


@in_group
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_coalesced_and_functional_collectives(rank):
    world, total = dist.group.WORLD, sum(data(other) for other in RANKS)
    every = torch.cat([data(other) for other in RANKS])
    dist.all_reduce_coalesced(out := [data(rank), strided(data(rank)[0])], async_op=True).wait()
    equal(out, [total, total[0]])
    out = [[torch.empty(6, 2), torch.empty(2)] for _ in RANKS]
    dist.all_gather_coalesced(out, [data(rank), data(rank)[0]])
    equal(out, [[data(other), data(other)[0]] for other in RANKS])
    for device in None, torch.device("cpu"):
        with dist._coalescing_manager(device=device, async_ops=True) as manager:
            for part in (out := [torch.empty(2, 2), torch.empty(2, 2)]):
                dist.reduce_scatter_tensor(part, data(rank))
        manager.wait()
        equal(out, [total.chunk(3)[rank]] * 2)

    mine = data(rank)
    equal(functional.all_reduce(mine, "avg", world).wait(), total / 3)
    equal(functional.broadcast(mine, 1, world).wait(), data(1))
    equal(functional.all_gather_tensor(mine, 0, world).wait(), every)
    equal(functional.reduce_scatter_tensor(mine, "sum", 0, world).wait(), total.chunk(3)[rank])
    swapped = torch.cat([data(other).chunk(3)[rank] for other in RANKS])
    equal(functional.all_to_all_single(mine, None, None, world).wait(), swapped)
    equal(functional.all_reduce_coalesced([mine, mine[0]], "sum", world)[1].wait(), total[0])
    equal(functional.all_gather_into_tensor_coalesced([mine], world)[0].wait(), every)


@in_group
def test_messages_objects_and_subgroups(rank):
    after, before = (rank + 1) % SIZE, (rank - 1) % SIZE
    out = strided(torch.empty(1 << 18))
    batch = [
        dist.P2POp(dist.isend, data(rank, 1 << 18), after),
        dist.P2POp(dist.irecv, out, before),
    ]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    equal(out, data(before, 1 << 18))
    dist.send(data(rank), after, tag=5)
    out = torch.empty(6, 2)
    assert dist.recv(out, tag=5) == before
    equal(out, data(before))

    dist.all_gather_object(names := [None] * SIZE, "x" * rank)
    assert names == ["", "x", "xx"]
    pair = dist.new_group([1, 2])
    if rank > 0:
        dist.broadcast(out := data(rank), 2, pair)
        equal(out, data(2))
        dist.destroy_process_group(pair)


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
def test_what_is_unsupported_raises(rank):
    ones = torch.ones(4)
    refused = {
        "dense CPU": lambda: dist.all_reduce(ones.to_sparse()),
        "on meta": lambda: dist.broadcast(ones.to("meta"), 0),
        "avg has no meaning": lambda: dist.all_reduce(ones.int(), ReduceOp.AVG),
        "PREMUL_SUM": lambda: dist.all_reduce(ones.int(), dist._make_nccl_premul_sum(0.5)),
        "2 tensors, for 3 ranks": lambda: dist.all_gather([ones, ones], ones),
        "cannot be split": lambda: dist.all_to_all_single(ones, ones.clone()),
        "one tensor": lambda: dist.group.WORLD.allreduce([ones, ones]),
        "use new_group": lambda: dist.group.WORLD.split_group([0, 1]),
        "timeout is fixed": lambda: dist.group.WORLD.set_timeout(timedelta(seconds=1)),
    }
    for words, call in refused.items():
        with pytest.raises(flocc.Error, match=words):
            call()
    dist.barrier()
    if rank == 0:
        with pytest.raises(flocc.UnsupportedError):
            dist.all_reduce(ones.to_sparse())
    with pytest.raises(flocc.MismatchError):
        dist.all_reduce(ones)


@in_group
def test_timeouts(rank):
    hasty = dist.new_group(timeout=timedelta(seconds=3))
    if rank == 0:
        work = dist.barrier(hasty, async_op=True)
        with pytest.raises(flocc.TimedOutError, match="0.1 s"):
            work.wait(timedelta(seconds=0.1))
        with pytest.raises(RuntimeError, match="timed out after 3 s"):
            work.get_future().wait()
        assert not work.is_success()
    dist.barrier()


@on_ranks(2)
def test_the_package_takes_tensors(comm):
    class OnlyCapsule:
        def __dlpack__(self):
            return values.__dlpack__()

    values = comm.zeros((3, 5), torch.bfloat16).add_(comm.rank + 1)
    comm.allreduce(values)
    comm.iallreduce(OnlyCapsule()).wait()
    assert values.dtype == torch.bfloat16 and (values == 6).all()
    refused = {
        "not contiguous": values.T,
        "conjugated": torch.tensor([1j]).conj(),
        "negated": torch.tensor([1j]).conj().imag,
        "cannot be read": values.to_sparse(),
        "dtype": values.to(torch.float8_e4m3fnuz),
    }
    for words, tensor in refused.items():
        with pytest.raises(flocc.Error, match=words):
            comm.allreduce(tensor)


@in_group
def test_ddp_with_hooks_and_unused_parameters(rank):
    def gradient(hook=None, **options):
        torch.manual_seed(0)
        model = torch.nn.Linear(2, 4)
        model.unused = torch.nn.Parameter(torch.ones(1)) if options else None
        parallel = torch.nn.parallel.DistributedDataParallel(model, **options)
        if hook:
            parallel.register_comm_hook(None, hook)
        with parallel.join():
            for _ in range(2):
                model.zero_grad()
                parallel(data(rank)).sum().backward()
        return model.weight.grad

    expected = sum(data(other) for other in RANKS).sum(0).expand(4, 2) / SIZE
    torch.testing.assert_close(gradient(), expected)
    torch.testing.assert_close(gradient(find_unused_parameters=True), expected)
    torch.testing.assert_close(gradient(fp16_compress_hook), expected, rtol=1e-2, atol=0)
