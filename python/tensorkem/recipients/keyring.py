"""Finds the private key for each id."""

from .._call import Array
from ..keys import checks
from ..keys.items import Parsed, Shape
from .listing import Listing
from .rows import Batch, Rejects, Row, comparable

_MOST_HELD_BYTES = 512 << 20
_BYTES_BESIDE_A_KEY = 200


class Keyring:
    """A lone key without an id serves every row.

    Others are read as they are asked for, so only those that are out of order stay in memory.
    """

    def __init__(self, keys: Listing, rejects: Rejects) -> None:
        self._keys, self._rest, self._rejects = keys, iter(keys), rejects
        self._held: dict[str, bytes] = {}
        self._shape = Shape(keys.scheme, "secret")
        self._lone: bytes | None = None
        if len(keys.first) == 1 and not keys.has_ids:
            self._lone = self.only_key()

    def only_key(self) -> bytes:
        if len(self._keys.first) > 1:
            raise ValueError(f"{self._keys.name}: holds several keys, and no id says which to use")
        return self._expanded([self._keys.first[0].value]).tobytes()

    def match(self, rows: Batch) -> tuple[list[Row], Array | bytes]:
        """The rows that have a key, and their keys. The others are rejected."""
        if self._lone:
            return list(rows), self._lone
        found, keys = [], []
        for row in rows:
            if key := self._find(comparable(row.id)):
                found.append(row)
                keys.append(key)
            else:
                hint = "" if self._keys.has_ids else ": a bundle's ids are 1, 2, 3 and so on"
                self._rejects.add(row, f"{self._keys.name} has no key with this id{hint}")
        return found, self._expanded(keys)

    def finish(self) -> None:
        """Reads the keys that were not needed, since one may repeat an id that was."""
        for _ in self._rest:
            pass

    def _find(self, id: str) -> bytes | None:
        if id in self._held:
            return self._held.pop(id)
        for key in self._rest:
            if (own := comparable(key.id)) == id:
                return key.value
            self._held[own] = key.value
            if len(self._held) * (len(key.value) + _BYTES_BESIDE_A_KEY) > _MOST_HELD_BYTES:
                raise ValueError(
                    f"{self._keys.name}: id {id!r} is not among the next 512 MiB of keys: "
                    "give both files the same ids, in the same order"
                )
        return None

    def _expanded(self, keys: list[bytes]) -> Array:
        shape, width = self._shape, self._shape.width
        parsed = [Parsed(shape, k) if len(k) == width else Parsed(shape, None, k) for k in keys]
        return checks.assemble(shape, parsed, 0).rows
