"""Chooses which of the consumers of one lane gets its next message."""

from __future__ import annotations

from bisect import insort
from collections import deque
from typing import TYPE_CHECKING

from stompbroker.core.engine.agenda import Task
from stompbroker.core.headers.flow import Refusal

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.queue.lane import Lane
    from stompbroker.core.delivery.queue_subscription import QueueSubscription


def precedence(consumer: QueueSubscription) -> tuple[int, int]:
    """Highest priority first; among equals, the one served longest ago."""
    return -consumer.priority, consumer.last_delivery


class _NoSource:
    def serve(self) -> None:
        """A source that has closed has nothing to deliver."""


class RoundRobin:
    """A consumer that refuses a message is parked until it wakes, so full ones cost nothing."""

    def __init__(self, source: Task) -> None:
        self.source = source  # what to serve when a consumer has room again
        self.consumers: dict[QueueSubscription, None] = {}
        self._ready: deque[QueueSubscription] = deque()
        # These refused a message for its size or key, and may take a smaller or earlier one.
        self._passed_over: dict[QueueSubscription, None] = {}
        self._smaller_than = self._earlier_than = 0

    def source_closed(self, source: Task) -> None:
        """Break the reference cycle with the source, so that both are freed at once."""
        if self.source is source:
            self.source = _NoSource()

    def add(self, consumer: QueueSubscription) -> None:
        self.consumers[consumer] = None
        self.unpark(consumer)

    def remove(self, consumer: QueueSubscription) -> None:
        del self.consumers[consumer]
        self._passed_over.pop(consumer, None)
        if self in consumer.parked:
            del consumer.parked[self]
        else:
            self._ready.remove(consumer)

    def unpark(self, consumer: QueueSubscription) -> None:
        consumer.parked.pop(self, None)
        if self._ready:
            insort(self._ready, consumer, key=precedence)
        else:
            self._ready.append(consumer)

    def taker(self, lane: Lane, message: Message) -> QueueSubscription | None:
        """The consumer that should have the message at the head of the lane, if any may."""
        if self._passed_over and (
            message.size < self._smaller_than or message.key < self._earlier_than
        ):
            self._ask_again()
        ready, queue = self._ready, lane.queue
        while ready:
            consumer = ready[0]
            refusal = consumer.refusal(message.size, queue)
            if refusal is None and (
                not consumer.group_lanes or queue.groups.in_order(consumer, message)
            ):
                return consumer
            ready.popleft()
            consumer.parked[self] = None
            if refusal is not Refusal.WINDOW:
                consumer.wait_out(refusal, queue)
                self._note_passed_over(consumer, refusal, message)
        return None

    def _note_passed_over(
        self, consumer: QueueSubscription, refusal: Refusal | None, message: Message
    ) -> None:
        if refusal is None:
            self._earlier_than = max(self._earlier_than, message.key)
        elif refusal is Refusal.BYTE_WINDOW and consumer.window_size:
            room = consumer.window_size - consumer.held_bytes
            self._smaller_than = max(self._smaller_than, room + 1)
        else:
            return
        self._passed_over[consumer] = None

    def _ask_again(self) -> None:
        passed_over, self._passed_over = self._passed_over, {}
        self._smaller_than = self._earlier_than = 0
        for consumer in passed_over:
            if self in consumer.parked:
                self.unpark(consumer)

    def served(self, consumer: QueueSubscription) -> None:
        """It has been given a message, and goes behind the others of its priority."""
        ready = self._ready
        if len(ready) > 1:
            if ready[0] is consumer and ready[-1].priority >= consumer.priority:
                ready.rotate(-1)
            elif self not in consumer.parked:
                ready.remove(consumer)
                insort(ready, consumer, key=precedence)
