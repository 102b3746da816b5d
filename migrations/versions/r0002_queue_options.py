"""Queues get options."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    options = sa.Column("options", sa.LargeBinary, nullable=False, server_default="{}")
    op.add_column("queues", options)
