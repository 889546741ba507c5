"""Backups as JSON lines, which move between SQLite and PostgreSQL. Secret keys stay sealed."""

import base64
import hashlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from ...files import NewFiles
from . import Store, tables
from .database import record

_HEADER = {"tensorkem backup": 1}


def _line(value: object) -> bytes:
    return json.dumps(value, default=lambda data: base64.b64encode(data).decode()).encode() + b"\n"


def backup(store: Store, path: Path, force: bool) -> None:
    """Safe while the service runs. The last line is a checksum."""
    with NewFiles(force) as files, store.database.snapshot() as connection:
        file, checksum = files.create(path, secret=True), hashlib.sha256()
        file.write(_line(_HEADER))
        for table in tables.metadata.sorted_tables:
            query = table.select().order_by(*table.primary_key).execution_options(yield_per=1000)
            for row in connection.execute(query).mappings():
                file.write(line := _line([table.name, dict(row)]))
                checksum.update(line.strip())
        file.write(_line(["sha256", checksum.hexdigest()]))


def _rows(path: Path) -> Iterator[tuple[sql.Table, dict[str, Any]]]:
    checksum = hashlib.sha256()
    with path.open("rb") as file:
        if file.readline(100).strip() != _line(_HEADER).strip():
            raise ValueError(f"{path} is not a backup that this release can read")
        try:
            for line in file:
                name, row = json.loads(line)
                if name == "sha256" and row == checksum.hexdigest():
                    return
                checksum.update(line.strip())
                table = tables.metadata.tables[name]
                for column in table.c:
                    if isinstance(column.type, sql.LargeBinary) and row[column.name] is not None:
                        row[column.name] = base64.b64decode(row[column.name])
                row.pop("number", None)  # The database numbers the audit log itself.
                yield table, row
        except (ValueError, LookupError, TypeError):
            pass
    raise ValueError(f"{path} is damaged or truncated")


def restore(store: Store, path: Path) -> None:
    """Into a database that has no tenant yet. It restores all or nothing."""
    for _ in _rows(path):  # The checksum is read before anything is written.
        pass
    with store.database.alone() as connection:
        if connection.execute(tables.tenants.select().limit(1)).first():
            raise RuntimeError("the database is in use: restore into a new one")
        connection.execute(tables.facts.delete())
        for table, group in itertools.groupby(_rows(path), key=lambda pair: pair[0]):
            while rows := [row for _, row in itertools.islice(group, 1000)]:
                connection.execute(table.insert(), rows)
        for master_key in store.vault.needed(connection):
            store.vault.cipher(master_key)
        record(connection, "", "admin", "restore", path.name)
