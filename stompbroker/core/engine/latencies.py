"""Histograms of how long things take. None keeps anything for a message."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

# The buckets' upper bounds, in seconds: for the broker's own work, and for that of its clients.
BRIEF = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
LONG = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600)
# In each second this many events are all measured, then as many at one in two, and so on.
MEASURED_IN_FULL = 100


@dataclass(frozen=True, slots=True)
class Distribution:
    bounds: tuple[float, ...]
    counts: tuple[int, ...]  # in each bucket alone, and last of those above every bound
    total: float


class Histogram:
    __slots__ = ("_bounds", "_counts", "_total")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self._bounds = bounds
        self._counts = [0] * (len(bounds) + 1)
        self._total = 0.0

    def observe(self, seconds: float, times: int = 1) -> None:
        self._counts[bisect_left(self._bounds, seconds)] += times
        self._total += seconds * times

    def snapshot(self) -> Distribution:
        return Distribution(self._bounds, tuple(self._counts), self._total)


class Stopwatch(Histogram):
    """For things that happen one at a time."""

    __slots__ = ("_began", "_now")

    def __init__(self, bounds: tuple[float, ...], now: Callable[[], float]) -> None:
        super().__init__(bounds)
        self._now = now
        self._began = 0.0

    def start(self) -> None:
        self._began = self._now()

    def stop(self) -> None:
        self.observe(self._now() - self._began)


class SampledHistogram(Histogram):
    """For what happens to every message. A sample also stands for the events skipped after it.

    The caller takes one from `countdown` for each event, and calls `sample` when it reaches 0, so
    that a skipped event costs no call. The gaps are random, or they would fall into step with
    consumers that take turns.
    """

    __slots__ = ("_events", "_gap", "_latest", "_random", "countdown")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        super().__init__(bounds)
        self.countdown = self._gap = 1
        self._events = 0  # in this second
        self._latest = 0.0
        self._random = Random(0).random

    def sample(self, seconds: float) -> None:
        self.observe(self._latest, self._gap - 1)
        self.observe(seconds)
        self._latest = seconds
        self._events += self._gap
        mean_skipped = self._events // MEASURED_IN_FULL
        self.countdown = self._gap = 1 + int(self._random() * (2 * mean_skipped + 1))

    def begin_second(self) -> None:
        self.observe(self._latest, self._gap - self.countdown)
        self.countdown = self._gap = 1
        self._events = 0


class Latencies:
    __slots__ = ("commit", "queue_wait", "ready_since", "time_to_ack")

    def __init__(self, now: Callable[[], float]) -> None:
        self.commit = Stopwatch(BRIEF, now)
        self.queue_wait = SampledHistogram(LONG)
        self.time_to_ack = SampledHistogram(LONG)
        # When a message became ready. Only operations keep track of that, and they replace this.
        self.ready_since: Callable[[Any], float] = lambda message: now()

    def begin_second(self) -> None:
        self.queue_wait.begin_second()
        self.time_to_ack.begin_second()
