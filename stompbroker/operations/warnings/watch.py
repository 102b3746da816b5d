"""What the checks remember about a destination from one round to the next."""

from dataclasses import dataclass
from math import inf

from stompbroker.core.engine.context import Context
from stompbroker.operations.statistics.scans import OldestScan, SelectorScan
from stompbroker.selector import Selector

SHORTEST_LINGER = 5.0


def linger(context: Context) -> float:
    """For how long an event counts as recent. It outlasts warn_after, so one burst is reported."""
    return max(SHORTEST_LINGER, 3 * context.settings.admin.warn_after)


@dataclass(frozen=True, slots=True)
class Burst:
    """The latest run of growth in a counter. A long quiet ends a run."""

    total: int = 0
    count: int = 0
    rounds: int = 0  # in which it grew
    last_at: float = -inf

    def updated(self, total: int, now: float, quiet: float) -> "Burst":
        if total == self.total:
            return self
        if now - self.last_at > quiet:
            return Burst(total, total - self.total, 1, now)
        return Burst(total, self.count + total - self.total, self.rounds + 1, now)

    def within(self, seconds: float, now: float) -> bool:
        return now - self.last_at <= seconds


NO_BURST = Burst()


@dataclass(slots=True)
class QueueWatch:
    """Its times are monotonic."""

    floor: float  # No message in the queue became ready before this.
    oldest: OldestScan | None = None  # the last finished one
    next_oldest: OldestScan | None = None  # the one under way
    overdue: bool = False  # at the last round
    subscribed: int = 0
    acknowledged: int = 0
    visited: bool = False  # whether a consumer has joined since the last round
    refusals: Burst = NO_BURST
    expiries: Burst = NO_BURST
    drops: Burst = NO_BURST
    loops: Burst = NO_BURST
    unmatched: SelectorScan | None = None  # the last that found unmatched messages
    visitor: Selector | None = None  # a selector that comes and goes without a match
    visits: Burst = NO_BURST

    def note_empty(self, now: float) -> None:
        self.floor, self.overdue = now, False
        self.oldest = self.next_oldest = self.unmatched = None


@dataclass(slots=True)
class TopicWatch:
    expiries: Burst = NO_BURST
    drops: Burst = NO_BURST
    unclaimed_drops: Burst = NO_BURST  # those of subscribers that left before they were seen
