"""Reads a table many lines at a time, so that whole columns can be worked on without a loop."""

import io
import re
from collections import deque
from collections.abc import Sequence
from typing import Self, TextIO

from .. import _csv

_BLOCK_CHARACTERS = 1 << 21  # Over a thousand keys, which is enough for a call.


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


def columns_of(block: str, separator: str, patterns: Sequence[str | None]) -> list[tuple[str, ...]]:
    """The cells of short lines without quotes. Any other block is a `ValueError`.

    A column may have a pattern, whose one group is then taken. That of a long cell should be dots,
    which are stepped over unseen: a CSV parser would look at each of its characters.
    """
    if len(block) > 2 * _BLOCK_CHARACTERS:
        raise ValueError("a long line")
    separator = re.escape(separator)
    line = separator.join(pattern or rf'([^"\n{separator}]*+)' for pattern in patterns)
    *columns, rest = zip(*re.findall(rf"(?s){line}\n|(.+)", block), strict=True)
    if rest[-1]:
        raise ValueError("a line of another form")
    return columns
