"""When a message became ready in its queue, on the monotonic clock.

Its stored times are not enough: a move keeps them, and the wall clock may step. But a message gets
a new sequence number each time that it joins a queue, so those are noted against the clock.
"""

from bisect import bisect_right
from operator import itemgetter

from stompbroker.core.delivery.message import Message
from stompbroker.core.engine.context import Context
from stompbroker.core.ports import keys, trailer

MOST_MARKS = 4096
# Old marks are thinned until they are this share of their age apart.
RESOLUTION = 0.01
ROUNDING = 0.005


def keeps_its_place(message: Message) -> bool:
    """Whether it is a retry within a group, which goes back with the sequence number it had."""
    return bool(message.nacks and message.group and message.queue.groups.waits_for_retries)


class ReadyTimes:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._marks: list[tuple[int, float]] = []
        self.mark()

    def mark(self) -> None:
        now = self._context.clock.monotonic()
        self._marks.append((next(self._context.sequence), now))
        if len(self._marks) > MOST_MARKS:
            kept = self._marks[:1]
            for mark in self._marks[1:]:
                if mark[1] - kept[-1][1] >= RESOLUTION * (now - mark[1]):
                    kept.append(mark)
            self._marks = kept

    def of(self, message: Message) -> float:
        clock, marks = self._context.clock, self._marks
        now = clock.monotonic()
        retried_at = trailer.last_retry_at(message.trailer) if message.nacks else None
        claimed = now - (clock.wall() - (retried_at or message.enqueued) / 1000)
        place = bisect_right(marks, message.key & keys.SEQUENCE_MASK, key=itemgetter(0))
        if not place:
            # It was stored before the broker started, and the time since then counts.
            return min(claimed, marks[0][1])
        earliest, latest = marks[place - 1][1], marks[place][1] if place < len(marks) else now
        if keeps_its_place(message):
            return min(now, max(earliest, claimed))
        return claimed if earliest - ROUNDING <= claimed <= latest else latest
