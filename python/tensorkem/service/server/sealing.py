"""Sealing and opening with HPKE. Their arguments are the requests' fields in service.proto.

Shared secrets stay inside the library, and there is no export. So opening is no way to decapsulate:
it yields something only for an item whose maker knew its secret.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ... import Scheme, _suites
from ..messages import Messages, Packed
from ..model import UNKNOWN_ID, invalid
from ..store.accounts import Caller
from . import arguments
from .batcher import LARGE
from .batches import admit, receiving_key
from .core import Core
from .limits import Reservation
from .work import Context, Items, Operation

_LONGEST_NAME = 64
_BYTES_OF_A_CLASS = 1024  # An item that is shorter costs little beside its encapsulation.


async def seal(
    core: Core,
    caller: Caller,
    messages: arguments.Items,
    lengths: Sequence[int] = (),
    scheme: str = "",
    public_keys: arguments.Items = b"",
    ids: Sequence[str] = (),
    **agreed: Any,
) -> Messages:
    if bool(public_keys) == bool(ids):
        raise invalid("give exactly one of public_keys and ids")
    if ids:
        sizes, ids = core.scheme(scheme), await arguments.checked_ids(core, caller, ids)
    else:
        sizes, rows = await arguments.public_key_rows(core, caller, scheme, public_keys)
    keys, texts = len(ids) or len(rows), arguments.as_packed(core, "messages", messages, lengths)
    if not texts or (keys > 1 and len(texts) not in (1, keys)):
        raise invalid(f"messages: expected one, or one for each of {keys} keys, got {len(texts)}")
    count, times = max(keys, len(texts)), keys if len(texts) == 1 else 1
    operation, context = _planned("seal", sizes, texts, **agreed)
    size = times * texts.data.size
    request_bytes, reply_bytes = (
        size + keys * sizes.public_key_bytes,
        size + count * operation.growth,
    )
    with _admit(core, caller, context, count, request_bytes, reply_bytes):
        items, unknown = None, np.empty(0, np.intp)
        if len(ids) >= LARGE:
            items = await core.directory.places(caller.tenant, sizes, ids)
        if items is None:
            if ids:
                rows, unknown = await core.directory.find(caller.tenant, sizes, ids)
            items = Items(np.broadcast_to(rows, (count, sizes.public_key_bytes)))
        items = items._replace(texts=texts.repeated(times), context=context)
        sealed: Messages = await core.batcher.submit(caller.tenant, operation, items)
    # The row of an unknown id is no valid key, so the library has left its item as zeros.
    sealed.statuses[slice(None) if len(unknown) == keys else unknown] = UNKNOWN_ID
    return core.counted(caller, "seal", sealed)


async def open_sealed(
    core: Core,
    caller: Caller,
    name: str,
    sealed: arguments.Items,
    lengths: Sequence[int] = (),
    version: int = 0,
    **agreed: Any,
) -> Messages:
    caller.require("open", name)
    key = await receiving_key(core, caller, name, version)
    texts = arguments.as_packed(core, "sealed", sealed, lengths)
    operation, context = _planned("open", core.scheme(key.scheme), texts, **agreed)
    reply_bytes = int(np.maximum(texts.lengths + operation.growth, 0).sum())
    with _admit(core, caller, context, len(texts), texts.data.size, reply_bytes):
        items = Items(np.empty((len(texts), 0), np.uint8), key, texts, context)
        opened: Messages = await core.batcher.submit(caller.tenant, operation, items)
    return core.counted(caller, "open", opened)


def _planned(
    name: Literal["seal", "open"],
    sizes: Scheme,
    texts: Packed,
    kdf: str = "",
    aead: str = "",
    **context: bytes,
) -> tuple[Operation, Context]:
    """Refuses all that the library would, since other requests may share the call."""
    try:
        _suites.require_kem(sizes)
        kdf = _suites.known("KDF", kdf[:_LONGEST_NAME] or _suites.DEFAULT_KDF, _suites.KDFS)
        aead = _suites.known("AEAD", aead[:_LONGEST_NAME] or _suites.DEFAULT_AEAD, _suites.AEADS)
        _suites.check_context(**vars(agreed := Context(**context)))
    except ValueError as error:
        raise invalid(str(error)) from None
    item_bytes = texts.data.size // max(len(texts), 1) + sum(map(len, context.values()))
    size_class = (item_bytes // _BYTES_OF_A_CLASS).bit_length()
    operation = Operation(name, sizes.name, kdf, aead, size_class)
    if texts.lengths.max(initial=0) + min(operation.growth, 0) > _suites.MAX_MESSAGE_BYTES:
        raise invalid(f"a message has at most {_suites.MAX_MESSAGE_BYTES:,} bytes")
    return operation, agreed


def _admit(
    core: Core, caller: Caller, context: Context, count: int, request_bytes: int, reply_bytes: int
) -> Reservation:
    core.limits.check_items(count)
    hashed = count * sum(map(len, vars(context).values()))
    core.limits.check_bytes("sum of all items' info, aad and psk", hashed)
    return admit(core, caller, count, request_bytes, reply_bytes + count)
