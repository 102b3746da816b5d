"""A subscription to queues. One window covers all of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from stompbroker.config import Policy
from stompbroker.core.delivery.queue import retries
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.headers.flow import Refusal
from stompbroker.core.headers.subscribe import Options

if TYPE_CHECKING:
    from stompbroker.core.connection.connection import Connection
    from stompbroker.core.delivery.destination import Destination
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.queue.lane import Lane
    from stompbroker.core.delivery.queue.queue import Queue

QUEUE_PREFETCH = 1000
DURABLE_PREFETCH = 100


class QueueSubscription(Subscription):
    def __init__(
        self, client: Connection, options: Options, policy: Policy, durable: bool = False
    ) -> None:
        super().__init__(client, options, policy, DURABLE_PREFETCH if durable else QUEUE_PREFETCH)
        self.parked: dict[Lane, None] = {}  # the lanes that have something that it refused
        self.durable = durable
        if durable:
            # Its queue has only what its selector let in.
            self.addresses, self.selector, self.not_from = (), None, None

    @property
    def queues(self) -> list[Queue]:
        return cast("list[Queue]", list(self.destinations))

    def join(self, destination: Destination) -> None:
        cast("Queue", destination).add_consumer(self)

    def leave(self, destination: Destination) -> None:
        cast("Queue", destination).remove_consumer(self)

    def lanes(self) -> Iterator[Lane]:
        for queue in self.queues:
            yield queue.consumers[self]
            if self in queue.groups.lanes:
                yield queue.groups.lanes[self]

    def park(self, lane: Lane, refusal: Refusal | None) -> None:
        self.parked[lane] = None
        self.wait_out(refusal)

    def wake(self) -> None:
        if not self.parked:
            return
        if len(self.parked) > 1:
            self.broker.stirred[self] = None
        else:
            (lane,) = self.parked
            lane.round_robin.unpark(self)
            self.broker.stirred[lane] = None

    def serve(self) -> None:
        """Go to its lanes in turn while it has room. One that it parks on again goes last."""
        for _ in range(len(self.parked)):
            refusal = self.refusal()
            if refusal is not None or not self.parked:
                self.wait_out(refusal)
                return
            lane = next(iter(self.parked))
            lane.round_robin.unpark(self)
            lane.serve()

    def upcoming(self) -> Iterator[Refusal | None]:
        for lane in self.lanes():
            if lane.buffer or lane.paging:
                yield self.refusal(lane.buffer[0].size if lane.buffer else 0, lane.queue)

    def settle(self, message: Message) -> None:
        self.acknowledged += 1
        queue = message.queue
        queue.acknowledged += 1
        queue.remove(message)

    def reject(self, message: Message, requeue: bool) -> Message | None:
        self.rejected += 1
        return retries.reject(message, requeue)

    def give_back(self, messages: list[Message]) -> None:
        for message in messages:
            message.queue.give_back(message)

    def restore(self, message: Message) -> None:
        message.queue.restore(message)

    def charge_crash(self) -> None:
        """Its connection was lost while it worked on the oldest message that it holds."""
        token, (message, _, _) = next(iter(self.held.items()))
        if retries.charge_crash(message):
            del self.held[token]
