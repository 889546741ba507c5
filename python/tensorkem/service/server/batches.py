"""The operations on batches. Their arguments are the fields of the requests in service.proto."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ... import Scheme
from ..model import STATUS_NAMES, Batch, invalid
from ..store.accounts import Caller
from ..store.keys import Version
from .core import Core
from .engine import Rows
from .limits import Share

Items = bytes | memoryview | Sequence[bytes]
"""Packed, or one by one."""
_UNKNOWN_ID = STATUS_NAMES.index("unknown_id")


async def encapsulate(
    core: Core,
    caller: Caller,
    name: str = "",
    version: int = 0,
    scheme: str = "",
    public_keys: Items = b"",
    ids: Sequence[str] = (),
    count: int = 0,
) -> Batch:
    if bool(name) + bool(public_keys) + bool(ids) != 1:
        raise invalid("give exactly one of name, public_keys and ids")
    caller.require("encapsulate", name or None)
    key = await core.usable_key(caller, name, version) if name else None
    sizes = core.scheme(key.scheme if key else scheme)
    rows = _rows("public_keys", public_keys, sizes.public_key_bytes)
    given = len(rows) or len(ids) or 1
    if (count := count or given) != given and given != 1:
        raise invalid(f"count: {count} does not suit {given} keys")
    _check_ids(core, ids)
    reply_bytes = count * (sizes.ciphertext_bytes + sizes.shared_secret_bytes + 1)
    with _admit(core, caller, count, rows.nbytes + len(ids) * rows.shape[1], reply_bytes):
        if key:
            batch = await _encapsulate_stored(core, key, count)
        elif ids:
            batch = await _encapsulate_registered(core, caller, sizes, ids, count)
        else:
            batch = await _encapsulate_given(core, sizes, rows, count)
    return core.counted(caller, "encapsulate", batch)


async def decapsulate(
    core: Core, caller: Caller, name: str, ciphertexts: Items, version: int = 0
) -> Batch:
    caller.require("decapsulate", name)
    key = await core.usable_key(caller, name, version)
    sizes = core.scheme(key.scheme)
    rows = _rows("ciphertexts", ciphertexts, sizes.ciphertext_bytes)
    work = partial(core.engine.decapsulate, key)
    with _admit(core, caller, len(rows), rows.nbytes, len(rows) * sizes.shared_secret_bytes):
        batch = await core.batcher.submit(("decapsulate", key.id), work, rows)
    return core.counted(caller, "decapsulate", batch)


async def register(
    core: Core, caller: Caller, scheme: str, ids: Sequence[str], public_keys: Items
) -> Batch:
    caller.require("register")
    sizes = core.scheme(scheme)
    rows = _rows("public_keys", public_keys, sizes.public_key_bytes)
    if len(ids) != len(rows):
        raise invalid(f"expected a key for each of {len(ids)} ids, got {len(rows)}")
    _check_ids(core, ids)
    with _admit(core, caller, len(rows), rows.nbytes, len(rows)):
        statuses = (await _encapsulate_given(core, sizes, rows, len(rows))).statuses
        good = {ids[i]: rows[i].tobytes() for i in np.flatnonzero(statuses == 0).tolist()}
        await core.query(core.store.public_keys.register, caller, sizes.name, good)
    return Batch(sizes.name, 0, statuses)


async def forget(core: Core, caller: Caller, scheme: str, ids: Sequence[str]) -> Batch:
    caller.require("register")
    _check_ids(core, ids)
    name = core.scheme(scheme).name
    gone = await core.query(core.store.public_keys.forget, caller, name, ids)
    return Batch(name, 0, np.array([_UNKNOWN_ID * (i not in gone) for i in ids], np.uint8))


def _rows(what: str, items: Items, width: int) -> Rows:
    if not isinstance(items, bytes | memoryview):
        for i, item in enumerate(items):
            if len(item) != width:
                raise invalid(f"{what}[{i}]: expected {width} bytes, got {len(item)}")
        items = b"".join(items)
    if len(items) % width:
        raise invalid(f"{what}: expected a multiple of {width} bytes, got {len(items)}")
    return np.frombuffer(items, np.uint8).reshape(-1, width)


def _check_ids(core: Core, ids: Sequence[str]) -> None:
    core.limits.check_items(len(ids))
    for i, identifier in enumerate(ids):
        if not (0 < len(identifier) <= 128 and identifier.isprintable()):
            raise invalid(f"ids[{i}]: expected 1 to 128 printable characters")


def _admit(core: Core, caller: Caller, count: int, request_bytes: int, reply_bytes: int) -> Share:
    core.limits.check_items(count)
    core.limits.check_bytes("reply", reply_bytes)
    core.limits.check_room(size=request_bytes + reply_bytes)  # A refusal is not charged for.
    core.limits.check_rate(caller.tenant, count)
    return core.limits.room(size=request_bytes + reply_bytes)


async def _encapsulate_stored(core: Core, key: Version, count: int) -> Batch:
    if key.pool and (ready := core.pools.take(key, count)) is not None:
        return ready
    return await core.batcher.submit(
        ("encapsulate", key.id),
        lambda rows: core.engine.encapsulate(key, len(rows)),
        np.empty((count, 0), np.uint8),
    )


async def _encapsulate_given(core: Core, sizes: Scheme, rows: Rows, count: int) -> Batch:
    work = partial(core.engine.encapsulate_to, sizes.name)
    if count != len(rows):
        return await core.compute(work, rows, count)
    return await core.batcher.submit(sizes.name, lambda keys: work(keys, len(keys)), rows)


async def _encapsulate_registered(
    core: Core, caller: Caller, sizes: Scheme, ids: Sequence[str], count: int
) -> Batch:
    found = await core.query(core.store.public_keys.find, caller.tenant, sizes.name, ids)
    blank = bytes(sizes.public_key_bytes)
    rows = _rows("ids", b"".join([found.get(each, blank) for each in ids]), len(blank))
    batch = await _encapsulate_given(core, sizes, rows, count)
    unknown = np.broadcast_to([each not in found for each in ids], count)
    batch.statuses[unknown] = _UNKNOWN_ID
    batch.ciphertexts[unknown] = 0  # Without its ciphertext, the secret is just random bytes.
    return batch
