"""What a worker's requests share: their admission, the database, the device and the caches."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ... import Scheme
from ... import scheme as find_scheme
from ..model import DEFAULT_SCHEME, Code, ServiceError, invalid
from ..settings import Settings
from ..store import Store
from ..store.accounts import Caller, digest_of
from ..store.database import STATEMENT_SECONDS, DatabaseError
from ..store.key_file import MasterKeyError
from ..store.keys import Version
from .batcher import Batcher
from .cache import FRESH_SECONDS, Lookups, VersionCache
from .connections import Connections, Peer
from .directory import Directory
from .engine import Engine
from .fair_pool import FairPool
from .limits import Limits
from .pools import Pools
from .telemetry import count_items, count_request, log
from .work import Results

T = TypeVar("T")
R = TypeVar("R", bound=Results)
_DEVICE_THREADS = 4  # Three for one tenant, so that one batch's copies overlap another's work.
_NICENESS = 5  # Of those threads, so that on busy cores small requests still go at once.
_LONGEST_SCHEME_NAME = 64


class Arrival(NamedTuple):
    """What is known of a request before its body is read."""

    method: str
    right: str
    authorization: str
    peer: Peer = None
    seconds: float | None = None
    key: str | None = None


def public_cause(failure: Exception) -> str | None:
    """What anyone may be told of a failure of the store, whose own text names files and hosts."""
    if isinstance(failure, MasterKeyError):
        return "the master key file does not match the database"
    return "the database is unavailable" if isinstance(failure, DatabaseError) else None


def _explained(method: str, cause: Exception) -> tuple[Code, str]:
    if isinstance(cause, ServiceError):
        return cause.code, str(cause)
    if message := public_cause(cause):
        return Code.UNAVAILABLE, message
    if isinstance(cause, TimeoutError):
        return Code.DEADLINE_EXCEEDED, "the request ran out of time"
    if isinstance(cause, MemoryError):
        return Code.RESOURCE_EXHAUSTED, "the server is short of memory"
    log.error("%s failed", method, exc_info=cause)
    return Code.INTERNAL, "an internal error, which the server has logged"


async def _in_time(query: Awaitable[T]) -> T:
    """The database's own limit on a statement is of no use if the database is frozen."""
    try:
        async with asyncio.timeout(STATEMENT_SECONDS + 1):
            return await query
    except TimeoutError:
        raise DatabaseError("it does not answer") from None


class Core:
    """One worker's state. Only the event loop's thread may use it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.limits = Limits(settings)
        self.connections = Connections(settings)
        self.store = store = Store.open(settings)
        self.engine = Engine(settings, store.vault.unseal)
        self.device_threads = FairPool("device", _DEVICE_THREADS, _NICENESS)
        self._helpers = FairPool("helper", 2)
        # Apart, so that reads never wait behind writes, nor a token behind a tenant's queries.
        self._readers, self._writers = FairPool("read", 3), FairPool("write", 3)
        self.own_queries = FairPool("own", 2)
        self.batcher = Batcher(self.engine, self.device_threads, self.limits)
        self.pools = Pools(settings.pool_bytes, self.batcher)
        self.callers = Lookups[bytes, Caller](partial(self._look_up, store.accounts.callers))
        generations = Lookups[str, int](partial(self._look_up, store.accounts.generations))
        self.versions = VersionCache(
            generations, lambda tenant, *which: self.read(tenant, store.keys.find, tenant, *which)
        )
        self.directory = Directory(
            settings.registered_bytes,
            generations,
            lambda tenant, *which: self.read(tenant, store.public_keys.find, tenant, *which),
        )
        self.usage: Counter[tuple[str, str]] = Counter()

    @property
    def is_querying(self) -> bool:
        return any(each.running for each in (self._readers, self._writers, self.own_queries))

    async def handle(self, arrival: Arrival, operation: Callable[[Caller], Awaitable[T]]) -> T:
        """Authenticates, admits, times and counts a request. It raises only `ServiceError`."""
        start, outcome = time.perf_counter(), "CANCELLED"
        seconds = min(arrival.seconds or math.inf, self.settings.request_seconds)
        try:
            async with asyncio.timeout(seconds):
                caller = await self._authenticate(arrival.authorization)
                self.connections.tenants[arrival.peer] = caller.tenant
                caller.require(arrival.right)
                if arrival.key is not None:
                    caller.require_cover([arrival.key])
                with self.limits.request(caller.tenant):
                    result = await operation(caller)
            outcome = "OK"
            return result
        except Exception as cause:
            code, message = _explained(arrival.method, cause)
            outcome = code.name
            # Kept in a variable, the error would tie the request's memory into a reference cycle.
            raise ServiceError(code, message) from None
        finally:
            count_request(arrival.method, outcome, time.perf_counter() - start)

    async def _authenticate(self, authorization: str) -> Caller:
        kind, _, token = authorization.partition(" ")
        if kind.lower() != "bearer":
            refusal = "send 'Authorization: Bearer TOKEN'"
        elif (caller := await self.callers.get(digest_of(token.strip()))) is None:
            refusal = "the token is unknown or revoked, or its tenant is disabled"
        elif caller.expires_at <= time.time():
            refusal = "the token has expired"
        elif caller.suspended:
            refusal = "the token is suspended since a restore, until the operator resumes it"
        else:
            return caller
        raise ServiceError(Code.UNAUTHENTICATED, refusal)

    def _look_up(self, function: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return _in_time(self.own_queries.run("lookups", function, *arguments))

    def read(self, tenant: str, function: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return _in_time(self._readers.run(tenant, function, *arguments))

    def write(self, caller: Caller, function: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        """`function` takes the caller first."""
        return self._writers.run(caller.tenant, function, caller, *arguments)

    async def compute(
        self, caller: Caller, function: Callable[..., T], *arguments: Any, is_long: bool = True
    ) -> T:
        """For work whose length a caller chooses, and which would hold up the event loop."""
        if is_long:
            return await self._helpers.run(caller.tenant, function, *arguments)
        return function(*arguments)

    def scheme(self, name: str) -> Scheme:
        try:
            found = find_scheme(name[:_LONGEST_SCHEME_NAME] or DEFAULT_SCHEME)
        except ValueError as error:
            raise invalid(str(error)) from None
        if found.status == "research" and not self.settings.allow_research:
            raise invalid(f"{found.name} is for research only, and allow_research is not set")
        return found

    def storable_scheme(self, name: str) -> Scheme:
        if not (found := self.scheme(name)).reusable_keys:
            other = found.name.removeprefix("e")
            raise invalid(f"a key of {found.name} must not be reused, or stored: take {other}")
        return found

    def counted(self, caller: Caller, operation: str, batch: R) -> R:
        self.usage[caller.tenant, operation] += len(batch)
        count_items(operation, len(batch))
        return batch

    async def usable_key(
        self, caller: Caller, name: str, version: int, seconds: float = FRESH_SECONDS
    ) -> Version:
        key = await self.versions.get(caller.tenant, name, version, seconds)
        if key.state != "enabled":
            raise ServiceError(Code.FAILED_PRECONDITION, f"{name}/{key.version} is {key.state}")
        return key
