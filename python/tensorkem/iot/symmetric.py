"""Tags, key derivations and encryption, in batches. src/abi/refresh.h describes the rows.

A message's key is its link if it has a tag, and its epoch's material if it is a record.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from .. import _native
from .._call import Array
from .fleet import Fleet
from .wire import (
    DATA_OVERHEAD,
    KEY_START,
    RECORD_HEADER_BYTES,
    RECORD_SIZES,
    TAG_BYTES,
)

_LINK_KEY_BYTES = 64
_MATERIAL_BYTES = 120
_AEAD_TAG_BYTES = DATA_OVERHEAD - RECORD_HEADER_BYTES


def stacked(items: Sequence[bytes]) -> Array:
    """They are of one length."""
    return np.ndarray((len(items), len(items[0])), np.uint8, b"".join(items))


def unstacked(rows: Array) -> list[bytes]:
    items: list[bytes] = rows.view(f"V{rows.shape[1]}").ravel().tolist()
    return items


def _view(rows: Array) -> _native.View:
    return _native.view_buffer(rows, False)


def _empty(count: int, width: int) -> Array:
    return np.empty((count, width), np.uint8)


def _taken(secrets: Array) -> list[bytes]:
    items = unstacked(secrets)
    secrets.fill(0)
    return items


def links(fleet: Fleet, sensors: Sequence[bytes], psks: Sequence[bytes]) -> list[bytes]:
    """What each sensor and its gateway derive from their psk."""
    name = fleet.scheme.name.encode()
    start, end = b"tensorkem refresh 1" + fleet.gateway, bytes([fleet.mode, len(name)]) + name
    contexts = stacked([start + sensor + end for sensor in sensors])
    made = _empty(len(contexts), _LINK_KEY_BYTES + contexts.shape[1])
    _native.refresh_link(_view(made), _view(stacked(psks)), _view(contexts))
    return _taken(made)


def agree(
    links: Sequence[bytes], epochs: Array, offered: Array, ciphertexts: Array, secrets: Array
) -> tuple[list[bytes], list[bytes]]:
    """Each handshake's KEY message and material. `offered` is the nonce and the public key."""
    keys = _empty(len(links), KEY_START + ciphertexts.shape[1] + TAG_BYTES)
    materials = _empty(len(links), _MATERIAL_BYTES)
    operands = materials, keys, stacked(links), epochs, offered, ciphertexts, secrets
    _native.refresh_agree(*map(_view, operands))
    return unstacked(keys), _taken(materials)


def _batches(
    keys: Sequence[bytes], messages: Sequence[bytes]
) -> Iterator[tuple[list[int], bool, Array, Array]]:
    """Messages of one length that have a key: places, whether they are records, keys and rows."""
    groups = defaultdict[tuple[bool, int], list[int]](list)
    for place, (key, message) in enumerate(zip(keys, messages, strict=True)):
        if key:
            groups[message[1] in RECORD_SIZES, len(message)].append(place)
    for (are_records, _), places in groups.items():
        rows = stacked([messages[place] for place in places])
        yield places, are_records, stacked([keys[place] for place in places]), rows


def protect(keys: Sequence[bytes], messages: Sequence[bytes], up: bool) -> list[bytes]:
    """Encrypts records and tags the other messages. One with an empty key is ready as it is."""
    results = list(messages)
    for places, are_records, key_rows, rows in _batches(keys, messages):
        made = _empty(len(places), rows.shape[1] + (_AEAD_TAG_BYTES if are_records else TAG_BYTES))
        if are_records:
            _native.refresh_seal(_view(made), _view(key_rows), _view(rows), up)
        else:
            _native.refresh_tag(_view(made), _view(key_rows), _view(rows))
        for place, message in zip(places, unstacked(made), strict=True):
            results[place] = message
    return results


def check(keys: Sequence[bytes], messages: Sequence[bytes], up: bool) -> list[bytes | None]:
    """Undoes `protect`, but leaves a tag on. A forged message gives None, as does an empty key."""
    results: list[bytes | None] = [None] * len(messages)
    for places, are_records, key_rows, rows in _batches(keys, messages):
        status = bytearray(len(places))
        options = _native.view_buffer(status, True), 0
        if are_records:
            made = _empty(len(places), rows.shape[1] - _AEAD_TAG_BYTES)
            _native.refresh_open(_view(made), _view(key_rows), _view(rows), up, options)
            opened = _taken(made)
        else:
            _native.refresh_verify(_view(key_rows), _view(rows), options)
            opened = [messages[place] for place in places]
        for place, message, has_failed in zip(places, opened, status, strict=True):
            results[place] = None if has_failed else message
    return results
