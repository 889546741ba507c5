"""The operations over gRPC."""

import asyncio
import dataclasses
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError

from .. import wire
from ..messages import Messages
from ..model import (
    CALLS_ON_A_CONNECTION,
    CODE_TRAILER,
    MESSAGE_BYTES,
    Batch,
    Code,
    Page,
    ServiceError,
    invalid,
)
from ..store.accounts import Caller
from .certificates import Certificates
from .core import Arrival, Core
from .grpc_public import PublicCalls
from .limits import too_many_items
from .routes import Route
from .waits import Waits

T = TypeVar("T")
_Turns = defaultdict[str, asyncio.Semaphore]
_LARGE_REPLY_BYTES = 64 << 10
_LONG_REQUEST_BYTES = 256 << 10
_PLAIN_FIELDS = 16  # Any more are ids.
_READS_AT_ONCE = 16  # For each tenant.
_UNREAD_BYTES = 64 << 10  # What a client may send of a request that is not being read yet.
# Beyond this many calls that Python has yet to see, gRPC drops new ones, whoever makes them.
_PENDING_CALLS = 16_384


def _reply_fields(result: Any) -> dict[str, Any]:
    if isinstance(result, Batch):
        return {
            "scheme": result.scheme,
            "version": result.version,
            "statuses": result.statuses.tobytes(),
            "ciphertexts": result.ciphertexts,
            "shared_secrets": result.shared_secrets,
        }
    if isinstance(result, Messages):
        return {
            "scheme": result.scheme,
            "version": result.version,
            "statuses": result.statuses.tobytes(),
            result.kind: result.packed.data,
            "lengths": result.packed.lengths.tolist(),
        }
    if isinstance(result, Page):
        entries = list(map(vars, result.entries))
        return {result.name: entries, "next_page_token": result.next_page_token}
    return dataclasses.asdict(result)


def _fail(context: Any, code: Code, message: str) -> None:
    """Unlike `abort`, this raises nothing whose traceback would keep the request alive."""
    context.set_code(grpc.StatusCode[code.grpc_name])
    context.set_details(message)
    context.set_trailing_metadata([(CODE_TRAILER, code.name)])


class _Method:
    """gRPC does not say how large a request is until all of it is in memory. So one is read only
    if its token has the right, in its tenant's turn, and if one like the last would have room."""

    def __init__(self, core: Core, name: str, route: Route, turns: _Turns, idle: Waits) -> None:
        self._core, self._name, self._route = core, name, route
        self._turns, self._idle_streams = turns, idle
        self._request_codec, self._reply_codec = wire.codecs(name)
        self._last_sizes: dict[str, int] = {}

    def handler(self) -> Any:
        if self._name.endswith("Stream"):
            return grpc.stream_stream_rpc_method_handler(self._answer_each)
        return grpc.stream_unary_rpc_method_handler(self._answer_one)  # It reads when it wants to.

    async def _answer_one(self, _: object, context: Any) -> bytes | None:
        async def work(caller: Caller) -> bytes:
            limits, tenant = self._core.limits, caller.tenant
            async with self._turns[tenant]:
                limits.check_room(tenant, self._last_sizes.get(tenant, 0))
                if (request := await context.read()) is grpc.aio.EOF:
                    raise invalid("the call has no request")
            self._last_sizes[tenant] = len(request)
            if len(reply := await self._answer(request, caller)) > _LARGE_REPLY_BYTES:
                held = limits.reply(tenant, len(reply))
                context.add_done_callback(lambda _: held.close())
            return reply

        return await self._handle(self._arrival(self._name, context), context, work)

    async def _answer_each(self, _: object, context: Any) -> None:
        async def admit(caller: Caller) -> str:
            opened.enter_context(self._core.limits.stream(caller.tenant))
            return caller.tenant

        with ExitStack() as opened:
            if not (
                tenant := await self._handle(self._arrival("OpenStream", context), context, admit)
            ):
                return
            # gRPC itself ends the whole stream at its deadline.
            arrival = self._arrival(self._name, context)._replace(seconds=None)
            while (request := await self._next_request(context)) is not grpc.aio.EOF:
                reply = await self._handle(arrival, context, partial(self._answer, request))
                if reply is None:
                    return
                if len(reply) > _LARGE_REPLY_BYTES:
                    with self._core.limits.reply(tenant, len(reply)):
                        await context.write(reply)
                else:
                    await context.write(reply)
                request = reply = b""  # An idle stream keeps nothing.

    async def _next_request(self, context: Any) -> Any:
        async with self._idle_streams.place():
            return await context.read()
        _fail(context, Code.UNAVAILABLE, "the server is stopping")
        return grpc.aio.EOF

    async def _answer(self, request: bytes, caller: Caller) -> bytes:
        self._core.limits.check_bytes("request", len(request))
        if len(request) > _LONG_REQUEST_BYTES and not wire.has_at_most(_PLAIN_FIELDS, request):
            most = self._core.settings.max_items + _PLAIN_FIELDS
            with self._core.limits.room(caller.tenant, len(request)):
                if not await self._core.compute(caller, wire.has_at_most, most, request):
                    raise too_many_items(self._core.settings.max_items)
        try:
            fields = self._request_codec.decode(request)
        except DecodeError:
            raise invalid(f"the message is not a request for {self._name}") from None
        return self._reply_codec.encode(
            _reply_fields(await self._route.operation(caller, **fields))
        )

    def _arrival(self, name: str, context: Any) -> Arrival:
        authorization = dict(context.invocation_metadata()).get("authorization", "")
        right, seconds = self._route.right, context.time_remaining()
        return Arrival(name, right, authorization, context.peer(), seconds)

    async def _handle(
        self, arrival: Arrival, context: Any, work: Callable[[Caller], Awaitable[T]]
    ) -> T | None:
        """None says that the call has been given a failure as its status."""
        try:
            return await self._core.handle(arrival, work)
        except ServiceError as error:
            _fail(context, error.code, str(error))
            return None


