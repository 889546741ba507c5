"""Tenants, their tokens, and the records of what they did."""

import hashlib
import re
import secrets
import time
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import sqlalchemy as sql

from ..model import Code, ServiceError
from .database import Database, record
from .tables import audit, tenants, tokens, usage

VERBS = ("read", "manage", "register", "encapsulate", "decapsulate", "enroll", "authenticate")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


def check_name(what: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        rule = "1 to 128 letters, digits, dots, hyphens and underscores, starting with no sign"
        raise ServiceError(Code.INVALID_ARGUMENT, f"{what}: expected {rule}")


def digest_of(token: str) -> bytes:
    """A token has 256 random bits, so a plain hash hides it."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


class Caller(NamedTuple):
    token_id: str
    tenant: str
    verbs: Sequence[str]
    patterns: Sequence[str]
    expires_at: float

    def may_see(self, key: str) -> bool:
        return any(fnmatchcase(key, pattern) for pattern in self.patterns)

    def require(self, verb: str, key: str | None = None) -> None:
        if verb not in self.verbs:
            raise ServiceError(Code.PERMISSION_DENIED, f"the token lacks the right to {verb}")
        if key is not None:
            check_name("name", key)
            if not self.may_see(key):
                raise ServiceError(Code.PERMISSION_DENIED, f"the token does not cover key {key}")


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create_token(
        self,
        tenant: str,
        seconds: float,
        verbs: Sequence[str] | None = None,
        keys: Sequence[str] | None = None,
    ) -> tuple[str, str]:
        """Gives the token's id, and the token. It makes the tenant if that is new."""
        check_name("tenant", tenant)
        verbs, keys = verbs or VERBS, keys or ["*"]
        if unknown := set(verbs) - set(VERBS):
            raise ValueError(f"unknown verb {unknown.pop()!r}: the verbs are {', '.join(VERBS)}")
        identifier, token = secrets.token_hex(6), "tk_" + secrets.token_urlsafe(32)
        new_tenant = self._database.insert(tenants).on_conflict_do_nothing()
        with self._database.writing() as connection:
            connection.execute(new_tenant.values(name=tenant, enabled=1, created_at=time.time()))
            connection.execute(
                tokens.insert().values(
                    id=identifier,
                    digest=digest_of(token),
                    tenant=tenant,
                    verbs=list(verbs),
                    patterns=list(keys),
                    expires_at=time.time() + seconds,
                    revoked=0,
                )
            )
            record(connection, tenant, "admin", "create token", identifier)
        return identifier, token

    def revoke_token(self, identifier: str) -> None:
        change = tokens.update().filter_by(id=identifier).values(revoked=1)
        with self._database.writing() as connection:
            if (tenant := connection.scalar(change.returning(tokens.c.tenant))) is None:
                raise ServiceError(Code.NOT_FOUND, "no token has that id: see `admin token list`")
            record(connection, tenant, "admin", "revoke token", identifier)

    def set_enabled(self, tenant: str, enabled: bool) -> None:
        change = tenants.update().filter_by(name=tenant).values(enabled=int(enabled))
        with self._database.writing() as connection:
            if not connection.execute(change).rowcount:
                raise ServiceError(Code.NOT_FOUND, f"no tenant is named {tenant}")
            record(
                connection, tenant, "admin", "enable tenant" if enabled else "disable tenant", ""
            )

    def caller(self, digest: bytes) -> Caller:
        columns = tokens.c["id", "tenant", "verbs", "patterns", "expires_at"]
        valid = tokens.c.digest == digest, tokens.c.revoked == 0, tenants.c.enabled == 1
        with self._database.reading() as connection:
            row = connection.execute(sql.select(*columns).join(tenants).where(*valid)).first()
        if row is None:
            raise ServiceError(Code.UNAUTHENTICATED, "the token is unknown or revoked")
        return Caller(*row)

    def add_usage(self, counts: Mapping[tuple[str, str], int]) -> None:
        """`counts` has the items of each tenant and operation."""
        day = time.strftime("%Y-%m-%d", time.gmtime())
        rows = [
            {"tenant": tenant, "day": day, "operation": operation, "total": total}
            for (tenant, operation), total in sorted(counts.items())  # One order, so no deadlock.
        ]
        insert = self._database.insert(usage)
        added = {"total": usage.c.total + insert.excluded.total}
        with self._database.writing() as connection:
            upsert = insert.on_conflict_do_update(index_elements=usage.primary_key, set_=added)
            connection.execute(upsert, rows)

    def listing(
        self, what: str, tenant: str | None = None, last: int = 1000
    ) -> list[dict[str, Any]]:
        """The last rows of "tenants", "tokens", "audit" or "usage", without anything secret."""
        table = {table.name: table for table in (tenants, tokens, audit, usage)}[what]
        query = sql.select(*(column for column in table.c if column.name != "digest"))
        if tenant is not None:
            query = query.where((table.c.name if table is tenants else table.c.tenant) == tenant)
        query = query.order_by(*(column.desc() for column in table.primary_key)).limit(last)
        with self._database.reading() as connection:
            return [dict(row) for row in connection.execute(query).mappings()][::-1]
