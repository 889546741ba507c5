"""The request bodies that are bare bytes, with the other arguments in the query."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from ..._text import decode
from ..model import invalid
from . import bodies
from .limits import too_many_items

PACKED = "application/octet-stream"
_Fields: TypeAlias = dict[str, Any]
_Count = Annotated[bodies.Number, Field(ge=1)]


class _Seal(bodies.Agreed):
    scheme: str = ""
    to: Literal["public_keys", "ids"] = "public_keys"
    message_bytes: bodies.Number
    message_count: _Count = 1


class _Open(bodies.Agreed, bodies.Versioned):
    count: _Count = 1


def _rows(model: type[bodies.Body], name: str, query: _Fields, body: memoryview, _: int) -> _Fields:
    return vars(model.model_validate(query | {name: []})) | {name: body}


def _validated(model: type[bodies.Agreed], query: _Fields) -> _Fields:
    if "psk" in query or "psk_id" in query:
        raise invalid("psk: a URL is no place for a secret: send JSON, or use gRPC")
    # Base64's "+" arrives as a space, unless it was escaped.
    restored = {name: query[name].replace(" ", "+") for name in ("info", "aad") if name in query}
    return vars(model.model_validate(query | restored))


def _lengths(count: int, length: int, most_items: int) -> list[int]:
    if count > most_items:
        raise too_many_items(most_items)
    return [length] * count


def _ids(lines: memoryview, most_items: int) -> list[str]:
    try:
        text = decode(bytes(lines), "ids").replace("\r\n", "\n").replace("\r", "\n")
    except ValueError as error:
        raise invalid(str(error)) from None
    if (bare := text.rstrip()).count("\n") >= most_items:
        raise too_many_items(most_items)
    ids = bare.split("\n")
    if list(map(str.strip, ids)) != ids or text.startswith(" ", len(bare)):
        raise invalid("ids: a line has spaces around its id: if they belong to it, send JSON")
    return ids


def _seal(query: _Fields, body: memoryview, most_items: int) -> _Fields:
    """The messages, and then the keys, or else the ids as lines of text."""
    fields = _validated(_Seal, query)
    count, length, to = map(fields.pop, ("message_count", "message_bytes", "to"))
    if (end := count * length) >= len(body):
        raise invalid(f"the body has {len(body)} bytes: expected {end} of messages, and then {to}")
    fields[to] = _ids(body[end:], most_items) if to == "ids" else body[end:]
    return fields | {"messages": body[:end], "lengths": _lengths(count, length, most_items)}


def _open(query: _Fields, body: memoryview, most_items: int) -> _Fields:
    fields = _validated(_Open, query)
    if len(body) % (count := fields.pop("count")):
        raise invalid(f"count: {len(body)} bytes are not {count} items of one length")
    return fields | {"sealed": body, "lengths": _lengths(count, len(body) // count, most_items)}


READERS: dict[type[bodies.Body], Callable[[_Fields, memoryview, int], _Fields]] = {
    bodies.Encapsulate: partial(_rows, bodies.Encapsulate, "public_keys"),
    bodies.Decapsulate: partial(_rows, bodies.Decapsulate, "ciphertexts"),
    bodies.Seal: _seal,
    bodies.Open: _open,
}
"""Each takes the query, the body and the most items, and gives the operation's arguments."""
