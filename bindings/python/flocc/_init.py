"""Joining a job."""

import os
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol

from flocc import _core
from flocc._communicator import Communicator, close_at_exit
from flocc._types import ArgumentError

# By flocc_log_level, as the logging module numbers them.
_LOG_LEVELS = {1: 40, 2: 30, 3: 20, 4: 10}


class Store(Protocol):
    """A key-value store that all ranks, and only they, can reach."""

    def set(self, key: str, value: bytes, /) -> object:
        """Sets the key, replacing an earlier value."""

    def get(self, key: str, timeout: float, /) -> bytes | None:
        """The key's value, or None while it has none. May wait up to `timeout` seconds for it."""


def init(
    *,
    rank: int | None = None,
    size: int | None = None,
    rendezvous: str | None = None,
    job: str | None = None,
    secret: str | None = None,
    config: str | os.PathLike[str] | None = None,
    settings: Mapping[str, str | int | bool] | None = None,
    store: Store | None = None,
    allgather: Callable[[bytes], Sequence[bytes]] | None = None,
    log: Callable[[int, str], object] | None = None,
) -> Communicator:
    """Joins the job; collective. What is not given comes from the launcher and the environment."""
    if (rank is None) != (size is None):
        raise ArgumentError("flocc: init: give both rank and size, or neither")
    if allgather and size is None:
        raise ArgumentError("flocc: init: allgather needs rank and size")
    if sum(way is not None for way in (rendezvous, store, allgather)) > 1:
        raise ArgumentError("flocc: init: give only one of rendezvous, store and allgather")
    join = partial(
        _core.init,
        Communicator,
        rank is not None,
        rank or 0,
        size or 0,
        rendezvous,
        job,
        secret,
        None if config is None else os.fspath(config),
        tuple((key, str(value)) for key, value in (settings or {}).items()),
        store,
        partial(_gather_joined, allgather) if allgather else None,
        partial(_log_line, log) if log else None,
    )
    has_callbacks = store is not None or allgather is not None
    return close_at_exit(join() if has_callbacks else _interruptibly(join))


def _gather_joined(allgather: Callable[[bytes], Sequence[bytes]], mine: bytes) -> bytes:
    return b"".join(allgather(mine))


def _log_line(log: Callable[[int, str], object], level: int, line: bytes) -> None:
    log(_LOG_LEVELS[level], line.decode(errors="replace"))


def _interruptibly(join: Callable[[], Communicator]) -> Communicator:
    """Without callbacks, flocc_init gives Python no turn in which to handle Ctrl-C."""
    outcome: queue.SimpleQueue[Communicator | Exception] = queue.SimpleQueue()

    def run() -> None:
        try:
            outcome.put(join())
        except Exception as error:  # noqa: BLE001 - raised below
            outcome.put(error)

    thread = threading.Thread(target=run, name="flocc-init", daemon=True)
    thread.start()
    result = outcome.get()
    thread.join()
    if isinstance(result, Exception):
        raise result
    return result
