"""The subscriptions that share a wildcard, and so one lane in each queue that it matches.

A worker that joins or leaves therefore costs the same over 10,000 queues as over one.
"""

from __future__ import annotations

from collections.abc import Hashable
from heapq import heapify, heappop, heappush
from itertools import count
from typing import TYPE_CHECKING, cast

from stompbroker.core.delivery.destination import Destination, Reader
from stompbroker.core.delivery.queue.dispatch import dispatch
from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.delivery.queue.round_robin import RoundRobin
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.headers.address import Address
from stompbroker.core.ports.keys import SEQUENCE_MASK

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.queue.queue import Queue
    from stompbroker.core.delivery.queue_subscription import QueueSubscription


def pool_key(consumer: QueueSubscription, wildcard: Address) -> Hashable:
    """Subscriptions with equal keys want the same messages. An exclusive one shares with none."""
    user, selector = consumer.connection.user, consumer.selector
    alone = consumer if consumer.options.exclusive else None
    return wildcard, selector and selector.text, consumer.not_from, user and user.name, alone


class Pool(RoundRobin, Reader):
    """Its queues are served in rotation, so a deep one starves no other."""

    def __init__(self, founder: QueueSubscription, wildcard: Address) -> None:
        super().__init__(self)
        self.key = pool_key(founder, wildcard)
        self.addresses = (wildcard,)
        self.joined = {}
        self.joining: Steps | None = None  # while it is being joined to the queues that exist
        self.lanes: dict[Queue, Lane] = {}
        self.selector = founder.selector
        self.not_from = founder.not_from
        self.exclusive = founder if founder.options.exclusive else None
        self.subscribed = 0  # consumers ever added
        self._agenda = founder.context.agenda
        self._peer = founder.connection  # all members have its rights
        self._waiting: dict[Lane, None] = {}  # these have a message, and all consumers are full
        self._stalled: dict[Lane, None] = {}  # these were refused for a reason of their own

    def may_read(self, name: Address) -> bool:
        return self._peer.may_read(name)

    def add(self, consumer: QueueSubscription) -> None:
        super().add(consumer)
        self.subscribed += 1
        self._peer = consumer.connection
        consumer.pools.append(self)

    def remove(self, consumer: QueueSubscription) -> None:
        super().remove(consumer)
        consumer.pools.remove(self)
        if self._peer is consumer.connection and self.consumers:
            self._peer = next(iter(self.consumers)).connection

    def join(self, destination: Destination) -> None:
        queue = cast("Queue", destination)
        self.lanes[queue] = lane = self._make_lane(queue)
        queue.consumers.add_pool(self, lane)

    def _make_lane(self, queue: Queue) -> Lane:
        return Lane(queue, self.selector, self.not_from, self)

    def leave(self, destination: Destination) -> None:
        queue = cast("Queue", destination)
        for consumer in self.consumers:
            consumer.forget(queue)
        lane = self.lanes.pop(queue)
        queue.consumers.remove_pool(self, lane)
        self._waiting.pop(lane, None)
        self._stalled.pop(lane, None)

    def taker(self, lane: Lane, message: Message) -> QueueSubscription | None:
        """A consumer is parked only if it is full, since it may still take from other queues."""
        ready, queue, place = self._ready, lane.queue, 0
        if queue.restricted and self._shut_out_of(queue):
            return None
        while place < len(ready):
            consumer = ready[place]
            refusal = consumer.refusal(message.size, queue)
            if refusal is None and (
                not consumer.group_lanes or queue.groups.in_order(consumer, message)
            ):
                return consumer
            if refusal is not None and (general := consumer.refusal(message.size)) is not None:
                del ready[place]
                consumer.parked[self] = None
                consumer.wait_out(general)
            else:
                place += 1
                consumer.wait_out(refusal, queue)
        self._refused(lane, stalled=place > 0)
        return None

    def _shut_out_of(self, queue: Queue) -> bool:
        """The queue serves its lanes again when this changes."""
        return queue.paused or queue.consumers.exclusive not in (None, self.exclusive)

    def _refused(self, lane: Lane, stalled: bool) -> None:
        (self._stalled if stalled else self._waiting)[lane] = None

    def retry_stalled(self) -> None:
        """One of its consumers has woken."""
        if self._stalled:
            self._waiting.update(self._stalled)
            self._stalled.clear()
        if self._waiting and self._ready:
            self._agenda.schedule(self)

    def serve(self) -> None:
        while self._waiting and self._ready:
            lane = next(iter(self._waiting))
            del self._waiting[lane]
            lane.serve()
            if self._waiting and self._ready and self._agenda.out_of_time():
                self._agenda.resume_later(self)
                return


