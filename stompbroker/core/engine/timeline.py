"""When delayed messages come due, on a wall clock that may step.

A point in time that a client names follows the wall clock. A delay must not, yet it has to be
stored. So a delay's end is kept in steady time, which is wall time less all the steps ever seen.
That sum, the skew, is stored too. Such a `due` is marked by adding STEADY to it.
"""

from stompbroker.core.ports.clock import Clock
from stompbroker.core.ports.keys import STEADY

# Milliseconds. The two readings are never taken at quite the same moment.
SMALLEST_STEP = 250


class Timeline:
    """All times here are in milliseconds."""

    def __init__(self, clock: Clock, skew: int) -> None:
        self._clock = clock
        self.skew = skew
        self._origin = (clock.wall() - clock.monotonic()) * 1000 - skew

    def wall(self) -> float:
        return self._clock.wall() * 1000

    def steady(self) -> float:
        """The present, to compare with the `due` of a delay."""
        return STEADY + (self._clock.monotonic() * 1000 + self._origin)

    def as_delay(self, wall_time: int) -> int:
        """The `due` that lies as far from now as this wall time does, whatever steps follow."""
        return STEADY + wall_time - self._present_skew()

    def wall_time(self, due: int) -> int:
        return due - STEADY + self._present_skew() if due >= STEADY else due

    def note_step(self) -> bool:
        """Whether the wall clock has stepped since the last call."""
        before, self.skew = self.skew, self._present_skew()
        return self.skew != before

    def _present_skew(self) -> int:
        skew = round((self._clock.wall() - self._clock.monotonic()) * 1000 - self._origin)
        return skew if abs(skew - self.skew) >= SMALLEST_STEP else self.skew
