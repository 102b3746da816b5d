"""Intervals run on the monotonic clock. A moment becomes a wall time only to be shown."""

from stompbroker.core.ports.clock import Clock


def to_wall(clock: Clock, moment: float) -> float:
    """Return the time that the wall clock, as it is set now, gives to a monotonic moment."""
    # Rounding hides the jitter between the two readings, so a shown time stays the same.
    return moment + round(clock.wall() - clock.monotonic(), 3)


def age(now: float, since: float | None) -> float | None:
    """Both arguments must be readings of the same clock."""
    return None if since is None else round(max(0, now - since), 3)
