"""Finds the wildcards and destinations that could match, without trying every pair.

A pattern's prefix is its leading literal parts. It can match only names that have that prefix.
"""

from collections.abc import Iterable
from itertools import takewhile
from typing import Generic, TypeVar

from stompbroker.config import Kind
from stompbroker.core.headers.address import Address
from stompbroker.patterns import KeyPattern

Entry = TypeVar("Entry")
Prefix = tuple[str, ...]

# Longer prefixes are cut, so that a name of many parts is not filed many times.
LONGEST = 4


def prefix_of(kind: Kind, pattern: str) -> Prefix:
    parts = pattern.split(".", LONGEST)[:LONGEST]
    return (kind, *takewhile(lambda part: part not in ("*", ">"), parts))


def prefixes_of(kind: Kind, name: str) -> list[Prefix]:
    parts = name.split(".", LONGEST)[:LONGEST]
    return [(kind, *parts[:length]) for length in range(len(parts) + 1)]


class WildcardIndex(Generic[Entry]):
    def __init__(self) -> None:
        self._entries: dict[Prefix, dict[Entry, None]] = {}

    def add(self, entry: Entry, prefixes: Iterable[Prefix]) -> None:
        for prefix in prefixes:
            self._entries.setdefault(prefix, {})[entry] = None

    def remove(self, entry: Entry, prefixes: Iterable[Prefix]) -> None:
        for prefix in set(prefixes):
            del self._entries[prefix][entry]
            if not self._entries[prefix]:
                del self._entries[prefix]

    def crowding(self, prefix: Prefix) -> int:
        return len(self._entries.get(prefix, ()))

    def find(self, prefixes: Iterable[Prefix]) -> list[Entry]:
        return list(
            dict.fromkeys(each for prefix in prefixes for each in self._entries.get(prefix, ()))
        )


class PatternIndex(Generic[Entry]):
    """Finds the entries whose wildcard could match a name.

    A key pattern may begin with a wildcard, so it is filed under its least common literal part.
    """

    def __init__(self) -> None:
        self._by_prefix: WildcardIndex[Entry] = WildcardIndex()
        self._by_part: WildcardIndex[Entry] = WildcardIndex()
        self._parts: dict[Entry, Prefix] = {}

    def add(self, entry: Entry, wildcard: Address) -> None:
        parts = KeyPattern(wildcard.keys).literals if wildcard.keys else []
        if parts:
            choices: list[Prefix] = [(wildcard.kind, part) for part in reversed(parts)]
            self._parts[entry] = min(choices, key=self._by_part.crowding)
            self._by_part.add(entry, [self._parts[entry]])
        else:
            self._by_prefix.add(entry, [prefix_of(wildcard.kind, wildcard.name)])

    def remove(self, entry: Entry, wildcard: Address) -> None:
        if entry in self._parts:
            self._by_part.remove(entry, [self._parts.pop(entry)])
        else:
            self._by_prefix.remove(entry, [prefix_of(wildcard.kind, wildcard.name)])

    def near(self, name: Address) -> list[Entry]:
        found = self._by_prefix.find(prefixes_of(name.kind, name.name))
        if self._parts:
            found += self._by_part.find({(name.kind, part): None for part in name.name.split(".")})
        return found
