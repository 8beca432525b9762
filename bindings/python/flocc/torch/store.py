"""torch's store as a flocc.Store."""

import time

import torch.distributed as dist

POLL_SECONDS = 0.002


class TorchStore:
    def __init__(self, store: dist.Store) -> None:
        self._store = store

    def set(self, key: str, value: bytes) -> None:
        self._store.set(key, value)

    def get(self, key: str, timeout: float) -> bytes | None:
        """Polls, because the store's own wait logs a warning each time that it runs out."""
        deadline = time.monotonic() + timeout
        while not self._store.check([key]):
            if time.monotonic() >= deadline:
                return None
            time.sleep(POLL_SECONDS)
        return bytes(self._store.get(key))
