"""Batches whose items have any lengths: messages, and what they are sealed into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.uint8]


@dataclass(slots=True, eq=False)
class Packed:
    """Strings of bytes, end to end. The i-th lies between offsets i and i + 1."""

    data: Array = field(repr=False)
    offsets: NDArray[np.int64]

    @classmethod
    def of(cls, data: Any, lengths: Any) -> Self:
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(np.asarray(lengths, np.int64), out=offsets[1:])
        return cls(np.frombuffer(data, np.uint8), offsets)

    @classmethod
    def of_list(cls, items: Sequence[bytes]) -> Self:
        return cls.of(b"".join(items), list(map(len, items)))

    @staticmethod
    def joined(parts: Sequence["Packed"]) -> "Packed":
        if len(parts) == 1:
            return parts[0]
        data, lengths = [each.data for each in parts], [each.lengths for each in parts]
        return Packed.of(np.concatenate(data), np.concatenate(lengths))

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[bytes]:
        data = self.data.data
        return (bytes(data[start:end]) for start, end in pairwise(self.offsets.tolist()))

    def part(self, start: int, end: int) -> "Packed":
        offsets = self.offsets[start : end + 1]
        return Packed(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])

    def repeated(self, times: int) -> "Packed":
        if times == 1:
            return self
        return Packed.of(np.tile(self.data, times), np.tile(self.lengths, times))

    def rows(self) -> Array | None:
        """A view with a row for each, if they have one length."""
        lengths = self.lengths
        if not len(lengths) or (lengths != lengths[0]).any():
            return None
        return self.data.reshape(len(lengths), lengths[0])


@dataclass(slots=True, eq=False)
class Messages:
    """Results, to index or iterate over: each item's bytes, or None if it failed."""

    kind: Literal["sealed", "messages"]
    """The reply's field that holds them."""
    scheme: str
    version: int
    statuses: Array
    """Indices into STATUS_NAMES."""
    packed: Packed = field(repr=False)
    """Here a failed item is zeros."""

    def __len__(self) -> int:
        return len(self.statuses)

    def __iter__(self) -> Iterator[bytes | None]:
        pairs = zip(self.packed, self.statuses.tolist(), strict=True)
        return (None if status else item for item, status in pairs)

    def __getitem__(self, index: int) -> bytes | None:
        at = range(len(self))[index]
        return None if self.statuses[at] else self.packed.part(at, at + 1).data.tobytes()

    def part(self, start: int, end: int) -> "Messages":
        items = self.statuses[start:end], self.packed.part(start, end)
        return Messages(self.kind, self.scheme, self.version, *items)

    @staticmethod
    def joined(parts: list["Messages"]) -> "Messages":
        statuses = np.concatenate([each.statuses for each in parts])
        first, packed = parts[0], Packed.joined([each.packed for each in parts])
        return Messages(first.kind, first.scheme, first.version, statuses, packed)
