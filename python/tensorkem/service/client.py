"""gRPC clients, one that blocks and one for asyncio."""

import asyncio
import inspect
import itertools
import os
import random
import re
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar, get_args

import grpc

from . import client_operations as operations
from . import wire
from .client_operations import Exchange
from .messages import Messages
from .model import (
    CALLS_ON_A_CONNECTION,
    CODE_TRAILER,
    MESSAGE_BYTES,
    Batch,
    Code,
    EnrolledDevice,
    KeyInfo,
    PufReply,
    RegisteredKey,
    ServiceError,
    is_loopback,
    split_address,
)

__all__ = [
    "AsyncClient",
    "Batch",
    "Client",
    "Code",
    "EnrolledDevice",
    "KeyInfo",
    "Messages",
    "PufReply",
    "RegisteredKey",
    "ServiceError",
    "Stream",
]

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
File: TypeAlias = str | os.PathLike[str] | None
_Send: TypeAlias = Callable[[str, bytes, float], Awaitable[Any]]

_UNSAFE_TO_REPEAT = ("CreateKey", "RotateKey", "EnrollDevice", "ForgetDevice")
_PASSING = (Code.UNAVAILABLE, Code.RESOURCE_EXHAUSTED)
_STREAMS_ON_A_CONNECTION = CALLS_ON_A_CONNECTION * 3 // 4  # They must leave room for other calls.
_KEEPALIVE_MILLISECONDS = 10_000  # Between pings, and for each to be answered.


def _refusal(error: Any, request: bytes) -> ServiceError:
    """The service names its code in a trailer. Without one, the refusal is gRPC's own."""
    status = error.code()
    trailers = dict(tuple(error.trailing_metadata() or ()))
    code = Code.__members__.get(trailers.get(CODE_TRAILER, status.name), Code.INTERNAL)
    if status is grpc.StatusCode.CANCELLED:  # By a server that is stopping.
        code = Code.UNAVAILABLE
    is_unnamed = code is Code.RESOURCE_EXHAUSTED and CODE_TRAILER not in trailers
    if is_unnamed and len(request) > MESSAGE_BYTES:
        code = Code.TOO_LARGE
    return ServiceError(code, error.details() or status.name)


def _authorization(token: str) -> str:
    """A token that was read from a file may have a byte order mark and a line break."""
    if not (found := re.fullmatch(r"\ufeff?\s*([!-~]+)\s*", token)):
        raise ValueError("token: expected one word of ASCII, as `admin token create` prints it")
    return f"Bearer {found[1]}"


def _stub(kind: Callable[..., Any], method: str) -> Any:
    path = f"/{wire.SERVICE.full_name}/{method}"
    return kind(path, response_deserializer=wire.codecs(method)[1].decode)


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
        # gRPC would send even a call to loopback by way of `https_proxy`.
        may_use_proxy = tls and not is_loopback(address.rpartition(":")[0].strip("[]"))
        options = [
            ("grpc.use_local_subchannel_pool", 1),  # Each client has a connection of its own.
            ("grpc.enable_retries", 0),  # It keeps a copy of each request, and we retry ourselves.
            ("grpc.max_receive_message_length", 1 << 30),  # For a first piece of unknown width.
            ("grpc.initial_reconnect_backoff_ms", 200),
            ("grpc.max_reconnect_backoff_ms", 2000),
            ("grpc.enable_http_proxy", int(may_use_proxy)),
            ("grpc.keepalive_time_ms", _KEEPALIVE_MILLISECONDS),
            ("grpc.keepalive_timeout_ms", _KEEPALIVE_MILLISECONDS),
            ("grpc.http2.ping_timeout_ms", _KEEPALIVE_MILLISECONDS),
            ("grpc.keepalive_permit_without_calls", 1),
            ("grpc.http2.max_pings_without_data", 0),
        ]
        if tls:
            files = (file and Path(file).read_bytes() for file in (ca, key, certificate))
            credentials = grpc.ssl_channel_credentials(*files)  # type: ignore[arg-type]
            self._connect = partial(self._grpc.secure_channel, address, credentials, options)
        else:
            self._connect = partial(self._grpc.insecure_channel, address, options)
        self._channel = self._connect()
        self._streams: dict[Any, set[Any]] = {self._channel: set()}  # The open ones, by channel.
        self._timeout, self._attempts = timeout, attempts
        self._stubs: dict[str, Any] = {}

    def _send(self, method: str, request: bytes, deadline: float) -> Any:
        if method not in self._stubs:
            self._stubs[method] = _stub(self._channel.unary_unary, method)
        timeout = deadline - time.monotonic()
        return self._stubs[method](request, timeout=timeout, metadata=self._metadata)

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


def _described_as(operation: Callable[..., Any], method: F) -> F:
    """Gives the method the operation's name, docstring and parameters, for `help` and editors."""
    signature = inspect.signature(operation)
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    result = get_args(signature.return_annotation)[-1]
    method.__name__ = method.__qualname__ = operation.__name__
    method.__doc__, method.__annotations__ = (
        operation.__doc__,
        operation.__annotations__ | {"return": result},
    )
    method.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [own, *signature.parameters.values()], return_annotation=result
    )
    return method


