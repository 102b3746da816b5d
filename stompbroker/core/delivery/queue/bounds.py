"""Keeps a queue within `max_bytes`, and with `overflow = drop-oldest` within `max_length` too."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from stompbroker.core.delivery.queue import retries
from stompbroker.core.engine.agenda import Steps, reply_to
from stompbroker.core.ports import keys

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.queue.queue import Queue

SLICE = 500
# The lowest priority goes first, and delayed messages last. Each is a range of keys.
_BY_PRIORITY = [(max(keys.START, rank - 1), rank + keys.SEQUENCE_MASK) for rank in keys.RANKS]
_DELAYED = keys.END, keys.LAST


class Bounds:
    """Only a queue with one of these policies has this, so no other counts its bytes."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._agenda = queue.context.agenda
        self.bytes = 0  # of the bodies, also of messages that are pending or in flight
        self._counted_upto = keys.START
        self._after_counting: list[Callable[[], None]] = []
        self._trimming = False
        self._agenda.spawn(self._count())

    def add(self, message: Message) -> None:
        if message.key <= self._counted_upto:
            self.bytes += message.size

    def subtract(self, message: Message) -> None:
        if message.key <= self._counted_upto:
            self.bytes -= message.size

    # Counting what is there already

    def counted(self) -> Steps:
        while self._counted_upto < keys.LAST:
            yield self._after_counting.append

    def _count(self) -> Steps:
        while self._counted_upto < keys.LAST:
            yield from reply_to(self._count_slice)
        for callback in self._after_counting:
            callback()
        self._after_counting.clear()
        self.trim_soon()

    def _count_slice(self, done: Callable[[None], None]) -> None:
        def take(messages: list[Message], reached: int) -> None:
            pending = [each for each in self._queue.pending if after < each.key <= reached]
            self.bytes += sum(message.size for message in (*messages, *pending))
            self._counted_upto = reached
            done(None)

        after = self._counted_upto
        self._queue.backlog.read(after, keys.LAST, SLICE, take, max_body=0)

    # Dropping the oldest

    def trim_soon(self) -> None:
        """Consumers are served first, since what they take need not be dropped."""
        queue = self._queue
        if not self._trimming and queue.policy.overflow == "drop-oldest" and self._may_be_over():
            self._trimming = True
            # A consumer that comes meanwhile must not be given what is already too old.
            if suspended := not queue.consumer_count:
                queue.suspend_dispatch()
            self._agenda.spawn(self._trim(suspended))

    def _may_be_over(self) -> bool:
        queue, most_bytes = self._queue, self._queue.policy.max_bytes
        over_bytes = most_bytes is not None and self.bytes > most_bytes
        return self._too_many() > 0 or (over_bytes and queue.ready + queue.delayed > 0)

    def _too_many(self) -> int:
        queue, most = self._queue, self._queue.policy.max_length
        return 0 if most is None else queue.ready + queue.delayed - most

    def _too_large(self) -> int:
        """What is in flight or not yet committed cannot be dropped, so it does not count."""
        queue, most = self._queue, self._queue.policy.max_bytes
        if most is None or self.bytes <= most:
            return 0
        resident = queue.backlog.resident.values() if queue.in_flight else ()
        in_flight = sum(message.size for message in resident if message.holder is not None)
        return self.bytes - in_flight - sum(message.size for message in queue.pending) - most

    def _trim(self, suspended: bool) -> Steps:
        queue = self._queue
        try:
            while self._is_over():
                ready = _BY_PRIORITY if queue.policy.prioritized else [(keys.START, keys.END)]
                for after, upto in (*ready, _DELAYED):
                    while after < upto and self._is_over():
                        after = yield from reply_to(partial(self._drop_slice, after, upto))
                        yield None
        finally:
            self._trimming = False
            if suspended:
                queue.resume_dispatch()

    def _is_over(self) -> bool:
        queue = self._queue
        applies = queue.bounds is self and not queue.gone and queue.policy.overflow == "drop-oldest"
        return applies and (self._too_many() > 0 or self._too_large() > 0)

    def _drop_slice(self, after: int, upto: int, done: Callable[[int], None]) -> None:
        queue = self._queue

        def take(messages: list[Message], reached: int) -> None:
            excess = self._too_large()
            for message in messages:
                if self._too_many() <= 0 and excess <= 0:
                    reached = message.key - 1
                    break
                if message.holder is None:
                    excess -= message.size
                    retries.overflow(message)
            done(reached)

        limit = min(SLICE, queue.in_flight + max(32, 2 * self._too_many()))
        queue.backlog.read(after, upto, limit, take, max_body=0)
