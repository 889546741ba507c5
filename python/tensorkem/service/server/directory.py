"""The registered public keys that are in use, so that a batch of ids costs one small query."""

import itertools
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ... import Scheme
from .cache import Lookups
from .work import Items, KeyList, Rows

_BYTES_BESIDE_A_KEY = 256
_KEPT_SECONDS = 600  # So that keys which are no longer asked for give up their room.


@dataclass
class _Held:
    """Of one tenant and scheme."""

    generation: int | None
    since: float = field(default_factory=time.monotonic)
    places: dict[str, int] = field(default_factory=dict)
    listed: KeyList = field(default_factory=KeyList)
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

    async def places(self, tenant: str, scheme: Scheme, ids: Sequence[str]) -> Items | None:
        """If all are held. A device can then use its own table, and no key has to be copied."""
        held = await self._current(tenant, scheme)
        try:
            places = np.fromiter(map(held.places.__getitem__, ids), np.int32, len(ids))
        except KeyError:
            return None
        return Items(places, listed=held.listed)

    async def find(
        self, tenant: str, scheme: Scheme, ids: Sequence[str]
    ) -> tuple[Rows, NDArray[np.intp]]:
        """A row for each id, and the places of those that are unknown, whose rows are all ones."""
        held = await self._current(tenant, scheme)
        blank, unknown = b"\xff" * scheme.public_key_bytes, []
        keys = [blank if at is None else held.listed.keys[at] for at in map(held.places.get, ids)]
        if absent := [at for at, key in enumerate(keys) if key is blank]:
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

    async def _current(self, tenant: str, scheme: Scheme) -> _Held:
        generation = await self._generations.get(tenant, 0)
        held = self._held.get((tenant, scheme.name))
        if held is None or held.generation != generation:
            held = self._held[tenant, scheme.name] = _Held(generation)
        return held

    def _keep(self, held: _Held, found: Mapping[str, bytes], key_bytes: int) -> None:
        """Room is taken only from a larger holder. A fleet that does not fit keeps its first keys:
        if each made room for the next, a pass over the fleet would find none."""
        added = len(found) * key_bytes
        while sum(each.size for each in self._held.values()) + added > self._capacity:
            largest = max(self._held, key=lambda owner: self._held[owner].size, default=None)
            if largest is None or self._held[largest].size <= held.size + added:
                return
            del self._held[largest]
        for name in itertools.filterfalse(held.places.__contains__, found):
            held.places[name] = len(held.listed.keys)
            held.listed.keys.append(found[name])
        held.size = len(held.places) * key_bytes
