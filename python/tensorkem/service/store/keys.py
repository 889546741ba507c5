"""Stored key pairs and their versions."""

import itertools
import time
import uuid
from collections.abc import Collection
from typing import Any, TypeAlias

import sqlalchemy as sql

from ...keys import Key, generate
from ..model import Code, ServiceError
from .accounts import Caller
from .database import Database, record
from .tables import keys, versions
from .vault import Vault

Version: TypeAlias = Any
"""A row of `versions`, with its key's `scheme` and `pool`."""

_VERSIONS = sql.select(versions, keys.c.scheme, keys.c.pool).join(keys)
_MOST_VERSIONS = 2**31 - 1


def _find(connection: sql.Connection, tenant: str, name: str, version: int) -> Version:
    wanted = versions.c.version == (min(version, _MOST_VERSIONS) or keys.c.latest)
    query = _VERSIONS.where(keys.c.tenant == tenant, keys.c.name == name, wanted)
    if (row := connection.execute(query).first()) is None:
        which = f"version {version} of a " * bool(version)
        raise ServiceError(Code.NOT_FOUND, f"there is no {which}key named {name}")
    return row


class Keys:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault = database, vault

    def create(self, caller: Caller, name: str, public: Key, secret: Key, pool: int) -> Version:
        values = {"tenant": caller.tenant, "name": name, "scheme": public.scheme.name, "pool": pool}
        with self._database.writing() as connection:
            try:
                connection.execute(keys.insert().values(latest=1, **values))
            except sql.exc.IntegrityError:
                raise ServiceError(Code.ALREADY_EXISTS, f"a key named {name} exists") from None
            return self._add_version(connection, caller, name, 1, public, secret)

    def rotate(self, caller: Caller, name: str) -> Version:
        advance = keys.update().filter_by(tenant=caller.tenant, name=name)
        advance = advance.values(latest=keys.c.latest + 1)
        with self._database.writing() as connection:
            public, secret = generate(_find(connection, caller.tenant, name, 0).scheme)
            version = connection.execute(advance.returning(keys.c.latest)).scalar_one()
            return self._add_version(connection, caller, name, version, public, secret)

    def find(self, tenant: str, name: str, version: int) -> Version:
        """Version 0 is the latest."""
        with self._database.reading() as connection:
            return _find(connection, tenant, name, version)

    def page(self, caller: Caller, after: str, size: int) -> list[Version]:
        """The latest versions of the keys that the caller may see, by name."""
        latest = keys.c.tenant == caller.tenant, versions.c.version == keys.c.latest
        query = _VERSIONS.where(*latest, keys.c.name > after).order_by(keys.c.name)
        with (
            self._database.reading() as connection,
            connection.execute(query.execution_options(yield_per=size)) as rows,
        ):
            return list(itertools.islice((row for row in rows if caller.may_see(row.name)), size))

    def set_state(
        self, caller: Caller, name: str, version: int, state: str, delay: float
    ) -> Version:
        """Changes one version or, for 0, all that are left."""
        now = time.time()
        overdue = (versions.c.state == "destroying") & (versions.c.destroy_at <= now)
        change = versions.update().filter_by(tenant=caller.tenant, name=name)
        change = change.where(versions.c.state.not_in(("destroyed", state)), ~overdue)
        if state == "disabled":  # Only enabling calls a destruction off.
            change = change.filter_by(state="enabled")
        if version:
            change = change.filter_by(version=min(version, _MOST_VERSIONS))
        change = change.values(state=state, destroy_at=now + delay if state == "destroying" else 0)
        with self._database.writing() as connection:
            _find(connection, caller.tenant, name, version)
            for changed in connection.scalars(change.returning(versions.c.version)).all():
                record(connection, caller.tenant, caller.token_id, state, f"{name}/{changed}")
            row = _find(connection, caller.tenant, name, version)
            if state == "enabled" and row.state != state:
                raise ServiceError(Code.FAILED_PRECONDITION, f"{name}/{row.version} is destroyed")
            return row

    def destroy_overdue(self) -> None:
        overdue = versions.c.state == "destroying", versions.c.destroy_at <= time.time()
        with self._database.reading() as connection:
            if connection.scalar(sql.select(versions.c.id).where(*overdue).limit(1)) is None:
                return
        erase = versions.update().where(*overdue)
        erase = erase.values(state="destroyed", sealed=None, master_key=None)
        with self._database.writing() as connection:
            for row in connection.execute(erase.returning(versions)).all():
                record(connection, row.tenant, "service", "destroyed", f"{row.name}/{row.version}")
        self._database.forget_old_pages()

    def not_enabled(self, ids: Collection[str]) -> list[str]:
        query = sql.select(versions.c.id).where(
            versions.c.id.in_(ids), versions.c.state != "enabled"
        )
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def _add_version(
        self,
        connection: sql.Connection,
        caller: Caller,
        name: str,
        version: int,
        public: Key,
        secret: Key,
    ) -> Version:
        connection.execute(
            versions.insert().values(
                id=uuid.uuid4().hex,
                tenant=caller.tenant,
                name=name,
                version=version,
                state="enabled",
                public_key=bytes(public),
                created_at=time.time(),
                destroy_at=0,
                **self._vault.seal(connection, secret, caller.tenant, name, version),
            )
        )
        record(connection, caller.tenant, caller.token_id, "created", f"{name}/{version}")
        return _find(connection, caller.tenant, name, version)
