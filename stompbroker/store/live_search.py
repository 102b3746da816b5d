"""An operator's search of the live rows of all queues, from the highest sequence number down.

Each rank is a range of keys of its own. A read first finds how far down it can afford to go in all
of them, and then looks for matches in that stretch of each.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain

from sqlalchemy import BigInteger, case, cast, func, literal_column, or_, select, union_all

from stompbroker.core.ports import keys
from stompbroker.core.ports.store import ANY_TIME, LivePage, LiveScan
from stompbroker.store import header_search
from stompbroker.store.backend import Backend, Expression, Query, blob, number
from stompbroker.store.garbage import Garbage, is_current
from stompbroker.store.reader import SEARCH_BYTES, Reader
from stompbroker.store.schema import FIRST_MESSAGE_KEY, messages

SEARCH_ROWS = 4000
_RANKS = range(keys.START, keys.LAST, 1 << keys.SEQUENCE_BITS)

_KEY, _SIZE = messages.c.key, messages.c.size
_SHARED = messages.alias("shared")
_BODY = case(
    (messages.c.body_key.is_(None), messages.c.body),
    else_=select(_SHARED.c.body).where(_SHARED.c.key == messages.c.body_key).scalar_subquery(),
)

_Numbers = list[Sequence[int]]


class LiveSearcher:
    def __init__(self, backend: Backend, garbage: Garbage, reader: Reader) -> None:
        self._backend = backend
        self._garbage = garbage
        self._reader = reader
        self._stretches = cache(self._prepare_stretches)
        self._finder = cache(self._prepare_finder)

    def search(self, scan: LiveScan) -> LivePage:
        # The rows of shared bodies lie below every message's.
        floor = max(scan.floor, FIRST_MESSAGE_KEY)
        if floor >= scan.before:
            return LivePage([], scan.floor)
        ranks, reached = self._stretch(scan._replace(floor=floor))
        shape, wanted = header_search.bind(header_search.search_terms(scan.terms))
        find = self._finder(bool(scan.queue), shape, bool(scan.text))
        of_each = (
            find(
                low=rank + max(floor, reached or 0),
                high=rank + scan.before,
                queue=scan.queue,
                limit=scan.limit,
                max_body=scan.max_body,
                earliest=scan.enqueued[0],
                latest=scan.enqueued[1],
                in_headers=header_search.encode(scan.text),
                in_body=scan.text.encode(),
                first_sequence=self._garbage.first_sequence,
                **wanted,
            )
            for rank in ranks
        )
        found = sorted(chain.from_iterable(of_each), key=lambda row: -(row[0] & keys.SEQUENCE_MASK))
        rows = self._reader.fetch(found[: scan.limit], scan.max_body)
        if len(found) >= scan.limit or len(rows) < len(found):
            reached = found[len(rows) - 1][0] & keys.SEQUENCE_MASK
        dropped = self._garbage.dropped
        return LivePage([row for row in rows if row.queue not in dropped], reached or scan.floor)

    def _stretch(self, scan: LiveScan) -> tuple[list[int], int | None]:
        """The ranks that have rows, and the lowest sequence number within the bounds, if any."""
        everything = not (scan.text or scan.terms) and scan.enqueued == ANY_TIME
        most = min(scan.limit, SEARCH_ROWS) if everything else SEARCH_ROWS
        measure = self._stretches(bool(scan.queue), scan.delayed)
        while True:
            stretches = measure(
                floor=scan.floor,
                before=scan.before,
                queue=scan.queue,
                most=most,
                # A large body is stored apart, and is read only to be searched.
                body_cost=scan.max_body if scan.text else 4000,
            )
            full = [last - rank for rank, count, last, _ in stretches if count == most]
            cost = sum(each[-1] for each in stretches)
            if cost <= SEARCH_BYTES or most == 1:
                return [rank for rank, count, *_ in stretches if count], max(full, default=None)
            largest = max(count for _, count, *_ in stretches)
            most = max(1, largest * SEARCH_BYTES * 3 // (4 * cost))

    def _newest(self, of_queue: bool, low: Expression, high: Expression) -> Query:
        found = select(_KEY).where(low <= _KEY, high > _KEY)
        if not of_queue:
            return found.order_by(_KEY.desc())
        found = found.where(self._backend.leads(messages.c.queue, number("queue")))
        return found.order_by(messages.c.queue.desc(), _KEY.desc())

    def _prepare_stretches(self, of_queue: bool, delayed: bool | None) -> Callable[..., _Numbers]:
        """For each rank, of its `most` newest rows: how many, the last key, and their bytes."""
        body = case((number("body_cost") > _SIZE, _SIZE), else_=number("body_cost"))
        cost = (func.length(messages.c.headers) + body).label("cost")
        parts = []
        for rank in _RANKS:
            if delayed in (None, rank >= keys.DELAYED):
                start: Expression = literal_column(str(rank))
                newest = self._newest(of_queue, start + number("floor"), start + number("before"))
                rows = newest.add_columns(cost).limit(number("most")).subquery().c
                last = func.coalesce(func.min(rows.key), 0).label("last_key")
                total = cast(func.coalesce(func.sum(rows.cost), 0), BigInteger).label("total")
                parts.append(select(start.label("rank"), func.count().label("rows"), last, total))
        return self._backend.number_reader(select(union_all(*parts).subquery()))

    def _prepare_finder(
        self, of_queue: bool, shape: header_search.Shape, text: bool
    ) -> Callable[..., _Numbers]:
        backend = self._backend
        conditions = [
            is_current(),
            messages.c.enqueued.between(number("earliest"), number("latest")),
            *header_search.conditions(backend, shape),
        ]
        if text:
            in_headers = backend.has_text(messages.c.headers, blob("in_headers"))
            conditions.append(or_(in_headers, backend.has_text(_BODY, blob("in_body"))))
        body = case((number("max_body") >= _SIZE, _SIZE), else_=0)
        size = (func.length(messages.c.headers) + body).label("bytes")
        found = self._newest(of_queue, number("low"), number("high")).where(*conditions)
        return backend.number_reader(found.add_columns(size).limit(number("limit")))
