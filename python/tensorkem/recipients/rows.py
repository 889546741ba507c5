"""An item with its id, and what becomes of one that is bad."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, NamedTuple, Self

import numpy as np

from .. import _csv
from .._call import Array

LONGEST_ID = 256
NOT_UTF8 = re.compile("[\ud800-\udfff]")
comparable = partial(unicodedata.normalize, "NFC")
"""An id is written as it came, and compared like this: macOS keeps accents apart from letters."""

_BATCH_ROWS = 2048
_BATCH_BYTES = 16 << 20


class Row(NamedTuple):
    id: str
    file: str
    line: int
    """0 if the file is no table."""
    value: bytes = b""
    """A key, a ciphertext or a sealed message. An ML-KEM private key may be its seed."""
    message: bytes = b""


def _packed(values: Sequence[bytes]) -> Array | Sequence[bytes]:
    """An array, which is faster, if they are all of one length."""
    if len(set(map(len, values))) > 1:
        return values
    return np.frombuffer(b"".join(values), np.uint8).reshape(len(values), len(values[0]))


@dataclass(frozen=True, repr=False)
class Batch:
    """One or more rows, by column."""

    ids: Sequence[str]
    files: Sequence[str]
    lines: Sequence[int]
    values: Array | Sequence[bytes]
    messages: Sequence[bytes]

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Self:
        ids, files, lines, values, messages = zip(*rows, strict=True)
        return cls(ids, files, lines, _packed(values), messages)

    @property
    def packed_messages(self) -> Array | Sequence[bytes]:
        return _packed(self.messages)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, at: int) -> Row:
        value = bytes(self.values[at])
        return Row(self.ids[at], self.files[at], self.lines[at], value, self.messages[at])

    def __iter__(self) -> Iterator[Row]:
        return map(self.__getitem__, range(len(self)))


def one_by_one(entries: Iterable[Row | Batch]) -> Iterator[Row]:
    for entry in entries:
        yield from entry if isinstance(entry, Batch) else [entry]


def check_id(id: str) -> None:
    if not id:
        raise ValueError("the id is empty")
    if len(id) > LONGEST_ID:
        raise ValueError(f"the id is longer than {LONGEST_ID} characters")
    if not id.isprintable():
        if NOT_UTF8.search(id):
            raise ValueError("the id is not UTF-8: save the file as CSV UTF-8")
        raise ValueError("the id has a line break or an invisible character")


class Rejects:
    """Lists bad rows in `file`. Without one, the first is an error."""

    def __init__(self, file: BinaryIO | None) -> None:
        self._file = file
        self.count = 0
        if file:
            file.write(b"id,file,line,reason\n")

    def add(self, row: Row, reason: object) -> None:
        id = row.id if len(row.id) <= LONGEST_ID else ""
        if self._file is None:
            place = f"line {row.line}: " * bool(row.line) + f"id {id!r}: " * bool(id)
            raise ValueError(f"{row.file}: {place}{reason}")
        cells = map(_csv.text_cell, [id, row.file, str(row.line or ""), str(reason)])
        self._file.write(f"{','.join(cells)}\n".encode(errors="backslashreplace"))
        self.count += 1


def batches(entries: Iterable[Row | Batch], added_bytes: int = 0) -> Iterator[Batch]:
    """Of bounded size, even when each row's result is larger by `added_bytes`."""
    rows: list[Row] = []
    size = 0
    for entry in entries:
        if isinstance(entry, Batch) and len(entry) * added_bytes <= _BATCH_BYTES:
            yield from [Batch.of(rows), entry] if rows else [entry]
            rows, size = [], 0
            continue
        for row in entry if isinstance(entry, Batch) else [entry]:
            rows.append(row)
            size += len(row.value) + len(row.message) + added_bytes
            if size >= _BATCH_BYTES or len(rows) == _BATCH_ROWS:
                yield Batch.of(rows)
                rows, size = [], 0
    if rows:
        yield Batch.of(rows)
