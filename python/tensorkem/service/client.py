"""gRPC clients, one that blocks and one for asyncio."""

import asyncio
import itertools
import os
import random
import re
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar

import grpc

from . import plans, wire
from .model import Batch, Code, KeyInfo, PufReply, ServiceError, is_loopback, split_address
from .plans import Plan

__all__ = [
    "AsyncClient",
    "Batch",
    "Client",
    "Code",
    "KeyInfo",
    "PufReply",
    "ServiceError",
    "Stream",
]

T = TypeVar("T")
P = ParamSpec("P")
File: TypeAlias = str | os.PathLike[str] | None
_Send: TypeAlias = Callable[[str, bytes, float], Awaitable[Any]]

_UNSAFE_TO_REPEAT = ("CreateKey", "RotateKey", "EnrollDevice", "ForgetDevice")
_PASSING = (Code.UNAVAILABLE, Code.RESOURCE_EXHAUSTED)


def _refusal(error: Any) -> ServiceError:
    details = error.details() or error.code().name
    code = Code.__members__.get(error.code().name, Code.INTERNAL)
    if error.code() is grpc.StatusCode.CANCELLED:  # By a server that is stopping.
        code = Code.UNAVAILABLE
    if code is Code.RESOURCE_EXHAUSTED and ("too large" in details or "larger than" in details):
        code = Code.TOO_LARGE
    return ServiceError(code, details)


def _authorization(token: str) -> str:
    """A token that was read from a file may have a byte order mark and a line break."""
    if not (found := re.fullmatch(r"\ufeff?\s*([!-~]+)\s*", token)):
        raise ValueError("token: expected one word of ASCII, as `admin token create` prints it")
    return f"Bearer {found[1]}"


class _Connection:
    _grpc: Any

    def __init__(
        self,
        address: str,
        token: str,
        *,
        tls: bool | None = None,
        ca: File = None,
        certificate: File = None,
        key: File = None,
        timeout: float = 30,
        attempts: int = 6,
    ) -> None:
        """TLS is used unless the address is on loopback and no certificate is named.

        `timeout` bounds each request with its retries, of which there are up to `attempts` - 1.
        """
        self._metadata = (("authorization", _authorization(token)),)
        if tls is None:
            tls = bool(ca or certificate) or not is_loopback(split_address(address)[0])
        options = [
            ("grpc.use_local_subchannel_pool", 1),  # Each client has a connection of its own.
            ("grpc.enable_retries", 0),  # It keeps a copy of each request, and we retry ourselves.
            ("grpc.max_receive_message_length", 1 << 30),  # For a first piece of unknown width.
            ("grpc.initial_reconnect_backoff_ms", 200),
            ("grpc.max_reconnect_backoff_ms", 2000),
        ]
        if tls:
            files = (file and Path(file).read_bytes() for file in (ca, key, certificate))
            credentials = grpc.ssl_channel_credentials(*files)  # type: ignore[arg-type]
            self._channel = self._grpc.secure_channel(address, credentials, options)
        else:
            self._channel = self._grpc.insecure_channel(address, options)
        self._timeout, self._attempts = timeout, attempts
        self._stubs: dict[str, Any] = {}

    def _stub(self, method: str) -> Any:
        if method not in self._stubs:
            channel, path = self._channel, f"/{wire.SERVICE.full_name}/{method}"
            kind = channel.stream_stream if method.endswith("Stream") else channel.unary_unary
            self._stubs[method] = kind(path, response_deserializer=wire.codecs(method)[1].decode)
        return self._stubs[method]

    def _send(self, method: str, request: bytes, deadline: float) -> Any:
        timeout = deadline - time.monotonic()
        return self._stub(method)(request, timeout=timeout, metadata=self._metadata)

    def _pause_or_raise(
        self, error: ServiceError, method: str, attempt: int, deadline: float
    ) -> float:
        pause = 0.1 * 2.0**attempt * random.uniform(0.5, 1)
        # A request that was turned away has had no effect, whatever its method.
        safe = error.code is Code.RESOURCE_EXHAUSTED or method not in _UNSAFE_TO_REPEAT
        in_time = attempt + 1 < self._attempts and time.monotonic() + pause < deadline
        if error.code in _PASSING and safe and in_time:
            return pause
        raise error from None


