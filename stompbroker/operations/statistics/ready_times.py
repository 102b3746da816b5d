"""When a message became ready in its queue, on the monotonic clock.

Its `enqueued` cannot say: a retry or a move keeps it, and the wall clock may step. But a message
gets a new sequence number each time that it joins a queue, so those are noted against the clock.
"""

from bisect import bisect_right
from operator import itemgetter

from stompbroker.core.delivery.message import Message
from stompbroker.core.engine.context import Context
from stompbroker.core.ports import keys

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
        sent = now - (clock.wall() - message.enqueued / 1000)
        delayed_for = sum(message.queue.policy.retry_delays[: message.nacks])
        place = bisect_right(marks, message.key & keys.SEQUENCE_MASK, key=itemgetter(0))
        if not place:
            # It was stored before the broker started, and the time since then counts.
            return min(sent + delayed_for, marks[0][1])
        earliest, latest = marks[place - 1][1], marks[place][1] if place < len(marks) else now
        joined = sent if earliest - ROUNDING <= sent <= latest else latest
        return min(now, joined + delayed_for) if keeps_its_place(message) else joined
