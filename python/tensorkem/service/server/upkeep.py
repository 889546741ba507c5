"""A worker's rounds of once a second, and its readiness, which rests on them."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ..store.database import STATEMENT_SECONDS
from .certificates import Certificates
from .core import Core, public_cause
from .telemetry import QUEUE_BYTES, QUEUE_REQUESTS, log

T = TypeVar("T")


class Upkeep:
    """Only the event loop's thread may use it."""

    def __init__(self, core: Core, certificates: Certificates | None = None) -> None:
        self._core, self._certificates = core, certificates
        self.draining = False
        self._failure = ""
        self._waiting_since = math.inf
        self._has_erased = True
        self._one_round = asyncio.Lock()

    @property
    def problem(self) -> str:
        """Why this worker should get no traffic; empty if it is ready. Anyone may read it."""
        if self.draining:
            return "draining"
        if fault := self._core.engine.fault:
            return f"working on the CPU after a device fault: {fault}"
        if self._certificates and self._certificates.has_expired:
            return "the TLS certificate has expired"
        if time.monotonic() > self._waiting_since + STATEMENT_SECONDS:
            return "the database does not answer"
        return self._failure

    def publish_queue(self) -> None:
        QUEUE_REQUESTS.set(self._core.limits.requests.used)
        QUEUE_BYTES.set(self._core.limits.bytes.used)

    async def tidy(self) -> None:
        """Checks the store, erases what is due, and wipes what may no longer be used."""
        core, store = self._core, self._core.store
        core.callers.drop_idle()
        core.versions.drop_idle()
        core.directory.drop_old()
        try:
            async with self._one_round:
                await self._query(store.database.probe)
                await self._erase()
                await self._save_usage()
                await self._query(store.vault.check)
        except Exception as cause:
            known = public_cause(cause)
            failure = known or "tidying failed"
            if failure != self._failure:
                log.error("%s", cause if known else failure, exc_info=None if known else cause)
            self._failure = failure
        else:
            if self._failure:
                log.info("recovered from: %s", self._failure)
            self._failure = ""

    async def _save_usage(self) -> None:
        usage, self._core.usage = self._core.usage, Counter()
        try:
            if usage:
                await self._query(self._core.store.accounts.add_usage, usage)
        except Exception:
            self._core.usage += usage
            raise

    async def _erase(self) -> None:
        core, store = self._core, self._core.store
        held = core.engine.held() | core.pools.held()
        if held and (stopped := await self._query(store.keys.not_enabled, held)):
            for identifier in stopped:
                core.pools.evict(identifier)
            await core.device_threads.run("", core.engine.evict, stopped)
        await self._query(store.keys.destroy_overdue)
        await self._query(store.attempts.drop_lapsed)
        has_erased = await self._query(store.database.forget_old_pages)
        if self._has_erased and not has_erased:
            log.warning("an erased secret stays in SQLite's files until a reader has finished")
        self._has_erased = has_erased

    async def _query(self, function: Callable[..., T], *arguments: Any) -> T:
        self._waiting_since = time.monotonic()
        try:
            query: Awaitable[T] = self._core.own_queries.run("upkeep", function, *arguments)
            return await query
        finally:
            self._waiting_since = math.inf
