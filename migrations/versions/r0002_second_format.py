"""Queues get options, and PostgreSQL gets a fence and counts that are appended."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# 150 bytes stand for a row's numbers and its index entries.
COUNT_BYTES = """
CREATE OR REPLACE FUNCTION count_message_bytes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO count_changes (queue, depth, delayed, bytes)
    SELECT 0, 0, 0, TG_ARGV[0]::int * total
    FROM (SELECT sum(150 + length(headers) + size) AS total FROM changed) AS sums
    WHERE total > 0;
    RETURN NULL;
END $$
"""
# The row lock makes the next writer wait until this transaction has ended.
CHECK_FENCE = """
CREATE FUNCTION check_fence(expected bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM store_state WHERE fence = expected FOR SHARE;
    IF NOT FOUND THEN
        RAISE object_in_use USING MESSAGE = 'another broker has taken it over';
    END IF;
    RETURN true;
END $$
"""


def upgrade() -> None:
    options = sa.Column("options", sa.LargeBinary, nullable=False, server_default="{}")
    op.add_column("queues", options)
    with op.batch_alter_table("store_state") as state:
        state.add_column(sa.Column("fence", sa.BigInteger, nullable=False, server_default="0"))
        state.add_column(sa.Column("clock_skew", sa.BigInteger, nullable=False, server_default="0"))
        state.create_primary_key("store_state_pkey", ["epoch"])
    op.create_table(
        "count_changes",
        sa.Column("id", KEY, sa.Identity(), primary_key=True),
        sa.Column("queue", sa.BigInteger, nullable=False),
        sa.Column("depth", sa.BigInteger, nullable=False),
        sa.Column("delayed", sa.BigInteger, nullable=False),
        sa.Column("bytes", sa.BigInteger, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute(COUNT_BYTES)
        op.execute(CHECK_FENCE)
