"""Other parties' public keys, registered by id."""

import hashlib
from collections.abc import Mapping, Sequence

import sqlalchemy as sql

from ..model import Code, RegisteredKey, ServiceError
from .accounts import Caller
from .database import Database, first_rows, in_parts, upsert_into
from .ledger import ROW_BYTES, Ledger
from .tables import public_keys


def _find(
    connection: sql.Connection, tenant: str, scheme: str, ids: Sequence[str]
) -> dict[str, bytes]:
    query = sql.select(public_keys.c.id, public_keys.c.public_key)
    query = query.filter_by(tenant=tenant, scheme=scheme)
    return {
        row.id: row.public_key
        for part in in_parts(public_keys.c.id, ids)
        for row in connection.execute(query.where(part))
    }


class PublicKeys:
    def __init__(self, database: Database, ledger: Ledger) -> None:
        self._database, self._ledger = database, ledger

    def register(
        self, caller: Caller, scheme: str, keys: Mapping[str, bytes], replace: bool
    ) -> None:
        """All or none. An id's own key may come again, so that a request can be repeated."""
        with self._ledger.changing(caller.tenant, caller.token_id) as change:
            held = _find(change.connection, caller.tenant, scheme, list(keys))
            new = [name for name in keys if name not in held]
            other = [name for name, key in held.items() if key != keys[name]]
            if other and not replace:
                more = f" and {len(other) - 1} more" * (len(other) > 1)
                message = f"another key is registered as {other[0]!r}{more}: give replace"
                raise ServiceError(Code.ALREADY_EXISTS, message)
            owner = {"tenant": caller.tenant, "scheme": scheme}
            if rows := [owner | {"id": name, "public_key": keys[name]} for name in new + other]:
                insert = upsert_into(change.connection, public_keys)
                upsert = insert.on_conflict_do_update(
                    index_elements=public_keys.primary_key,
                    set_={"public_key": insert.excluded.public_key},
                )
                change.connection.execute(upsert, rows)
            change.add_bytes(sum(ROW_BYTES + len(keys[name]) for name in new))
            change.record("registered", *(f"{scheme}/{name}" for name in new))
            change.record("replaced", *(f"{scheme}/{name}" for name in other))
            if other:
                change.outdate_caches()

    def forget(self, caller: Caller, scheme: str, ids: Sequence[str]) -> set[str]:
        """Gives the ids that were there."""
        own = public_keys.delete().filter_by(tenant=caller.tenant, scheme=scheme)
        remove = own.returning(public_keys.c.id, sql.func.length(public_keys.c.public_key))
        with self._ledger.changing(caller.tenant, caller.token_id, within_quota=False) as change:
            sizes = {
                name: size
                for part in in_parts(public_keys.c.id, ids)
                for name, size in change.connection.execute(remove.where(part))
            }
            change.add_bytes(-sum(ROW_BYTES + size for size in sizes.values()))
            change.record("forgot", *(f"{scheme}/{name}" for name in sizes))
            if sizes:
                change.outdate_caches()
        return set(sizes)

    def find(self, tenant: str, scheme: str, ids: Sequence[str]) -> dict[str, bytes]:
        with self._database.reading() as connection:
            return _find(connection, tenant, scheme, ids)

    def page(self, caller: Caller, after: tuple[str, str], size: int) -> list[RegisteredKey]:
        """Those that the caller may see, by scheme and id."""
        order = public_keys.c["scheme", "id"]
        query = public_keys.select().filter_by(tenant=caller.tenant).order_by(*order)
        query = query.where(sql.tuple_(*order) > after)
        with self._database.reading() as connection:
            rows = first_rows(connection, query, size, lambda row: caller.may_see(row.id))
        return [
            RegisteredKey(r.id, r.scheme, hashlib.sha256(r.public_key).hexdigest()) for r in rows
        ]
