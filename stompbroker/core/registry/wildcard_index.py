"""Which wildcards and destinations could match, without trying every pair.

A pattern's stem is its leading literal parts. It can match only names that have that stem.
"""

from collections.abc import Iterable
from itertools import takewhile
from typing import Generic, TypeVar

from stompbroker.config import Kind

Entry = TypeVar("Entry")
Stem = tuple[str, ...]

# Longer stems are cut, so that a name of many parts is not filed many times.
LONGEST = 4


def stem_of(kind: Kind, pattern: str) -> Stem:
    parts = pattern.split(".", LONGEST)[:LONGEST]
    return (kind, *takewhile(lambda part: part not in ("*", ">"), parts))


def stems_of(kind: Kind, name: str) -> list[Stem]:
    parts = name.split(".", LONGEST)[:LONGEST]
    return [(kind, *parts[:length]) for length in range(len(parts) + 1)]


class ByStem(Generic[Entry]):
    def __init__(self) -> None:
        self._entries: dict[Stem, dict[Entry, None]] = {}

    def add(self, entry: Entry, stems: Iterable[Stem]) -> None:
        for stem in stems:
            self._entries.setdefault(stem, {})[entry] = None

    def remove(self, entry: Entry, stems: Iterable[Stem]) -> None:
        for stem in set(stems):
            del self._entries[stem][entry]
            if not self._entries[stem]:
                del self._entries[stem]

    def find(self, stems: Iterable[Stem]) -> list[Entry]:
        return list(dict.fromkeys(each for stem in stems for each in self._entries.get(stem, ())))
