"""Merges small requests: those that arrive together, or while their lane's last call is running."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from ..model import Batch
from .engine import Rows
from .limits import Limits

Work = Callable[[Rows], Batch]
_LARGE = 1024  # Such a request gains nothing from company, and merging it would cost a copy.
_FULL = 4096
# On a busy lane, a call for every few requests would cost more than their work.
_ENOUGH_REQUESTS = 32
_GATHER_STEP_SECONDS, _GATHER_STEPS = 0.002, 8
_TURNS_TO_ADMIT = 6  # Of the event loop: by then a request that was waiting in gRPC has come in.
_BRIEF_SECONDS = 0.001  # Such a call is made on the event loop: a thread would double its cost.


class _Waiting(NamedTuple):
    rows: Rows
    reply: asyncio.Future[Batch]


def _timed(work: Work, rows: Rows) -> tuple[Batch, float]:
    start = time.perf_counter()
    return work(rows), time.perf_counter() - start


async def _gather(queue: deque[_Waiting]) -> None:
    """Waits for more requests, for as long as the event loop is busy with bringing them in."""
    for _ in range(_GATHER_STEPS):
        if len(queue) >= _ENOUGH_REQUESTS:
            return
        before = time.thread_time()
        await asyncio.sleep(_GATHER_STEP_SECONDS)
        if time.thread_time() - before < _GATHER_STEP_SECONDS / 4:
            return


class Batcher:
    def __init__(self, executor: Executor, limits: Limits) -> None:
        self._executor, self._limits = executor, limits
        self._lanes: dict[Hashable, deque[_Waiting]] = {}
        self._brief_items: dict[Hashable, float] = {}  # What a brief call holds, by the last one.
        self._tasks: set[asyncio.Task[None]] = set()

    def submit(self, lane: Hashable, work: Work, rows: Rows) -> asyncio.Future[Batch]:
        """All requests of one lane must have the same `work`."""
        loop = asyncio.get_running_loop()
        if len(rows) >= _LARGE:
            return loop.run_in_executor(self._executor, work, rows)
        if lane not in self._lanes:
            self._lanes[lane] = deque()
            self._tasks.add(loop.create_task(self._serve(lane, work)))
        self._lanes[lane].append(waiting := _Waiting(rows, loop.create_future()))
        return waiting.reply

    def forget_times(self) -> None:
        """A lane's next call then goes to a thread, in case its key has to be prepared again."""
        self._brief_items.clear()

    async def _serve(self, lane: Hashable, work: Work) -> None:
        queue = self._lanes[lane]
        while queue:
            merged, size = [], 0
            while queue and size < _FULL:
                if not (waiting := queue.popleft()).reply.cancelled():
                    merged.append(waiting)
                    size += len(waiting.rows)
            if merged:
                await self._answer(lane, work, merged)
            for _ in range(_TURNS_TO_ADMIT):
                await asyncio.sleep(0)
            overlapping = len(merged) + self._limits.requests > 2  # Not just one client, in turn.
            if overlapping and size < _LARGE:
                await _gather(queue)
        del self._lanes[lane]
        self._tasks.discard(asyncio.current_task())

    async def _answer(self, lane: Hashable, work: Work, merged: list[_Waiting]) -> None:
        try:
            rows = np.concatenate([waiting.rows for waiting in merged])
            if len(rows) < self._brief_items.get(lane, 0):
                batch, seconds = _timed(work, rows)
            else:
                loop = asyncio.get_running_loop()
                batch, seconds = await loop.run_in_executor(self._executor, _timed, work, rows)
        except Exception as error:
            for _, reply in merged:
                if not reply.done():
                    reply.set_exception(error)
            return
        self._brief_items[lane] = len(rows) * _BRIEF_SECONDS / seconds
        end = 0
        for rows, reply in merged:
            start, end = end, end + len(rows)
            if not reply.done():
                reply.set_result(batch.part(start, end))
