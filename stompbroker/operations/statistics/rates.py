"""Rates, worked out from the counters that the core keeps anyway."""

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

Subject = TypeVar("Subject")

Counts = tuple[int, ...]
Mark = tuple[float, Counts]

SHORTEST_WINDOW = 1.0


class Recent(NamedTuple):
    """By how much each counter has grown, and in how long."""

    counts: Counts
    seconds: float

    def rate(self, counter: int) -> float:
        return round(max(0, self.counts[counter]) / self.seconds, 2)


class Meters(Generic[Subject]):
    """Remembers the counters at the last two rounds; a rate runs from the older one to now."""

    def __init__(
        self, now: float, read: Callable[[Subject], Counts], ended: Callable[[Subject], bool]
    ) -> None:
        self._read = read
        self._ended = ended
        self._marks: dict[Subject, tuple[Mark, Mark]] = {}
        self._unmarked_since = now  # whatever has no mark had counted nothing by then

    def recent(self, subject: Subject, now: float, born: float = 0) -> Recent:
        counts = self._read(subject)
        if (marks := self._marks.get(subject)) is None:
            since = self._unmarked_since
        else:
            since, before = marks[0]
            counts = tuple(map(int.__sub__, counts, before))
        return Recent(counts, max(SHORTEST_WINDOW, now - max(since, born)))

    def mark(self, subject: Subject, now: float) -> bool:
        """False, at no cost in memory, if it has never counted anything."""
        counts = self._read(subject)
        if (marks := self._marks.get(subject)) is not None:
            self._marks[subject] = marks[1], (now, counts)
        elif any(counts):
            self._marks[subject] = (self._unmarked_since, (0,) * len(counts)), (now, counts)
        else:
            return False
        return True

    def end_round(self, began: float) -> Iterator[None]:
        self._unmarked_since = began
        subjects = list(self._marks)
        for start in range(0, len(subjects), 10):
            for subject in filter(self._ended, subjects[start : start + 10]):
                del self._marks[subject]
            yield
