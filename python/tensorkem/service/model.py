"""What the server and its clients both speak of."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

DEFAULT_SCHEME = "ML-KEM-768"
STATUS_NAMES = ("ok", "invalid_key", "unknown_id", "invalid_ciphertext")
UNKNOWN_ID = STATUS_NAMES.index("unknown_id")
LONGEST_ID = 128
"""Of a registered key, in characters."""
CODE_TRAILER = "tensorkem-code"
"""Holds a refusal's `Code`, since gRPC's status is the same for several."""
MESSAGE_BYTES = 4 << 20
"""gRPC's default limit. The server's transport takes this much whatever its `max_bytes`."""
CALLS_ON_A_CONNECTION = 128
"""At a time. gRPC's clients hold any more back."""


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"expected HOST:PORT, got {address!r}")
    return host.strip("[]"), int(port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Code(Enum):
    """gRPC's name for a failure, with the HTTP status that stands for it."""

    INVALID_ARGUMENT = "INVALID_ARGUMENT", 400
    UNAUTHENTICATED = "UNAUTHENTICATED", 401
    PERMISSION_DENIED = "PERMISSION_DENIED", 403
    NOT_FOUND = "NOT_FOUND", 404
    ALREADY_EXISTS = "ALREADY_EXISTS", 409
    FAILED_PRECONDITION = "FAILED_PRECONDITION", 409
    TOO_LARGE = "RESOURCE_EXHAUSTED", 413
    RESOURCE_EXHAUSTED = "RESOURCE_EXHAUSTED", 429
    INTERNAL = "INTERNAL", 500
    UNAVAILABLE = "UNAVAILABLE", 503
    DEADLINE_EXCEEDED = "DEADLINE_EXCEEDED", 504
    OVER_QUOTA = "RESOURCE_EXHAUSTED", 507

    def __init__(self, grpc_name: str, http_status: int) -> None:
        self.grpc_name = grpc_name
        self.http_status = http_status


class ServiceError(RuntimeError):
    """A whole request was refused, or failed. The message holds no secret."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


def invalid(message: str) -> ServiceError:
    return ServiceError(Code.INVALID_ARGUMENT, message)


@dataclass(frozen=True)
class KeyInfo:
    """One version of a stored key."""

    name: str
    scheme: str
    version: int
    state: str
    public_key: bytes = field(repr=False)
    public_key_pem: str = field(repr=False)
    pool: int
    created_at: float
    destroy_at: float
    previous_version: int = 0
    """0 for the first. Numbers have gaps once a backup has been restored."""


@dataclass(frozen=True)
class RegisteredKey:
    id: str
    scheme: str
    sha256: str
    """Of the raw public key, in hex."""


@dataclass(frozen=True)
class EnrolledDevice:
    id: bytes


@dataclass(frozen=True)
class Page:
    """A part of a listing, whose entries go in the reply's field `name`."""

    name: str
    entries: Sequence[KeyInfo | RegisteredKey | EnrolledDevice]
    next_page_token: str


@dataclass(frozen=True)
class PufReply:
    """`message` goes to the device. `session_key` comes last, once the device is authenticated."""

    attempt: str = ""
    message: bytes = b""
    session_key: bytes = field(default=b"", repr=False)


def _no_rows() -> NDArray[np.uint8]:
    return np.empty((0, 0), np.uint8)


@dataclass(slots=True)
class Batch:
    """Results, a row for each item. A failed item has a random secret and a ciphertext of zeros."""

    scheme: str
    version: int
    statuses: NDArray[np.uint8]
    """Indices into STATUS_NAMES."""
    ciphertexts: NDArray[np.uint8] = field(default_factory=_no_rows)
    shared_secrets: NDArray[np.uint8] = field(default_factory=_no_rows, repr=False)

    def __len__(self) -> int:
        return len(self.statuses)

    def part(self, start: int, end: int) -> "Batch":
        rows = slice(start, end)
        arrays = self.statuses[rows], self.ciphertexts[rows], self.shared_secrets[rows]
        return Batch(self.scheme, self.version, *arrays)

    @staticmethod
    def joined(parts: list["Batch"]) -> "Batch":
        if len(parts) == 1:
            return parts[0]
        columns: list[Any] = [(p.statuses, p.ciphertexts, p.shared_secrets) for p in parts]
        arrays = map(np.concatenate, zip(*columns, strict=True))
        return Batch(parts[0].scheme, parts[0].version, *arrays)
