"""What a worker's requests share: their admission, the database, the device and the caches."""

import asyncio
import math
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from ... import Scheme
from ... import scheme as find_scheme
from ..model import DEFAULT_SCHEME, Batch, Code, ServiceError, invalid
from ..settings import Settings
from ..store import Store
from ..store.accounts import Caller, digest_of
from ..store.database import CONNECTIONS, DatabaseError
from ..store.keys import Version
from .batcher import Batcher
from .cache import Cache
from .engine import Engine
from .limits import Limits
from .pools import Pools
from .telemetry import count_items, count_request, log

T = TypeVar("T")
_CALLS_AT_ONCE = 3  # So that one batch's copies overlap another's work.
_NICENESS = 5  # Of those calls' threads, so that on busy cores refusals still come at once.


class Core:
    """One worker's state. Only the event loop's thread may use it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.limits = Limits(settings)
        self.draining = False
        self.store = Store(settings)
        self.engine = Engine(settings, self.store.vault.unseal_latest)
        self._database_threads = ThreadPoolExecutor(CONNECTIONS, "database")
        self._device_threads = ThreadPoolExecutor(_CALLS_AT_ONCE, "device", os.nice, (_NICENESS,))
        self.batcher = Batcher(self._device_threads, self.limits)
        self.pools = Pools(settings.pool_bytes, partial(self.compute, self.engine.encapsulate))
        self._callers = Cache[Caller](partial(self.query, self.store.accounts.caller))
        self.versions = Cache[Version](partial(self.query, self.store.keys.find))
        self._usage: Counter[tuple[str, str]] = Counter()
        self._database_is_up = True

    @property
    def problem(self) -> str:
        """Why this worker should get no traffic; empty if it is ready."""
        if self.draining:
            return "draining"
        if self.engine.fault:
            return f"working on the CPU after a device fault: {self.engine.fault}"
        return "" if self._database_is_up else "the database is unavailable"

    async def handle(
        self,
        method: str,
        authorization: str,
        operation: Callable[[Caller], Awaitable[T]],
        seconds: float | None = None,
    ) -> T:
        """Admits, authenticates, times and counts a request. It raises only `ServiceError`."""
        start, outcome = time.perf_counter(), "CANCELLED"
        try:
            with self.limits.room(requests=1):
                async with asyncio.timeout(min(seconds or math.inf, self.settings.request_seconds)):
                    result = await operation(await self._authenticate(authorization))
            outcome = "OK"
            return result
        except Exception as cause:
            code, message = self._explained(method, cause)
            outcome = code.name
            # Kept in a variable, the error would tie the request's memory into a reference cycle.
            raise ServiceError(code, message) from None
        finally:
            count_request(method, outcome, time.perf_counter() - start)

    async def tidy(self) -> None:
        """Called every second: erases what is due, and wipes what may no longer be used."""
        usage, self._usage = self._usage, Counter()
        self._callers.drop_stale()
        self.versions.drop_stale()
        self.batcher.forget_times()
        try:
            if usage:
                await self.query(self.store.accounts.add_usage, usage)
                usage.clear()
            await self.query(self.store.keys.destroy_overdue)
            if held := self.engine.held() | self.pools.held():
                for identifier in await self.query(self.store.keys.not_enabled, held):
                    self.pools.evict(identifier)
                    await self.compute(self.engine.evict, identifier)
            self._database_is_up = True
        except Exception as cause:
            self._usage += usage
            if self._database_is_up:
                log.error(
                    "%s",
                    cause if isinstance(cause, DatabaseError) else "tidying failed",
                    exc_info=cause,
                )
            self._database_is_up = False

    @staticmethod
    def _explained(method: str, cause: Exception) -> tuple[Code, str]:
        if isinstance(cause, ServiceError):
            return cause.code, str(cause)
        if isinstance(cause, DatabaseError):
            return Code.UNAVAILABLE, "the database is unavailable"
        if isinstance(cause, TimeoutError):
            return Code.DEADLINE_EXCEEDED, "the request ran out of time"
        if isinstance(cause, MemoryError):
            return Code.RESOURCE_EXHAUSTED, "the server is short of memory"
        log.error("%s failed", method, exc_info=cause)
        return Code.INTERNAL, "an internal error, which the server has logged"

    async def _authenticate(self, authorization: str) -> Caller:
        kind, _, token = authorization.partition(" ")
        if kind.lower() != "bearer":
            raise ServiceError(Code.UNAUTHENTICATED, "send 'Authorization: Bearer TOKEN'")
        caller = await self._callers.get(digest_of(token.strip()))
        if caller.expires_at <= time.time():
            raise ServiceError(Code.UNAUTHENTICATED, "the token has expired")
        return caller

    def query(self, function: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(self._database_threads, function, *arguments)

    def compute(self, function: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return asyncio.get_running_loop().run_in_executor(
            self._device_threads, function, *arguments
        )

    def scheme(self, name: str) -> Scheme:
        try:
            found = find_scheme(name or DEFAULT_SCHEME)
        except ValueError as error:
            raise invalid(str(error)) from None
        if found.status == "research" and not self.settings.allow_research:
            raise invalid(f"{found.name} is for research only, and allow_research is not set")
        return found

    def counted(self, caller: Caller, operation: str, batch: Batch) -> Batch:
        self._usage[caller.tenant, operation] += len(batch)
        count_items(operation, len(batch))
        return batch

    async def usable_key(self, caller: Caller, name: str, version: int) -> Version:
        key = await self.versions.get(caller.tenant, name, version)
        if key.state != "enabled":
            raise ServiceError(Code.FAILED_PRECONDITION, f"{name}/{key.version} is {key.state}")
        return key
