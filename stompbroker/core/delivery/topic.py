"""A topic copies each message to its subscribers, and to the queues that it feeds."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from stompbroker.config import Policy
from stompbroker.core.delivery.destination import Destination, Reader
from stompbroker.core.delivery.selector_index import SelectorIndex
from stompbroker.core.headers.address import Address
from stompbroker.core.ports.store import TRANSIENT
from stompbroker.selector import Selector

if TYPE_CHECKING:
    from stompbroker.core.broker import Broker
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.queue.queue import Queue
    from stompbroker.core.delivery.topic_subscription import TopicSubscription


class Topic(Destination):
    def __init__(self, broker: Broker, name: Address, policy: Policy) -> None:
        super().__init__(broker, str(name), name, policy)
        self.subscribers: SelectorIndex[TopicSubscription] = SelectorIndex()
        self.feeds: SelectorIndex[Feed] = SelectorIndex()
        self.dropped = 0  # copies that slow subscribers lost

    def copies(self, message: Message) -> list[Message]:
        if message.due:
            return [message.copy(self.broker.directory.schedule_for(self), {}, message.due)]
        feeds = self.feeds.candidates(message)
        copies = [feed.copy(message) for feed in feeds if feed.selects(message)]
        message.durability = TRANSIENT  # what plain subscribers get is never stored
        return [*copies, message]

    def accept(self, message: Message) -> None:
        message.key = next(self.broker.sequence)
        self.pending.append(message)
        self.broker.arrivals[self] = None

    def _release(self, messages: list[Message]) -> None:
        now = self.broker.clock.wall()
        self.enqueued += len(messages)
        for message in messages:
            if message.expired(now):
                self.expired += 1
                continue
            for subscriber in self.subscribers.candidates(message):
                subscriber.offer(message, now)


class Feed(Reader):
    """Leads topics into a durable subscription's queue, or a virtual topic's consumer queue."""

    def __init__(
        self,
        queue: Queue,
        addresses: tuple[Address, ...],
        selector: Selector | None = None,
        not_from_client_id: str | None = None,
    ) -> None:
        self.queue = queue
        self.addresses = addresses
        self.destinations = {}
        self.selector = selector
        self._not_from_client_id = not_from_client_id

    def join(self, destination: Destination) -> None:
        cast(Topic, destination).feeds.add(self, self.selector)

    def leave(self, destination: Destination) -> None:
        cast(Topic, destination).feeds.remove(self)

    def selects(self, message: Message) -> bool:
        if self._not_from_client_id is not None:
            owner = self.queue.broker.client_ids.get(self._not_from_client_id)
            local = [owner] if owner else [consumer.connection for consumer in self.queue.consumers]
            if any(message.sent_by(client.id) for client in local):
                return False
        return self.selector is None or message.matches(self.selector)

    def copy(self, message: Message) -> Message:
        if self.queue.name is None:
            return message.copy(self.queue, {})
        origin = message.destination.label
        return message.copy(
            self.queue, {"destination": self.queue.label, "original-destination": origin}
        )
