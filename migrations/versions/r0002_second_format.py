"""Queues' options, shared bodies, dedup ids, unique keys and the archive.

On PostgreSQL, also a fence and counts.
"""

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
    FROM (SELECT sum(150 + length(headers) + length(body)) AS total FROM changed) AS sums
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
# A shared body goes with the last message that names it, live or archived.
FREE_BODY_ON_SQLITE = """
CREATE TRIGGER {name} AFTER DELETE ON {table} WHEN old.body_key IS NOT NULL BEGIN
    DELETE FROM messages
    WHERE key = old.body_key
        AND NOT EXISTS (SELECT 1 FROM messages WHERE body_key = old.body_key)
        AND NOT EXISTS (SELECT 1 FROM archive WHERE body_key = old.body_key);
END
"""
# A trigger for each row would step over all of the statement's other deleted rows each time.
FREE_BODIES = """
CREATE FUNCTION free_bodies() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM changed WHERE body_key IS NOT NULL) THEN
        DELETE FROM messages WHERE key = ANY(ARRAY(
            SELECT freed.key
            FROM (SELECT DISTINCT body_key FROM changed WHERE body_key IS NOT NULL) AS freed (key)
            WHERE NOT EXISTS (SELECT FROM messages WHERE body_key = freed.key OFFSET 0)
                AND NOT EXISTS (SELECT FROM archive WHERE body_key = freed.key OFFSET 0)
        ));
    END IF;
    RETURN NULL;
END $$
"""
FREE_BODIES_ON_POSTGRESQL = """
CREATE TRIGGER free_bodies AFTER DELETE ON {table} REFERENCING OLD TABLE AS changed
FOR EACH STATEMENT EXECUTE FUNCTION free_bodies()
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
    op.add_column("messages", sa.Column("body_key", sa.BigInteger))
    shares = sa.text("body_key IS NOT NULL")
    op.create_index(
        "messages_by_body", "messages", ["body_key"], sqlite_where=shares, postgresql_where=shares
    )
    marked = sa.literal_column("substr(headers, length(headers))", sa.LargeBinary) == sa.cast(
        sa.literal_column("'#'"), sa.LargeBinary
    )
    mark = sa.text("substr(headers, length(headers) - 20)")
    op.create_index(
        "messages_by_mark",
        "messages",
        [mark, sa.text("coalesce(queue, 0)")],
        sqlite_where=marked,
        postgresql_where=marked,
    )
    op.create_table(
        "dedup_ids",
        sa.Column("generation", sa.BigInteger, primary_key=True),
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("expires", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    _create_archive()
    if op.get_bind().dialect.name == "postgresql":
        op.execute(COUNT_BYTES)
        op.execute(CHECK_FENCE)
        op.execute(FREE_BODIES)
        for table in ("messages", "archive"):
            op.execute(FREE_BODIES_ON_POSTGRESQL.format(table=table))
        _fit_archive_to_postgresql()
    else:
        op.execute(FREE_BODY_ON_SQLITE.format(name="free_body", table="messages"))
        op.execute(FREE_BODY_ON_SQLITE.format(name="free_archived_body", table="archive"))


def _create_archive() -> None:
    numbers = ("destination", "settled", "steady", "arrival", "enqueued", "size")
    op.create_table(
        "archive",
        sa.Column("position", KEY, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in numbers),
        sa.Column("correlation", sa.BigInteger),
        sa.Column("body_key", sa.BigInteger),
        sa.Column("state", sa.SmallInteger, nullable=False),
        sa.Column("durability", sa.SmallInteger, nullable=False),
        sa.Column("message_id", sa.LargeBinary, nullable=False),
        sa.Column("headers", sa.LargeBinary, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    always = sa.text("destination IS NOT NULL")
    for name, column in (("archive_by_destination", "position"), ("archive_by_arrival", "arrival")):
        op.create_index(name, "archive", ["destination", column], postgresql_where=always)
    op.create_index("archive_by_id", "archive", ["message_id"])
    for name, columns in (
        ("archive_by_correlation", ["correlation", "position"]),
        ("archive_by_body", ["body_key"]),
    ):
        given = sa.text(f"{columns[0]} IS NOT NULL")
        op.create_index(name, "archive", columns, sqlite_where=given, postgresql_where=given)
    op.create_table(
        "archive_destinations",
        sa.Column("id", KEY, primary_key=True, autoincrement=False),
        sa.Column("retain", sa.BigInteger, nullable=False),
        sa.Column("gap", sa.BigInteger, nullable=False),
        sa.Column("address", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "archive_state",
        sa.Column("version", KEY, primary_key=True, autoincrement=False),
        sa.Column("last_position", sa.BigInteger, nullable=False),
        sa.Column("bytes", sa.BigInteger, nullable=False),
    )
    op.execute("INSERT INTO archive_state VALUES (0, 0, 0)")


def _fit_archive_to_postgresql() -> None:
    for name, event, rows, sign in (
        ("inserted", "INSERT", "NEW", 1),
        ("deleted", "DELETE", "OLD", -1),
        ("amended_to", "UPDATE", "NEW", 1),
        ("amended_from", "UPDATE", "OLD", -1),
    ):
        op.execute(
            f"CREATE TRIGGER count_{name} AFTER {event} ON archive"
            f" REFERENCING {rows} TABLE AS changed"
            f" FOR EACH STATEMENT EXECUTE FUNCTION count_message_bytes('{sign}')"
        )
    op.execute("ALTER TABLE archive ALTER COLUMN body SET STORAGE EXTERNAL")
