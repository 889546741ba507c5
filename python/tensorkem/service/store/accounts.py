"""Tenants, their tokens, and the records of what they did."""

import hashlib
import itertools
import re
import secrets
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import translate
from functools import cached_property
from typing import Any

import sqlalchemy as sql

from ..model import Code, ServiceError
from .database import Database, upsert_into
from .ledger import record
from .tables import audit, tenants, tokens, usage

VERBS = (
    "read",
    "manage",
    "register",
    "encapsulate",
    "decapsulate",
    "seal",
    "open",
    "enroll",
    "authenticate",
)
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
_GENERATIONS = sql.select(tenants.c.name, tenants.c.generation).where(
    tenants.c.name.in_(sql.bindparam("names", expanding=True))
)


def check_name(what: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        rule = "1 to 128 letters, digits, dots, hyphens and underscores, starting with no sign"
        raise ServiceError(Code.INVALID_ARGUMENT, f"{what}: expected {rule}")


def digest_of(token: str) -> bytes:
    """A token has 256 random bits, so a plain hash hides it."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


@dataclass(frozen=True)
class Caller:
    token_id: str
    tenant: str
    verbs: Sequence[str]
    patterns: Sequence[str]
    expires_at: float
    suspended: bool = False

    @cached_property
    def may_see(self) -> Callable[[str], object]:
        """Whether a pattern covers a key's name, a registered key's id, or a device's name."""
        return re.compile("|".join(map(translate, self.patterns))).match

    def require(self, verb: str, key: str | None = None) -> None:
        if verb not in self.verbs:
            raise ServiceError(Code.PERMISSION_DENIED, f"the token lacks the right to {verb}")
        if key is not None:
            check_name("name", key)
            self.require_cover([key])

    def require_cover(self, names: Iterable[str]) -> None:
        if "*" not in self.patterns:
            for name in itertools.filterfalse(self.may_see, names):
                raise ServiceError(Code.PERMISSION_DENIED, f"the token does not cover {name!r}")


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
        new_tenant = {"name": tenant, "enabled": 1, "created_at": time.time(), "stored_bytes": 0}
        with self._database.writing() as connection:
            connection.execute(
                upsert_into(connection, tenants).on_conflict_do_nothing(), new_tenant
            )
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

    def resume_tokens(self, identifiers: Collection[str], tenant: str | None) -> int:
        """Those with these ids, or else this tenant's, or else all that a restore suspended."""
        change = tokens.update().filter_by(suspended=1, revoked=0).values(suspended=0)
        if identifiers:
            change = change.where(tokens.c.id.in_(identifiers))
        if tenant is not None:
            change = change.filter_by(tenant=tenant)
        with self._database.writing() as connection:
            named = tenants.select().filter_by(name=tenant)
            if tenant is not None and not connection.execute(named).first():
                raise ServiceError(Code.NOT_FOUND, f"no tenant is named {tenant}")
            resumed = connection.execute(change.returning(tokens.c.tenant, tokens.c.id)).all()
            if missing := set(identifiers) - {row.id for row in resumed}:
                message = f"no suspended token has the id {missing.pop()!r}: see `admin token list`"
                raise ServiceError(Code.NOT_FOUND, message)
            for owner, identifier in sorted(map(tuple, resumed)):
                record(connection, owner, "admin", "resume token", identifier)
        return len(resumed)

    def set_enabled(self, tenant: str, enabled: bool) -> None:
        action = "enable tenant" if enabled else "disable tenant"
        self._change_tenant(tenant, action, "", enabled=int(enabled))

    def set_quota(self, tenant: str, size: int) -> None:
        self._change_tenant(tenant, "set quota", f"{size} bytes", quota_bytes=size)

    def _change_tenant(self, tenant: str, action: str, subject: str, **values: int) -> None:
        change = tenants.update().filter_by(name=tenant).values(values)
        with self._database.writing() as connection:
            if not connection.execute(change).rowcount:
                raise ServiceError(Code.NOT_FOUND, f"no tenant is named {tenant}")
            record(connection, tenant, "admin", action, subject)

    def callers(self, digests: Collection[bytes]) -> dict[bytes, Caller]:
        """Of those tokens that are known and not revoked, and whose tenant is enabled."""
        columns = tokens.c["digest", "id", "tenant", "verbs", "patterns", "expires_at", "suspended"]
        valid = tokens.c.digest.in_(digests), tokens.c.revoked == 0, tenants.c.enabled == 1
        with self._database.reading() as connection:
            rows = connection.execute(sql.select(*columns).join(tenants).where(*valid))
            return {digest: Caller(*rest) for digest, *rest in rows}

    def generations(self, names: Collection[str]) -> dict[str, int]:
        """For each tenant, a number that changes whenever a key that it had does."""
        with self._database.reading() as connection:
            rows = connection.execute(_GENERATIONS, {"names": list(names)})
            return {row.name: row.generation for row in rows}

    def add_usage(self, counts: Mapping[tuple[str, str], int]) -> None:
        """`counts` has the items of each tenant and operation."""
        day = time.strftime("%Y-%m-%d", time.gmtime())
        rows = [
            {"tenant": tenant, "day": day, "operation": operation, "total": total}
            for (tenant, operation), total in sorted(counts.items())  # One order, so no deadlock.
        ]
        with self._database.writing() as connection:
            insert = upsert_into(connection, usage)
            added = {"total": usage.c.total + insert.excluded.total}
            upsert = insert.on_conflict_do_update(index_elements=usage.primary_key, set_=added)
            connection.execute(upsert, rows)

    def listing(
        self, what: str, tenant: str | None = None, last: int = 1000
    ) -> list[dict[str, Any]]:
        """The last rows of "tenants", "tokens", "audit" or "usage", without anything secret."""
        table = {table.name: table for table in (tenants, tokens, audit, usage)}[what]
        query = sql.select(*(each for each in table.c if each.name not in ("digest", "generation")))
        if tenant is not None:
            query = query.where((table.c.name if table is tenants else table.c.tenant) == tenant)
        query = query.order_by(*(column.desc() for column in table.primary_key)).limit(last)
        with self._database.reading() as connection:
            return [dict(row) for row in connection.execute(query).mappings()][::-1]
