"""Large bodies, sent and read in parts.

Each part renews the lease, however slow the link, and libpq, which never shrinks its buffers,
does not keep one of the whole body's size.
"""

from sqlalchemy import Table

from stompbroker.core.ports.store import Row
from stompbroker.store.backend import Backend

PART_BYTES = 8 << 20

_CREATE = "CREATE TEMP TABLE body_parts (start bigint, part bytea)"
_UNCOMPRESSED = "ALTER TABLE body_parts ALTER part SET STORAGE EXTERNAL"
_INSERT = f"""
    INSERT INTO messages
    SELECT {"%s, " * (len(Row._fields) - 1)} string_agg(part, '' ORDER BY start) FROM body_parts
"""
_READ = "SELECT substr(body, %s::int, %s::int) FROM {table} WHERE {key} = %s"


def can_send_in_parts(store: Backend) -> bool:
    """The parts are gathered in a temporary table, which not every user may make."""
    return bool(store.execute("SELECT has_database_privilege(current_database(), 'TEMP')")[0][0])


def insert(store: Backend, row: Row) -> None:
    body = memoryview(row.body or b"")
    with store.transaction():
        store.execute(_CREATE)
        store.execute(_UNCOMPRESSED)
        for start in range(0, row.size, PART_BYTES):
            part = body[start : start + PART_BYTES]
            store.execute("INSERT INTO body_parts VALUES (%s, %s)", [start, part])
        store.execute(_INSERT, row[:-1])
        store.execute("DROP TABLE body_parts")


def read(store: Backend, table: Table, key: int, size: int) -> bytes:
    sql = _READ.format(table=table.name, key=table.c[0].name)
    starts = range(1, size + 1, PART_BYTES)
    return b"".join(store.execute(sql, [start, PART_BYTES, key])[0][0] for start in starts)
