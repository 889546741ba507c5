"""Refuses at once what a worker cannot take, so that its memory stays bounded."""

import time

from ..model import Code, ServiceError
from ..settings import Settings


class Limits:
    """Only the event loop's thread may use it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.requests = 0
        self.bytes = 0
        self._paid_until: dict[str, float] = {}

    def check_bytes(self, what: str, size: int) -> None:
        if size > self._settings.max_bytes:
            limit = self._settings.max_bytes
            raise ServiceError(
                Code.TOO_LARGE, f"the {what} is too large: the limit is {limit} bytes"
            )

    def check_items(self, count: int) -> None:
        if count > (limit := self._settings.max_items):
            raise ServiceError(
                Code.TOO_LARGE, f"the batch is too large: the limit is {limit} items"
            )

    def check_rate(self, tenant: str, count: int) -> None:
        """A tenant may run up to a second ahead of its rate, and one request beyond that."""
        if rate := self._settings.items_per_second:
            now = time.monotonic()
            paid_until = max(self._paid_until.get(tenant, now), now)
            if paid_until >= now + 1:
                raise ServiceError(Code.RESOURCE_EXHAUSTED, f"over the rate of {rate:g} items/s")
            self._paid_until[tenant] = paid_until + count / rate

    def check_room(self, requests: int = 0, size: int = 0) -> None:
        """A lone request always fits."""
        crowded = size and self.requests > 1 and self.bytes + size > self._settings.queue_bytes
        if crowded or self.requests + requests > self._settings.max_requests:
            raise ServiceError(Code.RESOURCE_EXHAUSTED, "the queue is full")

    def room(self, requests: int = 0, size: int = 0) -> "Share":
        self.check_room(requests, size)
        return Share(self, requests, size)

    def holding(self, size: int) -> "Share":
        """For a reply on its way out, which can no longer be refused."""
        return Share(self, 1, size)


class Share:
    """A part of the queue, taken until it is released or its `with` ends."""

    __slots__ = ("_limits", "_requests", "_size")

    def __init__(self, limits: Limits, requests: int, size: int) -> None:
        self._limits, self._requests, self._size = limits, requests, size
        limits.requests += requests
        limits.bytes += size

    def release(self, *_: object) -> None:
        self._limits.requests -= self._requests
        self._limits.bytes -= self._size

    def __enter__(self) -> None:
        pass

    __exit__ = release
