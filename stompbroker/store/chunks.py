"""Cutting rows into chunks that are small enough for one statement."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import add, attrgetter

from stompbroker.core.ports.store import Row

_HEADERS, _SIZE = attrgetter("headers"), attrgetter("size")


def total_bytes(rows: Sequence[Row]) -> int:
    return sum(map(_SIZE, rows)) + sum(map(len, map(_HEADERS, rows)))


def split(rows: Sequence[Row], most_rows: int, most_bytes: int) -> Iterator[Sequence[Row]]:
    """Yields at least one chunk. A row larger than `most_bytes` gets a chunk of its own."""
    if len(rows) <= most_rows and total_bytes(rows) <= most_bytes:
        yield rows
        return
    before = [0, *accumulate(map(add, map(_SIZE, rows), map(len, map(_HEADERS, rows))))]
    start = 0
    while start < len(rows):
        fitting = bisect_right(before, before[start] + most_bytes) - 1
        end = min(max(fitting, start + 1), start + most_rows)
        yield rows[start:end]
        start = end


def is_oversized(chunk: Sequence[Row], most_bytes: int) -> bool:
    """True if the chunk is a single row that carries a body larger than `most_bytes`."""
    return len(chunk) == 1 and chunk[0].size > most_bytes and chunk[0].body is not None