class GrpcFront:
    def __init__(self, core: Core, served: list[Route], certificates: Certificates | None) -> None:
        settings, by_name = core.settings, {route.method: route for route in served}
        turns = _Turns(lambda: asyncio.Semaphore(_READS_AT_ONCE))
        self._idle_streams, self.public = Waits(), PublicCalls(settings.request_seconds)
        handlers = {
            name: _Method(
                core, name, by_name[name.removesuffix("Stream")], turns, self._idle_streams
            ).handler()
            for name in wire.SERVICE.methods_by_name
        }
        # No limit on all calls together: strangers could use it up.
        self.server = grpc.aio.server(
            handlers=[
                grpc.method_handlers_generic_handler(wire.SERVICE.full_name, handlers),
                *self.public.handlers(),
            ],
            options=[
                ("grpc.max_receive_message_length", max(settings.max_bytes, MESSAGE_BYTES)),
                # The calls of all connections reach Python in one queue, which one must not fill.
                ("grpc.max_concurrent_streams", CALLS_ON_A_CONNECTION),
                # It would count finished calls until they are freed, and reset their successors.
                ("grpc.http.overload_protection", 0),
                ("grpc.server.max_pending_requests", _PENDING_CALLS),
                ("grpc.server.max_pending_requests_hard_limit", 2 * _PENDING_CALLS),
                ("grpc.server_handshake_timeout_ms", round(1000 * settings.request_seconds)),
                ("grpc.keepalive_time_ms", 60_000),
                ("grpc.keepalive_permit_without_calls", 1),
                ("grpc.http2.min_ping_interval_without_data_ms", 5000),  # The client's are rarer.
                # It accepts so fast that it would use up the descriptors before they are missed.
                ("grpc.max_allowed_incoming_connections", core.connections.crowd),
                ("grpc.so_reuseport", 1),
                ("grpc.enable_channelz", 0),
                ("grpc.http2.bdp_probe", 0),  # It would widen the next to megabytes.
                ("grpc.http2.lookahead_bytes", _UNREAD_BYTES),
                ("grpc.http2.max_frame_size", 1 << 20),
            ],
        )
        if certificates:
            self.server.add_secure_port(settings.grpc, certificates.for_grpc())
        else:
            self.server.add_insecure_port(settings.grpc)

    async def drain(self, seconds: float) -> None:
        self._idle_streams.end()
        self.public.end()
        await self.server.stop(seconds)
