"""Writes results: as a table with ids, or a lone one as plain bytes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO, TypeAlias

import pybase64

from .. import _csv

Encode: TypeAlias = Callable[[Any], bytes]


as_base64: Encode = pybase64.b64encode


def as_hex(data: Any) -> bytes:
    return bytes(data).hex().encode()


def as_text(data: Any) -> bytes:
    return _csv.text_cell(bytes(data).decode()).encode()


class TableWriter:
    """With `scheme`, a third column names it, since a key's size may not."""

    def __init__(self, file: BinaryIO, column: str, encode: Encode, scheme: str = "") -> None:
        self._file, self._encode = file, encode
        self._ending = f",{scheme}\n".encode() if scheme else b"\n"
        self.count = 0
        file.write(f"id,{column}{',scheme' * bool(scheme)}\n".encode())

    def write(self, ids: Sequence[str], values: Iterable[Any]) -> None:
        parts = [b"", b",", b"", self._ending] * len(ids)
        parts[0::4] = map(str.encode, _csv.text_cells(ids))
        parts[2::4] = map(self._encode, values)
        self._file.write(b"".join(parts))
        self.count += len(ids)

    def finish(self) -> None:
        pass


class PlainWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.count = 0

    def write(self, ids: Sequence[str], values: Iterable[Any]) -> None:
        self._file.writelines(map(bytes, values))
        self.count += len(ids)

    def finish(self) -> None:
        pass
