"""The operations over HTTP, with JSON or packed bodies.

They are a bare ASGI application, since a framework's layers would double the cost of a small
request. A body is read only once its token is known to have the right, and its tenant has room.
"""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import numpy as np
from pydantic import ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from ..messages import Messages
from ..model import Batch, Code, Page, ServiceError, invalid
from ..settings import describe_mistake
from ..store.accounts import Caller
from . import bodies, replies
from .arguments import MANY_ITEMS
from .core import Arrival, Core
from .limits import Reservation
from .packed_bodies import PACKED, READERS
from .routes import Route
from .work import Rows

Headers = list[tuple[bytes, bytes]]
_PIECE_BYTES = 128 << 10  # Its copies on the way through TLS then stay in the cache.
_LONG_JSON_BYTES = 16 << 10
_LONG_IDS_BYTES = 128 << 10
_MOST_QUERY_FIELDS = 16
_PACKED = PACKED.encode()
_JSON = (b"content-type", b"application/json")
_REFUSAL_HEADERS = {401: [(b"www-authenticate", b"Bearer")], 429: [(b"retry-after", b"1")]}


class _Reply(NamedTuple):
    headers: Headers
    parts: Sequence[bytes | memoryview]
    status: int = 200
    tenant: str = ""


def _refusal(status: int, code: Code, message: str, headers: Headers) -> _Reply:
    content = json.dumps({"code": code.name, "error": message}).encode()
    return _Reply([_JSON, *headers], [content, b"\n"], status)


def _as_packed(result: Any) -> Sequence[Rows]:
    """Empty for what has no packed form. Nothing in it would say where a message ends."""
    if isinstance(result, Batch):
        return result.statuses, result.ciphertexts, result.shared_secrets
    if isinstance(result, Messages) and (rows := result.packed.rows()) is not None:
        return result.statuses, rows
    return ()


