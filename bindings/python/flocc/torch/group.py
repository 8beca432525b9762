"""A group of ranks that takes torch's calls, whichever of torch's classes stands for it."""

import atexit
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta
from typing import Any

import torch
from torch.autograd import _profiler_enabled
from torch.distributed import Store
from torch.profiler import record_function

import flocc
from flocc._core import FastPath, Mutex
from flocc.torch import collectives
from flocc.torch.call import Call
from flocc.torch.completion import Completion
from flocc.torch.errors import TimedOutError, translate
from flocc.torch.job import Job, seconds
from flocc.torch.options import NO_TIMEOUT, OPERATORS, Options, read_options
from flocc.torch.sparse import Sums
from flocc.torch.tensors import copy_out, movable, readable, single
from flocc.torch.work import Finished, Pending


class Group:
    def __init__(
        self, job: Job, members: Sequence[int], name: str, timeout: timedelta, store: Store
    ) -> None:
        """Called by the members, which are ranks of the job."""
        job, self.members, self.comm = job.create_group(list(members), name, timeout, store)
        self.job: Job | None = job
        self.owner: object = None  # torch's C++ does not always keep the Python object alive
        self.timeout = timeout
        self.calls = 0  # of collectives, but for those that took a fast path
        self._issuing = Mutex()  # callbacks of futures issue collectives too
        self._completion = Completion()
        self._sums = Sums(self.comm, seconds(timeout))
        self._numbered = 0
        self._last: flocc.Request[None] | None = None  # collectives end in order
        self._batch: list[Pending] | None = None
        atexit.register(self._leave)

    def split(self, ranks: Sequence[int], name: str, timeout: timedelta, store: Store) -> "Group":
        if not self.job:
            raise translate(flocc.ArgumentError("flocc: the group has been destroyed"))
        if len(set(ranks)) != len(ranks) or not set(ranks) <= set(range(self.comm.size)):
            sentence = f"flocc: {ranks} are not distinct ranks of a group of {self.comm.size}"
            raise translate(flocc.ArgumentError(sentence))
        return Group(self.job, [self.members[rank] for rank in ranks], name, timeout, store)

    def fast_path(self, operation: str, general: Any) -> FastPath:
        return FastPath(
            self.comm,
            operation,
            general=general,
            issuing=self._issuing,
            obstacles=self._completion.staged,
            profiler=vars(torch.autograd.profiler),
            tensor_types=(torch.Tensor, torch.nn.Parameter),
            operators=OPERATORS,
            no_timeout=NO_TIMEOUT,
            finished=Finished,
            pending=self._started,
            translate=translate,
        )

    def collective(
        self, title: str, function: collectives.Collective, arity: int, /, *given: Any, **more: Any
    ) -> Finished:
        """The function takes the first `arity` arguments; the others are options."""
        with self._issuing, _profiled(title):
            self.calls += 1
            call = Call(self.comm, self._sums)
            try:
                opts = read_options([*given[arity:], *more.values()])
                call.blocking = opts.blocking
                with self._limited(opts.timeout if opts.blocking else None):
                    if opts.blocking:
                        self._drain()
                    function(call, opts, *given[:arity])
            except Exception as error:
                if not call.refused and not self.comm.closed:
                    self.comm._reject()
                if isinstance(error, flocc.Error):
                    raise translate(error) from None
                raise
            if not call.blocking or call.parts:
                return self._pending(call, opts, ordered=True)
            return self._finished(call)

    def _drain(self) -> None:
        """Ends all collectives so far: a blocking call may copy what they write."""
        if self._last:
            with suppress(flocc.Error):  # it is for whoever waits for that work
                self._last.wait()
            self._last = None
        if self._completion.staged:
            self._completion.settle(math.inf)

    def _finished(self, call: Call) -> Finished:
        self._drain()
        if call.copies:
            try:
                copy_out(call.copies)
            except flocc.Error as error:
                raise translate(error) from None
        work = Finished()
        work.tensors = call.outputs
        return work

    def _started(self, request: Any, tensors: Sequence[torch.Tensor], opts: Any) -> Pending:
        """The fast path's counterpart of _pending()."""
        self._last = request
        work = Pending((request,), tensors, self._completion)
        if (timeout := opts.timeout) > timedelta():
            work.timeout = timeout
        work.number = self._numbered = self._numbered + 1
        if self._batch is not None:
            self._batch.append(work)
        return work

    def _pending(self, call: Call, opts: Options, ordered: bool) -> Pending:
        work = Pending(call.parts, call.outputs, self._completion)
        work.timeout, work.profiled = opts.timeout, _profiler_enabled()
        if ordered and call.parts:
            self._last = call.parts[-1]
            work.number = self._numbered = self._numbered + 1
        if call.copies or call.staged:
            work.copies = call.copies
            self._completion.stage(work)
        if self._batch is not None:
            self._batch.append(work)
        return work

    @contextmanager
    def _limited(self, timeout: timedelta | None) -> Iterator[None]:
        if timeout is not None:
            self.comm.set_timeout(seconds(timeout))
        try:
            yield
        finally:
            if timeout is not None and not self.comm.closed:
                self.comm.set_timeout(seconds(self.timeout))

    def set_timeout(self, timeout: timedelta) -> None:
        self.timeout = timeout
        self._sums.timeout = seconds(timeout)
        self.comm.set_timeout(seconds(timeout))

    def monitored_barrier(self, timeout: timedelta) -> None:
        """Every timeout names all missing ranks, so this is a barrier with Gloo's key words."""
        opts = torch.distributed.BarrierOptions()
        opts.asyncOp, opts.timeout = False, timeout
        try:
            self.collective("monitored_barrier", collectives.barrier, 0, opts)
        except TimedOutError as error:
            raise TimedOutError(f"{error}, which failed to pass monitoredBarrier") from None

    def send(self, tensors: Any, peer: int, tag: int) -> Pending:
        return self._message("send", tensors, peer, tag)

    def recv(self, tensors: Any, peer: int, tag: int) -> Pending:
        return self._message("recv", tensors, peer, tag)

    def recv_anysource(self, tensors: Any, tag: int) -> Pending:
        return self._message("recv", tensors, flocc.ANY_SOURCE, tag)

    def _message(self, operation: str, tensors: Any, peer: int, tag: int) -> Pending:
        call = Call(self.comm, self._sums)
        stage = readable if operation == "send" else call.writable
        try:
            with _profiled(operation):
                call.run(operation, movable(stage(single(tensors))), peer, tag)
        except flocc.Error as error:
            raise translate(error) from None
        return self._pending(call, Options(), ordered=False)

    def start_coalescing(self, *device: Any) -> None:
        self._batch = []

    def end_coalescing(self, *device: Any) -> Pending:
        works, self._batch = self._batch or [], None
        outputs = [tensor for work in works for tensor in work.tensors]
        return Pending(works, outputs, self._completion)

    def abort(self) -> None:
        self._sums.abort()  # and the group's own communicator
        self.shutdown()

    def shutdown(self) -> None:
        """Work that nobody waits for must still end, or the other ranks would fail in it."""
        atexit.unregister(self._leave)
        try:
            self._drain()
        finally:
            self.comm.close()
            self._sums.close()
            self._completion.stop()
            self.job = self.owner = None

    def _leave(self) -> None:
        if hasattr(sys, "last_value"):  # a crash should not wait for the other ranks
            self.comm.close()
            self._sums.close()
        self.shutdown()


def _profiled(title: str) -> Any:
    return record_function(f"flocc:{title}") if _profiler_enabled() else nullcontext()
