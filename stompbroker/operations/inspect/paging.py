"""Search, sort and cursors, for every list."""

import base64
import heapq
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from stompbroker.core.errors import quoted
from stompbroker.operations.errors import Invalid
from stompbroker.operations.snapshots import Listing

Live = TypeVar("Live")
Info = TypeVar("Info")

LONGEST_PAGE = 1000


def check_limit(limit: int) -> None:
    if not 1 <= limit <= LONGEST_PAGE:
        raise Invalid(f"limit must be from 1 to {LONGEST_PAGE}, not {limit}")


@dataclass(frozen=True)
class Query:
    search: str
    sort: str
    after: str | None
    limit: int


@dataclass(frozen=True)
class Columns(Generic[Live]):
    """How to tell one list's entries apart, search them and sort them."""

    identity: Callable[[Live], str]
    text: Callable[[Live], str]
    sorts: Mapping[str, Callable[[Live], str | float]]


def page(
    entries: Collection[Live], columns: Columns[Live], query: Query, view: Callable[[Live], Info]
) -> Listing[Info]:
    """A cursor holds the last entry's sort key, so it still works after that entry is removed."""
    check_limit(query.limit)
    field, descending = query.sort.removeprefix("-"), query.sort.startswith("-")
    if field not in columns.sorts:
        raise Invalid(f"sort must be one of {', '.join(columns.sorts)}, not {quoted(query.sort)}")
    if wanted := query.search.strip().casefold():
        entries = [entry for entry in entries if wanted in columns.text(entry).casefold()]
    values: list[Any] = list(map(columns.sorts[field], entries))
    if descending and values and not isinstance(values[0], str):
        # Negating, rather than reversing, keeps entries with equal numbers in order of name.
        values, descending = [-value for value in values], False
    rows = list(zip(values, map(columns.identity, entries), entries, strict=True))
    if query.after is not None:
        place = _decode(query.after, query.sort)
        try:
            rows = [row for row in rows if (row[:2] < place if descending else row[:2] > place)]
        except TypeError:
            raise _bad_cursor(query.after) from None
    first = (heapq.nlargest if descending else heapq.nsmallest)(query.limit, rows)
    following = _encode(query.sort, *first[-1][:2]) if len(rows) > query.limit else None
    return Listing(tuple(view(row[2]) for row in first), following, len(entries))


def _encode(*place: object) -> str:
    return base64.urlsafe_b64encode(json.dumps(place).encode()).decode().rstrip("=")


def _decode(cursor: str, sort: str) -> tuple[Any, str]:
    try:
        its_sort, value, identity = json.loads(base64.urlsafe_b64decode(cursor + "=="))
    except (ValueError, TypeError, RecursionError):
        raise _bad_cursor(cursor) from None
    if its_sort != sort:
        raise _bad_cursor(cursor)
    return value, identity


def _bad_cursor(cursor: str) -> Invalid:
    return Invalid(f"after is not a cursor of this list in this order: {quoted(cursor)}")
