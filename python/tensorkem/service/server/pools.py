"""Encapsulations made ahead. They live in one worker's memory, and each is handed out once."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ... import scheme
from ..model import Batch
from ..store.keys import Version
from .batcher import Batcher
from .telemetry import POOLED
from .work import Items, Operation


@dataclass
class _Pool:
    size: int
    reserved_bytes: int
    stock: deque[Batch] = field(default_factory=deque)  # Joining them would hold up the loop.
    refill: asyncio.Task[None] | None = None

    @property
    def count(self) -> int:
        return sum(map(len, self.stock))

    def take(self, taken: Batch) -> None:
        start = 0
        while start < len(taken):
            source = (front := self.stock.popleft()).part(0, len(taken) - start)
            if len(source) < len(front):
                self.stock.appendleft(front.part(len(source), len(front)))
            end = start + len(source)
            taken.statuses[start:end] = source.statuses
            taken.ciphertexts[start:end] = source.ciphertexts
            taken.shared_secrets[start:end] = source.shared_secrets
            source.shared_secrets.fill(0)
            start = end


class Pools:
    """Only the event loop's thread may use it. A pool starts to fill when its key is first used."""

    def __init__(self, most_bytes: int, batcher: Batcher) -> None:
        self._free_bytes, self._batcher = most_bytes, batcher
        self._pools: dict[str, _Pool] = {}

    def take(self, key: Version, count: int) -> Batch | None:
        if (pool := self._pools.get(key.id) or self._open(key)) is None:
            return None
        taken = None
        if count <= pool.count:
            pool.take(taken := Operation("encapsulate", key.scheme).batch(count))
            taken.version = key.version
            POOLED.inc(count)
        if pool.refill is None and pool.count <= pool.size // 2:
            pool.refill = asyncio.create_task(self._refill(pool, key))
        return taken

    def held(self) -> set[str]:
        return set(self._pools)

    def evict(self, identifier: str) -> None:
        if pool := self._pools.pop(identifier, None):
            self._free_bytes += pool.reserved_bytes
            if pool.refill:
                pool.refill.cancel()
            for batch in pool.stock:
                batch.shared_secrets.fill(0)

    def _open(self, key: Version) -> _Pool | None:
        sizes = scheme(key.scheme)
        item_bytes = sizes.ciphertext_bytes + sizes.shared_secret_bytes
        if (size := min(key.pool, self._free_bytes // item_bytes)) == 0:
            return None
        self._free_bytes -= size * item_bytes
        return self._pools.setdefault(key.id, _Pool(size, size * item_bytes))

    async def _refill(self, pool: _Pool, key: Version) -> None:
        with suppress(Exception):  # Requests then take the ordinary path, which reports the cause.
            items = Items(np.empty((pool.size - pool.count, 0), np.uint8), key)
            operation = Operation("encapsulate", key.scheme)
            pool.stock.append(await self._batcher.submit(key.tenant, operation, items))
        pool.refill = None
