"""The operations over HTTP, with JSON or packed bodies.

They are a bare ASGI application, since a framework's layers would double the cost of a small
request. A body is read only once its request is authenticated and has room.
"""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from ..model import Batch, Code, ServiceError, invalid
from ..settings import describe_mistake
from ..store.accounts import Caller
from . import bodies
from .bodies import PACKED, PACKED_FIELDS
from .core import Core
from .pages import make_pages
from .puf import Authenticator
from .routes import Route, routes

Headers = list[tuple[bytes, bytes]]
_PIECE_BYTES = 128 << 10  # Its copies on the way through TLS then stay in the cache.
_PACKED = PACKED.encode()
_JSON = (b"content-type", b"application/json")
_REFUSAL_HEADERS = {401: [(b"www-authenticate", b"Bearer")], 429: [(b"retry-after", b"1")]}


class _Exchange:
    """One request, and its reply."""

    def __init__(self, core: Core, scope: Scope, receive: Receive, send: Send) -> None:
        self._core, self._receive, self._send = core, receive, send
        self._query: str = scope["query_string"].decode("latin-1")
        self._headers: dict[bytes, bytes] = dict(scope["headers"])
        self._is_packed = self._headers.get(b"content-type", b"").lower().startswith(_PACKED)

    async def answer(self, route: Route, in_path: dict[str, str]) -> None:
        async def work(caller: Caller) -> Any:
            arguments = self._arguments(route.body, await self._body())
            return await route.operation(caller, **in_path, **arguments)

        authorization = self._headers.get(b"authorization", b"").decode("latin-1")
        try:
            result = await self._core.handle(route.method, authorization, work, self._timeout())
        except ServiceError as error:
            status, code, message = error.code.http_status, error.code.name, str(error)
        else:
            return await self._reply_with(result)
        return await self.refuse(status, code, message, _REFUSAL_HEADERS.get(status, []))

    async def refuse(self, status: int, code: str, message: str, headers: Headers) -> None:
        content = json.dumps({"code": code, "error": message}).encode() + b"\n"
        await self._reply(status, [_JSON, *headers], [content])

    def _timeout(self) -> float | None:
        if (text := self._headers.get(b"tensorkem-timeout")) is None:
            return None
        with suppress(ValueError):
            if (seconds := float(text)) > 0:
                return seconds
        raise invalid("Tensorkem-Timeout: expected seconds, above 0")

    async def _body(self) -> memoryview:
        unknown = self._core.settings.max_bytes if b"transfer-encoding" in self._headers else 0
        if not (size := int(self._headers.get(b"content-length", unknown))):
            return memoryview(b"")
        limits = self._core.limits
        limits.check_bytes("request", size)
        with limits.room(size=size):
            body, end, more = np.empty(size, np.uint8).data, 0, True
            while more:
                if "body" not in (message := await self._receive()):
                    raise invalid(f"got {end} of {size} bytes")
                start, end, more = end, end + len(message["body"]), message["more_body"]
                limits.check_bytes("request", end)
                body[start:end] = message["body"]
        return body[:end]

    def _arguments(self, model: type[bodies.Body], body: memoryview) -> dict[str, Any]:
        """From a JSON body, or else from the query, beside a packed body or none."""
        query: dict[str, Any] = dict(parse_qsl(self._query, True)) if self._query else {}
        try:
            if self._is_packed and (packed := PACKED_FIELDS.get(model)):
                return vars(model.model_validate(query | {packed: []})) | {packed: body}
            if not body:
                return vars(model.model_validate(query))
            if query:
                raise invalid("with a JSON body, put all arguments in it")
            return vars(model.model_validate_json(bodies.as_utf8(bytes(body))))
        except ValidationError as error:
            raise invalid(describe_mistake(error)[:300]) from None

    async def _reply_with(self, result: Any) -> None:
        accepted = self._headers.get(b"accept", b"")
        wants_packed = _PACKED in accepted or (self._is_packed and b"json" not in accepted)
        if not (isinstance(result, Batch) and wants_packed):
            content = json.dumps(bodies.as_json(result)).encode()
            return await self._reply(200, [_JSON], [content, b"\n"])
        headers = [
            (b"content-type", _PACKED),
            (b"tensorkem-count", b"%d" % len(result)),
            (b"tensorkem-scheme", result.scheme.encode()),
            (b"tensorkem-version", b"%d" % result.version),
        ]
        arrays = result.statuses, result.ciphertexts, result.shared_secrets
        return await self._reply(200, headers, [array.ravel().data for array in arrays])

    async def _reply(
        self, status: int, headers: Headers, parts: Sequence[bytes | memoryview]
    ) -> None:
        size, send = sum(map(len, parts)), self._send
        headers += (b"cache-control", b"no-store"), (b"content-length", b"%d" % size)
        await send({"type": "http.response.start", "status": status, "headers": headers})
        if size <= _PIECE_BYTES:
            return await send({"type": "http.response.body", "body": b"".join(parts)})
        # A client that is slow to read keeps its place in the queue, until its time is up.
        with suppress(TimeoutError), self._core.limits.holding(size):
            async with asyncio.timeout(self._core.settings.request_seconds):
                for part in parts:
                    for start in range(0, len(part), _PIECE_BYTES):
                        piece = part[start : start + _PIECE_BYTES]
                        await send({"type": "http.response.body", "body": piece, "more_body": True})
                await send({"type": "http.response.body"})
        return None


class _App:
    """Serves the paths under /v1, and leaves the rest to the pages."""

    def __init__(self, core: Core, served: Sequence[Route]) -> None:
        self._core, self._pages = core, make_pages(core, served)
        self.openapi = self._pages.openapi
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
            return await exchange.refuse(404, Code.NOT_FOUND.name, "no such path: see /docs", [])
        if not (route := verbs.get(scope["method"])):
            allowed = ", ".join(verbs)
            message, headers = f"this path takes {allowed}", [(b"allow", allowed.encode())]
            return await exchange.refuse(405, Code.INVALID_ARGUMENT.name, message, headers)
        return await exchange.answer(route, in_path)


def make_app(core: Core, puf: Authenticator) -> _App:
    return _App(core, routes(core, puf))
