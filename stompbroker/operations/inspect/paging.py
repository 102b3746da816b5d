"""Search, sort and cursors, for every list."""

import base64
import json
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from stompbroker.core.errors import quoted
from stompbroker.operations.errors import Invalid
from stompbroker.operations.inspect.search import Search, alphabetical
from stompbroker.operations.snapshots import Listing
from stompbroker.operations.thread_call import Work, batches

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
    addresses: Callable[[Live], Iterable[str]] = lambda entry: ()


def at_once(view: Callable[[Live], Info]) -> Callable[[Live], Work[Info]]:
    """For a view that takes a single step."""

    def work(entry: Live) -> Work[Info]:
        yield from ()
        return view(entry)

    return work


def page(
    entries: Iterable[Live],
    columns: Columns[Live],
    query: Query,
    view: Callable[[Live], Work[Info]],
) -> Work[Listing[Info]]:
    """A cursor holds the last entry's sort key, so it still works after that entry is removed."""
    check_limit(query.limit)
    if query.sort.removeprefix("-") not in columns.sorts:
        raise Invalid(f"sort must be one of {', '.join(columns.sorts)}, not {quoted(query.sort)}")
    leaders = _Leaders(columns, query)
    if query.search.strip():
        entries = yield from _found(entries, columns, Search(query.search))
    count = 0
    for batch in batches(entries):
        count += len(batch)
        leaders.add(batch)
        yield None
    rows = leaders.in_order()
    following = _encode(query.sort, *rows[-2][:2]) if len(rows) > query.limit else None
    items = []
    for *_, entry in rows[: query.limit]:
        items.append((yield from view(entry)))
        yield None
    return Listing(tuple(items), following, count)


def _found(entries: Iterable[Live], columns: Columns[Live], search: Search) -> Work[list[Live]]:
    found = []
    for entry in list(entries):
        if search.finds(columns.text(entry), columns.addresses(entry)):
            found.append(entry)
        yield None
    return found


class _Leaders(Generic[Live]):
    """Keeps the first entries after the cursor: a page, and one more to show that more follow."""

    def __init__(self, columns: Columns[Live], query: Query) -> None:
        self._query = query
        self._identity = columns.identity
        self._value = columns.sorts[query.sort.removeprefix("-")]
        self._after = None if query.after is None else _decode(query.after, query.sort)
        self._reverse = False
        self._rows: list[tuple[Any, str, Live]] = []

    def add(self, entries: list[Live]) -> None:
        values: list[Any] = list(map(self._value, entries))
        descending = self._query.sort.startswith("-")
        if isinstance(values[0], str):
            values, self._reverse = list(map(alphabetical, values)), descending
        elif descending:
            # Negating, rather than reversing, keeps entries with equal numbers in order of name.
            values = [-value for value in values]
        rows = list(zip(values, map(self._identity, entries), entries, strict=True))
        if (after := self._after) is not None:
            follows = operator.lt if self._reverse else operator.gt
            try:
                rows = [row for row in rows if follows(row[:2], after)]
            except TypeError:
                raise _bad_cursor(self._query.after or "") from None
        self._rows += rows
        if len(self._rows) > 2 * self._query.limit:
            self._rows = self.in_order()

    def in_order(self) -> list[tuple[Any, str, Live]]:
        rows = sorted(self._rows, key=operator.itemgetter(0, 1), reverse=self._reverse)
        return rows[: self._query.limit + 1]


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
