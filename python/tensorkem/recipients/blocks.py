"""Reads a table many lines at a time, so that whole columns can be worked on without a loop."""

import io
from collections import deque
from typing import Self, TextIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .. import _csv
from .._call import Array

_BLOCK_CHARACTERS = 1 << 19  # A block and its copies then stay in the processor's cache.


class Lines:
    """Numbered lines, of which a block may be looked at, and then be taken or put back."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self.put_back: deque[str] = deque()
        self.number = 0
        """Of the last line that was taken."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[int, str]:
        if not (line := self.put_back.popleft() if self.put_back else self._rest_of_line()):
            raise StopIteration
        self.number += 1
        if len(line) > _csv.LONGEST_ROW:
            raise ValueError(f"line {self.number} is longer than 40 MiB")
        return self.number, line

    def next_block(self) -> str:
        return self._text.read(_BLOCK_CHARACTERS) + self._rest_of_line()

    def return_block(self, block: str) -> None:
        self.put_back.extend(io.StringIO(block, newline="\n"))

    def _rest_of_line(self) -> str:
        return self._text.readline(_csv.LONGEST_ROW + 1)


class Grid:
    """The cells of short lines that have no quotes, and `width` cells each. Any other block, and
    any column that is not as asked for, is a `ValueError`."""

    def __init__(self, block: str, separator: str, width: int) -> None:
        if '"' in block or not block.endswith("\n") or len(block) > 2 * _BLOCK_CHARACTERS:
            raise ValueError("not plain lines")
        self._bytes = block.encode()
        self._data = data = np.frombuffer(self._bytes, np.uint8)
        is_end = data == ord(separator)
        is_end |= data == ord("\n")
        self._ends = ends = np.flatnonzero(is_end).reshape(-1, width)
        if ((data[ends] == ord("\n")) != (np.arange(width) == width - 1)).any():
            raise ValueError("lines of other widths")
        self._starts = np.append(0, ends.ravel()[:-1] + 1).reshape(-1, width)

    def texts(self, column: int) -> list[str]:
        spans = map(slice, self._starts[:, column].tolist(), self._ends[:, column].tolist())
        return b"\n".join(map(self._bytes.__getitem__, spans)).decode().split("\n")

    def rows(self, column: int) -> Array:
        """A copy of cells that have one length."""
        starts = self._starts[:, column]
        lengths = self._ends[:, column] - starts
        if (lengths != lengths[0]).any():
            raise ValueError("cells of other lengths")
        cells: Array = sliding_window_view(self._data, lengths[0])[starts]
        return cells
