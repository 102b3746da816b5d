"""Slices of the archive. Each is bounded in the rows that it examines and the bytes that it gives.

A read takes candidates from the best index, keeps those that meet its conditions, and fetches them.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import Literal

from sqlalchemy import case, func, or_, select

from stompbroker.core.ports.archive import (
    STATES,
    UNBOUNDED,
    Archived,
    ArchivePage,
    ArchiveScan,
    Order,
)
from stompbroker.core.ports.store import ANY_BODY, Row
from stompbroker.store import header_search
from stompbroker.store.archive.table import (
    CORRELATION_LINE,
    POSITION,
    SEGMENT_BITS,
    ArchiveTable,
    Kept,
    correlation_code,
)
from stompbroker.store.backend import Backend, Expression, blob, number
from stompbroker.store.reader import PAGE_BYTES, SEARCH_BYTES
from stompbroker.store.schema import archive, messages

SEARCH_ROWS = 4000
SEGMENTS_AT_ONCE = 2000
# With more destinations than this, the caller tells them apart faster than a list would.
MOST_LISTED = 200

_Index = Literal["position", "destination", "listed", "message_id", "correlation"]
_Numbers = list[Sequence[int]]

_COLUMN, _SIZE = archive.c, archive.c.size
_HEADER_BYTES = func.length(_COLUMN.headers).label("header_bytes")
_SHARED = select(messages.c.body).where(messages.c.key == _COLUMN.body_key).scalar_subquery()
_BODY = case((_COLUMN.body_key.is_(None), _COLUMN.body), else_=_SHARED)
# These have the shape of a `Row`, which is what the backends read fastest.
_ROW = (
    POSITION,
    _COLUMN.destination,
    _COLUMN.durability,
    _COLUMN.enqueued,
    _COLUMN.state,
    _COLUMN.settled,
    _COLUMN.arrival,
    func.coalesce(_COLUMN.body_key, 0).label("body_key"),
    _SIZE,
    _COLUMN.headers,
    case((number("max_body") >= _SIZE, _BODY)).label("body"),
)


class ArchiveReader:
    def __init__(self, backend: Backend, table: ArchiveTable) -> None:
        self._backend = backend
        self._table = table
        self._rows = backend.row_reader(select(*_ROW).where(backend.among(POSITION, "positions")))
        self._finder = cache(self._prepare_finder)
        self._filter = cache(self._prepare_filter)

    def scan(self, scan: ArchiveScan) -> ArchivePage:
        table, wanted = self._table, self._destinations(scan)
        gaps = {kept.address: kept.gap for kept in wanted or () if kept.gap}
        if scan.prefixes or wanted == []:
            gaps[""] = table.forgotten_gap
        if wanted == [] or not table.size:
            return ArchivePage([], None, table.last_position, gaps)
        scan = _with_ids_from_terms(scan)
        index = _best_index(scan, wanted)
        ids = [kept.id for kept in wanted] if wanted and len(wanted) <= MOST_LISTED else []
        if not _has_conditions(scan) and (not ids or index == "destination"):
            found, reached = self._candidates(scan, index, ids, min(scan.limit, SEARCH_ROWS))
        else:
            # Often most rows match, and then a few more than a page of them are enough.
            few = min(scan.limit + scan.limit // 4 + 1, SEARCH_ROWS)
            found, reached = self._search(scan, index, ids, few)
            if reached is not None and len(found) <= scan.limit // 2:
                rest = scan._replace(after=reached)
                more, reached = self._search(rest, index, ids, SEARCH_ROWS)
                found += more
        sizes = (row[2] + (row[3] if row[3] <= scan.max_body else 0) for row in found[: scan.limit])
        fitting = bisect_left(list(accumulate(sizes)), PAGE_BYTES) + 1
        found, reached = _cut(found, reached, min(scan.limit, fitting))
        rows = self.fetch([row[1] for row in found], scan.max_body)
        return ArchivePage(rows, reached, table.last_position, gaps)

    def load_bodies(self, positions: Sequence[int]) -> dict[int, bytes]:
        bodies: dict[int, bytes] = {}
        scan = ArchiveScan("oldest", 0, SEARCH_ROWS, ANY_BODY, positions=positions)
        while positions and scan.after is not None:
            page = self.scan(scan)
            bodies.update((row.position, row.body or b"") for row in page.rows)
            scan = scan._replace(after=page.reached)
        return bodies

    def fetch(self, positions: Sequence[int], max_body: int) -> list[Archived]:
        """In the order given. The rows must exist."""
        if not positions:
            return []
        backend, kept = self._backend, self._table.by_id
        rows = self._rows(positions=backend.pack(positions), max_body=min(max_body, PAGE_BYTES))
        fetched = {}
        for row in rows:
            position, to, durability, enqueued, state, at, arrival, _, size, headers, body = row
            if body is None and size <= max_body:
                body = self._large_body(row)
            fetched[position] = Archived(
                position,
                kept[to].address,
                STATES[state],
                at,
                arrival,
                durability,
                enqueued,
                size,
                headers,
                body,
            )
        return [fetched[position] for position in positions]

    def _large_body(self, row: Row) -> bytes:
        if body_key := row[-4]:
            return self._backend.read_body(body_key, row.size)
        return self._backend.read_body(row.key, row.size, archive)

    def _destinations(self, scan: ArchiveScan) -> list[Kept] | None:
        """None if any will do."""
        known = self._table.by_address
        if scan.destination is not None:
            return [known[scan.destination]] if scan.destination in known else []
        if scan.prefixes:
            return [kept for address, kept in known.items() if address.startswith(scan.prefixes)]
        return None

    def _candidates(
        self, scan: ArchiveScan, index: _Index, ids: list[int], count: int
    ) -> tuple[_Numbers, int | None]:
        """Each is its place in the order, its position, and the sizes of its headers and body."""
        pack, newest = self._backend.pack, scan.order == "newest"
        last = min(scan.last_position, self._table.last_position)
        after = scan.after if scan.after is not None else last + 1 if newest else 0
        after = max(0, min(after, UNBOUNDED))
        reached, codes = None, []
        if index == "correlation":
            first = self._table.first_position()
            low, high = (first, min(after - 1, last)) if newest else (max(after + 1, first), last)
            segments = range(low >> SEGMENT_BITS, (high >> SEGMENT_BITS) + 1)
            if len(segments) > SEGMENTS_AT_ONCE:
                segments = segments[-SEGMENTS_AT_ONCE:] if newest else segments[:SEGMENTS_AT_ONCE]
                reached = (
                    segments.start << SEGMENT_BITS
                    if newest
                    else (segments.stop << SEGMENT_BITS) - 1
                )
            value = header_search.encode(scan.correlation_id or "")
            codes = [correlation_code(segment, value) for segment in segments]
        found = self._finder(index, scan.order)(
            after=after,
            last=last,
            limit=count,
            destination=ids[0] if ids else 0,
            positions=pack(each for each in scan.positions if 0 < each <= last),
            message_id=header_search.encode(scan.message_id or ""),
            codes=pack(codes),
        )
        if newest:
            found.reverse()
        return found, found[-1][0] if len(found) == count else reached

    def _search(
        self, scan: ArchiveScan, index: _Index, ids: list[int], count: int
    ) -> tuple[_Numbers, int | None]:
        found, reached = self._candidates(scan, index, ids, count)
        # A large body is stored apart, and is read only for a text.
        costs = (row[2] + (row[3] if scan.text or row[3] < 4000 else 4000) for row in found)
        fitting = bisect_left(list(accumulate(costs)), SEARCH_BYTES // 2) + 1  # of two searches
        found, reached = _cut(found, reached, fitting)
        return self._matching(scan, ids, found) if found else [], reached

    def _matching(self, scan: ArchiveScan, ids: list[int], found: _Numbers) -> _Numbers:
        pack, encode = self._backend.pack, header_search.encode
        shape, wanted = header_search.bind(header_search.search_terms(scan.terms))
        flags = bool(ids), scan.message_id is not None, scan.correlation_id is not None
        matching = self._filter(shape, *flags, bool(scan.text))(
            positions=pack(row[1] for row in found),
            states=sum(1 << STATES.index(state) for state in set(scan.states or STATES)),
            since=max(0, min(scan.since, UNBOUNDED)),
            until=max(-1, min(scan.until, UNBOUNDED)),
            destinations=pack(ids),
            message_id=encode(scan.message_id or ""),
            correlation=CORRELATION_LINE + encode(scan.correlation_id or "") + b"\n",
            in_headers=encode(scan.text),
            in_body=scan.text.encode(errors="surrogatepass"),
            **wanted,
        )
        positions = {position for (position,) in matching}
        return [row for row in found if row[1] in positions] if positions else []

    def _prepare_finder(self, index: _Index, order: Order) -> Callable[..., _Numbers]:
        backend = self._backend
        place = _COLUMN.arrival if order == "arrival" else POSITION
        leading: list[Expression] = []
        conditions: list[Expression] = []
        # A column inside `coalesce` keeps the planner from choosing that column's index.
        position: Expression = func.coalesce(POSITION, 0)
        bounded: Expression = place
        if index == "destination":
            leading = [_COLUMN.destination]
            conditions = [backend.leads(_COLUMN.destination, number("destination"))]
        elif index == "correlation":
            leading, bounded = [_COLUMN.correlation], position
            conditions = [backend.among(leading[0], "codes"), leading[0].is_not(None)]
        elif index == "message_id":
            bounded = func.coalesce(place, 0)
            conditions = [_COLUMN.message_id == blob("message_id")]
        elif index == "listed":
            bounded = func.coalesce(place, 0)
            conditions = [backend.among(POSITION, "positions")]
        if bounded is POSITION:
            position = POSITION
        ordering = [*leading, place if leading else bounded]
        if order == "newest":
            ordering = [each.desc() for each in ordering]
        beyond = bounded < number("after") if order == "newest" else bounded > number("after")
        if order == "newest" and bounded is POSITION:
            # Given two upper bounds, an index is searched by only one.
            conditions.append(
                bounded
                < case(
                    (number("after") > number("last"), number("last") + 1), else_=number("after")
                )
            )
        else:
            conditions += [beyond, position <= number("last")]
        query = select(place.label("place"), POSITION, _HEADER_BYTES, _SIZE).where(*conditions)
        return backend.number_reader(query.order_by(*ordering).limit(number("limit")))

    def _prepare_filter(
        self, shape: header_search.Shape, listed: bool, by_id: bool, correlated: bool, text: bool
    ) -> Callable[..., _Numbers]:
        backend = self._backend
        conditions = [
            backend.among(POSITION, "positions"),
            number("states").op(">>")(_COLUMN.state) % 2 == 1,
            _COLUMN.settled.between(number("since"), number("until")),
            *header_search.conditions(backend, shape, _COLUMN.headers),
        ]
        if listed:
            conditions.append(backend.among(func.coalesce(_COLUMN.destination, 0), "destinations"))
        if by_id:
            conditions.append(func.coalesce(_COLUMN.message_id, b"") == blob("message_id"))
        if correlated:
            conditions.append(backend.position(blob("correlation"), _COLUMN.headers) > 0)
        if text:
            in_headers = backend.has_text(_COLUMN.headers, blob("in_headers"))
            conditions.append(or_(in_headers, backend.has_text(_BODY, blob("in_body"))))
        return backend.number_reader(select(POSITION).where(*conditions))


def _has_conditions(scan: ArchiveScan) -> bool:
    by_id = scan.message_id is not None or scan.correlation_id is not None
    by_time = scan.since or scan.until < UNBOUNDED
    return bool(by_id or by_time or scan.text or scan.terms or scan.states)


def _with_ids_from_terms(scan: ArchiveScan) -> ArchiveScan:
    """A selector that asks for one id is served by that id's index."""
    for term in scan.terms:
        if len(term.values) == 1:
            if term.header == "message-id" and scan.message_id is None:
                scan = scan._replace(message_id=next(iter(term.values)))
            elif term.header == "correlation-id" and scan.correlation_id is None:
                scan = scan._replace(correlation_id=next(iter(term.values)))
    return scan


def _best_index(scan: ArchiveScan, wanted: list[Kept] | None) -> _Index:
    if scan.positions:
        return "listed"
    if scan.message_id is not None:
        return "message_id"
    if scan.correlation_id is not None and scan.order != "arrival":
        return "correlation"
    return "destination" if wanted and len(wanted) == 1 else "position"


def _cut(found: _Numbers, reached: int | None, count: int) -> tuple[_Numbers, int | None]:
    return (found, reached) if len(found) <= count else (found[:count], found[count - 1][0])
