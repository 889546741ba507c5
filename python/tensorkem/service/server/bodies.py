"""The bodies of the HTTP front. Bytes are base64."""

import base64
import binascii
import codecs
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from ..model import STATUS_NAMES, Batch, KeyInfo, PufReply

PACKED = "application/octet-stream"
_URL_SAFE = str.maketrans("-_", "+/", "\r\n =")


def _decode(text: object) -> bytes:
    if isinstance(text, str):
        bare = text.translate(_URL_SAFE)
        try:
            return binascii.a2b_base64(bare + "=" * (-len(bare) % 4), strict_mode=True)
        except ValueError:
            pass
    raise ValueError("expected base64")


def _decode_key(text: object) -> bytes:
    """PEM is text already, and may come as it is."""
    return text.encode() if isinstance(text, str) and "-----BEGIN " in text else _decode(text)


def _encode(data: Any) -> str:
    return base64.b64encode(data).decode()


_BYTES = WithJsonSchema({"type": "string", "format": "byte"})
Base64 = Annotated[bytes, BeforeValidator(_decode), _BYTES]
KeyFile = Annotated[bytes, BeforeValidator(_decode_key), _BYTES]
Number = Annotated[int, Field(ge=0, lt=2**32)]
Many = Field(fail_fast=True)


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Versioned(Body):
    version: Number = 0


class CreateKey(Body):
    name: str
    scheme: str = ""
    secret_key: KeyFile = b""
    public_key: KeyFile = b""
    pool: Number = 0


class ListKeys(Body):
    page_size: Number = 0
    page_token: str = ""


class EncapsulateStored(Versioned):
    count: Annotated[Number, Field(ge=1)] = 1


class Encapsulate(Body):
    scheme: str = ""
    public_keys: Annotated[list[Base64], Many] = []
    ids: Annotated[list[str], Many] = []
    count: Number = 0


class Decapsulate(Versioned):
    ciphertexts: Annotated[list[Base64], Many]


class Forget(Body):
    scheme: str = ""
    ids: Annotated[list[str], Many]


class Register(Forget):
    public_keys: Annotated[list[Base64], Many]


class DeviceId(Body):
    id: Base64


class Enroll(DeviceId):
    enrolment: Base64


class PufStep(Body):
    attempt: str = ""
    message: Base64


PACKED_FIELDS: dict[type[Body], str] = {Encapsulate: "public_keys", Decapsulate: "ciphertexts"}
"""What a packed body stands for."""


def as_utf8(body: bytes) -> bytes:
    """JSON as Windows saves it, with a byte order mark, is JSON too."""
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return body.decode("utf-16", "replace").encode()
    return body.removeprefix(codecs.BOM_UTF8)


def as_json(result: Any) -> dict[str, Any]:
    """A failed item's ciphertext and secret are null."""
    if isinstance(result, KeyInfo | PufReply):
        return {k: _encode(v) if isinstance(v, bytes) else v for k, v in vars(result).items()}
    if not isinstance(result, Batch):
        return {"keys": list(map(as_json, result[0])), "next_page_token": result[1]}
    codes = result.statuses.tolist()
    reply: dict[str, Any] = {"scheme": result.scheme, "version": result.version}
    for name in "ciphertexts", "shared_secrets":
        if (rows := getattr(result, name)).shape[1]:
            reply[name] = [None if c else _encode(row) for row, c in zip(rows, codes, strict=True)]
    return reply | {"statuses": [STATUS_NAMES[code] for code in codes]}
