"""The CSV of a fleet's file, as tensorkem writes it or a spreadsheet saves it."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .. import _containers, _csv, _text

COLUMNS = ("gateway", "sensor", "mode", "scheme", "psk", "previous_psk")
TITLE = re.compile(r"# tensorkem fleet (\d+)")
_REQUIRED = COLUMNS[:-1]
_LONGEST_LINE = 4096
_ID_OR_PSK = re.compile(r"(?:[0-9a-f][-:]?){32,}", re.IGNORECASE)
_NUMBERED = re.compile(r'[\s"]*#\d')


def title(has_sensors: bool) -> str:
    """Version 2 adds only a row without a sensor, which holds an empty fleet's settings."""
    return f"# tensorkem fleet {1 if has_sensors else 2}"


class Line(NamedTuple):
    number: int
    text: str
    row: dict[str, str] | None
    """None for the header, a title, a comment or an empty row."""
    is_commented_out: bool = False


class Table:
    """Its attributes are known once `lines` has reached the first row."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.header: list[str] = []
        self.separator, self.encoding, self.version = ",", "utf-8", 1

    def lines(self) -> Iterator[Line]:
        self.header, number = [], 0
        with self._path.open("rb") as file:
            if cause := _containers.obstacle(self._path.name, file.peek()):
                raise ValueError(f"{self._path}: {cause}")
            try:
                text = _text.reader(file, file.peek())
                self.encoding = text.encoding
                for number, line in _text.numbered_lines(text, _LONGEST_LINE):
                    if len(line) > _LONGEST_LINE:
                        raise ValueError(f"is longer than {_LONGEST_LINE} characters")
                    yield (
                        self._below_header(number, line) if self.header else self._top(number, line)
                    )
            except UnicodeError:
                raise ValueError(f"{self._path}: {_text.DAMAGED}") from None
            except (ValueError, csv.Error) as error:
                raise ValueError(f"{self._path}: line {number}: {error}") from None
        if not self.header:
            raise ValueError(f"{self._path}: no row names the columns {', '.join(_REQUIRED)}")

    def text_of(self, row: dict[str, str]) -> str:
        """For a row of our own columns, whose values need no quotes."""
        return self.separator.join(row.get(name, "") for name in self.header) + "\n"

    def _top(self, number: int, line: str) -> Line:
        """A title, or the header."""
        if named := TITLE.search(line):
            if named[1] not in ("1", "2"):
                raise ValueError("the file is of a later tensorkem")
            self.version = int(named[1])
        self.separator = _csv.separator_of(line)
        names = _csv.column_names(line, self.separator)
        missing = [name for name in _REQUIRED if name not in names]
        if len(missing) == 1:
            raise ValueError(f"no column is named {missing[0]}")
        if not missing:
            if twice := [name for name in COLUMNS if names.count(name) > 1]:
                raise ValueError(f"two columns are named {twice[0]}")
            self.header = names
        elif _has_a_sensor(line) and (_NUMBERED.match(line) or not _text.is_comment(line)):
            raise ValueError("a sensor's row stands above the names of the columns")
        return Line(number, line, None, is_commented_out=_has_a_sensor(line))

    def _below_header(self, number: int, line: str) -> Line:
        if _text.is_comment(line):
            if self.header[0] in COLUMNS or not _has_a_sensor(line):
                return Line(number, line, None, is_commented_out=_has_a_sensor(line))
            # The first column is the user's own. A wrong guess would drop a sensor or revive one.
            if not _NUMBERED.match(line):
                raise ValueError("# may begin a name or a comment: take out the #, or the row")
        if not any(cells := _csv.cells(line, self.separator)):
            return Line(number, line, None)
        if _ID_OR_PSK.search(" ".join(cells[len(self.header) :])):
            raise ValueError("has an id or a psk beyond the last column")
        padded = cells + [""] * len(self.header)
        return Line(number, line, dict(zip(self.header, padded, strict=False)))


def _has_a_sensor(line: str) -> bool:
    return len(_ID_OR_PSK.findall(line)) > 1
