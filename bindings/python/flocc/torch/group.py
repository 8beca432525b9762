"""The process group.

It is written in Python, so that one build serves any build of torch. torch's C++ (DDP's reducer,
the functional collectives) calls these methods by their C++ names.
"""

import atexit
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

import flocc
from flocc.torch import collectives
from flocc.torch.call import Call, readable, single
from flocc.torch.store import TorchStore
from flocc.torch.work import Completer, Finished, Pending, copy_out

ZERO = timedelta()


class ProcessGroup(dist.ProcessGroup):
    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        # torch makes a group on its members alone, so it cannot be a split. Each is thus a job of
        # its own, whose requests nothing but the thread would advance while another group waits.
        settings: dict[str, str | bool] = {
            "runtime.timeout": f"{max(1, timeout // timedelta(milliseconds=1))}ms",
            "runtime.progress_thread": True,
        }
        self._comm = flocc.init(rank=rank, size=size, store=TorchStore(store), settings=settings)
        self._comm.barrier()  # the store ends with rank 0, which must not leave while others read
        self._store = store
        self._name = self._description = ""
        self._issuing = threading.RLock()  # callbacks of futures issue collectives too
        self._completer = Completer()
        self._unfinished: deque[Pending] = deque()
        self._batch: list[Pending] | None = None
        atexit.register(self._leave)

    def _collective(self, collective: Callable[..., None], opts: Any, *arguments: Any) -> Finished:
        timeout = getattr(opts, "timeout", ZERO)
        blocking = timeout <= ZERO and not getattr(opts, "asyncOp", True)
        call = Call(self._comm, blocking)
        with self._issuing:
            try:
                collective(call, opts, *arguments)
            except Exception:
                if not call.refused:
                    self._comm._reject()
                raise
            if not blocking:
                work = self._pending(call, self._completer, timeout if timeout > ZERO else None)
                self._remember(work)
                return work
        if call.copies:
            copy_out(call.copies)
        finished = Finished()
        finished.tensors = call.outputs
        return finished

    def _pending(self, call: Call, completer: Completer | None, timeout: Any = None) -> Pending:
        work = Pending(call.parts, call.copies, completer, timeout)
        work.tensors = call.outputs
        if self._batch is not None:
            self._batch.append(work)
        return work

    def _remember(self, work: Pending) -> None:
        """Work that nobody waits for must still end before a barrier does, or the group."""
        while self._unfinished and self._unfinished[0].is_completed():
            self._unfinished.popleft()
        self._unfinished.append(work)

    def barrier(self, opts: Any = None) -> Finished:
        def after_the_others(call: Call, opts: Any) -> None:
            collectives.barrier(call, opts)
            while call.blocking and self._unfinished:
                self._unfinished.popleft().wait()
            call.parts += [work for work in self._unfinished if not work.is_completed()]

        return self._collective(after_the_others, opts)

    def broadcast(self, tensors: Any, opts: Any = None) -> Finished:
        return self._collective(collectives.broadcast, opts, tensors)

    def allreduce(self, tensors: Any, opts: Any = None) -> Finished:
        return self._collective(collectives.allreduce, opts, tensors)

    def reduce(self, tensors: Any, opts: Any = None) -> Finished:
        return self._collective(collectives.reduce, opts, tensors)

    def allgather(self, outputs: Any, tensors: Any, opts: Any = None) -> Finished:
        return self._collective(collectives.allgather, opts, outputs, tensors)

    def _allgather_base(self, output: Any, tensor: Any, opts: Any = None) -> Finished:
        return self._collective(collectives.allgather_tensor, opts, output, tensor)

    def reduce_scatter(self, outputs: Any, tensors: Any, opts: Any = None) -> Finished:
        return self._collective(collectives.reduce_scatter, opts, outputs, tensors)

    def _reduce_scatter_base(self, output: Any, tensor: Any, opts: Any = None) -> Finished:
        return self._collective(collectives.reduce_scatter_tensor, opts, output, tensor)

    def gather(self, outputs: Any, tensors: Any, opts: Any = None) -> Finished:
        return self._collective(collectives.gather, opts, outputs, tensors)

    def scatter(self, outputs: Any, tensors: Any, opts: Any = None) -> Finished:
        return self._collective(collectives.scatter, opts, outputs, tensors)

    def alltoall(self, outputs: Any, tensors: Any, opts: Any = None) -> Finished:
        return self._collective(collectives.alltoall, opts, outputs, tensors)

    def alltoall_base(
        self, output: Any, tensor: Any, output_rows: Any, input_rows: Any, opts: Any = None
    ) -> Finished:
        arguments = output, tensor, output_rows, input_rows
        return self._collective(collectives.alltoall_tensor, opts, *arguments)

    def allreduce_coalesced(self, tensors: Any, opts: Any = None) -> Finished:
        return self._collective(collectives.each, opts, collectives.allreduce, tensors)

    def allgather_coalesced(self, outputs: Any, tensors: Any, opts: Any = None) -> Finished:
        by_tensor = zip(*outputs, strict=True)  # they come by rank
        return self._collective(collectives.each, opts, collectives.allgather, by_tensor, tensors)

    def allgather_into_tensor_coalesced(
        self, outputs: Any, tensors: Any, opts: Any = None
    ) -> Finished:
        collective = collectives.allgather_tensor
        return self._collective(collectives.each, opts, collective, outputs, tensors)

    def reduce_scatter_tensor_coalesced(
        self, outputs: Any, tensors: Any, opts: Any = None
    ) -> Finished:
        collective = collectives.reduce_scatter_tensor
        return self._collective(collectives.each, opts, collective, outputs, tensors)

    def send(self, tensors: Any, peer: int, tag: int) -> Pending:
        call = Call(self._comm, blocking=False)
        call.run("send", readable(single(tensors)), peer, tag)
        return self._pending(call, None)

    def recv(self, tensors: Any, peer: int, tag: int) -> Pending:
        call = Call(self._comm, blocking=False)
        call.run("recv", call.writable(single(tensors)), peer, tag)
        return self._pending(call, None)

    def recv_anysource(self, tensors: Any, tag: int) -> Pending:
        return self.recv(tensors, flocc.ANY_SOURCE, tag)

    def _start_coalescing(self, device: torch.device) -> None:
        self._batch = []

    def _end_coalescing(self, device: torch.device) -> Pending:
        call = Call(self._comm, blocking=False)
        call.parts, self._batch = self._batch or [], None
        call.outputs = [tensor for work in call.parts for tensor in work.tensors]
        return self._pending(call, None)

    def abort(self) -> None:
        if not self._comm.closed:
            self._comm.abort()
        self.shutdown()

    def shutdown(self) -> None:
        atexit.unregister(self._leave)
        try:
            with suppress(flocc.Error):  # it is for whoever waits for that work
                while self._unfinished:
                    self._unfinished.popleft().wait()
        finally:
            self._comm.close()
            self._completer.stop()

    def _leave(self) -> None:
        if hasattr(sys, "last_value"):  # a crash should not wait for the other ranks
            self._unfinished.clear()
        self.shutdown()

    def set_timeout(self, timeout: timedelta) -> None:
        raise flocc.UnsupportedError("flocc: a group's timeout is fixed when the group is made")

    def split_group(self, *arguments: Any, **keywords: Any) -> None:
        """torch's own would crash for want of a C++ backend."""
        raise flocc.UnsupportedError("flocc: groups cannot be split or merged; use new_group()")

    merge_remote_group = split_group

    def get_group_store(self) -> dist.Store:
        return self._store

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def getBackendName(self) -> str:
        return "flocc"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description
