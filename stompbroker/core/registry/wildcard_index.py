"""Finds the wildcards and destinations that could match, without trying every pair.

A pattern's prefix is its leading literal parts. It can match only names that have that prefix.
"""

from collections.abc import Iterable
from itertools import takewhile
from typing import Generic, TypeVar

from stompbroker.config import Kind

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

    def find(self, prefixes: Iterable[Prefix]) -> list[Entry]:
        return list(
            dict.fromkeys(each for prefix in prefixes for each in self._entries.get(prefix, ()))
        )
