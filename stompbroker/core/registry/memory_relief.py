"""Frees memory past `memory_limit`, by the ways that lose no message first."""

from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.topic_subscription import TopicSubscription
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.engine.context import Context
from stompbroker.core.registry.directory import Directory

# Relief frees this share beyond the excess, so that it comes in batches.
MARGIN = 0.05


class MemoryRelief:
    def __init__(self, context: Context, directory: Directory) -> None:
        self._context = context
        self._memory = context.memory
        self._directory = directory
        self._tolerated = 0  # beyond the limit, because it could not be freed
        self._running = False

    def check(self) -> None:
        """Called at the end of every turn."""
        memory = self._memory
        if (
            memory.used <= memory.limit
            or (over := memory.used - memory.spilling - memory.limit) <= 0
        ):
            self._tolerated = 0
        elif over > self._tolerated and not self._running:
            self._running = True
            self._context.agenda.spawn(self._relieve())

    def try_again(self) -> None:
        self._tolerated = 0

    def _relieve(self) -> Steps:
        memory = self._memory
        try:
            queues = [queue for queue in self._directory.queues.values() if queue.backlog.resident]
            queues.sort(key=lambda queue: len(queue.backlog.resident), reverse=True)
            for queue in queues:
                yield from queue.backlog.spill(self._over_limit)
            yield from self._drop_bodies_in_flight(queues)
            yield from self._shed_lanes(queues)
            yield from self._cut_backlogs()
        finally:
            self._running = False
        # What is left cannot be freed now, and looking again at every turn would be futile.
        over = memory.used - memory.spilling - memory.limit
        self._tolerated = over + int(memory.limit * MARGIN) if over > 0 else 0

    def _over_limit(self) -> bool:
        memory = self._memory
        return memory.used - memory.spilling > memory.limit * (1 - MARGIN)

    def _waiting_over_share(self) -> bool:
        memory = self._memory
        waiting = memory.used - memory.spilling - memory.in_flight
        return self._over_limit() and waiting > memory.limit * (0.5 - MARGIN)

    def _drop_bodies_in_flight(self, queues: list[Queue]) -> Steps:
        for queue in queues:
            if not self._over_limit():
                return
            if queue.in_flight:
                resident = queue.backlog.resident
                for message in [each for each in resident.values() if each.holder and each.body]:
                    if resident.get(message.key) is message:
                        queue.backlog.trim(message)
                    yield None

    def _shed_lanes(self, queues: list[Queue]) -> Steps:
        lanes: list[Lane] = []
        for queue in queues:
            lanes += filter(None, (queue.consumers.front, *queue.consumers.all_lanes()))
            yield None
        while lanes := [lane for lane in lanes if len(lane.buffer) > 1]:
            if not self._waiting_over_share():
                return
            for lane in lanes:
                lane.give_way()
                yield None

    def _cut_backlogs(self) -> Steps:
        """This drops messages, so it waits until topic backlogs hold over half of the limit."""
        memory = self._memory
        if memory.lagging <= memory.limit // 2:
            return
        lagging: dict[TopicSubscription, None] = {}
        for topic in list(self._directory.topics.values()):
            lagging.update((each, None) for each in topic.subscribers if each.backlog)
            yield None
        most = max((subscriber.lag for subscriber in lagging), default=0)
        while most and self._over_limit() and memory.lagging > memory.limit // 2:
            most = most * 7 // 8
            for subscriber in lagging:
                subscriber.limit_lag(most, "memory_limit")
                yield None
