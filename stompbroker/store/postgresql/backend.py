"""The store in a PostgreSQL database."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import accumulate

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
)
from sqlalchemy.dialects import postgresql
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from stompbroker.core.ports.store import Row
from stompbroker.store import chunks
from stompbroker.store.backend import Change, Expression, Move, Query, Statement, blob, number
from stompbroker.store.errors import NotWritten, StoreError, StoreUnreachable
from stompbroker.store.postgresql import large_bodies, lock
from stompbroker.store.postgresql.counts import Counts
from stompbroker.store.postgresql.session import Session
from stompbroker.store.schema import (
    FIRST_MESSAGE_KEY,
    FIRST_REVISION,
    VERSION_TABLE,
    count_changes,
    header_entries,
    messages,
    queues,
)
from stompbroker.store.space import Usage
from stompbroker.store.upgrade import read_revision, upgrade

_MOST_ROWS, _MOST_BYTES = 5000, large_bodies.PART_BYTES
_LARGEST_BODY = 1_000_000_000
_NUMBERS = Row._fields[:-2]
# A join with the list could be planned as a loop over it for each row. `width_bucket` finds a
# key's place by bisection instead.
_AMEND = """
    UPDATE messages SET
        crashes = counts[width_bucket(key, keys)],
        headers = substr(%s, starts[width_bucket(key, keys)], lengths[width_bucket(key, keys)])
    FROM (SELECT %s::bigint[], %s::bigint[], %s::int[], %s::int[])
        AS amended (keys, counts, starts, lengths)
    WHERE key = ANY(keys)
"""
# With an OFFSET, each row is looked up by its key.
_ARCHIVE = r"""
    INSERT INTO archive SELECT
        place, destination, settled, steady, arrival, enqueued, size, nullif(code, 0), body_key,
        state, durability, substr(headers, 12, position('\x0a'::bytea IN headers) - 12),
        substr(%s, start, length), body
    FROM unnest(
        %s::bigint[], %s::bigint[], %s::bigint[], %s::smallint[], %s::bigint[], %s::bigint[],
        %s::bigint[], %s::bigint[], %s::int[], %s::int[]
    ) AS new (source, place, destination, state, settled, steady, arrival, code, start, length),
    LATERAL (SELECT * FROM messages WHERE key = source OFFSET 0) AS old
"""
_APPEND = """
    UPDATE archive SET headers = headers || substr(
        %s, starts[width_bucket(position, places)], lengths[width_bucket(position, places)]
    )
    FROM (SELECT %s::bigint[], %s::int[], %s::int[]) AS notes (places, starts, lengths)
    WHERE position = ANY(places)
