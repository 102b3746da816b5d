"""Pages, sweeps and bodies. Each read is bounded in the rows it examines and the bytes it gives."""

from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

from sqlalchemy import BigInteger, Select, bindparam, case, func, literal_column, select, tuple_

from stompbroker.core.storage import Page, Row, Scan, Sweep, Swept
from stompbroker.store import narrowing
from stompbroker.store.backend import Backend, Expression, Statement
from stompbroker.store.garbage import Garbage, is_current
from stompbroker.store.schema import messages

PAGE_BYTES = 2 << 20
STRIDE = 10_000

_KEY = messages.c.key


def number(name: str) -> Expression:
    return bindparam(name, type_=BigInteger)


class Reader:
    def __init__(self, backend: Backend, garbage: Garbage) -> None:
        self._backend = backend
        self._garbage = garbage
        self._range = backend.in_queue(number("after"), number("upto"))
        self._edge = backend.prepare(self._range.offset(number("skip")).limit(1))
        self._bodies = backend.prepare(
            select(_KEY, messages.c.body).where(backend.among(_KEY, "keys"))
        )
        self._page = cache(self._prepare_page)
        self._sweep = cache(self._prepare_sweep)

    def scan(self, scan: Scan) -> Page:
        queue, after, upto, limit, max_body, terms = scan
        if after >= upto or queue in self._garbage.dropped:
            return Page([], upto)
        shape, lines = narrowing.bind(narrowing.needles_of(terms))
        if shape or self._garbage.has_stale_rows:
            upto = self._edge.value(queue=queue, after=after, upto=upto, skip=STRIDE) or upto
        rows = self._page(shape)(
            queue=queue,
            after=after,
            upto=upto,
            limit=limit,
            max_body=max_body,
            first_sequence=self._garbage.first_sequence,
            **lines,
        )
        rows.sort()
        full = len(rows) >= limit or _weight(rows) >= PAGE_BYTES
        return Page(rows, rows[-1].key if full else upto)

    def sweep(self, sweep: Sweep) -> Swept:
        read_rows, read_next_time = self._sweep(sweep.column)
        time, key = sweep.after
        visible = {
            "dropped": self._backend.pack(self._garbage.dropped),
            "first_sequence": self._garbage.first_sequence,
        }
        rows = read_rows(
            time=time,
            after=key,
            now=sweep.now,
            limit=sweep.limit,
            max_body=sweep.max_body,
            **visible,
        )
        if rows:
            place = attrgetter(sweep.column, "key")
            rows.sort(key=place)
            time, key = place(rows[-1])
        return Swept(rows, read_next_time.value(time=time, after=key, **visible) or 0)

    def load_bodies(self, keys: Sequence[int]) -> dict[int, bytes]:
        return dict(self._bodies.rows(keys=self._backend.pack(keys)))

    def _prepare_page(self, shape: narrowing.Shape) -> Callable[..., list[Row]]:
        found = self._range.where(*narrowing.conditions(self._backend, shape), is_current())
        return self._backend.row_reader(_first_rows(found, "key"))

    def _prepare_sweep(self, column: str) -> tuple[Callable[..., list[Row]], Statement]:
        time = messages.c[column]
        later = (
            select(time, _KEY)
            .where(
                time > literal_column("0"),
                tuple_(time, _KEY) > tuple_(number("time"), number("after")),
                ~self._backend.among(messages.c.queue, "dropped"),
                is_current(),
            )
            .order_by(time, _KEY)
        )
        come = _first_rows(later.where(time <= number("now")), column, "key")
        return self._backend.row_reader(come), self._backend.prepare(later.limit(1))


def _first_rows(found: Select[Any], *order: str) -> Select[Any]:
    """The rows for the first `limit` keys found, up to the one that passes PAGE_BYTES."""
    wanted = messages.c.size <= number("max_body")
    weight = func.length(messages.c.headers) + case((wanted, messages.c.size), else_=0)
    first = found.add_columns(weight.label("weight")).limit(number("limit")).subquery()
    total = func.sum(first.c.weight).over(
        order_by=[first.c[name] for name in order], rows=(None, 0)
    )
    page = select(first.c.key, (total - first.c.weight).label("before")).subquery()
    *fields, body = messages.c
    fitting = select(page.c.key).where(page.c.before < PAGE_BYTES)
    return select(*fields, case((wanted, body))).where(_KEY.in_(fitting))


def _weight(rows: list[Row]) -> int:
    headers, bodies = map(attrgetter("headers"), rows), map(attrgetter("body"), rows)
    return sum(map(len, headers)) + sum(map(len, filter(None, bodies)))
