"""A queue, and the dispatcher. Durable subscriptions and virtual topics are queues too."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from stompbroker.config import Policy
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.message import SMALL_BODY, Message
from stompbroker.core.delivery.queue.backlog import Backlog
from stompbroker.core.delivery.queue.groups import Groups
from stompbroker.core.delivery.queue.lane import FrontPage, Lane
from stompbroker.core.delivery.queue.retries import expire
from stompbroker.core.delivery.queue.round_robin import precedence
from stompbroker.core.delivery.selector_index import SelectorIndex
from stompbroker.core.headers.address import Address
from stompbroker.core.ports import keys
from stompbroker.core.ports.store import QueueRecord

if TYPE_CHECKING:
    from stompbroker.core.broker import Broker
    from stompbroker.core.delivery.queue_subscription import QueueSubscription
    from stompbroker.core.delivery.topic import Feed

# Memory has no header index. Once selectors have searched it this many times over, its messages
# go to the store, which builds one.
SEARCHES_BEFORE_SPILL = 8
FEWEST_TO_SPILL = 1000


class Queue(Destination):
    __slots__ = (
        "backlog",
        "depth",
        "exclusive",
        "groups",
        "in_flight",
        "paused",
    )  # as in Subscription
    spills = True

    def __init__(
        self, broker: Broker, record: QueueRecord, name: Address | None, policy: Policy
    ) -> None:
        super().__init__(broker, record.address, name, policy)
        self.record = record
        self.id = record.id
        self.paused = record.paused
        self.max_length = policy.max_length
        self.feed: Feed | None = None
        self.backlog = Backlog(self)
        self.groups = Groups(self)
        self.consumers: dict[QueueSubscription, Lane] = {}
        self.exclusive: QueueSubscription | None = None
        self.lanes: dict[tuple[str | None, str | None], Lane] = {}
        self.front: FrontPage | None = None
        self._index: SelectorIndex[Lane] = SelectorIndex()
        self._searched = 0
        self.depth = 0  # ready or in flight
        self.in_flight = 0
        self.delayed = 0
        self.acknowledged = 0
        self.dead_lettered = 0
        self.subscribed = 0  # consumers ever added

    @property
    def ready(self) -> int:
        return self.depth - self.in_flight

    @property
    def length(self) -> int:
        return self.depth + self.delayed + len(self.pending)

    @property
    def idle(self) -> bool:
        # A fed queue collects for a consumer that may be away for long.
        return super().idle and self.feed is None and not self.paused

    @property
    def holds_dead_letters(self) -> bool:
        return self.record.dead_letters or self.address == f"/queue/{self.policy.dead_letter_queue}"

    def save(self, record: QueueRecord) -> None:
        self.record = record
        if not self.temporary:
            self.broker.journal.save_queue(record)

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        self.save(replace(self.record, paused=paused))
        self._wake_consumers()

    # Messages in

    def accept(self, message: Message) -> None:
        broker = self.broker
        if message.due:
            rank = keys.DELAYED
        elif self.policy.prioritized:
            rank = keys.RANKS[int(message.headers["priority"])]
        else:
            rank = keys.DEFAULT_RANK
        message.key = rank + next(broker.sequence)
        if message.durability or message.due or message.body is None:
            broker.journal.insert(message, self.id)
        self.pending.append(message)
        broker.arrivals[self] = None

    def _release(self, messages: list[Message]) -> None:
        for message in messages:
            if message.due:
                self.delayed += 1
                self.broker.timekeeper.watch_due(message)
            else:
                self.depth += 1
                self.enqueued += 1
                self._place(message)

    def _place(self, message: Message) -> None:
        self.backlog.keep(message)
        if message.expires:
            self.broker.timekeeper.watch_expiry(message)
        if self.front is not None:
            self.front.offer(message)
        self.route(message)

    def route(self, message: Message) -> None:
        """Offer a waiting, resident message to the lanes that could want it."""
        if message.group is not None and (own := self.groups.lane_for(message)) is not None:
            own.offer(message)
        elif self.lanes:
            for lane in self._index.candidates(message):
                lane.offer(message)
        if not message.lanes:
            self.backlog.trim(message)

    def give_back(self, message: Message) -> None:
        """Return a message in flight to its place. It is matched afresh, as a redelivery."""
        if not self.gone:
            self.in_flight -= 1
            self.backlog.forget(message)
            self._redeliver(message)

    def restore(self, message: Message) -> None:
        """Undo the removal of a message whose transaction could not be committed."""
        if not self.gone:
            self.broker.journal.cancel_delete(message.key)
            self.depth += 1
            self._redeliver(message)

    def _redeliver(self, message: Message) -> None:
        message.holder = None
        message.mark_redelivered()
        if message.stored:
            self.broker.journal.amend(message)
        self._place(message)

    # Messages out

    def dispatch(self, lane: Lane) -> None:
        """Deliver from the head of a lane until it is empty or nobody may take more."""
        now = self.broker.clock.wall()
        buffer = lane.buffer
        while buffer:
            source, message = lane, buffer[0]
            consumer = lane.round_robin.taker(message)
            if consumer is None:
                return
            if len(message.lanes) > 1:
                source, message, consumer = self._contest(lane, message, consumer)
            if message.expires and message.expired(now):
                if not expire(message):
                    self._unlist(message)  # the sweep comes back to it
                    self.backlog.trim(message)
            elif message.body is None:
                source.load_bodies(then_serve=lane)
                return
            else:
                self._hand_over(message, source, consumer, now)

    def _contest(
        self, lane: Lane, message: Message, consumer: QueueSubscription
    ) -> tuple[Lane, Message, QueueSubscription]:
        """Consumers take turns across lanes too. If the winner has an earlier message, that goes.

        Each round moves to an earlier message, so this ends.
        """
        while True:
            for rival in message.lanes:
                taker = rival.round_robin.taker(rival.buffer[0])
                if taker is not None and precedence(taker) < precedence(consumer):
                    lane, consumer = rival, taker
            if lane.buffer[0] is message:
                return lane, message, consumer
            message = lane.buffer[0]

    def _hand_over(
        self, message: Message, lane: Lane, consumer: QueueSubscription, now: float
    ) -> None:
        self._unlist(message)
        lane.round_robin.served()
        lane.delivered += 1
        message.holder = consumer
        self.in_flight += 1
        consumer.deliver(message, now)
        if message.group is not None:
            self.groups.delivered(message, consumer, lane)
        if not consumer.acknowledges:
            self.acknowledged += 1
            self.remove(message)
        elif message.size > SMALL_BODY:
            self.backlog.trim(message)

    def _unlist(self, message: Message) -> None:
        stirred = self.broker.stirred
        for lane in message.lanes:
            lane.buffer.remove(message)
            stirred[lane] = None
        message.lanes.clear()

    def remove(self, message: Message) -> None:
        """Take a message out for good, whether it is waiting, delayed or in flight."""
        if self.gone:
            return
        if message.holder is not None:
            message.holder = None
            self.in_flight -= 1
        elif message.lanes:
            self._unlist(message)
        if message.due:
            self.delayed -= 1
        else:
            self.depth -= 1
        self.backlog.forget(message)
        if message.stored:
            self.broker.journal.delete(message.key, self.id, message.durability)

    # Consumers and their lanes

    def add_consumer(self, consumer: QueueSubscription) -> None:
        selector, not_from = consumer.selector, consumer.not_from
        if self.front is None and self.policy.selector_scan == "page":
            self.front = FrontPage(self)
            self.broker.stirred[self.front] = None
        key = selector.text if selector else None, not_from
        lane = self.lanes.get(key)
        if lane is None:
            lane = self.lanes[key] = Lane(self, selector, not_from, leader=self.front)
            self._index.add(lane, selector)
        self.consumers[consumer] = lane
        self.subscribed += 1
        lane.round_robin.add(consumer)
        self.broker.stirred[lane] = None
        if consumer.options.exclusive and self.exclusive is None:
            self._choose_exclusive()

    def remove_consumer(self, consumer: QueueSubscription) -> None:
        self.groups.leave(consumer)
        lane = self.consumers.pop(consumer)
        lane.round_robin.remove(consumer)
        if not lane.round_robin.consumers:
            del self.lanes[lane.selector.text if lane.selector else None, lane.not_from]
            self._index.remove(lane)
            lane.close()
        if self.front is not None and not self.lanes:
            self.front.close()
            self.front = None
        if consumer is self.exclusive:
            self._choose_exclusive()

    def _choose_exclusive(self) -> None:
        candidates = (consumer for consumer in self.consumers if consumer.options.exclusive)
        self.exclusive = max(candidates, key=lambda consumer: consumer.priority, default=None)
        # Groups would otherwise stay with consumers that may no longer take anything.
        for owner in list(self.groups.lanes):
            if self.exclusive not in (None, owner):
                self.groups.leave(owner)
        self._wake_consumers()

    def _wake_consumers(self) -> None:
        for consumer in [self.exclusive] if self.exclusive else self.consumers:
            consumer.wake()

    def all_lanes(self) -> list[Lane]:
        return [*self.lanes.values(), *self.groups.lanes.values()]

    def searched(self, passed: int) -> None:
        """A selector that the store could narrow has passed this many messages in memory."""
        self._searched += passed
        unstored = len(self.backlog.unstored.messages)
        if self._searched >= SEARCHES_BEFORE_SPILL * unstored:
            self._searched = 0
            if unstored >= FEWEST_TO_SPILL:
                self.backlog.spill(self.broker.memory.limit)