class MergingPool(Pool):
    """For a virtual topic's consumer queues: it delivers from them all in the order first sent."""

    def __init__(self, founder: QueueSubscription, wildcard: Address) -> None:
        super().__init__(founder, wildcard)
        self._heads: dict[Lane, int] = {}
        self._heap: list[tuple[int, int, Lane]] = []  # also has entries that `_heads` outdates
        self._entries = count()

    def _make_lane(self, queue: Queue) -> Lane:
        return MergedLane(queue, self)

    def join(self, destination: Destination) -> None:
        super().join(destination)
        self.note(self.lanes[cast("Queue", destination)])

    def leave(self, destination: Destination) -> None:
        self._heads.pop(self.lanes[cast("Queue", destination)], None)
        super().leave(destination)
        self._agenda.schedule(self)

    def _head(self, lane: Lane) -> int | None:
        """The sequence number of its next message, or 0 if it must read to know that."""
        queue = lane.queue
        if lane.closed or lane in self._stalled or (queue.restricted and self._shut_out_of(queue)):
            return None
        if lane.buffer:
            return lane.buffer[0].key & SEQUENCE_MASK
        if lane.paging or queue.dispatch_suspensions:
            return 0
        return queue.pending[0].key & SEQUENCE_MASK if queue.pending else None

    def note(self, lane: Lane) -> None:
        """Must be called as soon as a lane's next message becomes an earlier one."""
        head = self._head(lane)
        if head is None:
            self._heads.pop(lane, None)
        elif head != self._heads.get(lane):
            self._heads[lane] = head
            heappush(self._heap, (head, next(self._entries), lane))
            if len(self._heap) > 2 * len(self._heads) + 100:
                self._heap = [(at, next(self._entries), each) for each, at in self._heads.items()]
                heapify(self._heap)

    def _first(self) -> Lane | None:
        while self._heap:
            head, _, lane = self._heap[0]
            if self._heads.get(lane) != head:
                heappop(self._heap)
            elif self._head(lane) != head:
                self.note(lane)
            else:
                return lane
        return None

    def taker(self, lane: Lane, message: Message) -> QueueSubscription | None:
        self._stalled.pop(lane, None)
        self.note(lane)
        return super().taker(lane, message) if self._first() is lane else None

    def _refused(self, lane: Lane, stalled: bool) -> None:
        if stalled:
            self._stalled[lane] = None

    def retry_stalled(self) -> None:
        stalled, self._stalled = self._stalled, {}
        for lane in stalled:
            self.note(lane)
        self._agenda.schedule(self)

    def serve(self) -> None:
        while self._ready and (lane := self._first()) is not None and lane.buffer:
            in_time = dispatch(lane)
            if in_time and self._first() is lane:
                return  # it waits for something, and is served when that comes
            if self._agenda.out_of_time() or not in_time:
                self._agenda.resume_later(self)
                return


class MergedLane(Lane):
    def __init__(self, queue: Queue, pool: MergingPool) -> None:
        super().__init__(queue, pool.selector, pool.not_from, pool)
        self.pool = pool

    def insert(self, message: Message) -> None:
        super().insert(message)
        self.pool.note(self)

    def rewind(self, position: int) -> None:
        super().rewind(position)
        self.pool.note(self)

    def serve(self) -> None:
        super().serve()
        self.pool.note(self)
        self.agenda.schedule(self.pool)
