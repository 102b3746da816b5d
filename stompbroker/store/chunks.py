"""Cutting a change into chunks that are small enough for one statement.

A built-in holds the GIL until it returns, so none is given more than a chunk of a large change.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import attrgetter
from typing import TypeVar

from stompbroker.core.ports.store import Row
from stompbroker.store.schema import FIRST_MESSAGE_KEY

Item = TypeVar("Item")

MOST_ITEMS = 10_000

_HEADERS, _SIZE = attrgetter("headers"), attrgetter("size")


def batched(items: Iterable[Item], count: int = MOST_ITEMS) -> Iterator[list[Item]]:
    remaining = iter(items)
    while some := list(islice(remaining, count)):
        yield some


def total_bytes(rows: Sequence[Row], sources: Mapping[int, int]) -> int:
    """What the rows add to the store. A row that shares a body adds only its headers."""
    if sources or len(rows) > MOST_ITEMS:
        return sum(_bytes(row, sources) for row in rows)
    return sum(map(_SIZE, rows)) + sum(map(len, map(_HEADERS, rows)))


def _bytes(row: Row, sources: Mapping[int, int]) -> int:
    shares = row.body is None and sources[row.key] < FIRST_MESSAGE_KEY
    return len(row.headers) + (0 if shares else row.size)


def split(
    rows: Sequence[Row], sources: Mapping[int, int], most_rows: int, most_bytes: int
) -> Iterator[Sequence[Row]]:
    """Yields at least one chunk. A row larger than `most_bytes` gets a chunk of its own."""
    if len(rows) <= most_rows and total_bytes(rows, sources) <= most_bytes:
        yield rows
        return
    for start in range(0, len(rows), most_rows):
        some = rows[start : start + most_rows]
        if total_bytes(some, sources) <= most_bytes:
            yield some
            continue
        first = size = 0
        for place, row in enumerate(some):
            size += (added := _bytes(row, sources))
            if size > most_bytes and place > first:
                yield some[first:place]
                first, size = place, added
        yield some[first:]


def is_oversized(chunk: Sequence[Row], most_bytes: int) -> bool:
    """True if the chunk is a single row that carries a body larger than `most_bytes`."""
    return len(chunk) == 1 and chunk[0].size > most_bytes and chunk[0].body is not None