def _blocking(operation: Callable[P, Exchange[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *arguments: P.args, **options: P.kwargs) -> T:
        exchange = operation(*arguments, **options)
        try:
            request = next(exchange)
            while True:
                try:
                    reply = self._exchange(*request)
                except ServiceError as error:
                    request = exchange.throw(error)
                else:
                    request = exchange.send(reply)
        except StopIteration as stop:
            result: T = stop.value
            return result

    return _described_as(operation, method)


def _awaited(
    operation: Callable[P, Exchange[T]],
) -> Callable[Concatenate["AsyncClient | Stream", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient | Stream", /, *arguments: P.args, **options: P.kwargs) -> T:
        exchange = operation(*arguments, **options)
        try:
            request = next(exchange)
            while True:
                try:
                    reply = await self._exchange(*request)
                except ServiceError as error:
                    request = exchange.throw(error)
                else:
                    request = exchange.send(reply)
        except StopIteration as stop:
            result: T = stop.value
            return result

    return _described_as(operation, method)


class Client(_Connection):
    """A blocking client, which threads may share. A refused request raises `ServiceError`."""

    _grpc = grpc
    create_key = _blocking(operations.create_key)
    get_key = _blocking(operations.get_key)
    list_keys = _blocking(operations.list_keys)
    list_public_keys = _blocking(operations.list_public_keys)
    list_devices = _blocking(operations.list_devices)
    rotate_key = _blocking(operations.rotate_key)
    disable_key = _blocking(operations.disable_key)
    enable_key = _blocking(operations.enable_key)
    destroy_key = _blocking(operations.destroy_key)
    encapsulate = _blocking(operations.encapsulate)
    encapsulate_to = _blocking(operations.encapsulate_to)
    encapsulate_to_ids = _blocking(operations.encapsulate_to_ids)
    decapsulate = _blocking(operations.decapsulate)
    seal_to = _blocking(operations.seal_to)
    seal_to_ids = _blocking(operations.seal_to_ids)
    open_sealed = _blocking(operations.open_sealed)
    register = _blocking(operations.register)
    forget = _blocking(operations.forget)
    enroll_device = _blocking(operations.enroll_device)
    forget_device = _blocking(operations.forget_device)
    authenticate = _blocking(operations.authenticate)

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
                refusal = _refusal(error, request)
            time.sleep(self._pause_or_raise(refusal, method, attempt, deadline))
        return None


class _AwaitedBatches:
    """The operations that a stream can carry too."""

    encapsulate = _awaited(operations.encapsulate)
    encapsulate_to = _awaited(operations.encapsulate_to)
    encapsulate_to_ids = _awaited(operations.encapsulate_to_ids)
    decapsulate = _awaited(operations.decapsulate)
    seal_to = _awaited(operations.seal_to)
    seal_to_ids = _awaited(operations.seal_to_ids)
    open_sealed = _awaited(operations.open_sealed)


class AsyncClient(_Connection, _AwaitedBatches):
    """The same as `Client`, for asyncio. Make it inside the event loop that will use it."""

    _grpc = grpc.aio
    create_key = _awaited(operations.create_key)
    get_key = _awaited(operations.get_key)
    list_keys = _awaited(operations.list_keys)
    list_public_keys = _awaited(operations.list_public_keys)
    list_devices = _awaited(operations.list_devices)
    rotate_key = _awaited(operations.rotate_key)
    disable_key = _awaited(operations.disable_key)
    enable_key = _awaited(operations.enable_key)
    destroy_key = _awaited(operations.destroy_key)
    register = _awaited(operations.register)
    forget = _awaited(operations.forget)
    enroll_device = _awaited(operations.enroll_device)
    forget_device = _awaited(operations.forget_device)
    authenticate = _awaited(operations.authenticate)

    def stream(self) -> "Stream":
        """For a task that makes many small requests in turn, each for less than a call costs."""
        return Stream(self)

    async def close(self) -> None:
        for channel in list(self._streams):
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _open_stream(self, method: str) -> Any:
        """On a further connection, once those that it has are full."""
        free = (c for c, calls in self._streams.items() if len(calls) < _STREAMS_ON_A_CONNECTION)
        channel = next(free, None) or self._connect()
        call = _stub(channel.stream_stream, method)(metadata=self._metadata)
        (calls := self._streams.setdefault(channel, set())).add(call)
        call.add_done_callback(calls.discard)
        return call

    async def _exchange(
        self, method: str, fields: dict[str, Any], send: _Send | None = None
    ) -> Any:
        request, deadline = wire.codecs(method)[0].encode(fields), time.monotonic() + self._timeout
        for attempt in itertools.count():
            try:
                return await (send or self._send)(method, request, deadline)
            except grpc.RpcError as error:
                pause = self._pause_or_raise(_refusal(error, request), method, attempt, deadline)
            except ServiceError as error:
                pause = self._pause_or_raise(error, method, attempt, deadline)
            await asyncio.sleep(pause)
        return None


class Stream(_AwaitedBatches):
    """A client's requests over gRPC's streams, which are opened again after a refusal."""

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
            call = self._client._open_stream(f"{method}Stream")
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
