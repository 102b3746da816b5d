"""How full the store is: measured now and then, and estimated in between."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

UNLIMITED = 1 << 62
MEASURE_SECONDS = 0.25
# A write can fail for a reason that cannot be measured, such as a quota. Sends then pause.
REFUSAL_SECONDS = 1.0


class Limit(NamedTuple):
    left: int  # The store may still grow by this many bytes.
    room: int  # This much of it may be written in one commit.
    shortage: str  # An ERROR names the limit in these words.


class Usage(NamedTuple):
    size: int
    limits: list[Limit]


class Space:
    """Written by the store's thread. Any thread may read the public attributes.

    `size`, `room` and `headroom` are as they would be once the archive had given way. `free` and
    `free_on_disk` are what `room` and `headroom` are without that.
    """

    def __init__(
        self,
        measure: Callable[[], Usage],
        max_size: int | None,
        clock: Callable[[], float],
        archived: Callable[[], int] = int,
    ) -> None:
        self._archived = archived
        self._measure = measure
        self._max_size = max_size
        self._clock = clock
        self._refusal = ""
        self._refusal_ends = clock()
        self.refresh()

    def refresh(self) -> None:
        size, limits = self._measure()
        now = self._clock()
        self.free = self.free_on_disk = min((limit.room for limit in limits), default=UNLIMITED)
        archived = self.archive_size = self._archived()
        # Half, because a disk must hold a new row twice.
        limits = [Limit(left + archived, room + archived // 2, why) for left, room, why in limits]
        size -= archived
        physical = min((limit.room for limit in limits), default=UNLIMITED)
        self.headroom = 0 if now < self._refusal_ends else max(physical, 0)
        if self._max_size is not None:
            left = self._max_size - size
            shortage = f"the store has reached its max_size of {self._max_size} bytes"
            limits.append(Limit(left, left, shortage))
            self.free = min(self.free, left - archived)
        self.size = size
        self.capacity = max(size + min(limit.left for limit in limits), 1) if limits else None
        if now < self._refusal_ends:
            limits.append(Limit(0, 0, self._refusal))
        unlimited = Limit(UNLIMITED, UNLIMITED, "the store is full")
        tightest = min(limits, key=attrgetter("room"), default=unlimited)
        self.shortage = tightest.shortage
        self.room = max(tightest.room, 0)
        self._stale_at = now + MEASURE_SECONDS
        self._stale_below = self.free - self.free // 8

    def limit(self, max_size: int | None) -> bool:
        self._max_size = max_size
        self.refresh()
        return True

    def refresh_if_stale(self) -> None:
        if self._clock() >= self._stale_at:
            self.refresh()

    def changed(self, added: int) -> None:
        """Accounts for a commit. What it freed is unknown, so near a limit it measures again."""
        free, self.archive_size = self.free - added, self._archived()
        if free <= self._stale_below or free < self.size // 8 or self._clock() >= self._stale_at:
            self.refresh()
        else:
            self.size += added
            self.room = max(self.room - added, 0)
            self.free, self.free_on_disk = free, self.free_on_disk - added

    def refused(self, reason: str) -> None:
        self._refusal = reason
        self._refusal_ends = self._clock() + REFUSAL_SECONDS
        self.refresh()
