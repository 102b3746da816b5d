"""An index over selectors, so that the cost of routing a message depends on its matches."""

from collections.abc import Collection, Iterator
from typing import Generic, Protocol, TypeVar

from stompbroker.selector import Selector, Term
from stompbroker.selector.range_index import PrefixIndex, RangeIndex
from stompbroker.selector.ranges import Prefix, Range

Entry = TypeVar("Entry")
_Key = Term | Range | Prefix

# Choosing a key takes a search for each one, so a long selector offers only its first few ranges.
_MOST_RANGES_COMPARED = 8


class HasHeaders(Protocol):
    def header(self, name: str) -> str | None: ...


class SelectorIndex(Generic[Entry]):
    """Finds the entries that could match a message. The caller still tests their selectors.

    Each entry is filed under one key, which is a condition that its selector requires: a set of
    strings, a numeric range or a prefix.
    """

    def __init__(self) -> None:
        self._keys: dict[Entry, _Key | None] = {}
        self._by_header: dict[str, dict[str, dict[Entry, None]]] = {}
        self._ranges: dict[str, RangeIndex[Entry]] = {}
        self._prefixes: dict[str, PrefixIndex[Entry]] = {}
        self._unindexed: dict[Entry, None] = {}
        self.ranged = 0  # Entries under a range or a prefix, all of which may cover one value.

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._keys)

    @property
    def unindexed(self) -> int:
        """How many entries are candidates for every message."""
        return len(self._unindexed)

    def add(self, entry: Entry, selector: Selector | None) -> None:
        key = self._keys[entry] = self._best_key(selector) if selector else None
        if key is None:
            self._unindexed[entry] = None
        elif isinstance(key, Term):
            for value in key.values:
                self._by_header.setdefault(key.header, {}).setdefault(value, {})[entry] = None
        elif isinstance(key, Range):
            self._ranges.setdefault(key.header, RangeIndex()).add(entry, key)
            self.ranged += 1
        else:
            self._prefixes.setdefault(key.header, PrefixIndex()).add(entry, key)
            self.ranged += 1

    def remove(self, entry: Entry) -> None:
        key = self._keys.pop(entry)
        if key is None:
            del self._unindexed[entry]
        elif isinstance(key, Term):
            by_value = self._by_header[key.header]
            for value in key.values:
                del by_value[value][entry]
                if not by_value[value]:
                    del by_value[value]
            if not by_value:
                del self._by_header[key.header]
        elif isinstance(key, Range):
            self._ranges[key.header].remove(entry, key)
            if not self._ranges[key.header]:
                del self._ranges[key.header]
            self.ranged -= 1
        else:
            self._prefixes[key.header].remove(entry, key)
            if not self._prefixes[key.header]:
                del self._prefixes[key.header]
            self.ranged -= 1

    def candidates(self, message: HasHeaders) -> Collection[Entry]:
        """No entry comes twice. The result is valid until the next `add` or `remove`."""
        found: Collection[Entry] = self._unindexed
        for header, by_value in self._by_header.items():
            value = message.header(header)
            if value is not None and (entries := by_value.get(value)):
                found = _joined(found, entries) if found else entries
        if self.ranged:
            for indexes in (self._ranges, self._prefixes):
                for header, index in indexes.items():
                    value = message.header(header)
                    if value is not None and (covering := index.find(value)):
                        found = _joined(found, covering) if found else covering
        return found

    def _best_key(self, selector: Selector) -> _Key | None:
        """The key that the fewest entries share, as `id` is in `type = 'reply' AND id = '7'`."""
        if selector.sole_term:
            return selector.sole_term
        keys: list[_Key] = [*selector.terms, *selector.ranges[:_MOST_RANGES_COMPARED]]
        return keys[0] if len(keys) == 1 else min(keys, key=self._crowding, default=None)

    def _crowding(self, key: _Key) -> int:
        if isinstance(key, Range):
            return (self._ranges.get(key.header) or RangeIndex()).crowding(key)
        if isinstance(key, Prefix):
            return (self._prefixes.get(key.header) or PrefixIndex()).crowding(key)
        by_value = self._by_header.get(key.header, {})
        return sum(1 + len(by_value.get(value, ())) for value in key.values)


def _joined(found: Collection[Entry], more: Collection[Entry]) -> list[Entry]:
    """A list was made for this search and may grow in place. A dict belongs to the index."""
    joined: list[Entry] = found if isinstance(found, list) else list(found)
    joined.extend(more)
    return joined
