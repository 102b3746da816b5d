"""How full the store is: measured now and then, and estimated in between."""

from collections.abc import Callable
from typing import NamedTuple

UNLIMITED = 1 << 62
MEASURE_SECONDS = 0.25
# After a write that did not fit for no reason that can be measured, such as a quota.
REFUSAL_SECONDS = 2.0


class Limit(NamedTuple):
    room: int
    shortage: str


class Usage(NamedTuple):
    size: int
    limits: list[Limit]


class Space:
    """Written by the store's thread. Any thread may read the public attributes."""

    def __init__(
        self, measure: Callable[[], Usage], max_size: int | None, clock: Callable[[], float]
    ) -> None:
        self._measure = measure
        self._max_size = max_size
        self._clock = clock
        self._refusal = ""
        self._refusal_ends = 0.0
        self.refresh()

    def refresh(self) -> None:
        size, limits = self._measure()
        now = self._clock()
        if self._max_size is not None:
            shortage = f"the store has reached its max_size of {self._max_size} bytes"
            limits.append(Limit(self._max_size - size, shortage))
        if now < self._refusal_ends:
            limits.append(Limit(0, self._refusal))
        room, self.shortage = min(limits, default=Limit(UNLIMITED, "the store is full"))
        self.size = size
        self.capacity = max(size + room, 1) if limits else None
        self.room = max(room, 0)
        self._stale_at = now + MEASURE_SECONDS
        self._stale_below = self.room - self.room // 8

    def refresh_if_stale(self) -> None:
        if self.room <= self._stale_below or self._clock() >= self._stale_at:
            self.refresh()

    def wrote(self, estimate: int) -> None:
        self.size += estimate
        self.room = max(self.room - estimate, 0)
        self.refresh_if_stale()

    def refused(self, reason: str) -> None:
        self._refusal = reason
        self._refusal_ends = self._clock() + REFUSAL_SECONDS
        self.refresh()
