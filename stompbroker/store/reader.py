"""Pages, sweeps and bodies. Each read is bounded in the rows it examines and the bytes it gives.

A read first finds keys and sizes, and then fetches the rows that fit. The usual page, with no
terms and small rows, does both in one statement.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate

from sqlalchemy import and_, case, func, literal_column, select, tuple_

from stompbroker.core.ports.store import ANY_BODY, Page, Row, Scan, Sweep, Swept
from stompbroker.store import header_search
from stompbroker.store.backend import Backend, Query, number
from stompbroker.store.garbage import SLICE_ROWS, Garbage, is_current
from stompbroker.store.header_index import HeaderIndexes
from stompbroker.store.schema import messages
from stompbroker.store.shared_bodies import SharedBodies

PAGE_BYTES = 2 << 20
# One scan searches at most this many bytes, which takes about 10 ms.
SEARCH_BYTES = 8 << 20

_KEY, _SIZE = messages.c.key, messages.c.size
_WANTED = number("max_body") >= _SIZE
# A row that shares its body has an empty one of its own.
_BODY = case((and_(_WANTED, func.length(messages.c.body) == _SIZE), messages.c.body))
_ROW = (*(messages.c[name] for name in Row._fields[:-1]), _BODY.label("body"))
_BYTES = (func.length(messages.c.headers) + case((_WANTED, _SIZE), else_=0)).label("bytes")

_Numbers = list[Sequence[int]]


class Reader:
    """Without `shared`, it leaves out shared bodies and those larger than PAGE_BYTES."""

    def __init__(
        self,
        backend: Backend,
        garbage: Garbage,
        indexes: HeaderIndexes | None = None,
        shared: SharedBodies | None = None,
    ) -> None:
        self._shared = shared
        self._backend = backend
        self._garbage = garbage
        self._indexes = indexes
        first = backend.keys_in_queue().limit(number("limit"))
        total = select(func.sum(first.add_columns(_BYTES).subquery().c.bytes)).scalar_subquery()
        count = case((total <= PAGE_BYTES, number("limit")), else_=0)
        self._small_page = backend.row_reader(first.with_only_columns(*_ROW).limit(count))
        self._rows = backend.row_reader(select(*_ROW).where(backend.among(_KEY, "keys")))
        self._search_range = backend.number_reader(_search_range(backend.keys_in_queue()))
        self._sizes = backend.number_reader(select(_KEY, _SIZE).where(backend.among(_KEY, "keys")))
        self._finder = cache(self._prepare_finder)
        self._by_time = cache(self._prepare_by_time)

    def scan(self, scan: Scan) -> Page:
        queue, after, upto, limit, max_body, terms, keys = scan
        if after >= upto or queue in self._garbage.dropped:
            return Page([], upto)
        asked = {"queue": queue, "after": after, "limit": limit, "max_body": max_body}
        needles = header_search.search_terms(terms)
        candidates, examined = None, 0
        if keys:
            candidates, examined = list(keys), len(keys)
        elif needles and self._indexes and (listed := self._indexes.look_up(scan, needles)):
            candidates, upto = listed
            examined = len(candidates)
        elif needles or self._garbage.has_stale_rows:
            [(examined, most, last)] = self._search_range(queue=queue, after=after, upto=upto)
            upto = last if examined == most else upto
        elif rows := self._small_page(upto=upto, **asked):
            self._add_missing_bodies(rows, max_body)
            return Page(rows, rows[-1].key if len(rows) == limit else upto)
        else:
            examined = limit
        if not examined:
            return Page([], upto)

        shape, wanted = header_search.bind(needles)
        found = self._finder(shape, candidates is not None)(
            upto=upto,
            keys=self._backend.pack(candidates or ()),
            first_sequence=self._garbage.first_sequence,
            **asked,
            **wanted,
        )
        if self._indexes and len(found) < limit:
            self._indexes.note_search(scan, needles, examined - len(found))
        rows = self.fetch(found, max_body)
        return Page(rows, rows[-1].key if len(found) == limit or len(rows) < len(found) else upto)

    def sweep(self, sweep: Sweep) -> Swept | None:
        """None if garbage hid the answer. Some of it is then deleted, so ask again."""
        count = sweep.limit + 1 + (SLICE_ROWS if self._garbage else 0)
        entries = self._by_time(sweep.column)(
            time=sweep.after[0],
            after=sweep.after[1],
            limit=count,
            max_body=sweep.max_body,
            first_sequence=self._garbage.first_sequence,
        )
        dropped = self._garbage.dropped
        visible = [entry for entry in entries if entry[-1] and entry[-2] not in dropped]
        due = [entry[1:3] for entry in visible[: sweep.limit] if entry[0] <= sweep.now]
        # What lies beyond the entries is no earlier than the last of them.
        beyond = entries[-1][0] if len(entries) == count else 0
        if not visible and 0 < beyond <= sweep.now:
            self._garbage.delete_some([(entry[1], entry[3]) for entry in entries])
            return None
        rows = self.fetch(due, sweep.max_body)
        rows.sort(key=lambda row: getattr(row, sweep.column))
        return Swept(rows, visible[len(rows)][0] if len(rows) < len(visible) else beyond)

    def load_bodies(self, keys: Sequence[int]) -> dict[int, bytes]:
        sizes = self._sizes(keys=self._backend.pack(keys))
        bodies: dict[int, bytes] = {}
        while rows := self.fetch(sizes, ANY_BODY):
            bodies.update((row.key, row.body or b"") for row in rows)
            del sizes[: len(rows)]
        return bodies

    def fetch(self, found: _Numbers, max_body: int) -> list[Row]:
        """The rows for these keys and sizes, up to the one that passes PAGE_BYTES."""
        if not found:
            return []
        count = bisect_left(list(accumulate(size for _, size in found)), PAGE_BYTES) + 1
        keys = self._backend.pack(key for key, _ in found[:count])
        rows = self._rows(keys=keys, max_body=min(max_body, PAGE_BYTES))
        self._add_missing_bodies(rows, max_body)
        return rows

    def _add_missing_bodies(self, rows: list[Row], max_body: int) -> None:
        """Those are the shared ones, and one that was too large to fetch with the others."""
        missing = {row.key: row.size for row in rows if row[-1] is None and row.size <= max_body}
        if not missing or self._shared is None:
            return
        known, body_keys = self._shared.known, self._shared.body_keys(missing)
        holders = {key: body_keys[key] or key for key in missing}
        bodies = {holder: known.get(holder) for holder in holders.values()}
        if unknown := [holder for holder, body in bodies.items() if body is None]:
            for row in self._rows(keys=self._backend.pack(unknown), max_body=PAGE_BYTES):
                body = bodies[row.key] = row.body or self._backend.read_body(row.key, row.size)
                if row.key not in missing:
                    known.add(row.key, body)
        for place, row in enumerate(rows):
            if row.key in missing:
                if bodies[holders[row.key]] is None:
                    raise self._backend.damaged("a message's body is missing")
                rows[place] = Row(*row[:-1], bodies[holders[row.key]])

    def _prepare_finder(self, shape: header_search.Shape, listed: bool) -> Callable[..., _Numbers]:
        keys = self._backend.keys_in_queue()
        if listed:
            keys = select(_KEY).where(self._backend.listed_in_queue()).order_by(_KEY)
        found = keys.where(*header_search.conditions(self._backend, shape), is_current())
        return self._backend.number_reader(found.add_columns(_BYTES).limit(number("limit")))

    def _prepare_by_time(self, column: str) -> Callable[..., _Numbers]:
        time = messages.c[column]
        current = case((is_current(), 1), else_=0).label("current")
        return self._backend.number_reader(
            select(time, _KEY, _BYTES, _SIZE, messages.c.queue, current)
            .where(tuple_(time, _KEY) > tuple_(number("time"), number("after")))
            .where(time > literal_column("0"))
            .order_by(time, _KEY)
            .limit(number("limit"))
        )


def _search_range(keys: Query) -> Query:
    """How many rows one search will cover, how many it could, and the last one's key.

    The first row's size is taken as typical. A large body is stored apart, and is not read.
    """
    cost = 300 + func.length(messages.c.headers) + case((_SIZE < 4000, _SIZE), else_=4000)
    sample = keys.with_only_columns(1 + SEARCH_BYTES // cost).limit(1).scalar_subquery()
    most = func.coalesce(sample, 1)
    covered = keys.limit(most).subquery()
    return select(func.count(), most.label("most"), func.coalesce(func.max(covered.c.key), 0))
