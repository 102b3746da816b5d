"""`memory_limit`, which all buffers share."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stompbroker.core.broker import Broker
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.topic_subscription import TopicSubscription

# Relief frees this share beyond the excess, so that it comes in batches.
MARGIN = 0.05
PLACE_IN_BACKLOG = 8


class Memory:
    """Past the limit, queues spill, then lanes shed, then lagging topic subscribers lose.

    Messages in flight stay: they are bounded by their consumers' windows.
    """

    def __init__(self, broker: Broker, limit: int) -> None:
        self._broker = broker
        self.limit = limit
        self.used = 0
        self.spilling = 0  # of `used`, on its way to the store
        self.lagging = 0  # of `used`, in topic subscribers' backlogs
        self._laggards: dict[TopicSubscription, None] = {}
        self._tolerated = limit

    @property
    def exhausted(self) -> bool:
        return self.used - self.spilling > self.limit

    def add_laggard(self, subscriber: TopicSubscription, message: Message) -> None:
        self._laggards[subscriber] = None
        message.laggards += 1
        size = PLACE_IN_BACKLOG + (message.footprint if message.laggards == 1 else 0)
        self.used += size
        self.lagging += size

    def remove_laggard(self, subscriber: TopicSubscription, message: Message) -> None:
        if not subscriber.backlog:
            del self._laggards[subscriber]
        message.laggards -= 1
        size = PLACE_IN_BACKLOG + (0 if message.laggards else message.footprint)
        self.used -= size
        self.lagging -= size

    def relieve(self) -> None:
        kept = self.used - self.spilling
        if kept <= self.limit:
            self._tolerated = self.limit
        elif kept > self._tolerated:
            self._free()
            # What is left cannot be freed now, and looking again at every turn would be futile.
            left = self.used - self.spilling
            self._tolerated = left + int(self.limit * MARGIN) if self.exhausted else self.limit

    def try_again(self) -> None:
        self._tolerated = self.limit

    def _excess(self) -> int:
        return self.used - self.spilling - int(self.limit * (1 - MARGIN))

    def _free(self) -> None:
        queues = [q for q in self._broker.directory.queues.values() if q.backlog.resident]
        queues.sort(key=lambda queue: len(queue.backlog.resident), reverse=True)
        for queue in queues:
            if self._excess() > 0:
                queue.backlog.spill(self._excess())
        lanes = [lane for queue in queues for lane in (queue.front, *queue.all_lanes()) if lane]
        while self._excess() > 0 and (lanes := [lane for lane in lanes if len(lane.buffer) > 1]):
            for lane in lanes:
                lane.give_way()
        # Subscribers keep up to half of the memory whatever else wants it: only they lose by it.
        most = max((subscriber.lag for subscriber in self._laggards), default=0)
        while most and self._excess() > 0 and self.lagging > self.limit // 2:
            most = most * 7 // 8
            for subscriber in list(self._laggards):
                subscriber.limit_lag(most, "memory_limit")
