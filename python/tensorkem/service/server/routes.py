"""Every operation, under its names in gRPC and in HTTP."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from . import batches, bodies, management
from .core import Core
from .puf import Authenticator

_Operation = Callable[..., Awaitable[Any]]


class Route(NamedTuple):
    method: str
    """Its name in service.proto."""
    verb: str
    path: str
    body: type[bodies.Body]
    operation: _Operation
    """It takes the caller, and the request's fields by name."""


def routes(core: Core, puf: Authenticator) -> list[Route]:
    def state(name: str) -> _Operation:
        return partial(management.set_state, state=name)

    key = "/v1/keys/{name}"
    on_core: list[tuple[str, str, str, type[bodies.Body], _Operation]] = [
        ("Decapsulate", "POST", f"{key}/decapsulate", bodies.Decapsulate, batches.decapsulate),
        (
            "Encapsulate",
            "POST",
            f"{key}/encapsulate",
            bodies.EncapsulateStored,
            batches.encapsulate,
        ),
        ("Encapsulate", "POST", "/v1/encapsulate", bodies.Encapsulate, batches.encapsulate),
        ("RegisterPublicKeys", "POST", "/v1/public-keys", bodies.Register, batches.register),
        ("ForgetPublicKeys", "POST", "/v1/public-keys/forget", bodies.Forget, batches.forget),
        ("CreateKey", "POST", "/v1/keys", bodies.CreateKey, management.create_key),
        ("ListKeys", "GET", "/v1/keys", bodies.ListKeys, management.list_keys),
        ("GetKey", "GET", key, bodies.Versioned, management.get_key),
        ("RotateKey", "POST", f"{key}/rotate", bodies.Body, management.rotate_key),
        ("DisableKey", "POST", f"{key}/disable", bodies.Versioned, state("disabled")),
        ("EnableKey", "POST", f"{key}/enable", bodies.Versioned, state("enabled")),
        ("DestroyKey", "POST", f"{key}/destroy", bodies.Versioned, state("destroying")),
    ]
    return [
        *(Route(*row[:4], partial(row[4], core)) for row in on_core),
        Route("EnrollDevice", "POST", "/v1/devices", bodies.Enroll, puf.enroll),
        Route("ForgetDevice", "POST", "/v1/devices/forget", bodies.DeviceId, puf.forget),
        Route("AuthenticateDevice", "POST", f"{key}/authenticate", bodies.PufStep, puf.step),
    ]
