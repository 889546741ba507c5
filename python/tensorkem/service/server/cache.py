"""Short memories of the database, whose lifetime bounds how long a revocation goes unnoticed."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Generic, TypeVar

T = TypeVar("T")
FRESH_SECONDS = 2.0
_MOST_ENTRIES = 4096


class Cache(Generic[T]):
    """Callers that ask together share one load. Failures are not remembered."""

    def __init__(self, load: Callable[..., Awaitable[T]]) -> None:
        self._load = load
        self._entries: dict[tuple[Any, ...], tuple[float, asyncio.Future[T]]] = {}

    async def get(self, *key: Any) -> T:
        now = time.monotonic()
        expiry, loading = self._entries.get(key, (now, None))
        if loading is None or expiry <= now:
            self._entries.pop(key, None)
            if len(self._entries) >= _MOST_ENTRIES:
                del self._entries[next(iter(self._entries))]
            loading = asyncio.ensure_future(self._load(*key))
            loading.add_done_callback(partial(self._forget_failure, key))
            self._entries[key] = now + FRESH_SECONDS, loading
        return loading.result() if loading.done() else await asyncio.shield(loading)

    def clear(self) -> None:
        self._entries.clear()

    def drop_stale(self) -> None:
        now = time.monotonic()
        self._entries = {key: entry for key, entry in self._entries.items() if entry[0] > now}

    def _forget_failure(self, key: tuple[Any, ...], loading: asyncio.Future[T]) -> None:
        if loading.cancelled() or loading.exception():
            self._entries.pop(key, None)
