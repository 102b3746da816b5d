"""Removes the archive's oldest messages: for their age, for its size, or to make room."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate, takewhile

from sqlalchemy import select

from stompbroker.core.ports.archive import UNBOUNDED, ArchiveLimits
from stompbroker.store.archive.table import POSITION, REMOVAL, ArchiveTable, Kept
from stompbroker.store.backend import Backend, number
from stompbroker.store.errors import NoRoom
from stompbroker.store.schema import archive
from stompbroker.store.space import Space

SLICE_ROWS = 2000
SLICE_BYTES = 4 << 20
# Looking at a destination costs as much as removing this many rows.
LOOK_ROWS = 50
# This much is kept free, or an eighth of a smaller store, so that a send seldom waits for room.
MARGIN = 16 << 20
# While commits arrive, trimming removes this many rows for each that they add, and one slice a
# tick. That keeps ahead of them, and yet a large part that runs out at once does not slow them.
ROWS_PER_ADDED = 1.25

Write = Callable[[Callable[[], None]], None]


class Trimmer:
    """`write` runs a change that only frees space, and may use the disk's reserve for it."""

    def __init__(self, backend: Backend, table: ArchiveTable, space: Space, write: Write) -> None:
        self._backend = backend
        self._table = table
        self._space = space
        self._write = write
        self._most = UNBOUNDED
        self._now = 0
        self._due: list[str] = []
        self._credit = 0.0
        self._last_position = table.last_position
        first = select(*REMOVAL).where(number("after") < POSITION).limit(number("limit"))
        self._oldest = backend.number_reader(first.order_by(POSITION))
        of_destination = backend.leads(archive.c.destination, number("destination"))
        self._oldest_of = backend.number_reader(
            first.where(of_destination).order_by(archive.c.destination, POSITION)
        )
        # PostgreSQL's indexes still list removed rows for a while, so a look starts after them.
        self._evicted = 0
        self._expired: dict[int, int] = {}

    def set_limits(self, limits: ArchiveLimits) -> None:
        self._now, self._most = limits
        self._due = self._due or [
            kept.address
            for kept in self._table.by_id.values()
            if kept.oldest + kept.retain <= self._now
        ]

    def do_chore(self, busy: bool) -> bool:
        """True if it should be called again soon."""
        table = self._table
        added, self._last_position = table.last_position - self._last_position, table.last_position
        self._credit = max(self._credit, 0) + added * ROWS_PER_ADDED
        if excess := self._excess():
            self._evict(excess)
            # Each slice is a commit, so a small excess waits for the next tick to grow.
            if self._excess():
                return True
        if self._due:
            self._write(self._expire)
            self._space.refresh()
            self._credit -= SLICE_ROWS
        if not self._due:
            self._credit = 0
        return bool(self._due) and (not busy or self._credit > 0)

    def make_room(self, size: int, on_disk: int) -> None:
        """Before a commit that adds `size` bytes, and needs `on_disk` while it is written."""
        table, space = self._table, self._space
        while table.size and (short := max(size - space.free, on_disk - space.free_on_disk)) > 0:
            self._evict(short, on_disk)
        # Commits can be larger than the slices that run between them.
        while (excess := table.size - self._most) > min(self._most // 8, MARGIN):
            self._evict(excess)

    def give_up(self, size: int) -> bool:
        """After a commit has found no room. False if there is nothing to give, or no way to."""
        table = self._table
        if not table.size:
            return False
        left = max(table.size - size, 0)
        try:
            while table.size > left:
                self._evict(table.size - left)
            self._backend.release_space()
        except NoRoom:
            return False
        return True

    def _excess(self) -> int:
        size, space = self._table.size, self._space
        margin = min((space.capacity or 0) // 8, MARGIN)
        return max(size - self._most, margin - space.free, 0) if size else 0

    def _evict(self, size: int, wanted_on_disk: int = 0) -> None:
        """One slice of the oldest, with at least this many bytes if a slice has so many."""
        table, space = self._table, self._space
        rows = _upto(self._oldest(after=self._evicted, limit=SLICE_ROWS), min(size, SLICE_BYTES))

        def remove() -> None:
            with table.transaction():
                table.remove(rows)
                if not rows:
                    table.size = 0  # Someone has deleted rows behind the broker's back.

        before = space.free_on_disk
        self._write(remove)
        self._evicted = rows[-1][0] if rows else self._evicted
        space.refresh()
        if space.free_on_disk <= before and before < max(wanted_on_disk, MARGIN):
            # Free pages within the file are of no use to its WAL.
            self._backend.release_space()
            space.refresh()

    def _expire(self) -> None:
        """One slice of the messages that have been kept for long enough."""
        table = self._table
        expired: list[Sequence[int]] = []
        empty: list[Kept] = []
        reached: dict[int, int] = {}
        left, size, first = SLICE_ROWS, SLICE_BYTES, table.first_position()
        while self._due and left > 0 and size > 0:
            if (kept := table.by_address.get(self._due[-1])) is None:
                self._due.pop()
                continue
            found = self._oldest_of(
                destination=kept.id, after=self._expired.get(kept.id, 0), limit=left + 1
            )
            cutoff = self._now - kept.retain
            old = _upto(list(takewhile(lambda row: row[5] <= cutoff, found[:left])), size)  # noqa: B023
            if len(found) > len(old):
                kept.oldest = found[len(old)][5]
            if len(found) == len(old) or kept.oldest > cutoff:
                self._due.pop()
            if old:
                reached[kept.id] = old[-1][0]
            elif not found and (kept.gap <= first or not table.size):
                empty.append(kept)
            elif not found:
                kept.oldest = self._now  # Its gap still lies among messages that are kept.
            expired += old
            left -= len(found) + LOOK_ROWS
            size -= sum(map(_bytes, old))
        if expired or empty:
            with table.transaction():
                table.remove(expired)
                table.forget(empty)
        self._expired |= reached
        for kept in empty:
            self._expired.pop(kept.id, None)


def _bytes(row: Sequence[int]) -> int:
    return row[1] + (row[3] if row[2] else 0)


def _upto(rows: list[Sequence[int]], size: int) -> list[Sequence[int]]:
    """The first rows, up to the one with which they reach this size."""
    return rows[: bisect_left(list(accumulate(map(_bytes, rows))), size) + 1]
