"""Remembers the line of each id, to find repeats among millions."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from .rows import comparable

_MOST_RECENT = 1 << 18


def _hashes(ids: Collection[str]) -> NDArray[np.int64]:
    return np.fromiter(map(hash, ids), np.int64, len(ids))


def _second_hash(id: str) -> int:
    return hash(id + "\n")


class SeenIds:
    """Recent ids are kept whole. Older ones take 24 bytes each: a line, and two 64-bit hashes."""

    def __init__(self) -> None:
        self._recent: dict[str, int] = {}
        self._hashes = self._second_hashes = self._lines = np.empty(0, np.int64)  # By hash.

    def first_line(self, id: str, line: int) -> int:
        """Adds the id if it is new."""
        id = comparable(id)
        at = self._hashes.searchsorted(hash(id)) if self._hashes.size else 0
        while at < self._hashes.size and self._hashes[at] == hash(id):
            if self._second_hashes[at] == _second_hash(id):
                return int(self._lines[at])
            at += 1
        first = self._recent.setdefault(id, line)
        self._compact()
        return first

    def add_if_all_new(self, ids: Sequence[str], lines: Sequence[int]) -> bool:
        """False may also mean that only `first_line` can tell."""
        new = dict(zip(map(comparable, ids), lines, strict=True))
        if len(new) < len(ids) or not self._recent.keys().isdisjoint(new):
            return False
        if self._hashes.size:
            hashes = np.sort(_hashes(new))
            if (self._hashes.take(self._hashes.searchsorted(hashes), mode="clip") == hashes).any():
                return False
        self._recent |= new
        self._compact()
        return True

    def _compact(self) -> None:
        if len(recent := self._recent) < _MOST_RECENT:
            return
        order = np.argsort(hashes := _hashes(recent))
        places = self._hashes.searchsorted(hashes[order])

        def merged(old: NDArray[np.int64], new: object) -> NDArray[np.int64]:
            return np.insert(old, places, np.asarray(new, np.int64)[order])

        self._hashes = merged(self._hashes, hashes)
        self._second_hashes = merged(self._second_hashes, list(map(_second_hash, recent)))
        self._lines = merged(self._lines, list(recent.values()))
        self._recent = {}
