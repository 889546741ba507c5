"""The registered public keys that are in use, so that a batch of ids costs one small query."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ... import Scheme
from .cache import Lookups
from .work import Rows

_BYTES_BESIDE_A_KEY = 256
_KEPT_SECONDS = 600  # So that keys which are no longer asked for give up their room.


@dataclass
class _Held:
    """Of one tenant and scheme."""

    generation: int | None
    since: float = field(default_factory=time.monotonic)
    keys: dict[str, bytes] = field(default_factory=dict)
    size: int = 0


class Directory:
    """Every request reads its tenant's generation anew, so no replaced or forgotten key is used.

    Only the event loop's thread may use it.
    """

    def __init__(
        self,
        capacity: int,
        generations: Lookups[str, int],
        load: Callable[[str, str, Sequence[str]], Awaitable[Mapping[str, bytes]]],
    ) -> None:
        self._capacity, self._generations, self._load = capacity, generations, load
        self._held: dict[tuple[str, str], _Held] = {}

    async def find(
        self, tenant: str, scheme: Scheme, ids: Sequence[str]
    ) -> tuple[Rows, NDArray[np.intp]]:
        """A row for each id, and the places of those that are unknown, whose rows are all ones."""
        generation = await self._generations.get(tenant, 0)
        held = self._held.get((tenant, scheme.name))
        if held is None or held.generation != generation:
            held = self._held[tenant, scheme.name] = _Held(generation)
        blank, unknown = b"\xff" * scheme.public_key_bytes, []
        try:
            keys = list(map(held.keys.__getitem__, ids))
        except KeyError:
            keys = [held.keys.get(each, blank) for each in ids]
            absent = [at for at, key in enumerate(keys) if key is blank]
            found = await self._load(tenant, scheme.name, [ids[at] for at in absent])
            for at in absent:
                keys[at] = found.get(ids[at], blank)
            unknown = [at for at in absent if keys[at] is blank]
            self._keep(held, found, len(blank) + _BYTES_BESIDE_A_KEY)
        rows = np.frombuffer(b"".join(keys), np.uint8).reshape(-1, len(blank))
        return rows, np.array(unknown, np.intp)

    def drop_old(self) -> None:
        since = time.monotonic() - _KEPT_SECONDS
        self._held = {owner: held for owner, held in self._held.items() if held.since > since}

    def _keep(self, held: _Held, found: Mapping[str, bytes], key_bytes: int) -> None:
        """Room is taken only from a larger holder. A fleet that does not fit keeps its first keys:
        if each made room for the next, a pass over the fleet would find none."""
        added = len(found) * key_bytes
        while sum(each.size for each in self._held.values()) + added > self._capacity:
            largest = max(self._held, key=lambda owner: self._held[owner].size, default=None)
            if largest is None or self._held[largest].size <= held.size + added:
                return
            del self._held[largest]
        held.keys |= found
        held.size = len(held.keys) * key_bytes