def _blocking(operation: Callable[P, Plan[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *arguments: P.args, **options: P.kwargs) -> T:
        plan = operation(*arguments, **options)
        try:
            request = next(plan)
            while True:
                try:
                    reply = self._exchange(*request)
                except ServiceError as error:
                    request = plan.throw(error)
                else:
                    request = plan.send(reply)
        except StopIteration as stop:
            result: T = stop.value
            return result

    method.__doc__ = operation.__doc__
    return method


def _awaited(
    operation: Callable[P, Plan[T]],
) -> Callable[Concatenate["AsyncClient | Stream", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient | Stream", /, *arguments: P.args, **options: P.kwargs) -> T:
        plan = operation(*arguments, **options)
        try:
            request = next(plan)
            while True:
                try:
                    reply = await self._exchange(*request)
                except ServiceError as error:
                    request = plan.throw(error)
                else:
                    request = plan.send(reply)
        except StopIteration as stop:
            result: T = stop.value
            return result

    method.__doc__ = operation.__doc__
    return method


class Client(_Connection):
    """A blocking client, which threads may share. A refused request raises `ServiceError`."""

    _grpc = grpc
    create_key = _blocking(plans.create_key)
    get_key = _blocking(plans.get_key)
    list_keys = _blocking(plans.list_keys)
    rotate_key = _blocking(plans.rotate_key)
    disable_key = _blocking(plans.disable_key)
    enable_key = _blocking(plans.enable_key)
    destroy_key = _blocking(plans.destroy_key)
    encapsulate = _blocking(plans.encapsulate)
    encapsulate_to = _blocking(plans.encapsulate_to)
    encapsulate_to_ids = _blocking(plans.encapsulate_to_ids)
    decapsulate = _blocking(plans.decapsulate)
    register = _blocking(plans.register)
    forget = _blocking(plans.forget)
    enroll_device = _blocking(plans.enroll_device)
    forget_device = _blocking(plans.forget_device)
    authenticate = _blocking(plans.authenticate)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(self, method: str, fields: dict[str, Any]) -> Any:
        request, deadline = wire.codecs(method)[0].encode(fields), time.monotonic() + self._timeout
        for attempt in itertools.count():
            try:
                return self._send(method, request, deadline)
            except grpc.RpcError as error:
                time.sleep(self._pause_or_raise(_refusal(error), method, attempt, deadline))
        return None


class AsyncClient(_Connection):
    """The same as `Client`, for asyncio. Make it inside the event loop that will use it."""

    _grpc = grpc.aio
    create_key = _awaited(plans.create_key)
    get_key = _awaited(plans.get_key)
    list_keys = _awaited(plans.list_keys)
    rotate_key = _awaited(plans.rotate_key)
    disable_key = _awaited(plans.disable_key)
    enable_key = _awaited(plans.enable_key)
    destroy_key = _awaited(plans.destroy_key)
    encapsulate = _awaited(plans.encapsulate)
    encapsulate_to = _awaited(plans.encapsulate_to)
    encapsulate_to_ids = _awaited(plans.encapsulate_to_ids)
    decapsulate = _awaited(plans.decapsulate)
    register = _awaited(plans.register)
    forget = _awaited(plans.forget)
    enroll_device = _awaited(plans.enroll_device)
    forget_device = _awaited(plans.forget_device)
    authenticate = _awaited(plans.authenticate)

    def stream(self) -> "Stream":
        """For a task that makes many small requests in turn, each for less than a call costs."""
        return Stream(self)

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _exchange(
        self, method: str, fields: dict[str, Any], send: _Send | None = None
    ) -> Any:
        request, deadline = wire.codecs(method)[0].encode(fields), time.monotonic() + self._timeout
        for attempt in itertools.count():
            try:
                return await (send or self._send)(method, request, deadline)
            except grpc.RpcError as error:
                pause = self._pause_or_raise(_refusal(error), method, attempt, deadline)
            except ServiceError as error:
                pause = self._pause_or_raise(error, method, attempt, deadline)
            await asyncio.sleep(pause)
        return None


class Stream:
    """A client's requests over gRPC's streams, which are opened again after a refusal."""

    encapsulate = _awaited(plans.encapsulate)
    encapsulate_to = _awaited(plans.encapsulate_to)
    encapsulate_to_ids = _awaited(plans.encapsulate_to_ids)
    decapsulate = _awaited(plans.decapsulate)

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._idle: dict[str, Any] = {}  # A call in use is not here, so no two tasks share one.

    def close(self) -> None:
        while self._idle:
            self._idle.popitem()[1].cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(self, method: str, fields: dict[str, Any]) -> Awaitable[Any]:
        is_streamed = f"{method}Stream" in wire.SERVICE.methods_by_name
        return self._client._exchange(method, fields, self._send if is_streamed else None)

    async def _send(self, method: str, request: bytes, deadline: float) -> Any:
        if (call := self._idle.pop(method, None)) is None or call.done():
            call = self._client._stub(f"{method}Stream")(metadata=self._client._metadata)
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                with suppress(asyncio.InvalidStateError):  # It has ended, and reading says why.
                    await call.write(request)
                if (reply := await call.read()) is grpc.aio.EOF:
                    raise ServiceError(Code.UNAVAILABLE, "the server has ended the stream")
            self._idle.setdefault(method, call)
            return reply
        except TimeoutError:
            raise ServiceError(Code.DEADLINE_EXCEEDED, "the request ran out of time") from None
        finally:
            if self._idle.get(method) is not call:
                call.cancel()
