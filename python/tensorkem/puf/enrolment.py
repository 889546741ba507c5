"""From repeated reads of a PUF to the image that a server keeps."""

import os
import struct
import zlib
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from numpy.typing import ArrayLike, NDArray

from .readouts import ReadoutError, Reads

MIN_READS = 15
MIN_POOL = 2048
_MAX_POOL = 1 << 27  # More than the largest set of reads can give.
_FURTHEST_READ = 0.15
_BLOCK = 32

_MAGIC = b"TKPUF\x01"
_HEADER = struct.Struct(">6s?I")
_COLUMNS = {"cells": ">u4", "values": "u1", "flips": ">u4", "trials": ">u4"}
_NONCE_BYTES = 12


@dataclass(frozen=True, eq=False)
class Enrolment:
    """The cells that may be challenged, and their values. This is a clone of the device."""

    masked: bool
    cells: NDArray[np.uint32] = field(repr=False)
    """Ascending."""
    values: NDArray[np.uint8] = field(repr=False)
    flips: NDArray[np.uint32] = field(repr=False)
    """How often each cell has differed from its value, in `trials` readings."""
    trials: NDArray[np.uint32] = field(repr=False)

    def error_rates(self, places: ArrayLike) -> NDArray[np.float64]:
        """Of the cells at these places in the pool. Most that never flipped never will."""
        flips, trials = self.flips[np.asarray(places)], self.trials[np.asarray(places)]
        return np.asarray(np.where(flips, flips + 0.5, 0.05) / (trials + 1))

    def updated(self, cells: ArrayLike, flipped: ArrayLike) -> Self:
        """With one more reading of some cells. Call it only once the device has proved itself."""
        places = np.searchsorted(self.cells, np.asarray(cells))
        flips, trials = self.flips.copy(), self.trials.copy()
        flips[places] += np.asarray(flipped, np.uint32)
        trials[places] += 1
        return replace(self, flips=flips, trials=trials)

    def to_bytes(self) -> bytes:
        """In the clear, for a store that seals it."""
        columns = {name: getattr(self, name) for name in _COLUMNS}
        columns["cells"] = np.diff(self.cells, prepend=0)  # Steps compress well.
        body = b"".join(columns[name].astype(kind).tobytes() for name, kind in _COLUMNS.items())
        return _HEADER.pack(_MAGIC, self.masked, len(self.cells)) + zlib.compress(body, 1)

    @classmethod
    def from_bytes(cls, data: bytes, *, max_cells: int = _MAX_POOL) -> Self:
        """A cell takes 13 bytes once it is unpacked, however few it takes in `data`."""
        if len(data) < _HEADER.size or not data.startswith(_MAGIC):
            raise ValueError("not a PUF enrolment of version 1")
        _, masked, count = _HEADER.unpack_from(data)
        if count > max_cells:
            raise ValueError(f"{count:,} cells pass the limit of {max_cells:,}: enrol a region")
        layout = np.dtype([(name, kind, (count,)) for name, kind in _COLUMNS.items()])
        try:
            body = zlib.decompressobj().decompress(data[_HEADER.size :], layout.itemsize + 1)
        except zlib.error:
            body = b""
        if count < MIN_POOL or len(body) != layout.itemsize:
            raise ValueError("the PUF enrolment is damaged")
        steps, values, flips, trials = np.frombuffer(body, layout)[0]
        cells = np.cumsum(steps, dtype=np.uint32)
        return cls(masked, cells, values, flips.astype(np.uint32), trials.astype(np.uint32))


def seal(key: bytes, data: bytes, context: bytes) -> bytes:
    """AES-256-GCM. `context` says whose data it is, so that records cannot be exchanged."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, data, context)


def unseal(key: bytes, sealed: bytes, context: bytes) -> bytes:
    try:
        return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], context)
    except (InvalidTag, ValueError):
        raise ValueError("wrong password or key, or the record is damaged") from None


def majority(bits: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """Each cell's commoner value, and how many reads disagree with it."""
    ones = bits.sum(axis=0, dtype=np.uint32)
    return (2 * ones > len(bits)).astype(np.uint8), np.minimum(ones, len(bits) - ones)


