"""The HTTP pages for operators: health, metrics, and the description of the operations."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from ... import __version__
from . import replies, telemetry
from .packed_bodies import PACKED, READERS
from .routes import Route
from .upkeep import Upkeep

_NAME = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
_SCHEMAS = "#/components/schemas/{model}"
_REST_AFTER_METRICS = 3  # Times as long as they took, since anyone may ask for them.


def _json_of(model: type) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": _SCHEMAS.format(model=model.__name__)}}}


def _described(route: Route) -> dict[str, Any]:
    schema, packed = route.body.model_json_schema(), {PACKED: dict[str, Any]()}
    results = _json_of(route.reply) | (packed if issubclass(route.reply, replies.Statuses) else {})
    described: dict[str, Any] = {
        "summary": route.method,
        "description": f"Needs the right `{route.right}`.",
        "security": [{"token": []}],
        "parameters": [_NAME] * ("{name}" in route.path),
        "responses": {
            "200": {"description": "The result", "content": results},
            "default": {"description": "A refusal", "content": _json_of(replies.Refusal)},
        },
    }
    if route.verb == "GET":
        fields = schema["properties"].items()
        described["parameters"] += [{"name": f, "in": "query", "schema": s} for f, s in fields]
    else:
        other = packed if route.body in READERS else {}
        described["requestBody"] = {"content": {"application/json": {"schema": schema}, **other}}
    return described


def make_pages(upkeep: Upkeep, routes: Sequence[Route]) -> FastAPI:
    # Users paste tokens into /docs, so its scripts come from this server and not from a CDN.
    app = FastAPIOffline(title="tensorkem", version=__version__, redoc_url=None)
    one_scrape = asyncio.Lock()

    @app.get("/healthz", summary="Whether the process answers", response_class=PlainTextResponse)
    async def alive() -> str:
        return "alive\n"

    @app.get("/readyz", summary="Whether it should get traffic", response_class=PlainTextResponse)
    async def ready(response: Response) -> str:
        response.status_code = 503 if (problem := upkeep.problem) else 200
        return f"{problem or 'ready'}\n"

    @app.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        await one_scrape.acquire()
        start = time.perf_counter()
        try:
            upkeep.publish_queue()
            return Response(
                await asyncio.to_thread(telemetry.metrics), media_type=CONTENT_TYPE_LATEST
            )
        finally:
            rest = _REST_AFTER_METRICS * (time.perf_counter() - start)
            asyncio.get_running_loop().call_later(rest, one_scrape.release)

    description = app.openapi()
    for route in routes:
        description["paths"].setdefault(route.path, {})[route.verb.lower()] = _described(route)
    models: set[type[BaseModel]] = {replies.Refusal, *(route.reply for route in routes)}
    _, schemas = models_json_schema([(m, "serialization") for m in models], ref_template=_SCHEMAS)
    description["components"] = {
        "schemas": schemas["$defs"],
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    return app
