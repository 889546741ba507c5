"""Every operation, under its names in gRPC and in HTTP, with the right that it needs."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel

from . import batches, bodies, management, registry, replies, sealing
from .core import Core
from .puf import Authenticator


class Route(NamedTuple):
    method: str
    """Its name in service.proto."""
    right: str
    """The fronts check it before they read a body. The operation checks the token's patterns."""
    verb: str
    path: str
    body: type[bodies.Body]
    reply: type[BaseModel]
    operation: Callable[..., Awaitable[Any]]
    """It takes the caller, and the request's fields by name."""


def routes(core: Core) -> list[Route]:
    puf, key = Authenticator(core), "/v1/keys/{name}"
    # fmt: off
    return [
        Route("Decapsulate", "decapsulate", "POST", f"{key}/decapsulate",
              bodies.Decapsulate, replies.Results, partial(batches.decapsulate, core)),
        Route("Encapsulate", "encapsulate", "POST", f"{key}/encapsulate",
              bodies.EncapsulateStored, replies.Results, partial(batches.encapsulate, core)),
        Route("Encapsulate", "encapsulate", "POST", "/v1/encapsulate",
              bodies.Encapsulate, replies.Results, partial(batches.encapsulate, core)),
        Route("SealMessages", "seal", "POST", "/v1/seal",
              bodies.Seal, replies.Sealed, partial(sealing.seal, core)),
        Route("OpenMessages", "open", "POST", f"{key}/open",
              bodies.Open, replies.Opened, partial(sealing.open_sealed, core)),

        Route("CreateKey", "manage", "POST", "/v1/keys",
              bodies.CreateKey, replies.Key, partial(management.create_key, core)),
        Route("ListKeys", "read", "GET", "/v1/keys",
              bodies.Listing, replies.KeyPage, partial(management.list_keys, core)),
        Route("GetKey", "read", "GET", key,
              bodies.Versioned, replies.Key, partial(management.get_key, core)),
        Route("RotateKey", "manage", "POST", f"{key}/rotate",
              bodies.Body, replies.Key, partial(management.rotate_key, core)),
        Route("DisableKey", "manage", "POST", f"{key}/disable",
              bodies.Versioned, replies.Key, partial(management.set_state, "disabled", core)),
        Route("EnableKey", "manage", "POST", f"{key}/enable",
              bodies.Versioned, replies.Key, partial(management.set_state, "enabled", core)),
        Route("DestroyKey", "manage", "POST", f"{key}/destroy",
              bodies.Versioned, replies.Key, partial(management.set_state, "destroying", core)),

        Route("RegisterPublicKeys", "register", "POST", "/v1/public-keys",
              bodies.Register, replies.Results, partial(registry.register, core)),
        Route("ListPublicKeys", "read", "GET", "/v1/public-keys",
              bodies.Listing, replies.PublicKeyPage, partial(registry.list_public_keys, core)),
        Route("ForgetPublicKeys", "register", "POST", "/v1/public-keys/forget",
              bodies.Forget, replies.Results, partial(registry.forget, core)),

        Route("EnrollDevice", "enroll", "POST", "/v1/devices",
              bodies.Enroll, replies.PufReply, puf.enroll),
        Route("ListDevices", "read", "GET", "/v1/devices",
              bodies.Listing, replies.DevicePage, puf.list_devices),
        Route("ForgetDevice", "enroll", "POST", "/v1/devices/forget",
              bodies.DeviceId, replies.PufReply, puf.forget),
        Route("AuthenticateDevice", "authenticate", "POST", f"{key}/authenticate",
              bodies.PufStep, replies.PufReply, puf.step),
    ]
    # fmt: on
