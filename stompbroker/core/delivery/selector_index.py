"""A hash index over selectors, so that routing a message costs its matches."""

from collections.abc import Collection, Iterator
from typing import Generic, Protocol, TypeVar

from stompbroker.selector import Selector, Term

Entry = TypeVar("Entry")


class HasHeaders(Protocol):
    def header(self, name: str) -> str | None: ...


class SelectorIndex(Generic[Entry]):
    """Narrows the entries that could want a message; their selectors have the last word."""

    def __init__(self) -> None:
        self._terms: dict[Entry, Term | None] = {}
        self._by_header: dict[str, dict[str, dict[Entry, None]]] = {}
        self._unindexed: dict[Entry, None] = {}

    def __len__(self) -> int:
        return len(self._terms)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._terms)

    @property
    def unindexed(self) -> int:
        """How many entries are candidates for every message."""
        return len(self._unindexed)

    def add(self, entry: Entry, selector: Selector | None) -> None:
        # Of `type = 'reply' AND id = '7'`, the term that fewest others share tells most.
        term = min(selector.terms, key=self._crowding, default=None) if selector else None
        self._terms[entry] = term
        if term is None:
            self._unindexed[entry] = None
            return
        for value in term.values:
            self._by_header.setdefault(term.header, {}).setdefault(value, {})[entry] = None

    def remove(self, entry: Entry) -> None:
        term = self._terms.pop(entry)
        if term is None:
            del self._unindexed[entry]
            return
        for value in term.values:
            by_value = self._by_header[term.header]
            del by_value[value][entry]
            if not by_value[value]:
                del by_value[value]
            if not by_value:
                del self._by_header[term.header]

    def candidates(self, message: HasHeaders) -> Collection[Entry]:
        """Valid until the next `add` or `remove`."""
        found: Collection[Entry] = self._unindexed
        for header, by_value in self._by_header.items():
            value = message.header(header)
            if value is not None and (entries := by_value.get(value)):
                found = [*found, *entries] if found else entries
        return found

    def _crowding(self, term: Term) -> int:
        by_value = self._by_header.get(term.header, {})
        return sum(1 + len(by_value.get(value, ())) for value in term.values)
