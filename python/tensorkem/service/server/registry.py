"""The operations on registered public keys. Their arguments are as in service.proto."""

from collections.abc import Sequence

import numpy as np

from ..model import UNKNOWN_ID, Batch, Page, invalid
from ..store.accounts import Caller
from . import arguments
from .batches import admit, encapsulate_to
from .core import Core
from .work import Rows


async def register(
    core: Core,
    caller: Caller,
    scheme: str,
    ids: Sequence[str],
    public_keys: arguments.Items,
    replace: bool = False,
) -> Batch:
    ids = await arguments.checked_ids(core, caller, ids)
    sizes, rows = await arguments.public_key_rows(core, caller, scheme, public_keys)
    core.storable_scheme(sizes.name)
    if len(ids) != len(rows):
        raise invalid(f"expected a key for each of {len(ids)} ids, got {len(rows)}")
    with admit(core, caller, len(rows), rows.nbytes, len(rows)):
        statuses = (await encapsulate_to(core, caller, sizes, rows, len(rows))).statuses
        is_long = len(rows) >= arguments.MANY_ITEMS
        good = await core.compute(caller, _good_keys, ids, rows, statuses, is_long=is_long)
        await core.write(caller, core.store.public_keys.register, sizes.name, good, replace)
    return Batch(sizes.name, 0, statuses)


async def forget(core: Core, caller: Caller, scheme: str, ids: Sequence[str]) -> Batch:
    ids = await arguments.checked_ids(core, caller, ids)
    name = core.scheme(scheme).name
    gone = await core.write(caller, core.store.public_keys.forget, name, ids)
    return Batch(name, 0, np.array([UNKNOWN_ID * (i not in gone) for i in ids], np.uint8))


async def list_public_keys(
    core: Core, caller: Caller, page_size: int = 0, page_token: str = ""
) -> Page:
    scheme, slash, identifier = page_token.partition("/")
    if page_token and not (slash and page_token.isprintable() and len(page_token) < 256):
        raise invalid("page_token: expected the next_page_token of the previous page")
    return await arguments.read_page(
        core,
        caller,
        "public_keys",
        page_size,
        (scheme, identifier),
        core.store.public_keys.page,
        lambda last: f"{last.scheme}/{last.id}",
    )


def _good_keys(ids: Sequence[str], rows: Rows, statuses: Rows) -> dict[str, bytes]:
    good: dict[str, bytes] = {}
    for i in np.flatnonzero(statuses == 0).tolist():
        if good.setdefault(ids[i], key := rows[i].tobytes()) != key:
            raise invalid(f"ids[{i}]: {ids[i]!r} comes twice, with different keys")
    return good
