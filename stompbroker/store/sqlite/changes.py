"""A whole commit as one SQLite statement.

`sqlite3` gives up the GIL several times in each statement, and a busy reactor is slow to hand it
back. So a commit is one multi-row INSERT into a view, whose triggers do the work. A row with a key
above 0 is inserted, and its body may be the key of the row to take or share it from. The row with
key -1 carries the deletes, the counts and any dedup ids of one generation. Rows with key 0 pad the
statement to one of a few sizes.

That statement sets up several temporary tables, so on the reactor's own thread a commit of very
few rows does without it.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain

from stompbroker.core.ports.store import ID_SIZE, Row
from stompbroker.store import chunks
from stompbroker.store.backend import Backend, Change, Move
from stompbroker.store.schema import FIRST_MESSAGE_KEY

_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
# A prepared statement keeps a copy of the values that it last ran with.
_MOST_BYTES = 1 << 20
_FEW_ROWS = 4

_WIDTH = len(Row._fields)
_PADDING = [0] * _WIDTH
_NO_MOVE = [0] * 9
_LAST_ROW = [-1, *_PADDING[3:]]
_MARKS = ",".join("?" * _WIDTH)
_INSERT_LARGE = f"INSERT INTO messages SELECT {_MARKS}, NULL WHERE ?1 > 0"
_INSERT_ONE = f"INSERT INTO messages VALUES ({_MARKS}, NULL)"
_DELETE_ONE = "DELETE FROM messages WHERE key = ?"
_COUNT_ONE = "UPDATE queues SET depth = depth + ?2, delayed = delayed + ?3 WHERE id = ?1"

SET_UP = (
    f"CREATE TEMP VIEW changes AS SELECT {', '.join(Row._fields)} FROM messages",
    f"""CREATE TEMP TRIGGER add_message INSTEAD OF INSERT ON changes WHEN new.key > 0 BEGIN
        INSERT INTO messages VALUES (
            {", ".join(f"new.{name}" for name in Row._fields[:-1])},
            CASE
                WHEN typeof(new.body) <> 'integer' THEN new.body
                WHEN new.body < {FIRST_MESSAGE_KEY} THEN x''
                ELSE (SELECT body FROM messages WHERE key = new.body)
            END,
            CASE
                WHEN typeof(new.body) <> 'integer' THEN NULL
                WHEN new.body < {FIRST_MESSAGE_KEY} THEN new.body
                ELSE (SELECT body_key FROM messages WHERE key = new.body)
            END
        );
    END""",
    # The generation is in `queue`, the digests are in `due`, and their expiries in `expires`.
    f"""CREATE TEMP TRIGGER settle INSTEAD OF INSERT ON changes WHEN new.key < 0 BEGIN
        DELETE FROM messages WHERE key IN (SELECT value FROM json_each(new.headers));
        UPDATE queues
        SET depth = depth + json_extract(change.value, '$[1]'),
            delayed = delayed + json_extract(change.value, '$[2]')
        FROM json_each(new.body) AS change WHERE queues.id = json_extract(change.value, '$[0]');
        INSERT OR REPLACE INTO dedup_ids
        SELECT new.queue, substr(new.due, key * {ID_SIZE} + 1, {ID_SIZE}), value
        FROM json_each(nullif(new.expires, 0));
    END""",
)


def apply(store: Backend, change: Change) -> None:
    if store.lent and _is_tiny(change):
        _apply_row_by_row(store, change)
        return
    parts = _parts(change)
    if _fits_one_statement(change, parts):
        _insert(store, _flatten(parts[0], change) + _last_row(store, change))
        return
    with store.transaction():
        for part in parts:
            if chunks.is_oversized(part, _MOST_BYTES):  # The view would copy it twice more.
                try:
                    store.execute(_INSERT_LARGE, part[0])
                finally:
                    if store.in_transaction:
                        store.execute(_INSERT_LARGE, _PADDING)  # This frees SQLite's copy.
            elif part:
                _insert(store, _flatten(part, change))
        for rest in change.after_inserts():
            _insert(store, _last_row(store, rest))


def _is_tiny(change: Change) -> bool:
    inserts, sources, deletes, counts = change
    if sources or len(inserts) + len(deletes) > _FEW_ROWS or len(counts) > _FEW_ROWS:
        return False
    return sum([row.size for row in inserts]) <= _MOST_BYTES


def _apply_row_by_row(store: Backend, change: Change) -> None:
    with store.transaction():
        for row in change.inserts:
            store.execute(_INSERT_ONE, row)
        for key in change.deletes:
            store.execute(_DELETE_ONE, (key,))
        for counts in change.counts:
            store.execute(_COUNT_ONE, counts)


def archive(store: Backend, moves: Sequence[Move]) -> None:
    for some in chunks.batched(moves, _SIZES[-1]):
        size = _SIZES[bisect_left(_SIZES, len(some))]
        values = [*chain.from_iterable(some), *_NO_MOVE * (size - len(some))]
        store.execute(_archiving(size), values)


@cache
def _archiving(size: int) -> str:
    """A CROSS JOIN keeps the list as the outer loop."""
    listed = ",".join([f"({','.join('?' * len(_NO_MOVE))})"] * size)
    return f"""
        WITH moves (source, place, destination, state, settled, steady, arrival, code, block)
        AS (VALUES {listed})
        INSERT INTO archive SELECT
            place, destination, settled, steady, arrival, enqueued, size, nullif(code, 0), body_key,
            state, durability, substr(block, 12, instr(block, x'0a') - 12), block, body
        FROM moves CROSS JOIN messages ON key = source
    """


def apply_with_ids(store: Backend, change: Change, ids: Mapping[bytes, tuple[int, int]]) -> bool:
    generations, expiries = zip(*ids.values(), strict=True)
    parts, simple = _parts(change), len(ids) <= chunks.MOST_ITEMS and len(set(generations)) == 1
    if not (simple and _fits_one_statement(change, parts)):
        return False
    last = dict(zip(Row._fields, _last_row(store, change), strict=True))
    last |= {"queue": generations[0], "due": b"".join(ids), "expires": store.pack(expiries)}
    _insert(store, [*_flatten(parts[0], change), *last.values()])
    return True


def _parts(change: Change) -> list[Sequence[Row]]:
    return list(chunks.split(change.inserts, change.body_sources, _SIZES[-1] - 1, _MOST_BYTES))


def _fits_one_statement(change: Change, parts: list[Sequence[Row]]) -> bool:
    return len(parts) == 1 and change.is_short and not chunks.is_oversized(parts[0], _MOST_BYTES)


def _last_row(store: Backend, change: Change) -> list[object]:
    return [*_LAST_ROW, store.pack(change.deletes), str(change.counts or [])]


def _flatten(rows: Sequence[Row], change: Change) -> list[object]:
    values: list[object] = list(chain.from_iterable(rows))
    if sources := change.body_sources:
        values[_WIDTH - 1 :: _WIDTH] = [sources.get(row.key, row.body) for row in rows]
    return values


def _insert(store: Backend, values: Sequence[object]) -> None:
    count = len(values) // _WIDTH
    size = _SIZES[bisect_left(_SIZES, count)]
    store.execute(_statement(size), [*values, *_PADDING * (size - count)])


@cache
def _statement(size: int) -> str:
    return "INSERT INTO changes VALUES " + ",".join([f"({_MARKS})"] * size)
