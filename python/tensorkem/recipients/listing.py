"""The items of a table, a folder or a key file, each with an id."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from ..keys import Reader
from ..keys.items import NOUNS, Chunk, Kind, PasswordError
from ..keys.source import Input
from ..registry import Scheme
from .cells import Items
from .rows import Batch, Rejects, Row, check_id, comparable, one_by_one
from .table import Table, is_csv_name, is_table

COLUMNS: dict[Kind, str] = {
    "public": "public_key",
    "secret": "secret_key",
    "ciphertext": "ciphertext",
    "shared": "shared_secret",
}


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def has_ids(source: Input | Path, kind: Kind, format: str | None) -> bool:
    return isinstance(source, Path) or (format is None and is_table(source, COLUMNS[kind]))


def _values(chunk: Chunk) -> list[bytes]:
    seeds = chunk.seeds or [None] * len(chunk.rows)
    return [seed or row.tobytes() for row, seed in zip(chunk.rows, seeds, strict=True)]


class Listing:
    """`source` is a file, or the path of a folder. Iterate over it once.

    In a folder, or alone in a key file, an item's id is its file's name without the extension. In
    a bundle it is its number, from 1.
    """

    def __init__(
        self,
        source: Input | Path,
        items: Items,
        rejects: Rejects,
        format: str | None = None,
        messages: bool = False,
    ) -> None:
        self._source, self._items, self._rejects, self._format = source, items, rejects, format
        self._files_done = self._files = 0
        self.name = str(source) if isinstance(source, Path) else source.name
        self.has_ids = has_ids(source, items.kind, format)
        self.has_messages = False
        self._rows: Iterator[Row | Batch]
        if isinstance(source, Path):
            self._rows = self._of_folder(source)
        elif self.has_ids:
            table = Table(source, COLUMNS[items.kind])
            self.has_messages = table.message_column is not None
            self._rows = table.rows(rejects, items.read, items, messages)
        else:
            self._rows = self._of_key_file(source)
        self._head = list(itertools.islice(self._rows, 2))
        self.first = list(itertools.islice(one_by_one(self._head), 2))
        """Enough rows to tell none and one from many."""

    @property
    def scheme(self) -> Scheme:
        """Known once there is a good row."""
        assert self._items.scheme is not None
        return self._items.scheme

    def progress(self) -> tuple[int, int | None]:
        if isinstance(self._source, Path):
            return self._files_done, self._files
        return self._source.position, self._source.size

    def __iter__(self) -> Iterator[Row]:
        return one_by_one(self.entries())

    def entries(self) -> Iterator[Row | Batch]:
        """The same rows, of which some may come together."""
        return itertools.chain(self._head, self._rows)

    def _reader(self, source: Input | Path) -> Reader:
        items = self._items
        return Reader(
            source,
            scheme=items.scheme,
            kind=items.kind,
            password=items.password,
            format=self._format,
        )

    def _of_key_file(self, source: Input) -> Iterator[Row]:
        try:
            reader = self._reader(source)
        except ValueError as error:
            if not is_csv_name(source.name):
                raise
            columns = f"id and {COLUMNS[self._items.kind]}"
            raise ValueError(f"{error}; no row names the columns {columns}") from None
        self._items.scheme = reader.scheme
        if reader.kind == "public":
            reader._skip_checks()  # Using a key checks it too, and then it fails alone.
        for chunk in reader:
            if reader.count == 1:
                yield Row(Path(source.name).stem, source.name, 0, _values(chunk)[0])
            else:
                for number, value in enumerate(_values(chunk), reader.count - len(chunk.rows) + 1):
                    yield Row(str(number), source.name, 0, value)

    def _of_folder(self, folder: Path) -> Iterator[Row]:
        paths = files_in(folder)
        self._files = len(paths)
        seen: dict[str, Path] = {}
        for path in paths:
            self._files_done += 1
            row = Row(path.stem.strip(), str(path), 0)
            try:
                check_id(row.id)
                value = self._only_item(path)
                if (first := seen.setdefault(comparable(row.id), path)) != path:
                    raise ValueError(f"repeats the id of {first.name}")
            except PasswordError:
                raise
            except OSError as error:
                self._rejects.add(row, error.strerror)
            except ValueError as error:
                self._rejects.add(row, str(error).removeprefix(f"{path}: "))
            else:
                yield row._replace(value=value)

    def _only_item(self, path: Path) -> bytes:
        if not path.is_file():
            raise ValueError("is not a file")
        with self._reader(path) as reader:
            values = _values(reader.take(2))
        if len(values) != 1:
            raise ValueError(f"must hold exactly one {NOUNS[reader.kind]}")
        self._items.scheme = reader.scheme
        return values[0]
