"""Other parties' public keys, registered by id."""

from collections.abc import Iterator, Mapping, Sequence

import sqlalchemy as sql

from .accounts import Caller
from .database import Database, record
from .tables import public_keys

_IDS_IN_A_QUERY = 10_000  # Both databases limit a statement's parameters.


def _rows_of(tenant: str, scheme: str, ids: Sequence[str]) -> Iterator[sql.ColumnElement[bool]]:
    owned = (public_keys.c.tenant == tenant) & (public_keys.c.scheme == scheme)
    for at in range(0, len(ids), _IDS_IN_A_QUERY):
        yield owned & public_keys.c.id.in_(ids[at : at + _IDS_IN_A_QUERY])


class PublicKeys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def register(self, caller: Caller, scheme: str, keys: Mapping[str, bytes]) -> None:
        if not keys:
            return
        rows = [
            {"tenant": caller.tenant, "scheme": scheme, "id": name, "public_key": key}
            for name, key in sorted(keys.items())  # One order, so no deadlock.
        ]
        insert = self._database.insert(public_keys)
        upsert = insert.on_conflict_do_update(
            index_elements=public_keys.primary_key, set_={"public_key": insert.excluded.public_key}
        )
        with self._database.writing() as connection:
            connection.execute(upsert, rows)
            record(connection, caller.tenant, caller.token_id, "registered", f"{len(rows)} keys")

    def forget(self, caller: Caller, scheme: str, ids: Sequence[str]) -> set[str]:
        """Gives the ids that were there."""
        gone: set[str] = set()
        with self._database.writing() as connection:
            for chosen in _rows_of(caller.tenant, scheme, ids):
                remove = public_keys.delete().where(chosen).returning(public_keys.c.id)
                gone.update(connection.scalars(remove))
            record(connection, caller.tenant, caller.token_id, "forgot", f"{len(gone)} keys")
        return gone

    def find(self, tenant: str, scheme: str, ids: Sequence[str]) -> dict[str, bytes]:
        query = sql.select(public_keys.c.id, public_keys.c.public_key)
        with self._database.reading() as connection:
            return {
                row.id: row.public_key
                for chosen in _rows_of(tenant, scheme, ids)
                for row in connection.execute(query.where(chosen))
            }
