"""Makes calls of a good length out of requests: it merges small ones, and slices large ones.

A queue has one tenant's small requests for one operation, whatever their keys. They merge if they
arrive together, or while the queue's last call is running. No call is long, so that the tenants can
take turns on the device.
"""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ... import scheme as find_scheme
from .engine import Engine
from .fair_pool import FairPool
from .limits import Limits
from .work import Context, Items, Operation, Results

LARGE = 1024  # Such a request gains nothing from company, and merging it would cost a copy.
_FULL = 4096
# On a busy queue, a call for every few requests would cost more than their work.
_ENOUGH_REQUESTS = 32
_GATHER_STEP_SECONDS, _GATHER_STEPS = 0.002, 8
_TURNS_TO_ADMIT = 6  # Of the event loop: by then a request that was waiting in gRPC has come in.
_BRIEF_SECONDS = 0.001  # Such a call is made on the event loop: a thread would double its cost.
_SLICE_SECONDS = 0.02


class _Waiting(NamedTuple):
    items: Items
    reply: asyncio.Future[Results]


@dataclass
class _Pace:
    """How many items of an operation fit a brief call and a slice, by the calls so far."""

    most_items: int
    brief_items: float = 0
    slice_items: int = 8

    def learn(self, items: int, seconds: float, processor_seconds: float) -> None:
        self.brief_items = items * _BRIEF_SECONDS / seconds
        # Time spent waiting for a core must not count in full, or load would shrink the slices.
        cost = min(seconds, processor_seconds + _SLICE_SECONDS / 2)
        fitting = min(max(int(items * _SLICE_SECONDS / cost), 1), self.most_items)
        # A short call is mostly overhead, so it proves only that at least so many fit.
        self.slice_items = fitting if cost > _SLICE_SECONDS else max(self.slice_items, fitting)


async def _gather(queue: deque[_Waiting]) -> None:
    """Waits for more requests, for as long as the event loop is busy with bringing them in."""
    for _ in range(_GATHER_STEPS):
        if len(queue) >= _ENOUGH_REQUESTS:
            return
        before = time.thread_time()
        await asyncio.sleep(_GATHER_STEP_SECONDS)
        if time.thread_time() - before < _GATHER_STEP_SECONDS / 4:
            return


def _take(queue: deque[_Waiting], most: int) -> tuple[list[_Waiting], int]:
    merged, size = list[_Waiting](), 0
    while queue and (not merged or size + len(queue[0].items.rows) <= most):
        if not (waiting := queue.popleft()).reply.cancelled():
            merged.append(waiting)
            size += len(waiting.items.rows)
    return merged, size


class Batcher:
    """Only the event loop's thread may use it."""

    def __init__(self, engine: Engine, threads: FairPool, limits: Limits) -> None:
        self._engine, self._threads, self._limits = engine, threads, limits
        self._queues: dict[tuple[str, Operation, Context | None], deque[_Waiting]] = {}
        self._paces: dict[Operation, _Pace] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def submit(self, tenant: str, operation: Operation, items: Items) -> Any:
        """Gives `Messages` for an operation of HPKE, and else a `Batch`."""
        pace = self._paces.get(operation) or self._new_pace(operation)
        if items.listed is None and 0 < len(items.rows) < min(LARGE, pace.slice_items):
            batch = await self._in_queue(tenant, operation, items)
        else:
            batch = await self._in_slices(tenant, operation, items)
        if items.key is not None:
            batch.version = items.key.version
        return batch

    def _new_pace(self, operation: Operation) -> _Pace:
        self._paces[operation] = _Pace(find_scheme(operation.scheme).key_uses or 1 << 20)
        return self._paces[operation]

    async def _in_slices(self, tenant: str, operation: Operation, items: Items) -> Results:
        batch, start = operation.results([items]), 0
        while start < len(batch):
            end = start + self._paces[operation].slice_items
            await self._call(tenant, operation, [items.part(start, end)], batch.part(start, end))
            start = end
        return batch

    def _in_queue(self, tenant: str, operation: Operation, items: Items) -> asyncio.Future[Results]:
        loop = asyncio.get_running_loop()
        if (queue := self._queues.get((tenant, operation, items.context))) is None:
            queue = self._queues[tenant, operation, items.context] = deque()
            self._tasks.add(loop.create_task(self._serve(tenant, operation, items.context)))
        queue.append(waiting := _Waiting(items, loop.create_future()))
        return waiting.reply

    async def _serve(self, tenant: str, operation: Operation, context: Context | None) -> None:
        queue = self._queues[tenant, operation, context]
        while queue:
            merged, size = _take(queue, min(_FULL, self._paces[operation].slice_items))
            if merged:
                await self._answer(tenant, operation, merged)
            for _ in range(_TURNS_TO_ADMIT):
                await asyncio.sleep(0)
            in_progress = self._limits.requests.held.get(tenant, 0)
            if len(merged) + in_progress > 2 and size < LARGE:  # Not just one client, in turn.
                await _gather(queue)
        del self._queues[tenant, operation, context]
        self._tasks.discard(asyncio.current_task())

    async def _answer(self, tenant: str, operation: Operation, merged: list[_Waiting]) -> None:
        try:
            batch = operation.results(parts := [waiting.items for waiting in merged])
            await self._call(tenant, operation, parts, batch)
        except Exception as error:
            if len(merged) > 1:  # One request's damaged key must not fail the others.
                for waiting in merged:
                    await self._answer(tenant, operation, [waiting])
            elif not merged[0].reply.done():
                merged[0].reply.set_exception(error)
            return
        end = 0
        for items, reply in merged:
            start, end = end, end + len(items.rows)
            if not reply.done():
                reply.set_result(batch.part(start, end))

    async def _call(
        self, tenant: str, operation: Operation, parts: Sequence[Items], results: Results
    ) -> None:
        def timed() -> tuple[float, float]:
            start = time.perf_counter()
            processor_seconds = self._engine.run(operation, parts, results)
            return time.perf_counter() - start, processor_seconds

        pace = self._paces[operation]
        is_brief = len(results) < pace.brief_items and self._engine.is_ready(operation, parts)
        pace.learn(len(results), *(timed() if is_brief else await self._threads.run(tenant, timed)))
