"""The HTTP pages for operators: health, metrics, and the description of the operations."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from ... import __version__
from . import telemetry
from .bodies import PACKED, PACKED_FIELDS
from .core import Core
from .routes import Route

_NAME = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
_RESPONSES = {
    "200": {"description": "The result, with the fields of the reply in service.proto"},
    "default": {"description": "A refusal, with its `code` and the `error` in words"},
}


def _described(route: Route) -> dict[str, Any]:
    schema = route.body.model_json_schema()
    described: dict[str, Any] = {
        "summary": route.method,
        "security": [{"token": []}],
        "parameters": [_NAME] * ("{name}" in route.path),
        "responses": _RESPONSES,
    }
    if route.verb == "GET":
        fields = schema["properties"].items()
        described["parameters"] += [{"name": f, "in": "query", "schema": s} for f, s in fields]
    else:
        packed: dict[str, Any] = {PACKED: {}} if route.body in PACKED_FIELDS else {}
        described["requestBody"] = {"content": {"application/json": {"schema": schema}, **packed}}
    return described


def make_pages(core: Core, routes: Sequence[Route]) -> FastAPI:
    app = FastAPI(title="tensorkem", version=__version__, redoc_url=None)

    @app.get("/healthz", summary="Whether the process answers")
    async def alive() -> Response:
        return PlainTextResponse("alive\n")

    @app.get("/readyz", summary="Whether it should get traffic")
    async def ready() -> Response:
        return PlainTextResponse(f"{core.problem or 'ready'}\n", 503 if core.problem else 200)

    @app.get("/metrics", summary="Prometheus metrics")
    def metrics() -> Response:
        return Response(telemetry.metrics(), media_type=CONTENT_TYPE_LATEST)

    description = app.openapi()
    for route in routes:
        description["paths"].setdefault(route.path, {})[route.verb.lower()] = _described(route)
    bearer = {"token": {"type": "http", "scheme": "bearer"}}
    description.setdefault("components", {})["securitySchemes"] = bearer
    return app
