"""Devices that authenticate by their PUF."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "devices",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("tenant", sa.String(), sa.ForeignKey("tenants.name"), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.Column("master_key", sa.String(), nullable=False),
        sa.Column("failures", sa.JSON(), nullable=False),
        sa.UniqueConstraint("tenant", "name"),
    )
