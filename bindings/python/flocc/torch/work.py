"""torch's Work and futures, over flocc's requests."""

import queue
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

import flocc

POLL_SECONDS = 0.0002

# (the caller's tensor, the contiguous one that flocc fills)
Copies = list[tuple[torch.Tensor, torch.Tensor]]


def copy_out(copies: Copies) -> None:
    # Only this mode may write every kind of tensor: leaves that need a gradient, and its own.
    with torch.inference_mode():
        for target, source in copies:
            target.copy_(source.view(target.shape))
    copies.clear()


class Finished(dist.Work):
    """The work of a blocking call, and the base of all others."""

    tensors: Sequence[torch.Tensor]

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True

    def exception(self) -> Exception | None:
        return None

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return list(self.tensors)

    def get_future(self) -> Any:
        future = torch.futures.Future()
        future.set_result(self.result())
        return future


class Pending(Finished):
    """Work that the library's progress thread advances. Any threads may wait for it."""

    def __init__(
        self,
        parts: Sequence[Any],
        copies: Copies,
        completer: "Completer | None",
        timeout: timedelta | None = None,
    ) -> None:
        """`parts` are requests or other work. Without a completer, it may end in any order."""
        dist.Work.__init__(self)
        self._parts = parts
        self._copies = copies
        self._copying = threading.Lock()
        self._completer = completer
        self._timeout = timeout
        self._message: Any = None

    def test(self) -> bool:
        return all(part.test() for part in self._parts)

    def wait(self, timeout: timedelta | None = None) -> bool:
        if limit := timeout or self._timeout:
            self._poll(limit.total_seconds())
        for part in self._parts:
            self._message = part.wait()
        if self._copies:
            with self._copying:
                copy_out(self._copies)
        return True

    def _poll(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.test():
            if time.monotonic() > deadline:
                raise flocc.TimedOutError(f"flocc: the work did not end within {seconds:g} s")
            time.sleep(POLL_SECONDS)

    def is_completed(self) -> bool:
        try:
            return self.test() and self.wait()
        except flocc.Error:
            return True

    def exception(self) -> Exception | None:
        try:
            self.test()
        except flocc.Error as error:
            return error
        return None

    def _source_rank(self) -> int:
        self.wait()
        if not isinstance(self._message, flocc.Message):
            raise flocc.ArgumentError("flocc: only a receive has a source rank")
        return self._message.source

    source_rank = _source_rank

    def get_future(self) -> Any:
        # C++ takes what set_exception() sets for a value. Only a callback that raises can fail it.
        ended = torch.futures.Future()
        future = ended.then(lambda ended: ended.value())
        if self.is_completed():
            self.resolve(ended)
        elif self._completer:
            self._completer.add(self, ended)
        else:
            threading.Thread(target=self.resolve, args=[ended], daemon=True).start()
        return future

    def resolve(self, future: Any) -> None:
        try:
            result = self.result()
        except Exception as error:  # noqa: BLE001 - whoever waits for the future gets it
            future.set_exception(error)
        else:
            future.set_result(result)


class Completer:
    """Completes the futures of a group's collectives, which end in order.

    One thread at a time waits. It hands that job on before it runs a future's callbacks, since
    those may wait for another future.
    """

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[tuple[Pending, Any] | None] = queue.SimpleQueue()
        self._turn = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._busy: set[int] = set()

    def add(self, work: Pending, future: Any) -> None:
        self._queue.put((work, future))
        if not self._threads:
            self._add_thread()

    def stop(self) -> None:
        self._queue.put(None)
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()

    def _add_thread(self) -> None:
        thread = threading.Thread(target=self._serve, name="flocc-futures", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _serve(self) -> None:
        while self._complete_next():
            self._busy.remove(threading.get_ident())
        self._queue.put(None)

    def _complete_next(self) -> bool:
        with self._turn:
            if not (entry := self._queue.get()):
                return False
            work, future = entry
            with suppress(Exception):  # resolve() meets it again
                work.wait()
            self._busy.add(threading.get_ident())
            if len(self._busy) >= len(self._threads):
                self._add_thread()
        work.resolve(future)
        return True
