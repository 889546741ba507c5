"""Encapsulation and decapsulation. Their arguments are the requests' fields in service.proto."""

from collections.abc import Sequence

import numpy as np

from ... import Scheme
from ..model import UNKNOWN_ID, Batch, invalid
from ..store.accounts import Caller
from ..store.keys import Version
from . import arguments
from .cache import FRESH_SECONDS, LEASE_SECONDS
from .core import Core
from .limits import Reservation
from .work import Items, Operation, Rows


async def encapsulate(
    core: Core,
    caller: Caller,
    name: str = "",
    version: int = 0,
    scheme: str = "",
    public_keys: arguments.Items = b"",
    ids: Sequence[str] = (),
    count: int = 0,
) -> Batch:
    if bool(name) + bool(public_keys) + bool(ids) != 1:
        raise invalid("give exactly one of name, public_keys and ids")
    if name:
        caller.require("encapsulate", name)
        key = await core.usable_key(caller, name, version)
        batch = await _to_stored(core, caller, key, count or 1)
    elif ids:
        ids = await arguments.checked_ids(core, caller, ids)
        batch = await _to_registered(core, caller, core.scheme(scheme), ids, count)
    else:
        sizes, rows = await arguments.public_key_rows(core, caller, scheme, public_keys)
        count = _count_for(sizes, len(rows), count)
        with _admit_encapsulations(core, caller, sizes, count, rows.nbytes):
            batch = await encapsulate_to(core, caller, sizes, rows, count)
    return core.counted(caller, "encapsulate", batch)


async def decapsulate(
    core: Core, caller: Caller, name: str, ciphertexts: arguments.Items, version: int = 0
) -> Batch:
    caller.require("decapsulate", name)
    key = await receiving_key(core, caller, name, version)
    sizes = core.scheme(key.scheme)
    rows = arguments.as_rows("ciphertexts", ciphertexts, sizes.ciphertext_bytes)
    count = _count_for(sizes, 1, len(rows)) if len(rows) else 0
    with admit(core, caller, count, rows.nbytes, count * sizes.shared_secret_bytes):
        operation = Operation("decapsulate", sizes.name)
        batch: Batch = await core.batcher.submit(caller.tenant, operation, Items(rows, key))
    return core.counted(caller, "decapsulate", batch)


async def receiving_key(core: Core, caller: Caller, name: str, version: int) -> Version:
    key = await core.usable_key(caller, name, version, FRESH_SECONDS if version else LEASE_SECONDS)
    if not version and key.needs_version:
        raise invalid(
            f"version: {name} may have had several, and another one would give wrong secrets: "
            "give the one that the ciphertexts were made for"
        )
    return key


def admit(
    core: Core, caller: Caller, count: int, request_bytes: int, reply_bytes: int
) -> Reservation:
    core.limits.check_items(count)
    core.limits.check_bytes("reply", reply_bytes)
    size = request_bytes + reply_bytes
    core.limits.check_room(caller.tenant, size)  # A refusal is not charged for.
    core.limits.check_rate(caller.tenant, count)
    return Reservation(core.limits.bytes, caller.tenant, size)


async def encapsulate_to(
    core: Core, caller: Caller, sizes: Scheme, rows: Rows, count: int
) -> Batch:
    if count != len(rows):
        rows = np.broadcast_to(rows, (count, sizes.public_key_bytes))
    operation = Operation("encapsulate_to", sizes.name)
    batch: Batch = await core.batcher.submit(caller.tenant, operation, Items(rows))
    return batch


def _count_for(sizes: Scheme, keys: int, count: int) -> int:
    """The library refuses such reuse too, but it sees only a slice of a request at a time."""
    if (count := count or keys) != keys and keys != 1:
        raise invalid(f"count: {count} does not suit {keys} keys")
    if keys == 1 and 0 < (most := sizes.key_uses) < count:
        raise invalid(f"a key of {sizes.name} may serve at most {most} items, got {count}")
    return count


def _admit_encapsulations(
    core: Core, caller: Caller, sizes: Scheme, count: int, request_bytes: int
) -> Reservation:
    reply_bytes = count * (sizes.ciphertext_bytes + sizes.shared_secret_bytes + 1)
    return admit(core, caller, count, request_bytes, reply_bytes)


async def _to_stored(core: Core, caller: Caller, key: Version, count: int) -> Batch:
    sizes = core.scheme(key.scheme)
    with _admit_encapsulations(core, caller, sizes, _count_for(sizes, 1, count), 0):
        if key.pool and sizes.reusable_keys and (ready := core.pools.take(key, count)):
            return ready
        items = Items(np.empty((count, 0), np.uint8), key)
        operation = Operation("encapsulate", sizes.name)
        batch: Batch = await core.batcher.submit(caller.tenant, operation, items)
    return batch


async def _to_registered(
    core: Core, caller: Caller, sizes: Scheme, ids: Sequence[str], count: int
) -> Batch:
    count, width = _count_for(sizes, len(ids), count), sizes.public_key_bytes
    with _admit_encapsulations(core, caller, sizes, count, len(ids) * width):
        rows, unknown = await core.directory.find(caller.tenant, sizes, ids)
        batch = await encapsulate_to(core, caller, sizes, rows, count)
    failed = slice(None) if len(unknown) == len(ids) else unknown  # A lone id serves all items.
    batch.statuses[failed] = UNKNOWN_ID
    batch.ciphertexts[failed] = 0  # Without its ciphertext, the secret is just random bytes.
    return batch
