"""A message outside the broker."""

from dataclasses import dataclass
from typing import NamedTuple


class Record(NamedTuple):
    """Times are epoch milliseconds, and 0 is none."""

    headers: dict[str, str]
    body: bytes
    enqueued: int = 0
    due: int = 0


@dataclass(frozen=True, slots=True)
class ExportPage:
    items: tuple[Record, ...]
    next: str | None
    total: int  # in the queue when the export began, whether or not its selector matches them


@dataclass(frozen=True, slots=True)
class Imported:
    """The first `count + duplicates` messages were taken. `error` is about the one after them."""

    count: int
    duplicates: int
    error: str | None
