"""The samples behind one chart."""

from array import array
from collections.abc import Iterator

from stompbroker.operations.statistics.rates import Counts

HOUR = 3600


class TimeSeries:
    """Samples of two counters and some gauges, taken about `step` seconds apart.

    A record is a time, how many samples it stands for, and the values. Equal samples that came on
    time share one. The first record is only the base for the next one's rates.
    """

    __slots__ = ("_in_run", "_records", "_step", "_width", "changed_at")

    def __init__(self, step: float, now: float, values: Counts) -> None:
        self._step = step
        self._width = 2 + len(values)
        self._records = array("d", (now, 1, *values))
        self._in_run = False
        self.changed_at = now

    @property
    def sampled_at(self) -> float:
        return self._records[-self._width]

    def add(self, now: float, values: Counts) -> None:
        records, width = self._records, self._width
        unchanged = records[2 - width :] == array("d", values)
        continues = unchanged and now - self.sampled_at < 2 * self._step
        if continues and self._in_run:
            records[-width] = now
            records[1 - width] += 1
        else:
            records.extend((now, 1, *values))
        self._in_run = continues
        if not unchanged:
            self.changed_at = now
        while records[width] <= now - HOUR:
            del records[:width]

    def points(self, now: float) -> Iterator[tuple[float, float, float, list[int]]]:
        """Yield each sample of the last hour: its monotonic time, two rates and the gauges."""
        records, width = self._records[:], self._width
        for place in range(width, len(records), width):
            began, _, first_before, second_before = records[place - width : place - width + 4]
            at, samples, first, second, *rest = records[place : place + width]
            lasted, gauges = at - began, list(map(int, rest))
            first_rate = round((first - first_before) / lasted, 2)
            second_rate = round((second - second_before) / lasted, 2)
            for back in reversed(range(int(min(samples, 2 * HOUR / self._step)))):
                if (time := at - back * lasted / samples) > now - HOUR:
                    yield time, first_rate, second_rate, gauges
