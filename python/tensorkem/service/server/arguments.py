"""The checks and conversions that several operations apply to their arguments."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from ... import Scheme, keys
from ..messages import Packed
from ..model import LONGEST_ID, Page, invalid
from ..store.accounts import Caller
from .core import Core
from .work import Rows

Items = bytes | memoryview | Sequence[bytes]
"""Packed, or one by one."""
MANY_ITEMS = 256
"""From so many on, a Python loop over them is kept off the event loop."""
_LARGEST_PAGE = 1000
_LARGEST_KEY_FILE = 256 << 10
_PEM = b"-----BEGIN "
_PEM_TITLE_BYTES = 256


def as_rows(what: str, items: Items, width: int) -> Rows:
    if not isinstance(items, bytes | memoryview):
        for i, item in enumerate(items):
            if len(item) != width:
                raise invalid(f"{what}[{i}]: expected {width} bytes, got {len(item)}")
        items = b"".join(items)
    if len(items) % width:
        raise invalid(f"{what}: expected a multiple of {width} bytes, got {len(items)}")
    return np.frombuffer(items, np.uint8).reshape(-1, width)


def load_keys(
    what: str, file: bytes, scheme: Scheme | None, kind: Literal["public", "secret"]
) -> list[keys.Key]:
    try:
        return keys.load_many(file, scheme=scheme, kind=kind)
    except keys.KeyFileError as error:
        cause = str(error).removeprefix("the data: ").replace("--scheme", "scheme")
        raise invalid(f"{what}: {cause}") from None


def load_key(
    what: str, file: bytes, scheme: Scheme | None, kind: Literal["public", "secret"]
) -> keys.Key:
    if len(file) > _LARGEST_KEY_FILE:
        raise invalid(f"{what}: expected at most {_LARGEST_KEY_FILE} bytes, got {len(file)}")
    if len(found := load_keys(what, file, scheme, kind)) != 1:
        raise invalid(f"{what}: expected one key, got {len(found)}")
    return found[0]


def _is_pem(data: bytes | memoryview) -> bool:
    return _PEM in bytes(data[:_PEM_TITLE_BYTES])


def _from_pem(items: Items, scheme: Scheme | None) -> tuple[Scheme | None, list[bytes]]:
    if isinstance(items, bytes | memoryview):
        found = load_keys("public_keys", bytes(items), scheme, "public")
        return found[0].scheme if found else scheme, list(found)
    raw = list(items)
    for i, item in enumerate(items):
        if _is_pem(item):
            raw[i] = key = load_key(f"public_keys[{i}]", item, scheme, "public")
            scheme = key.scheme
    return scheme, raw


async def public_key_rows(
    core: Core, caller: Caller, scheme: str, items: Items
) -> tuple[Scheme, Rows]:
    """Of raw keys or PEM. Without a `scheme`, PEM names its own."""
    sizes = core.scheme(scheme)
    if any(map(_is_pem, [items] if isinstance(items, bytes | memoryview) else items)):
        named, items = await core.compute(caller, _from_pem, items, sizes if scheme else None)
        sizes = core.scheme(named.name) if named else sizes
    return sizes, as_rows("public_keys", items, sizes.public_key_bytes)


def _are_ids(ids: list[str]) -> bool:
    return all(ids) and max(map(len, ids), default=0) <= LONGEST_ID and "".join(ids).isprintable()


def _checked_ids(caller: Caller, given: Sequence[str]) -> list[str]:
    if not _are_ids(ids := list(given)):
        at = next(at for at, each in enumerate(ids) if not _are_ids([each]))
        raise invalid(f"ids[{at}]: expected 1 to {LONGEST_ID} printable characters")
    caller.require_cover(ids)
    return ids


async def checked_ids(core: Core, caller: Caller, ids: Sequence[str]) -> list[str]:
    core.limits.check_items(len(ids))
    return await core.compute(caller, _checked_ids, caller, ids, is_long=len(ids) >= MANY_ITEMS)


def as_packed(core: Core, what: str, items: Items, lengths: Sequence[int]) -> Packed:
    """`lengths` divides items that come end to end. Without any, those are one."""
    if not isinstance(items, bytes | memoryview):
        return Packed.of_list(items)
    core.limits.check_items(len(lengths))
    packed = Packed.of(items, lengths if len(lengths) else [len(items)])
    if (total := packed.offsets[-1]) != len(items):
        raise invalid(f"lengths: they add up to {total}, and {what} has {len(items)} bytes")
    return packed


async def read_page(
    core: Core,
    caller: Caller,
    name: str,
    page_size: int,
    after: object,
    query: Callable[[Caller, Any, int], Sequence[Any]],
    token_of: Callable[[Any], str],
) -> Page:
    """`query` gives the entries that follow `after`. One more than fit shows that there is more."""
    size = min(page_size or 100, _LARGEST_PAGE)
    found = await core.read(caller.tenant, query, caller, after, size + 1)
    return Page(name, found[:size], token_of(found[size - 1]) if len(found) > size else "")
