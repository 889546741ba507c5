"""The request bodies of the HTTP front. Bytes are base64."""

import binascii
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from pydantic_core import from_json

from ..._text import decode
from ..model import invalid
from .limits import too_many_items

_MOST_FIELDS = 16
_URL_SAFE = str.maketrans("-_", "+/", "\r\n =")
_URL_SAFE_LINES = str.maketrans("-_", "+/", "\r\n")


def _decode(text: object) -> bytes:
    if isinstance(text, str):
        bare = text.translate(_URL_SAFE)
        with suppress(ValueError):
            return binascii.a2b_base64(bare + "=" * (-len(bare) % 4), strict_mode=True)
    raise ValueError("expected base64")


def _decode_padded(text: object) -> bytes:
    """For bytes that no length or tag vouches for. `_decode` would take most prose for base64."""
    if isinstance(text, str):
        with suppress(ValueError):
            return binascii.a2b_base64(text.translate(_URL_SAFE_LINES), strict_mode=True)
    raise ValueError("expected base64, with its padding and no spaces: text must be encoded too")


def _decode_key(text: object) -> bytes:
    """PEM is text already, and may come as it is."""
    return text.encode() if isinstance(text, str) and "-----BEGIN " in text else _decode(text)


BYTES_SCHEMA = WithJsonSchema({"type": "string", "format": "byte"})
Base64 = Annotated[bytes, BeforeValidator(_decode), BYTES_SCHEMA]
Padded = Annotated[bytes, BeforeValidator(_decode_padded), BYTES_SCHEMA]
KeyFile = Annotated[bytes, BeforeValidator(_decode_key), BYTES_SCHEMA]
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


class Listing(Body):
    page_size: Number = 0
    page_token: str = ""


class EncapsulateStored(Versioned):
    count: Annotated[Number, Field(ge=1)] = 1


class Encapsulate(Body):
    scheme: str = ""
    public_keys: Annotated[list[KeyFile], Many] = []
    ids: Annotated[list[str], Many] = []
    count: Number = 0


class Decapsulate(Versioned):
    ciphertexts: Annotated[list[Base64], Many]


class Agreed(Body):
    kdf: str = ""
    aead: str = ""
    info: Padded = b""
    aad: Padded = b""


class WithPsk(Agreed):
    psk: Padded = b""
    psk_id: Padded = b""


class Seal(WithPsk):
    scheme: str = ""
    public_keys: Annotated[list[KeyFile], Many] = []
    ids: Annotated[list[str], Many] = []
    messages: Annotated[list[Padded], Many]


class Open(WithPsk, Versioned):
    sealed: Annotated[list[Base64], Many]


class Forget(Body):
    scheme: str = ""
    ids: Annotated[list[str], Many]


class Register(Forget):
    public_keys: Annotated[list[KeyFile], Many]
    replace: bool = False


class DeviceId(Body):
    id: Base64


class Enroll(DeviceId):
    enrolment: Base64
    replace: bool = False


class PufStep(Body):
    attempt: str = ""
    message: Base64


def parse(model: type[Body], body: memoryview, most_items: int) -> dict[str, Any]:
    """The parser holds the GIL for a time that goes with the number of values. Each value follows
    a comma or a bracket, so counting those refuses a body of millions before it is parsed."""
    if len(body) > (most_marks := 4 * most_items + 4096):
        data = np.frombuffer(body, np.uint8)
        if sum(np.count_nonzero(data == mark) for mark in b",[{") > most_marks:
            raise too_many_items(most_items)
    try:
        fields = from_json(decode(bytes(body), "the body").encode())
    except UnicodeError:
        raise invalid("the body is not UTF-8") from None
    except ValueError as error:
        raise invalid(f"the body is not JSON: {error}") from None
    if not isinstance(fields, dict) or len(fields) > _MOST_FIELDS:
        raise invalid("the body must be an object, of the operation's arguments")
    if any(isinstance(each, list) and len(each) > most_items for each in fields.values()):
        raise too_many_items(most_items)
    return vars(model.model_validate(fields))
