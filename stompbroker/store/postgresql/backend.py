"""The store in a PostgreSQL database."""

import os
import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from sqlalchemy import (
    BigInteger,
    Insert,
    Integer,
    Table,
    any_,
    bindparam,
    case,
    cast,
    delete,
    func,
    insert,
    literal_column,
    select,
    true,
    update,
)
from sqlalchemy.dialects import postgresql
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from stompbroker.core.ports.store import Row
from stompbroker.store import chunks
from stompbroker.store.backend import Backend, Change, Expression, Query, Statement, blob, number
from stompbroker.store.errors import NoRoom, NotWritten, StoreBusy, StoreError, StoreUnreachable
from stompbroker.store.postgresql import bodies as postgresql_bodies
from stompbroker.store.postgresql import lease
from stompbroker.store.postgresql import session as postgresql_session
from stompbroker.store.schema import header_entries, messages, queues, store_state
from stompbroker.store.space import Usage
from stompbroker.store.upgrade import upgrade

_MOST_ROWS, _MOST_BYTES = 10_000, postgresql_bodies.PART_BYTES
_LARGEST_BODY = 1_000_000_000
_NUMBERS = Row._fields[:-2]


class PostgreSQL(Backend):
    shared = True
    engine_url = "postgresql+psycopg://"
    begin = "BEGIN"
    begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    dialect = PGDialect_psycopg(paramstyle="format")  # type: ignore[no-untyped-call]

    def __init__(self, url: str, purpose: str, clock: Callable[[], float]) -> None:
        server = postgresql_session.Server(url)
        self.label = server.label
        self.connection = server.connect(serving=purpose == "serve")
        self._cursor = self.connection.cursor(binary=True)
        # A descriptor of our own, which stays valid whatever libpq does with its one.
        self._socket = socket.socket(fileno=os.dup(self.connection.fileno()))
        is_working = partial(server.is_working_for, self.connection.info.backend_pid)
        self._lease = lease.Lease(clock, is_working, self._cut)
        try:
            if purpose == "serve":
                self._lease.watch()
            self.execute(postgresql_session.set_up(serving=purpose == "serve"))
            if purpose != "read":
                self._take_lock()
            if purpose in ("fill", "serve"):
                upgrade(self)
        except BaseException:
            self.close()
            raise

    def _take_lock(self) -> None:
        taken = self.execute(postgresql_session.TAKE_LOCK)[0][0]
        if taken is None:
            raise StoreError(f"the store {self.label} has no schema that this user may use")
        if not taken:
            self.execute(postgresql_session.EVICT_FROZEN_HOLDER, [lease.IDLE_SECONDS])
            raise StoreBusy(f"the store {self.label} is in use by another broker")

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        self._lease.asking()
        try:
            self._cursor.execute(sql, values or None)
            rows: list[Any] = self._cursor.fetchall() if self._cursor.pgresult.nfields else []
        except psycopg.Error as error:
            reason = self.explain(error)
            if isinstance(reason, NotWritten):
                self._lease.answered()
            else:
                self._lease.end()
            raise reason from error
        if self._lease.answered():
            self.execute("SELECT 1")
        return rows

    def explain(self, error: BaseException) -> StoreError:
        state = getattr(error, "sqlstate", None) or ""
        reason = str(error).partition("\n")[0]
        if self.connection.closed or state.startswith(("08", "57P")):
            return StoreUnreachable(f"lost the store {self.label}: {reason}")
        if state == "53100":
            return NoRoom("the disk of the store's database server is full")
        if state == "22003" or state.startswith("54"):
            return NotWritten("a value is too large for the store")
        if state in ("XX001", "XX002"):
            return self.damaged(reason)
        return StoreError(f"the store {self.label} failed: {reason}")

    @property
    def in_transaction(self) -> bool:
        status = self.connection.pgconn.transaction_status
        return status in (TransactionStatus.INTRANS, TransactionStatus.INERROR)

    def table_names(self) -> set[str]:
        found = self.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        return {name for (name,) in found}

    def holds_lock(self) -> bool:
        return self._lease.holds()

    def close(self) -> None:
        if not self.connection.closed and not self.in_transaction:
            # Closing frees it too, but only a moment after this call has returned.
            with suppress(StoreError):
                self.execute("SELECT pg_advisory_unlock_all()")
        self._lease.end()
        self.connection.close()
        self._socket.close()

    def _cut(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def pack(self, numbers: Iterable[int]) -> str:
        return f"{{{str(list(numbers))[1:-1]}}}"

    def among(self, wanted: Expression, name: str) -> Expression:
        return wanted == any_(_array(name))

    def records(self, name: str, width: int) -> list[Expression]:
        listed = func.jsonb_array_elements(cast(bindparam(name), postgresql.JSONB))
        record = listed.table_valued("value").c.value
        places: list[Expression] = [literal_column(str(place)) for place in range(width)]
        return [cast(record.op("->")(place), BigInteger) for place in places]

    def position(self, part: Expression, whole: Expression) -> Expression:
        return func.pg_catalog.position(whole, part, type_=Integer)

    def in_queue(self) -> Query:
        # With a plain `=`, the planner may walk the primary key through every queue's rows.
        queue, key = messages.c.queue, messages.c.key
        of_queue = queue == any_(postgresql.array([number("queue")]))
        in_range = (key > number("after"), key <= number("upto"))
        return select(key).where(of_queue, *in_range).order_by(queue, key)

    def first_entries(self, keys: Query, values: Sequence[Expression]) -> Query:
        # Given a list for the middle of an index, the planner would read all of the index. So
        # each segment and value gets a look-up of its own.
        entry, limit = header_entries.c, number("limit")
        starts = func.unnest(_array("starts")).table_valued("start", with_ordinality="turn")
        segments = starts.render_derived()
        wanted = select(func.unnest(postgresql.array(values)).label("value")).distinct().subquery()
        found = keys.where(entry.segment == segments.c.start, entry.value == wanted.c.value)
        of_value = found.order_by(entry.key).limit(limit).correlate(segments, wanted).lateral()
        merged = select(of_value).select_from(wanted.join(of_value, true()))
        of_segment = merged.order_by(of_value.c.key).limit(limit).lateral()
        joined = select(of_segment).select_from(segments.join(of_segment, true()))
        return joined.order_by(segments.c.turn, of_segment.c.key).limit(limit)

    def upsert(self, table: Table, changing: Sequence[str] = ()) -> Insert:
        return self.on_conflict(postgresql.insert(table), changing)

    def apply(self, change: Change) -> None:
        inserts, sources, deletes, _ = change
        runs = list(chunks.split(inserts, _MOST_ROWS, _MOST_BYTES))
        # The parts of one statement do not see each other's rows.
        fleeting = deletes and any(row.key in deletes for row in inserts)
        if len(runs) == 1 and not fleeting and not chunks.is_oversized(runs[0], _MOST_BYTES):
            self._apply_whole(change)
            return
        with self.transaction():
            for run in runs:
                if not chunks.is_oversized(run, _MOST_BYTES):
                    self._apply_whole(Change(run, sources))
                elif run[0].size > _LARGEST_BODY:
                    raise NotWritten("a value is too large for the store")
                else:
                    postgresql_bodies.insert(self, run[0])
            self._apply_whole(change._replace(inserts=()))

    def read_body(self, key: int, size: int) -> bytes:
        return postgresql_bodies.read(self, key, size)

    def _apply_whole(self, change: Change) -> None:
        fields = list(zip(*change.inserts, strict=True)) or [()] * len(Row._fields)
        *numbers, headers, bodies = fields
        sources = change.body_sources or {}
        bodies = tuple(body or b"" for body in bodies) if sources else bodies
        columns = dict(zip(_NUMBERS, numbers, strict=True)) | {
            "header_size": tuple(map(len, headers)),
            "header_end": tuple(accumulate(map(len, headers))),
            "body_end": tuple(accumulate(map(len, bodies))),
            "source": tuple(sources.get(key, 0) for key in numbers[0]) if sources else (),
        }
        self._change.run(
            **{f"new_{name}": self.pack(column) for name, column in columns.items()},
            all_headers=b"".join(headers),
            all_bodies=b"".join(bodies),
            deletes=self.pack(change.deletes),
            counted=self.pack(count[0] for count in change.counts),
            counts=str(change.counts or []),
        )

    @cached_property
    def _change(self) -> Statement:
        """Takes the new rows column by column, and cuts their bytes out of two long values."""
        names = (*_NUMBERS, "header_size", "header_end", "body_end", "source")
        arrays = func.unnest(*(_array(f"new_{name}") for name in names))
        new = arrays.table_valued(*names).render_derived().c

        def piece(whole: str, end: Expression, size: Expression) -> Expression:
            return func.substr(blob(whole), cast(end - size + 1, Integer), cast(size, Integer))

        headers = piece("all_headers", new.header_end, new.header_size)
        stored = select(messages.c.body).where(messages.c.key == new.source).scalar_subquery()
        body = case((new.source > 0, stored), else_=piece("all_bodies", new.body_end, new["size"]))
        rows = select(*(new[name] for name in _NUMBERS), headers, body)
        inserted = insert(messages).from_select(Row._fields, rows).cte()
        deleted = delete(messages).where(self.among(messages.c.key, "deletes")).cte()
        queue, depth, delayed = self.records("counts", 3)
        return self.prepare(
            update(queues)
            .where(self.among(queues.c.id, "counted"), queues.c.id == queue)
            .values(depth=queues.c.depth + depth, delayed=queues.c.delayed + delayed)
            .add_cte(inserted, deleted)
        )

    def measure(self) -> Usage:
        """Asked several times a second, so it is the ping too."""
        return Usage(self._message_bytes.value(), [])

    @cached_property
    def _message_bytes(self) -> Statement:
        return self.prepare(select(store_state.c.message_bytes))


def _array(name: str) -> Expression:
    return bindparam(name, type_=postgresql.ARRAY(BigInteger))
