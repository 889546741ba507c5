"""gRPC, with health and reflection."""

import asyncio
import dataclasses
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from .. import wire
from ..model import Batch, KeyInfo, PufReply, ServiceError, invalid
from ..store.accounts import Caller
from .core import Core
from .puf import Authenticator
from .routes import Route, routes

_Turns = defaultdict[str, asyncio.Semaphore]
_LARGE_REPLY_BYTES = 64 << 10
_READS_AT_ONCE = 16  # For each tenant.
_UNREAD_BYTES = 64 << 10  # What a client may send of a request that is not being read yet.


def _reply_fields(result: Any) -> dict[str, Any]:
    if isinstance(result, Batch):
        return {
            "scheme": result.scheme,
            "version": result.version,
            "statuses": result.statuses.tobytes(),
            "ciphertexts": result.ciphertexts,
            "shared_secrets": result.shared_secrets,
        }
    if isinstance(result, KeyInfo | PufReply):
        return dataclasses.asdict(result)
    return {"keys": map(_reply_fields, result[0]), "next_page_token": result[1]}


class _Streams:
    """Reads streams' requests, until a drain ends those that are idle."""

    def __init__(self) -> None:
        self._waits: set[asyncio.Timeout] = set()
        self._end: float | None = None

    async def read(self, context: Any) -> Any:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._end) as wait:
                self._waits.add(wait)
                try:
                    return await context.read()
                finally:
                    self._waits.remove(wait)
        context.set_code(grpc.StatusCode.UNAVAILABLE)
        context.set_details("the server is stopping")
        return grpc.aio.EOF

    def end(self) -> None:
        self._end = asyncio.get_running_loop().time()
        for wait in self._waits:
            wait.reschedule(self._end)


class _Method:
    """gRPC does not say how large a request is until all of it is in memory. So one is read only
    once it is authenticated, in its tenant's turn, and if one like the last would have room."""

    def __init__(
        self, core: Core, name: str, route: Route, turns: _Turns, streams: _Streams
    ) -> None:
        self._core, self._name, self._route = core, name, route
        self._turns, self._streams = turns, streams
        self._request_codec, self._reply_codec = wire.codecs(name)
        self._last_size = 0

    def handler(self) -> Any:
        if self._name.endswith("Stream"):
            return grpc.stream_stream_rpc_method_handler(self._answer_each)
        return grpc.stream_unary_rpc_method_handler(self._answer_one)  # It reads when it wants to.

    async def _answer_one(self, _: object, context: Any) -> bytes | None:
        async def work(caller: Caller) -> bytes:
            async with self._turns[caller.tenant]:
                self._core.limits.check_room(size=self._last_size)
                if (request := await context.read()) is grpc.aio.EOF:
                    raise invalid("the call has no request")
            self._last_size = len(request)
            return await self._answer(request, caller)

        reply = await self._handle(self._name, context, work)
        if reply and len(reply) > _LARGE_REPLY_BYTES:
            context.add_done_callback(self._core.limits.holding(len(reply)).release)
        return reply

    async def _answer_each(self, _: object, context: Any) -> None:
        reply = await self._handle("OpenStream", context, lambda _: asyncio.sleep(0, b""))
        while (
            reply is not None and (request := await self._streams.read(context)) is not grpc.aio.EOF
        ):
            if reply := await self._handle(self._name, context, partial(self._answer, request)):
                with self._core.limits.holding(len(reply)):
                    await context.write(reply)
                request = reply = b""  # An idle stream keeps nothing.

    async def _answer(self, request: bytes, caller: Caller) -> bytes:
        try:
            fields = self._request_codec.decode(request)
        except DecodeError:
            raise invalid(f"the message is not a request for {self._name}") from None
        return self._reply_codec.encode(
            _reply_fields(await self._route.operation(caller, **fields))
        )

    async def _handle(
        self, name: str, context: Any, work: Callable[[Caller], Awaitable[bytes]]
    ) -> bytes | None:
        """None says that the call has been given a failure as its status."""
        authorization = dict(context.invocation_metadata()).get("authorization", "")
        try:
            return await self._core.handle(name, authorization, work, context.time_remaining())
        except ServiceError as error:
            # Unlike `abort`, this raises nothing whose traceback would keep the request alive.
            context.set_code(grpc.StatusCode[error.code.grpc_name])
            context.set_details(str(error))
            return None


class GrpcFront:
    def __init__(self, core: Core, puf: Authenticator) -> None:
        settings, by_name = core.settings, {route.method: route for route in routes(core, puf)}
        turns = _Turns(lambda: asyncio.Semaphore(_READS_AT_ONCE))
        self._streams = _Streams()
        handlers = {
            name: _Method(
                core, name, by_name[name.removesuffix("Stream")], turns, self._streams
            ).handler()
            for name in wire.SERVICE.methods_by_name
        }
        self.server = grpc.aio.server(
            handlers=[grpc.method_handlers_generic_handler(wire.SERVICE.full_name, handlers)],
            options=[
                ("grpc.max_receive_message_length", settings.max_bytes),
                ("grpc.so_reuseport", 1),
                ("grpc.enable_channelz", 0),
                ("grpc.http2.bdp_probe", 0),  # It would widen the next to megabytes.
                ("grpc.http2.lookahead_bytes", _UNREAD_BYTES),
                ("grpc.http2.max_frame_size", 1 << 20),
            ],
            maximum_concurrent_rpcs=2 * settings.max_requests,
        )
        self._health = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.server)
        names = wire.SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME
        reflection.enable_server_reflection(names, self.server)
        if settings.tls_key and settings.tls_certificate:
            client_ca = settings.tls_client_ca.read_bytes() if settings.tls_client_ca else None
            pair = settings.tls_key.read_bytes(), settings.tls_certificate.read_bytes()
            credentials = grpc.ssl_server_credentials([pair], client_ca, client_ca is not None)
            self.server.add_secure_port(settings.grpc, credentials)
        else:
            self.server.add_insecure_port(settings.grpc)

    async def drain(self, seconds: float) -> None:
        self._streams.end()
        await self.server.stop(seconds)

    async def set_ready(self, ready: bool) -> None:
        states = health_pb2.HealthCheckResponse
        for name in "", wire.SERVICE.full_name:
            await self._health.set(name, states.SERVING if ready else states.NOT_SERVING)