def unseen_error_rate(bits: NDArray[np.uint8], masked: bool) -> float:
    """The error rate of each read against an image that is made from the others."""
    flips = majority(bits)[1]
    if not masked:
        return float(flips.mean()) / len(bits)
    once = int((flips == 1).sum())
    return once / max(once + len(bits) * int((flips == 0).sum()), 1)


def check_reads(reads: Reads) -> None:
    """Refuse reads that repeat exactly, or that lie far from the others."""
    seen: dict[bytes, str] = {}
    values, _ = majority(reads.bits)
    for bits, origin in zip(reads.bits, reads.origins, strict=True):
        if (key := np.packbits(bits).tobytes()) in seen:
            raise ReadoutError(
                f"{origin} repeats {seen[key]} exactly: each read needs a real power cycle"
            )
        seen[key] = origin
        if (distance := np.mean(bits != values)) > _FURTHEST_READ:
            raise ReadoutError(
                f"{origin} differs from the majority in {distance:.0%} of its cells, and the limit "
                f"is {_FURTHEST_READ:.0%}: is it from another device, or in another bit order?"
            )


def _balanced(values: NDArray[np.uint8], usable: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Drops random cells of each block's commoner value, so that addresses hint at no value."""
    kinds = np.pad(np.where(usable, values, 2), (0, -len(values) % _BLOCK), constant_values=2)
    kinds = kinds.reshape(-1, _BLOCK)
    order = np.frombuffer(os.urandom(4 * kinds.size), np.uint32).reshape(kinds.shape).argsort()
    zeros, ones = (np.take_along_axis(kinds, order, 1) == value for value in (0, 1))
    each = np.minimum(zeros.sum(1), ones.sum(1))[:, None]
    chosen = zeros & (zeros.cumsum(1) <= each) | ones & (ones.cumsum(1) <= each)
    kept: NDArray[np.bool_] = np.empty_like(chosen)
    np.put_along_axis(kept, order, chosen, 1)
    return kept.ravel()[: len(values)]


def image_of(bits: NDArray[np.uint8], masked: bool, region: range | None = None) -> Enrolment:
    """`enroll` without its checks."""
    values, flips = majority(bits)
    usable = flips == 0 if masked else np.ones(len(values), bool)
    if region is not None:
        usable[: region.start] = usable[region.stop :] = False
    cells = np.flatnonzero(_balanced(values, usable)).astype(np.uint32)
    trials = np.full(len(cells), len(bits), np.uint32)
    return Enrolment(masked, cells, values[cells], flips[cells], trials)


def enroll(reads: Reads | ArrayLike, masked: bool = True, region: range | None = None) -> Enrolment:
    """Enrol a device from at least 15 reads, given as `Reads` or as rows of bytes.

    `masked` leaves out the cells that ever flipped. `region` limits the cells: a device may be
    enrolled again only on cells that were never enrolled before.
    """
    if not isinstance(reads, Reads):
        reads = Reads.from_bytes(reads)
    count, size = reads.bits.shape
    if count < MIN_READS:
        raise ReadoutError(
            f"{reads.source}: found {count} read{'s' * (count != 1)} of {size // 8} bytes, and "
            f"enrolment needs {MIN_READS}; if a file holds several, give their length"
        )
    if region is not None and not (region.step == 1 and 0 <= region.start < region.stop <= size):
        raise ValueError(f"region: expected consecutive cells from 0 to {size}, got {region}")
    check_reads(reads)
    image = image_of(reads.bits, masked, region)
    if len(image.cells) < MIN_POOL:
        raise ReadoutError(
            f"{reads.source}: only {len(image.cells)} of {size} cells are stable and balanced, and "
            f"enrolment needs {MIN_POOL}: read more memory"
        )
    return image
