"""Connections, transactions and migrations."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.dialects import postgresql, sqlite

from ..settings import Settings
from . import tables

CONNECTIONS = 4
_SCHEMA_LOCK = 0x746B656D  # Any number that is ours among PostgreSQL's advisory locks.


def _open_sqlite(url: sql.URL) -> sql.Engine:
    engine = sql.create_engine(url, hide_parameters=True, connect_args={"timeout": 20})

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.isolation_level = None  # `Database.writing` begins the transactions.
        for pragma in "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON":
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _open(settings: Settings) -> sql.Engine:
    if settings.database is None:
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = settings.data / "service.db"
        if not file.exists():  # Closing a file that SQLite has open would drop its locks.
            file.touch(mode=0o600)
        return _open_sqlite(sql.URL.create("sqlite", database=str(file)))
    try:
        url = sql.make_url(settings.database.get_secret_value())
    except (sql.exc.ArgumentError, ValueError):
        url = sql.URL.create("unreadable")
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise ValueError("database: expected a URL such as postgresql://user@host/name")
    return sql.create_engine(
        url.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_pre_ping=True,
        pool_size=CONNECTIONS,
        connect_args={"connect_timeout": 3, "tcp_user_timeout": 10_000},
    )


class DatabaseError(RuntimeError):
    """The message is for the operator, and may name hosts."""

    def __str__(self) -> str:
        return f"the database is unavailable: {self.args[0]}"


class Database:
    def __init__(self, settings: Settings) -> None:
        self.engine = _open(settings)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        config = Config()
        migrations = str(Path(__file__).with_name("migrations"))
        config.set_main_option("script_location", migrations.replace("%", "%%"))
        with self.alone() as connection:
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise RuntimeError(f"the database is of a later tensorkem: {error}") from None

    @contextmanager
    def reading(self) -> Iterator[sql.Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (sql.exc.OperationalError, sql.exc.InterfaceError, sql.exc.TimeoutError) as error:
            cause = getattr(error, "orig", None) or error
            raise DatabaseError(str(cause).partition("\n")[0]) from None

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        """A transaction, which is on disk when the block ends."""
        with self.reading() as connection, connection.begin():
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def alone(self) -> Iterator[sql.Connection]:
        """A transaction that no other of its kind runs beside, on any replica."""
        with self.writing() as connection:
            if not self.is_sqlite:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[sql.Connection]:
        """Reads of one moment's state."""
        with self.reading() as connection:
            isolate = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else isolate)
            yield connection

    def forget_old_pages(self) -> None:
        """SQLite's log would keep copies of what has just been erased."""
        if self.is_sqlite:
            with self.reading() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def insert(self, table: sql.Table) -> Any:
        """An INSERT that can take an ON CONFLICT clause."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)


def record(connection: sql.Connection, tenant: str, actor: str, action: str, subject: str) -> None:
    """Adds to the audit log, in the transaction that makes the change."""
    entry = {"tenant": tenant, "actor": actor, "action": action, "subject": subject}
    connection.execute(tables.audit.insert().values(at=time.time(), **entry))
