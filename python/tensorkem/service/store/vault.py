"""Secret keys at rest: AES-256-GCM under a master key that the database does not hold."""

import json
import os
import secrets
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ...files import NewFiles
from ..model import Code, ServiceError
from .database import Database, record
from .tables import SEALED, facts

_FORMAT = 1
_NONCE_BYTES = 12
_CURRENT = sql.select(facts.c.value).where(facts.c.name == "master_key")


def _binding(tenant: str, name: str, version: int) -> bytes:
    """So that a sealed key opens in no other row."""
    return json.dumps(["tensorkem key", _FORMAT, tenant, name, version]).encode()


class Vault:
    """The file lists master keys, newest last. The database names the one to seal with."""

    def __init__(self, database: Database, file: Path) -> None:
        self._database, self.file = database, file
        self._keys: dict[str, bytes] = {}

    def establish(self) -> None:
        """Gives a new database its master key, and makes sure that an old one's is at hand."""
        with self._database.alone() as connection:
            if (current := connection.scalar(_CURRENT)) is None:
                current = list(self._load())[-1] if self.file.exists() else self.add()
                connection.execute(facts.insert().values(name="master_key", value=current))
        self.cipher(current)

    @staticmethod
    def current(connection: sql.Connection) -> str:
        """The shared lock keeps a rotation from passing over a row that is yet to be committed."""
        return str(connection.execute(_CURRENT.with_for_update(read=True)).scalar_one())

    def seal(
        self, connection: sql.Connection, secret: bytes, tenant: str, name: str, version: int
    ) -> dict[str, object]:
        """The two columns that hold a secret."""
        current = self.current(connection)
        nonce = os.urandom(_NONCE_BYTES)
        sealed = self.cipher(current).encrypt(nonce, secret, _binding(tenant, name, version))
        return {"sealed": nonce + sealed, "master_key": current}

    def unseal(self, row: Any) -> bytes:
        nonce, sealed = row.sealed[:_NONCE_BYTES], row.sealed[_NONCE_BYTES:]
        binding = _binding(row.tenant, row.name, row.version)
        try:
            return self.cipher(row.master_key).decrypt(nonce, sealed, binding)
        except InvalidTag:
            raise ServiceError(Code.INTERNAL, f"the stored key {row.name} is damaged") from None

    def unseal_latest(self, row: Any) -> bytes:
        """For a row that was read earlier, whose master key may have been rotated and pruned."""
        try:
            return self.unseal(row)
        except ServiceError:
            with self._database.reading() as connection:
                queries = (table.select().filter_by(id=row.id) for table in SEALED)
                held = [
                    each for query in queries for each in connection.execute(query) if each.sealed
                ]
            if not held:
                raise
            return self.unseal(held[0])

    def add(self) -> str:
        """Puts a new master key in the file, without using it yet."""
        identifier = secrets.token_hex(8)
        self._save(self._load() | {identifier: os.urandom(32)})
        return identifier

    def rotate(self) -> int:
        """Seals every key again, under a master key that was added for it, or else a new one."""
        with self._database.alone() as connection:
            self.cipher(current := connection.execute(_CURRENT).scalar_one())
            newest = list(self._load())[-1]
            newest = self.add() if newest == current else newest
            connection.execute(facts.update().filter_by(name="master_key").values(value=newest))
            count = sum(self._seal_again(connection, table) for table in SEALED)
            record(connection, "", "admin", "rotate master key", newest)
        self._database.forget_old_pages()
        return count

    def prune(self) -> int:
        """Erases the master keys that nothing is sealed under, but not one that awaits `rotate`."""
        with self._database.alone() as connection:
            keys = self._load()
            used = self.needed(connection).union(list(keys)[-1:])
            self._save({name: key for name, key in keys.items() if name in used})
            record(connection, "", "admin", "prune master keys", "")
        return len(keys.keys() - used)

    @staticmethod
    def needed(connection: sql.Connection) -> set[str]:
        """The master keys that the database depends on."""
        columns = (sql.select(table.c.master_key) for table in SEALED)
        return set(filter(None, connection.scalars(sql.union(_CURRENT, *columns))))

    def _seal_again(self, connection: sql.Connection, table: sql.Table) -> int:
        held = connection.scalars(sql.select(table.c.id).where(table.c.sealed.is_not(None))).all()
        for identifier in held:
            query = table.select().filter_by(id=identifier).with_for_update()
            if (row := connection.execute(query).first()) and row.sealed:
                columns = self.seal(connection, self.unseal(row), row.tenant, row.name, row.version)
                connection.execute(table.update().filter_by(id=identifier).values(columns))
        return len(held)

    def cipher(self, identifier: str) -> AESGCM:
        if identifier not in self._keys:
            self._keys = self._load()
        if (key := self._keys.get(identifier)) is None:
            message = f"{self.file} lacks the master key {identifier}: copy the right file there"
            raise ServiceError(Code.UNAVAILABLE, message)
        return AESGCM(key)

    def _load(self) -> dict[str, bytes]:
        if not self.file.exists():
            return {}
        try:
            content = json.loads(self.file.read_bytes())
            keys = {name: bytes.fromhex(key) for name, key in content["keys"].items()}
            if content["format"] == _FORMAT and {*map(len, keys.values())} == {32}:
                return keys
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise ServiceError(
            Code.UNAVAILABLE, f"{self.file} is not a master key file of this release"
        )

    def _save(self, keys: dict[str, bytes]) -> None:
        content = {"format": _FORMAT, "keys": {name: key.hex() for name, key in keys.items()}}
        self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NewFiles(force=True) as files:
            files.create(self.file, secret=True).write(json.dumps(content, indent=1).encode())
