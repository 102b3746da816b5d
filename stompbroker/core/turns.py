"""Whose turn it is, among the subscriptions of one lane."""

from __future__ import annotations

from bisect import insort
from collections import deque
from typing import TYPE_CHECKING

from stompbroker.core.window import Refusal

if TYPE_CHECKING:
    from stompbroker.core.consumer import Consumer
    from stompbroker.core.lane import Lane
    from stompbroker.core.message import Message


def precedence(consumer: Consumer) -> tuple[int, int]:
    """Highest priority first; among equals, the one served longest ago."""
    return -consumer.priority, consumer.turn


class Turns:
    """A consumer that refuses a message is parked until it wakes, so full ones cost nothing."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self.consumers: dict[Consumer, None] = {}
        self._ready: deque[Consumer] = deque()
        # Parked for the sake of one message, so worth asking again about the next.
        self._passed_over: list[Consumer] = []

    def add(self, consumer: Consumer) -> None:
        self.consumers[consumer] = None
        self.unpark(consumer)

    def remove(self, consumer: Consumer) -> None:
        del self.consumers[consumer]
        if self._lane in consumer.parked:
            del consumer.parked[self._lane]
        else:
            self._ready.remove(consumer)

    def unpark(self, consumer: Consumer) -> None:
        consumer.parked.pop(self._lane, None)
        if self._ready:
            insort(self._ready, consumer, key=precedence)
        else:
            self._ready.append(consumer)

    def taker(self, message: Message) -> Consumer | None:
        """The consumer that should have the message at the head of the lane, if any may."""
        lane, ready = self._lane, self._ready
        queue = lane.queue
        if self._passed_over:
            passed_over, self._passed_over = self._passed_over, []
            for consumer in passed_over:
                if lane in consumer.parked:
                    self.unpark(consumer)
        while ready:
            consumer = ready[0]
            refusal = consumer.refusal(message.size, queue)
            if refusal is None and queue.groups.in_order(consumer, message):
                return consumer
            ready.popleft()
            consumer.park(lane, refusal)
            if refusal is None or refusal is Refusal.BYTE_WINDOW:
                self._passed_over.append(consumer)
        return None

    def served(self) -> None:
        """The taker has had its turn."""
        ready = self._ready
        if len(ready) > 1:
            if ready[-1].priority >= ready[0].priority:
                ready.rotate(-1)
            else:
                insort(ready, ready.popleft(), key=precedence)
