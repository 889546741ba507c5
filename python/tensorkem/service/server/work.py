"""What the batcher gives the engine to do."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ... import _suites
from ... import scheme as find_scheme
from ..messages import Messages, Packed
from ..model import Batch
from ..store.keys import Version

Rows = NDArray[np.uint8]
Results: TypeAlias = Batch | Messages


@dataclass(frozen=True, repr=False)
class Context:
    """What HPKE's two sides agree on, beside the suite."""

    info: bytes = b""
    aad: bytes = b""
    psk: bytes = b""
    psk_id: bytes = b""


@dataclass(eq=False, repr=False)
class KeyList:
    """Valid public keys. It only grows, so a device may keep a table of its first ones."""

    keys: list[bytes] = field(default_factory=list)


class Items(NamedTuple):
    rows: NDArray[Any]
    """For each item a ciphertext, a public key, a place in `listed`, or else an empty row."""
    key: Version = None
    texts: Packed | None = None
    """For each item, what is to be sealed or opened."""
    context: Context | None = None
    """Only items that have the same go into one call."""
    listed: KeyList | None = None

    def part(self, start: int, end: int) -> "Items":
        texts = None if self.texts is None else self.texts.part(start, end)
        return self._replace(rows=self.rows[start:end], texts=texts)


def texts_of(parts: Sequence[Items]) -> list[Packed]:
    return [part.texts for part in parts if part.texts is not None]


class Operation(NamedTuple):
    """What requests must have in common to go into one call."""

    name: Literal["encapsulate", "encapsulate_to", "decapsulate", "seal", "open"]
    scheme: str
    kdf: str = ""
    aead: str = ""
    size_class: int = 0
    """Items of one class take about as long, within a factor of two."""

    @property
    def stored_keys(self) -> Literal["public", "secret"] | None:
        """Which halves of stored keys it uses."""
        if self.name in ("decapsulate", "open"):
            return "secret"
        return "public" if self.name == "encapsulate" else None

    @property
    def suite(self) -> tuple[str, str, str]:
        return self.scheme, self.kdf, self.aead

    @property
    def growth(self) -> int:
        """By how many bytes sealing or opening lengthens an item."""
        overhead = find_scheme(self.scheme).ciphertext_bytes + _suites.TAG_BYTES
        return overhead if self.name == "seal" else -overhead

    def batch(self, count: int) -> Batch:
        """Room for the results of a KEM."""
        sizes = find_scheme(self.scheme)
        width = 0 if self.name == "decapsulate" else sizes.ciphertext_bytes
        ciphertexts = np.empty((count, width), np.uint8)
        secrets = np.empty((count, sizes.shared_secret_bytes), np.uint8)
        return Batch(self.scheme, 0, np.zeros(count, np.uint8), ciphertexts, secrets)

    def results(self, parts: Sequence[Items]) -> Results:
        """Room for them."""
        if not self.kdf:
            return self.batch(sum(len(part.rows) for part in parts))
        given = np.concatenate([texts.lengths for texts in texts_of(parts)])
        lengths = np.maximum(given + self.growth, 0)
        room = Packed.of(np.empty(lengths.sum(), np.uint8), lengths)
        statuses = np.zeros(len(room), np.uint8)
        return Messages(
            "sealed" if self.name == "seal" else "messages", self.scheme, 0, statuses, room
        )
