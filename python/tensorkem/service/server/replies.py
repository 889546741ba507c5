"""The JSON replies of the HTTP front, which are also their schemas in OpenAPI. Bytes are base64."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from ..messages import Messages
from ..model import STATUS_NAMES, Batch, Code, Page
from .bodies import BYTES_SCHEMA

_Bytes = Annotated[bytes, PlainSerializer(lambda data: b64encode(data).decode()), BYTES_SCHEMA]
_QUOTED_STATUSES = [b'"%b"' % name.encode() for name in STATUS_NAMES]


class _Reply(BaseModel):
    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)


class Refusal(_Reply):
    code: Literal[tuple(Code.__members__)]  # type: ignore[valid-type]
    error: str
    """In words."""


class Statuses(_Reply):
    scheme: str
    version: int
    """Of the stored key, if one was used. Keep it with the ciphertexts."""
    statuses: list[Literal[STATUS_NAMES]]  # type: ignore[valid-type]


class Sealed(Statuses):
    """An entry for each item: enc and the ciphertext, or null if it failed."""

    sealed: list[_Bytes | None]


class Opened(Statuses):
    """An entry for each item. A failed item's message is null."""

    messages: list[_Bytes | None]


class Results(Statuses):
    """An entry for each item. A failed item's ciphertext and secret are null."""

    ciphertexts: list[_Bytes | None] = Field(default_factory=list)
    shared_secrets: list[_Bytes | None] = Field(default_factory=list)


class Key(_Reply):
    """One version of a stored key."""

    name: str
    scheme: str
    version: int
    state: Literal["enabled", "disabled", "destroying", "destroyed"]
    public_key: _Bytes
    public_key_pem: str
    """Empty if the scheme has no PEM."""
    pool: int
    created_at: float
    """Seconds since 1970."""
    destroy_at: float
    """0 unless it is to be destroyed."""
    previous_version: int
    """0 for the first."""


class _Page(_Reply):
    next_page_token: str
    """Empty on the last page."""


class KeyPage(_Page):
    keys: list[Key]
    """The latest version of each, without its public key."""


class RegisteredKey(_Reply):
    id: str
    scheme: str
    sha256: str
    """Of the raw public key, in hex."""


class PublicKeyPage(_Page):
    public_keys: list[RegisteredKey]


class Device(_Reply):
    id: _Bytes


class DevicePage(_Page):
    devices: list[Device]


class PufReply(_Reply):
    attempt: str
    message: _Bytes
    """For the device."""
    session_key: _Bytes
    """Only after a good proof."""


def _columns(batch: Batch | Messages) -> dict[str, Iterable[Any]]:
    if isinstance(batch, Messages):
        return {batch.kind: batch.packed}
    both = {"ciphertexts": batch.ciphertexts, "shared_secrets": batch.shared_secrets}
    return {name: rows for name, rows in both.items() if rows.shape[1]}


def _results_json(batch: Batch | Messages) -> list[bytes]:
    """In steps between which other threads run. An encoder would hold the GIL."""
    codes = batch.statuses.tolist()
    parts = [b'{"scheme":"%b","version":%d' % (batch.scheme.encode(), batch.version)]
    for name, rows in _columns(batch).items():
        pairs = zip(rows, codes, strict=True)
        column = b",".join(b"null" if c else b'"%b"' % b64encode(row) for row, c in pairs)
        parts += b',"%b":[' % name.encode(), column, b"]"
    return [*parts, b',"statuses":[%b]}\n' % b",".join(_QUOTED_STATUSES[code] for code in codes)]


def as_json(model: type[BaseModel], result: Any) -> list[bytes]:
    """The parts of a body."""
    if isinstance(result, Batch | Messages):
        return _results_json(result)
    if isinstance(result, Page):
        result = {result.name: result.entries, "next_page_token": result.next_page_token}
    return [model.model_validate(result).model_dump_json().encode(), b"\n"]
