"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# 150 bytes stand for a row's numbers and its index entries.
COUNT_BYTES = """
CREATE FUNCTION count_message_bytes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE store_state SET message_bytes = message_bytes + TG_ARGV[0]::int * total
    FROM (SELECT sum(150 + length(headers) + size) AS total FROM changed) AS sums
    WHERE total > 0;
    RETURN NULL;
END $$
"""


def upgrade() -> None:
    state = op.create_table(
        "store_state",
        sa.Column("epoch", sa.BigInteger, nullable=False),
        sa.Column("message_bytes", sa.BigInteger, nullable=False),
    )
    op.execute(state.insert().values(epoch=0, message_bytes=0))
    op.create_table(
        "queues",
        sa.Column("id", KEY, primary_key=True, autoincrement=False),
        sa.Column("depth", sa.BigInteger, nullable=False),
        sa.Column("delayed", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("dead_letters", sa.Boolean, nullable=False),
        sa.Column("no_local", sa.Boolean, nullable=False),
        sa.Column("address", sa.LargeBinary, nullable=False),
        sa.Column("topic", sa.LargeBinary, nullable=False),
        sa.Column("selector", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "messages",
        sa.Column("key", KEY, primary_key=True, autoincrement=False),
        sa.Column("queue", sa.BigInteger, nullable=False),
        sa.Column("durability", sa.SmallInteger, nullable=False),
        sa.Column("enqueued", sa.BigInteger, nullable=False),
        sa.Column("expires", sa.BigInteger, nullable=False),
        sa.Column("due", sa.BigInteger, nullable=False),
        sa.Column("nacks", sa.BigInteger, nullable=False),
        sa.Column("crashes", sa.BigInteger, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("headers", sa.LargeBinary, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    always = sa.text("queue IS NOT NULL")
    op.create_index("messages_by_queue", "messages", ["queue", "key"], postgresql_where=always)
    _create_partial_index("messages_by_due", "due > 0", "due", "key")
    _create_partial_index("messages_by_expiry", "expires > 0", "expires", "key")
    sequence = sa.text('("key" & 576460752303423487)')
    _create_partial_index("messages_transient", "durability = 0", sequence)
    op.create_table(
        "header_entries",
        sa.Column("index_id", sa.BigInteger, primary_key=True),
        sa.Column("segment", sa.BigInteger, primary_key=True),
        sa.Column("value", sa.LargeBinary, primary_key=True),
        sa.Column("key", sa.BigInteger, primary_key=True),
        sqlite_with_rowid=False,
    )
    if op.get_bind().dialect.name == "postgresql":
        _fit_postgresql()


def _create_partial_index(name: str, where: str, *columns: str | sa.TextClause) -> None:
    condition = sa.text(where)
    op.create_index(name, "messages", columns, sqlite_where=condition, postgresql_where=condition)


def _fit_postgresql() -> None:
    op.execute(COUNT_BYTES)
    for name, event, rows, sign in (
        ("inserted", "INSERT", "NEW", 1),
        ("deleted", "DELETE", "OLD", -1),
        ("amended_to", "UPDATE", "NEW", 1),
        ("amended_from", "UPDATE", "OLD", -1),
    ):
        op.execute(
            f"CREATE TRIGGER count_{name} AFTER {event} ON messages"
            f" REFERENCING {rows} TABLE AS changed"
            f" FOR EACH STATEMENT EXECUTE FUNCTION count_message_bytes('{sign}')"
        )
    # A body is written once and read about once, so compressing it costs more than it saves.
    op.execute("ALTER TABLE messages ALTER COLUMN body SET STORAGE EXTERNAL")
