"""Rates, worked out from the counters that the core keeps anyway."""

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

Subject = TypeVar("Subject")

Counts = tuple[int, ...]
Sample = tuple[float, Counts]

SHORTEST_WINDOW = 1.0


class Recent(NamedTuple):
    """By how much each counter has grown, and in how long."""

    counts: Counts
    seconds: float

    def rate(self, counter: int) -> float:
        return round(max(0, self.counts[counter]) / self.seconds, 2)


def time_to_drain(backlog: int, in_rate: float, out_rate: float) -> float | None:
    """Seconds until a queue is empty at these rates, or None if it is not shrinking."""
    if not backlog:
        return 0
    # A difference of a few percent is noise in rates that are measured over seconds.
    return round(backlog / (out_rate - in_rate), 1) if out_rate > 1.05 * in_rate else None


class RateMeter(Generic[Subject]):
    """Remembers the counters at the last two rounds; a rate runs from the older one to now."""

    def __init__(
        self, now: float, read: Callable[[Subject], Counts], ended: Callable[[Subject], bool]
    ) -> None:
        self._read = read
        self._ended = ended
        self._samples: dict[Subject, tuple[Sample, Sample]] = {}
        # A subject without samples still had all its counters at zero at this moment.
        self._unsampled_since = now

    def recent(self, subject: Subject, now: float, created_at: float | None = None) -> Recent:
        """Times are monotonic. A new subject's rate is measured from when it was created."""
        counts = self._read(subject)
        if (samples := self._samples.get(subject)) is None:
            since, is_new = self._unsampled_since, True
        else:
            since, before = samples[0]
            is_new = not any(before)
            counts = tuple(map(int.__sub__, counts, before))
        if is_new and created_at is not None:
            since = max(since, created_at)
        return Recent(counts, max(SHORTEST_WINDOW, now - since))

    def sample(self, subject: Subject, now: float) -> bool:
        """Record the counters. If they have always been zero, keep nothing and return False."""
        counts = self._read(subject)
        if (samples := self._samples.get(subject)) is not None:
            self._samples[subject] = samples[1], (now, counts)
        elif any(counts):
            self._samples[subject] = (self._unsampled_since, (0,) * len(counts)), (now, counts)
        else:
            return False
        return True

    def end_round(self, began: float) -> Iterator[None]:
        self._unsampled_since = began
        subjects = list(self._samples)
        for start in range(0, len(subjects), 10):
            for subject in filter(self._ended, subjects[start : start + 10]):
                del self._samples[subject]
            yield
