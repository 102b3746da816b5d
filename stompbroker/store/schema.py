"""The tables as they are now. `migrations` makes them, and a test compares the two."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    TextClause,
    cast,
    literal_column,
    text,
)

from stompbroker.core.ports.keys import SEQUENCE_MASK, first_sequence
from stompbroker.core.ports.trailer import MARK_END, MARK_LENGTH

REVISION = "0002"
FIRST_REVISION = "0001"
FIRST_TABLES = {"store_state", "queues", "messages", "header_entries"}
VERSION_TABLE = "stompbroker_version"

# On SQLite only INTEGER makes a primary key the row's own id.
_Key = BigInteger().with_variant(Integer(), "sqlite")

# A message's sequence number. An index on an expression serves only queries that spell it alike.
SEQUENCE = f'("key" & {SEQUENCE_MASK})'

# See `shared_bodies`. The row of a shared body has this queue, and a key of the unused epoch 0.
NO_QUEUE = 0
FIRST_MESSAGE_KEY = first_sequence(1)

# The mark of a unique key, which is the end of some rows' headers. See `ports/trailer.py`.
MARK = f"substr(headers, length(headers) - {MARK_LENGTH - 1})"
# Written so, it cannot lead the planner to the queue's own index, which has all of its rows.
MARKED_QUEUE = "coalesce(queue, 0)"
HAS_MARK = literal_column("substr(headers, length(headers))", LargeBinary) == cast(
    literal_column(f"'{MARK_END.decode()}'"), LargeBinary
)

# This is always true. It keeps PostgreSQL from searching an index for its second column alone.
_HAS_DESTINATION = text("destination IS NOT NULL")

metadata = MetaData()


def _partial_index(name: str, where: str, *columns: str | TextClause) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


# This table has one row. It needs a key because PostgreSQL replicates updates by one.
store_state = Table(
    "store_state",
    metadata,
    Column("epoch", BigInteger, primary_key=True, autoincrement=False),
    # Only PostgreSQL counts the bytes, because its files do not shrink when rows are deleted.
    Column("message_bytes", BigInteger, nullable=False),
    # Each writer raises this on PostgreSQL, which shuts out the one before it.
    Column("fence", BigInteger, nullable=False, server_default="0"),
    # Milliseconds by which the wall clock has stepped in all. See `core/engine/timeline.py`.
    Column("clock_skew", BigInteger, nullable=False, server_default="0"),
)

# On PostgreSQL, these amounts are still to be added to `queues` and to `message_bytes`.
count_changes = Table(
    "count_changes",
    metadata,
    Column("id", _Key, Identity(), primary_key=True),
    Column("queue", BigInteger, nullable=False),
    Column("depth", BigInteger, nullable=False),
    Column("delayed", BigInteger, nullable=False),
    Column("bytes", BigInteger, nullable=False),
)

queues = Table(
    "queues",
    metadata,
    Column("id", _Key, primary_key=True, autoincrement=False),
    Column("depth", BigInteger, nullable=False),
    Column("delayed", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("paused", Boolean, nullable=False),
    Column("dead_letters", Boolean, nullable=False),
    Column("no_local", Boolean, nullable=False),
    # UTF-8 as bytes: PostgreSQL's text holds no NUL, and depends on the database's encoding.
    Column("address", LargeBinary, nullable=False),
    Column("topic", LargeBinary, nullable=False),
    Column("selector", LargeBinary, nullable=False),
    Column("options", LargeBinary, nullable=False, server_default="{}"),  # a JSON object
)

# The columns of `Row` come first, in its order. Reading the others skips the body: it is the last
# that holds any bytes, since `body_key` is NULL unless the body is empty.
messages = Table(
    "messages",
    metadata,
    Column("key", _Key, primary_key=True, autoincrement=False),
    Column("queue", BigInteger, nullable=False),
    Column("durability", SmallInteger, nullable=False),
    Column("enqueued", BigInteger, nullable=False),
    Column("expires", BigInteger, nullable=False),
    Column("due", BigInteger, nullable=False),
    Column("nacks", BigInteger, nullable=False),
    Column("crashes", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("headers", LargeBinary, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Column("body_key", BigInteger),
    # The condition is always true. It keeps PostgreSQL from searching this index for a bare key.
    Index("messages_by_queue", "queue", "key", postgresql_where=text("queue IS NOT NULL")),
    _partial_index("messages_by_due", "due > 0", "due", "key"),
    _partial_index("messages_by_expiry", "expires > 0", "expires", "key"),
    _partial_index("messages_transient", "durability = 0", text(SEQUENCE)),
    _partial_index("messages_by_body", "body_key IS NOT NULL", "body_key"),
    Index(
        "messages_by_mark",
        text(MARK),
        text(MARKED_QUEUE),
        sqlite_where=HAS_MARK,
        postgresql_where=HAS_MARK,
    ),
)

# `expires` is in steady time, as a delay's `due` is. None is later than its generation's number.
dedup_ids = Table(
    "dedup_ids",
    metadata,
    Column("generation", BigInteger, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("expires", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# Settled messages. `steady` is `settled` less the clock's skew, and `correlation` is a code for the
# correlation id; see `archive/table.py`. The body is as in `messages`, which has the shared ones.
archive = Table(
    "archive",
    metadata,
    Column("position", _Key, primary_key=True, autoincrement=False),
    Column("destination", BigInteger, nullable=False),
    Column("settled", BigInteger, nullable=False),
    Column("steady", BigInteger, nullable=False),
    Column("arrival", BigInteger, nullable=False),
    Column("enqueued", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("correlation", BigInteger),
    Column("body_key", BigInteger),
    Column("state", SmallInteger, nullable=False),
    Column("durability", SmallInteger, nullable=False),
    Column("message_id", LargeBinary, nullable=False),
    Column("headers", LargeBinary, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("archive_by_destination", "destination", "position", postgresql_where=_HAS_DESTINATION),
    Index("archive_by_arrival", "destination", "arrival", postgresql_where=_HAS_DESTINATION),
    Index("archive_by_id", "message_id"),
    _partial_index("archive_by_correlation", "correlation IS NOT NULL", "correlation", "position"),
    _partial_index("archive_by_body", "body_key IS NOT NULL", "body_key"),
)

# `retain` is in milliseconds. A topic's record is whole only from the position `gap` on.
archive_destinations = Table(
    "archive_destinations",
    metadata,
    Column("id", _Key, primary_key=True, autoincrement=False),
    Column("retain", BigInteger, nullable=False),
    Column("gap", BigInteger, nullable=False),
    Column("address", LargeBinary, nullable=False),
)

# This table has one row.
archive_state = Table(
    "archive_state",
    metadata,
    Column("version", _Key, primary_key=True, autoincrement=False),
    Column("last_position", BigInteger, nullable=False),
    Column("bytes", BigInteger, nullable=False),
)

# See `header_index`. Entries are of use only to the broker run that made them.
header_entries = Table(
    "header_entries",
    metadata,
    Column("index_id", BigInteger, primary_key=True),
    Column("segment", BigInteger, primary_key=True),
    Column("value", LargeBinary, primary_key=True),
    Column("key", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)
