"""Reads a CSV file with an `id` column."""

import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from .. import _containers, _csv, _text
from ..keys.items import PasswordError
from ..keys.source import KEY_AS_TEXT, Input
from .blocks import Lines, columns_of
from .cells import MESSAGE_COLUMNS, Items
from .rows import LONGEST_ID, Batch, Rejects, Row, check_id
from .seen import SeenIds

_MOST_TITLES = 100
_LONGEST_TITLE = 1 << 16
_ALIASES = {"publickey": "public_key", "private_key": "secret_key", "secretkey": "secret_key"}
_DATA = re.compile(r"[A-Za-z0-9+/]{64}|-----BEGIN")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d\d")


def is_csv_name(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def _names(line: str) -> list[str]:
    line = line[:_LONGEST_TITLE]
    return [_ALIASES.get(name, name) for name in _csv.column_names(line, _csv.separator_of(line))]


def is_table(source: Input, column: str) -> bool:
    """Whether a line near the top names the columns. One column of keys is a plain key file."""
    text = io.StringIO(_text.preview(source.head), newline=None)
    for line in itertools.islice(text, _MOST_TITLES):
        names = set(_names(line)) - {""}
        found = len(names & {"id", column})
        if found == 2 or (found and len(names) > 1 and is_csv_name(source.name)):
            return True
    return False


def _id_of(cell: str) -> str:
    if cell.startswith("#"):
        raise ValueError("a comment or a lost value stands for the id; if it is one, put ' first")
    if "E+" in cell and _ROUNDED_NUMBER.fullmatch(cell):
        raise ValueError("a spreadsheet has rounded the id: format its column as text")
    check_id(id := _csv.text_of(cell))
    return id


def _ids_of(cells: Sequence[str]) -> list[str]:
    ids = list(map(str.strip, cells))
    text = "".join(ids)
    is_usual = text.isprintable() and not any(sign in text for sign in "#'+")
    if is_usual and all(ids) and max(map(len, ids)) <= LONGEST_ID:
        return ids
    return list(map(_id_of, ids))


class Table:
    """The rows below the line that names `id` and `column`. Other columns are passed over."""

    def __init__(self, source: Input, column: str) -> None:
        self._name, self._column = source.name, column
        if cause := _containers.obstacle(source.name, source.head):
            raise self._failure(cause)
        self._lines = Lines(_text.reader(io.BufferedReader(source), source.head))
        self._names: list[str] = []
        self._seen = SeenIds()
        try:
            header = self._find_header()
        except ValueError as error:
            raise self._failure(error) from None
        self._separator = _csv.separator_of(header)
        self._padded = f"{self._separator} " in header
        self.message_column = next((name for name in self._names if name in MESSAGE_COLUMNS), None)

    def rows(
        self,
        rejects: Rejects,
        read: Callable[[str], bytes],
        items: Items | None = None,
        messages: bool = False,
    ) -> Iterator[Row | Batch]:
        """`read` gives a cell's bytes, or refuses its row with a `ValueError`.

        If it is that of `items`, they are told each row's scheme. Unless they are secret, runs of
        plain, good rows then come as batches.
        """
        names, file, width = self._names, self._name, len(self._names)
        id_at, value_at = names.index("id"), names.index(self._column)
        scheme_at = names.index("scheme") if "scheme" in names else None
        message = self.message_column if messages else None
        as_batch = None
        if items and items.kind != "secret" and not self._padded:
            as_batch = partial(self._as_batch, items, message)
        for entry in self._filled_rows(as_batch):
            if isinstance(entry, Batch):
                yield entry
                continue
            line, cells = entry
            id = cells[id_at].strip()
            try:
                id = _id_of(id)
                if len(cells) > width and "".join(cells[width:]).strip():
                    raise ValueError("has more cells than there are columns: are quotes missing?")
                if (first := self._seen.first_line(id, line)) != line:
                    raise ValueError(f"repeats the id of line {first}")
                if not (cell := cells[value_at].strip()):
                    raise ValueError(f"the {self._column} is empty")
                if items and scheme_at is not None:
                    items.state_scheme(cells[scheme_at].strip())
                content = MESSAGE_COLUMNS[message](cells[names.index(message)]) if message else b""
                if message and not content:
                    raise ValueError("the message is empty")
                row = Row(id, file, line, read(cell), content)
            except PasswordError as error:
                raise self._failure(f"line {line}: {error}") from None
            except ValueError as error:
                # In a row whose cells have slipped, the id may be a private key.
                hide = self._column == "secret_key" and KEY_AS_TEXT.search(id)
                rejects.add(Row("" if hide else id, file, line), error)
            else:
                yield row

    def _as_batch(self, items: Items, message: str | None, block: str) -> Batch | None:
        """None if any row is bad or unusual. Read one by one, they then tell which, and why."""
        names = self._names
        try:
            patterns = [items.plain_cell() if name == self._column else None for name in names]
            cells = dict(zip(names, columns_of(block, self._separator, patterns), strict=True))
            ids, values = _ids_of(cells["id"]), items.read_column(cells[self._column])
            for name in set(cells.get("scheme", ())):
                items.state_scheme(name.strip())
            messages = [b""] * len(ids)
            if message:
                messages = list(map(MESSAGE_COLUMNS[message], cells[message]))
        except ValueError:
            return None
        lines = range(self._lines.number + 1, self._lines.number + 1 + len(ids))
        if (message and not all(messages)) or not self._seen.add_if_all_new(ids, lines):
            return None
        return Batch(ids, [self._name] * len(ids), lines, values, messages)

    def _filled_rows(
        self, as_batch: Callable[[str], Batch | None] | None
    ) -> Iterator[tuple[int, list[str]] | Batch]:
        """Leaves out empty rows and comments, and gives a short row its missing cells."""
        width, lines = len(self._names), self._lines
        try:
            for line, cells in _csv.rows(lines, self._separator, self._padded):
                if len(cells) < width:
                    cells += [""] * (width - len(cells))
                first = cells[0].strip()
                if (first and not first.startswith("# ")) or "".join(cells[1:]).strip():
                    yield line, cells
                while as_batch and not lines.put_back and (block := lines.next_block()):
                    if batch := as_batch(block):
                        lines.number += len(batch)
                        yield batch
                    else:
                        lines.return_block(block)
        except ValueError as error:
            raise self._failure(error) from None

    def _find_header(self) -> str:
        wanted = list(dict.fromkeys(["id", self._column]))
        lack = f"no row names the column{'s' * (len(wanted) > 1)} {' and '.join(wanted)}"
        data_line = 0
        for number, line in itertools.islice(self._lines, _MOST_TITLES):
            names = _names(line)
            missing = [name for name in wanted if name not in names]
            if not missing:
                if data_line:
                    raise ValueError(f"line {data_line}: data stands above the columns' names")
                self._take_names(names, number)
                return line
            if len(missing) < len(wanted):
                lack = f"line {number}: no column is named {missing[0]}"
            if _DATA.search(line) and not _text.is_comment(line):
                data_line = data_line or number
        raise ValueError(lack)

    def _take_names(self, names: list[str], line: int) -> None:
        while not names[-1]:
            names.pop()
        for name in "id", self._column, "scheme":
            if names.count(name) > 1:
                raise ValueError(f"line {line}: two columns are named {name}")
        if sum(name in MESSAGE_COLUMNS for name in names) > 1:
            raise ValueError(f"line {line}: two columns hold messages")
        self._names = names

    def _failure(self, cause: object) -> ValueError:
        # A decoder's own message would quote the data.
        reason = _text.DAMAGED if isinstance(cause, UnicodeError) else cause
        return ValueError(f"{self._name}: {reason}")
