"""A topic copies each message to its subscribers, and to the queues that it feeds."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, cast

from stompbroker.config import Policy
from stompbroker.core.delivery import history
from stompbroker.core.delivery.destination import Destination, Reader, Services
from stompbroker.core.delivery.selector_index import SelectorIndex
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.engine.context import Context
from stompbroker.core.headers.address import Address
from stompbroker.core.headers.routing_keys import split_topic
from stompbroker.core.ports.store import TRANSIENT
from stompbroker.selector import Selector

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.queue.queue import Queue
    from stompbroker.core.delivery.topic_subscription import TopicSubscription


class Topic(Destination):
    def __init__(self, context: Context, services: Services, name: Address, policy: Policy) -> None:
        super().__init__(context, services, str(name), name, policy)
        self.subscribers: SelectorIndex[TopicSubscription] = SelectorIndex()
        self.feeds: SelectorIndex[Feed] = SelectorIndex()
        self._exchange = None if name.temporary else split_topic(name.name)[0]
        self.dropped = 0  # copies that slow subscribers lost
        self.last_block = b""  # the latest message's headers, for finding a mistyped selector
        # Consumer queues that were deleted, each with the test of whether a wildcard wants it back.
        self.deleted_queues: dict[str, Callable[[], bool]] = {}
        # The message whose fan-out was interrupted, and who has yet to be offered it.
        self._unfinished: tuple[Message, list[TopicSubscription]] | None = None

    @property
    def releasing(self) -> bool:
        return self._unfinished is not None or super().releasing

    def copies_into(self, copies: list[Message], message: Message) -> Steps | None:
        if message.due:
            copies.append(message.copy(self.services.schedule_for(self), {}, message.due))
        elif self.feeds or self.deleted_queues:
            return self._copy_to_feeds(copies, message)
        else:
            if not self.readers and not self.retains and self._exchange is not None:
                self.context.count_unrouted(self._exchange)
            message.durability = TRANSIENT  # what plain subscribers get needs no room in the store
            copies.append(message)
        return None

    def _copy_to_feeds(self, copies: list[Message], message: Message) -> Steps:
        while self.deleted_queues:
            name, wanted_back = self.deleted_queues.popitem()
            if wanted_back():
                self.services.queue_named(name)
        for feed in list(self.feeds.candidates(message)):
            if feed.selects(message):
                copies.append(feed.copy(message))
            yield None
        message.durability = TRANSIENT
        copies.append(message)

    def accept(self, message: Message) -> None:
        message.key = next(self.context.sequence)
        if self.policy.ttl and not message.expires:
            message.expire_after(self.policy.ttl)
        if self.retains:
            history.published(message)
            self.services.published.append(message)
        if not self.pending:
            self.context.agenda.schedule(self)
        self.pending.append(message)

    def _release(self) -> bool:
        context, pending = self.context, self.pending
        committed, wall = context.journal.committed, context.clock.wall()
        while self._unfinished is not None or (pending and pending[0].ticket <= committed):
            waits = self._unfinished is None and pending[0].stored
            if not (self._first_in_archive() if waits else self)._release_one(wall):
                return False
            if pending and context.agenda.out_of_time():
                return False
        return True

    def _first_in_archive(self) -> Topic:
        """Archived messages go out in the archive's order, whatever their topics.

        Otherwise a subscriber of several topics could not resume after the last one that it saw.
        """
        published = self.services.published
        while published[0].fate is not None or published[0].destination.gone:
            published.popleft()
        return cast(Topic, published[0].destination)

    def _release_one(self, wall: float) -> bool:
        if self._unfinished is not None:
            (message, rest), self._unfinished = self._unfinished, None
            if not self._fan_out(message, rest):
                return False
        else:
            message = self.pending.popleft()
            message.sender = None
            self.enqueued += 1
            self.last_block = message.block
            if message.expires and message.expired(wall):
                self.expired += 1
            elif not self._fan_out(message, self.subscribers.candidates(message)):
                return False
        if message.stored:
            self.services.published.popleft()
        return True

    def withdraw_sends(self) -> list[Message]:
        withdrawn, published = super().withdraw_sends(), self.services.published
        for message in withdrawn:
            message.fate = "dropped"
        while published and published[-1].fate is not None:
            published.pop()
        return withdrawn

    def _fan_out(self, message: Message, subscribers: Collection[TopicSubscription]) -> bool:
        agenda, now = self.context.agenda, self.context.clock.monotonic()
        many = len(subscribers) > agenda.few
        waiting: Iterator[TopicSubscription] = iter(subscribers)
        for subscriber in waiting:
            subscriber.offer(message, now)
            if (many or subscriber.filtered) and agenda.out_of_time() and (rest := list(waiting)):
                self._unfinished = message, rest
                return False
        return True


class Feed(Reader):
    """Leads topics into a queue, which gets one copy however many of its addresses match."""

    def __init__(
        self,
        queue: Queue,
        addresses: tuple[Address, ...],
        selector: Selector | None = None,
        not_from_client_id: str | None = None,
        virtual_topic: Address | None = None,
    ) -> None:
        self.virtual_topic = virtual_topic
        self.queue = queue
        self.addresses = addresses
        self.joined = {}
        self.selector = selector
        self._not_from_client_id = not_from_client_id

    def join(self, destination: Destination) -> None:
        cast(Topic, destination).feeds.add(self, self.selector)

    def leave(self, destination: Destination) -> None:
        cast(Topic, destination).feeds.remove(self)

    def selects(self, message: Message) -> bool:
        if self._not_from_client_id is not None:
            owner = self.queue.services.peer_with_client_id(self._not_from_client_id)
            local = [owner] if owner else [consumer.connection for consumer in self.queue.consumers]
            if any(message.sent_by(peer.id) for peer in local):
                return False
        return self.selector is None or message.matches(self.selector)

    def copy(self, message: Message) -> Message:
        if self.virtual_topic is None or message.destination.name != self.virtual_topic:
            copy = message.copy(self.queue, {})
            if self.queue.temporary:
                copy.durability = TRANSIENT
            return copy
        origin = message.destination.label
        return message.copy(
            self.queue, {"destination": self.queue.label, "original-destination": origin}
        )
