"""Cutting rows into runs that are small enough for one statement."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import add, attrgetter

from stompbroker.core.ports.store import Row

_HEADERS, _SIZE = attrgetter("headers"), attrgetter("size")


def weight(rows: Sequence[Row]) -> int:
    return sum(map(_SIZE, rows)) + sum(map(len, map(_HEADERS, rows)))


def split(rows: Sequence[Row], most_rows: int, most_bytes: int) -> Iterator[Sequence[Row]]:
    """At least one run. A row that is larger than `most_bytes` stands alone."""
    if len(rows) <= most_rows and weight(rows) <= most_bytes:
        yield rows
        return
    before = [0, *accumulate(map(add, map(_SIZE, rows), map(len, map(_HEADERS, rows))))]
    start = 0
    while start < len(rows):
        fitting = bisect_right(before, before[start] + most_bytes) - 1
        end = min(max(fitting, start + 1), start + most_rows)
        yield rows[start:end]
        start = end


def is_oversized(run: Sequence[Row], most_bytes: int) -> bool:
    """True for a run that is one row, which brings a body larger than this."""
    return len(run) == 1 and run[0].size > most_bytes and run[0].body is not None