"""


class PostgreSQL(Session):
    shared = True
    engine_url = "postgresql+psycopg://"
    begin = "BEGIN"
    begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    dialect = PGDialect_psycopg(paramstyle="format")  # type: ignore[no-untyped-call]

    def __init__(self, url: str, purpose: str, clock: Callable[[], float]) -> None:
        self._fence = 0
        self._counts = Counts(self, clock)
        super().__init__(url, purpose, clock)
        try:
            if purpose not in ("read", "watch"):
                self.take_lock()
                if read_revision(self) == FIRST_REVISION:
                    lock.exclude_format_1_brokers(self)
            if purpose in ("fill", "serve"):
                upgrade(self)
                self._fence = lock.raise_fence(self)
                self._counts.merge()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._fence and self.holds_lock() and not self.in_transaction:
            # This only spares people who read the tables a sum. The next start merges them too.
            with suppress(StoreError):
                self._counts.merge()
        super().close()

    def begin_upgrade(self) -> None:
        # A broker takes its lock before it reads the format. So one that the check does not see
        # will wait for this table, and then find a format that it refuses.
        self.execute(f"LOCK TABLE {VERSION_TABLE}")
        lock.exclude_format_1_brokers(self)

    @contextmanager
    def transaction(self, snapshot: bool = False) -> Iterator[None]:
        joins = self.in_transaction
        with super().transaction(snapshot):
            if not (joins or snapshot):
                self.execute("SELECT check_fence(%s::bigint)", [self._fence])
            yield

    def table_names(self) -> set[str]:
        found = self.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        return {name for (name,) in found}

    def pack(self, numbers: Iterable[int]) -> str:
        return f"{{{str(list(numbers))[1:-1]}}}"

    def among(self, wanted: Expression, name: str) -> Expression:
        return wanted == any_(_array(name))

    def among_results(self, wanted: Expression, query: Query) -> Expression:
        return wanted == any_(func.array(query.scalar_subquery()))

    def numbered(self, name: str) -> tuple[Expression, Expression]:
        listed = func.unnest(_array(name)).table_valued("value", with_ordinality="place")
        columns = listed.render_derived().c
        return columns.place - 1, columns.value

    def records(self, name: str, width: int) -> list[Expression]:
        listed = func.jsonb_array_elements(cast(bindparam(name), postgresql.JSONB))
        record = listed.table_valued("value").c.value
        places: list[Expression] = [literal_column(str(place)) for place in range(width)]
        return [cast(record.op("->")(place), BigInteger) for place in places]

    def leads(self, column: Expression, value: Expression) -> Expression:
        # With a plain `=`, the planner may walk the primary key through all other values' rows.
        return column == any_(postgresql.array([value]))

    def has_text(self, whole: Expression, part: Expression) -> Expression:
        texts = (func.encode(each, "escape").collate("C") for each in (whole, part))
        return func.strpos(*map(func.lower, texts)) > 0

    def joined_as_hex(self, column: Expression) -> Expression:
        return func.string_agg(func.encode(column, "hex"), "")

    def position(self, part: Expression, whole: Expression) -> Expression:
        return func.pg_catalog.position(whole, part, type_=Integer)

    def keys_in_queue(self) -> Query:
        queue, key = messages.c.queue, messages.c.key
        of_queue = self.leads(queue, number("queue"))
        in_range = (key > number("after"), key <= number("upto"))
        return select(key).where(of_queue, *in_range).order_by(queue, key)

    def first_entries(self, keys: Query, values: Sequence[Expression]) -> Query:
        # Given a list for the middle of an index, the planner would read all of the index. So
        # each segment and value gets a look-up of its own.
        entry, limit = header_entries.c, number("limit")
        starts = func.unnest(_array("starts")).table_valued("start", with_ordinality="place")
        segments = starts.render_derived()
        wanted = select(func.unnest(postgresql.array(values)).label("value")).distinct().subquery()
        found = keys.where(entry.segment == segments.c.start, entry.value == wanted.c.value)
        of_value = found.order_by(entry.key).limit(limit).correlate(segments, wanted).lateral()
        merged = select(of_value).select_from(wanted.join(of_value, true()))
        of_segment = merged.order_by(of_value.c.key).limit(limit).lateral()
        joined = select(of_segment).select_from(segments.join(of_segment, true()))
        return joined.order_by(segments.c.place, of_segment.c.key).limit(limit)

    def upsert(self, table: Table, changing: Sequence[str] = ()) -> Insert:
        return self.on_conflict(postgresql.insert(table), changing)

    def apply(self, change: Change) -> None:
        inserts, sources, deletes, _ = change
        parts = list(chunks.split(inserts, sources, _MOST_ROWS, _MOST_BYTES))
        # The parts of one statement do not see each other's rows.
        deletes_own_rows = deletes and any(row.key in deletes for row in inserts)
        if (
            len(parts) == 1
            and change.is_short
            and not deletes_own_rows
            and not chunks.is_oversized(parts[0], _MOST_BYTES)
        ):
            self._apply_whole(change)
            return
        with self.transaction():
            for part in parts:
                if not chunks.is_oversized(part, _MOST_BYTES):
                    self._apply_whole(Change(part, sources))
                elif part[0].size > _LARGEST_BODY:
                    raise NotWritten("a value is too large for the store")
                elif large_bodies.can_send_in_parts(self):
                    large_bodies.insert(self, part[0])
                else:
                    self._apply_whole(Change(part))
            for rest in change.after_inserts():
                self._apply_whole(rest)

    def read_body(self, key: int, size: int, table: Table = messages) -> bytes:
        return large_bodies.read(self, table, key, size)

    def _apply_whole(self, change: Change) -> None:
        fields = list(zip(*change.inserts, strict=True)) or [()] * len(Row._fields)
        *numbers, headers, bodies = fields
        sources = change.body_sources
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
            fence=self._fence,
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
        of_source = messages.c.key == new.source
        copies = new.source >= literal_column(str(FIRST_MESSAGE_KEY))
        body = case(
            (copies, select(messages.c.body).where(of_source).scalar_subquery()),
            (new.source > 0, literal_column("''")),
            else_=piece("all_bodies", new.body_end, new["size"]),
        )
        body_key = case(
            (copies, select(messages.c.body_key).where(of_source).scalar_subquery()),
            (new.source > 0, new.source),
        )
        rows = select(*(new[name] for name in _NUMBERS), headers, body, body_key)
        inserted = insert(messages).from_select(list(messages.c), rows).cte()
        deleted = delete(messages).where(self.among(messages.c.key, "deletes")).cte()
        queue, depth, delayed = self.records("counts", 3)
        # A temporary queue has no record, and so no counts.
        saved = select(queues.c.id).where(queues.c.id == queue).scalar_subquery()
        no_bytes: Expression = literal_column("0")  # Triggers count the bytes.
        changes = select(queue, depth, delayed, no_bytes).where(saved.is_not(None))
        counted = insert(count_changes).from_select(list(count_changes.c)[1:], changes).cte()
        fence = select(func.check_fence(number("fence")))
        return self.prepare(fence.add_cte(inserted, deleted, counted))

    def amend(self, records: list[list[int]], headers: bytes) -> None:
        self.execute(_AMEND, [headers, *map(self.pack, zip(*records, strict=True))])

    def archive(self, moves: Sequence[Move]) -> None:
        for some in chunks.batched(moves, _MOST_ROWS):
            *numbers, headers = zip(*some, strict=True)
            lengths = list(map(len, headers))
            columns = *numbers, accumulate(lengths[:-1], initial=1), lengths
            self.execute(_ARCHIVE, [b"".join(headers), *map(self.pack, columns)])

    def append_to_archived(self, records: list[list[int]], notes: bytes) -> None:
        self.execute(_APPEND, [notes, *map(self.pack, zip(*records, strict=True))])

    def drop_queues(self, ids: list[int]) -> None:
        self._counts.drop_queues(ids)

    def measure(self) -> Usage:
        """This runs several times a second, so it also keeps the session and the lease alive."""
        fence, size = self._counts.measure()
        if fence != self._fence:
            raise StoreUnreachable(f"lost the store {self.label}: another broker has taken it over")
        return Usage(size, [])

    def release_space(self) -> None:
        self.execute("VACUUM (SKIP_LOCKED) archive")

    def do_chore(self, busy: bool) -> bool:
        self._counts.merge_if_due()
        return False


def _array(name: str) -> Expression:
    return bindparam(name, type_=postgresql.ARRAY(BigInteger))