class _Exchange:
    """One request, and its reply."""

    def __init__(self, core: Core, scope: Scope, receive: Receive, send: Send) -> None:
        self._core, self._scope, self._receive, self._send = core, scope, receive, send
        self._headers: dict[bytes, bytes] = dict(scope["headers"])
        self._is_packed = self._headers.get(b"content-type", b"").lower().startswith(_PACKED)

    async def answer(self, route: Route, in_path: dict[str, str]) -> _Reply:
        async def work(caller: Caller) -> _Reply:
            arguments = await self._arguments(caller, route.body)
            result = await route.operation(caller, **in_path, **arguments)
            return await self._rendered(caller, route, result)

        authorization = self._headers.get(b"authorization", b"").decode("latin-1")
        try:
            known = self._scope["client"], self._timeout(), in_path.get("name")
            arrival = Arrival(route.method, route.right, authorization, *known)
            return await self._core.handle(arrival, work)
        except ServiceError as error:
            status = error.code.http_status
            return _refusal(status, error.code, str(error), _REFUSAL_HEADERS.get(status, []))

    async def send(self, reply: _Reply) -> None:
        size, send, headers = sum(map(len, reply.parts)), self._send, reply.headers
        headers += (b"cache-control", b"no-store"), (b"content-length", b"%d" % size)
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        if size <= _PIECE_BYTES:
            return await send({"type": "http.response.body", "body": b"".join(reply.parts)})
        # A client that is slow to read keeps its place in the queue, until its time is up.
        with suppress(TimeoutError), self._core.limits.reply(reply.tenant, size):
            async with asyncio.timeout(self._core.settings.request_seconds):
                for part in reply.parts:
                    for start in range(0, len(part), _PIECE_BYTES):
                        piece = part[start : start + _PIECE_BYTES]
                        await send({"type": "http.response.body", "body": piece, "more_body": True})
                await send({"type": "http.response.body"})
        return None

    def _timeout(self) -> float | None:
        if (text := self._headers.get(b"tensorkem-timeout")) is None:
            return None
        with suppress(ValueError):
            if (seconds := float(text)) > 0:
                return seconds
        raise invalid("Tensorkem-Timeout: expected seconds, above 0")

    async def _arguments(self, caller: Caller, model: type[bodies.Body]) -> dict[str, Any]:
        """From a JSON body, or else from the query, beside a packed body or none."""
        limits, query = self._core.limits, self._query()
        limits.check_bytes("request", size := int(self._headers.get(b"content-length", 0)))
        with limits.room(caller.tenant, size) as reservation:
            if b"transfer-encoding" in self._headers:
                body = await self._chunked_body(caller, reservation)
            else:
                body = await self._body(size)
            most_items = self._core.settings.max_items
            try:
                if self._is_packed and (read := READERS.get(model)):
                    is_long = query.get("to") == "ids" and len(body) > _LONG_IDS_BYTES
                    return await self._core.compute(
                        caller, read, query, body, most_items, is_long=is_long
                    )
                if not body:
                    return vars(model.model_validate(query))
                if query:
                    raise invalid("with a JSON body, put all arguments in it")
                is_long = len(body) > _LONG_JSON_BYTES
                return await self._core.compute(
                    caller, bodies.parse, model, body, most_items, is_long=is_long
                )
            except ValidationError as error:
                raise invalid(describe_mistake(error)[:300]) from None

    def _query(self) -> dict[str, Any]:
        if not (text := self._scope["query_string"].decode("latin-1")):
            return {}
        try:
            return dict(parse_qsl(text, True, max_num_fields=_MOST_QUERY_FIELDS))
        except ValueError:
            raise invalid("the query has too many arguments") from None

    async def _body(self, size: int) -> memoryview:
        body, end = np.empty(size, np.uint8).data, 0
        while end < size:
            piece, _ = await self._next_piece(end)
            body[end : end + len(piece)] = piece
            end += len(piece)
        return body

    async def _chunked_body(self, caller: Caller, reservation: Reservation) -> memoryview:
        """It takes room as it comes, so one that sends nothing holds none."""
        body, more = bytearray(), True
        while more:
            piece, more = await self._next_piece(len(body))
            self._core.limits.check_bytes("request", len(body) + len(piece))
            self._core.limits.check_room(caller.tenant, len(piece))
            reservation.grow(len(piece))
            body += piece
        return memoryview(body)

    async def _next_piece(self, so_far: int) -> tuple[bytes, bool]:
        if "body" not in (message := await self._receive()):
            raise invalid(f"the body ends after {so_far} bytes")
        return message["body"], message["more_body"]

    async def _rendered(self, caller: Caller, route: Route, result: Any) -> _Reply:
        accepted = self._headers.get(b"accept", b"")
        wants_packed = _PACKED in accepted or (self._is_packed and b"json" not in accepted)
        if wants_packed and (arrays := _as_packed(result)):
            headers = [
                (b"content-type", _PACKED),
                (b"tensorkem-count", b"%d" % len(result)),
                (b"tensorkem-scheme", result.scheme.encode()),
                (b"tensorkem-version", b"%d" % result.version),
            ]
            return _Reply(headers, [each.ravel().data for each in arrays], 200, caller.tenant)
        entries = result.entries if isinstance(result, Page) else result
        is_long = isinstance(result, Batch | Messages | Page) and len(entries) >= MANY_ITEMS
        is_long |= isinstance(result, Messages) and result.packed.data.size > _PIECE_BYTES
        parts = await self._core.compute(
            caller, replies.as_json, route.reply, result, is_long=is_long
        )
        return _Reply([_JSON], parts, 200, caller.tenant)


class HttpFront:
    """Serves the paths under /v1, and leaves the rest to the pages."""

    def __init__(self, core: Core, served: Sequence[Route], pages: ASGIApp) -> None:
        self._core, self._pages = core, pages
        self._routes: dict[str, dict[str, Route]] = {}
        for route in served:
            self._routes.setdefault(route.path, {})[route.verb] = route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope["path"].startswith("/v1/"):
            return await self._pages(scope, receive, send)
        steps, in_path = scope["path"].rstrip("/").split("/"), {}
        if len(steps) > 3 and steps[2] == "keys":
            in_path["name"], steps[3] = steps[3], "{name}"
        exchange = _Exchange(self._core, scope, receive, send)
        if not (verbs := self._routes.get("/".join(steps))):
            reply = _refusal(404, Code.NOT_FOUND, "no such path: see /docs", [])
        elif route := verbs.get(scope["method"]):
            reply = await exchange.answer(route, in_path)
        else:
            allowed = ", ".join(verbs)
            message, headers = f"this path takes {allowed}", [(b"allow", allowed.encode())]
            reply = _refusal(405, Code.INVALID_ARGUMENT, message, headers)
        return await exchange.send(reply)
