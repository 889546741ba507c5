"""The schema. A change here needs a migration. Times are seconds since 1970."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    UniqueConstraint,
)

metadata = MetaData()


def _tenant(primary_key: bool = False) -> Column[str]:
    return Column(
        "tenant", String, ForeignKey("tenants.name"), nullable=False, primary_key=primary_key
    )


def _sealed_row() -> list[Column[Any]]:
    return [
        Column("id", String, primary_key=True),
        _tenant(),
        Column("name", String, nullable=False),
        Column("version", Integer, nullable=False),
        Column("sealed", LargeBinary, nullable=False),
        Column("master_key", String, nullable=False),
    ]


facts = Table(
    "facts",
    metadata,
    Column("name", String, primary_key=True),
    Column("value", String, nullable=False),
)
master_keys = Table(
    "master_keys",
    metadata,
    Column("id", String, primary_key=True),
    Column("check_value", String, nullable=False),
    Column("used_from", Double),  # Null while it is only added.
    Column("used_until", Double),  # Null while anything may be sealed under it.
)
tenants = Table(
    "tenants",
    metadata,
    Column("name", String, primary_key=True),
    Column("enabled", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("stored_bytes", BigInteger),  # Null until it is counted.
    Column("quota_bytes", BigInteger),  # Null for the server's `tenant_bytes`.
    Column("generation", BigInteger, nullable=False, server_default="0"),  # Of its keys' states.
)
tokens = Table(
    "tokens",
    metadata,
    Column("id", String, primary_key=True),
    Column("digest", LargeBinary, nullable=False, unique=True),
    _tenant(),
    Column("verbs", JSON, nullable=False),
    Column("patterns", JSON, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("revoked", Integer, nullable=False),
    Column("suspended", Integer, nullable=False, server_default="0"),
)
keys = Table(
    "keys",
    metadata,
    _tenant(primary_key=True),
    Column("name", String, primary_key=True),
    Column("scheme", String, nullable=False),
    Column("latest", Integer, nullable=False),
    Column("pool", Integer, nullable=False),
    Column("needs_version", Integer, nullable=False, server_default="0"),
)
versions = Table(
    "versions",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("name", String, nullable=False),
    Column("version", Integer, nullable=False),
    Column("state", String, nullable=False, index=True),
    Column("public_key", LargeBinary, nullable=False),
    Column("sealed", LargeBinary),
    Column("master_key", String),
    Column("created_at", Double, nullable=False),
    Column("destroy_at", Double, nullable=False),
    UniqueConstraint("tenant", "name", "version"),
    ForeignKeyConstraint(["tenant", "name"], ["keys.tenant", "keys.name"]),
)
public_keys = Table(
    "public_keys",
    metadata,
    _tenant(primary_key=True),
    Column("scheme", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("public_key", LargeBinary, nullable=False),
)
devices = Table(
    "devices",
    metadata,
    *_sealed_row(),
    Column("failures", JSON, nullable=False),  # For each gateway: how many, and the latest's time.
    UniqueConstraint("tenant", "name"),
)
spent_cells = Table(
    "spent_cells",
    metadata,
    _tenant(primary_key=True),
    Column("name", String, primary_key=True),
    Column("first_cell", BigInteger, primary_key=True),
    Column("last_cell", BigInteger, nullable=False),
)
attempts = Table(
    "attempts",
    metadata,
    *_sealed_row(),
    Column("token_id", String, nullable=False),
    Column("device", String, nullable=False),  # The row of `devices` that was challenged.
    Column("gateway", LargeBinary, nullable=False),
    Column("deadline", Double, nullable=False),
    Index("ix_attempts_owner", "tenant", "token_id"),
)
SEALED = versions, devices, attempts
"""Their `sealed` is under `master_key`, and bound to `tenant`, `name` and `version`."""

audit = Table(
    "audit",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("at", Double, nullable=False),
    Column("tenant", String, nullable=False),
    Column("actor", String, nullable=False),
    Column("action", String, nullable=False),
    Column("subject", String, nullable=False),
)
usage = Table(
    "usage",
    metadata,
    _tenant(primary_key=True),
    Column("day", String, primary_key=True),
    Column("operation", String, primary_key=True),
    Column("total", BigInteger, nullable=False),
)
