"""Who consumes from a queue: its subscriptions and pools, and the lanes that they read it by."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING

from stompbroker.core.delivery.queue.lane import FrontPage, Lane
from stompbroker.core.delivery.queue.pool import MergedLane, Pool
from stompbroker.core.delivery.selector_index import SelectorIndex
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.ports import keys
from stompbroker.selector import Selector

if TYPE_CHECKING:
    from stompbroker.core.delivery.queue.queue import Queue
    from stompbroker.core.delivery.queue_subscription import QueueSubscription

# A selector's text, the connection for noLocal, and the pool of a wildcard.
LaneKey = tuple[str | None, str | None, Pool | None]

_MEMBERS = attrgetter("consumers")


class Consumers:
    """Consumers that want the same messages share a lane, which exists while any of them does."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self.lanes: dict[LaneKey, Lane] = {}
        self.index: SelectorIndex[Lane] = SelectorIndex()
        self.plain_lane: Lane | None = None  # the only lane, if it takes every message
        self.merged_lanes: list[MergedLane] = []
        self.front: FrontPage | None = None  # only with `selector_scan = page`
        self.exclusive: QueueSubscription | None = None  # the one that alone is served
        self.last_starved: Selector | None = None  # of a lane that closed without any match
        self._exclusives: dict[QueueSubscription, None] = {}  # all that ask for it, oldest first
        # For each pool, how many consumers had already left it when it joined this queue.
        self._pools: dict[Pool, int] = {}
        self._named = 0  # consumers that name the queue, and so are in no pool
        self._subscribed = 0

    def __iter__(self) -> Iterator[QueueSubscription]:
        for lane in self.lanes.values():
            yield from lane.round_robin.consumers

    @property
    def count(self) -> int:
        return self._named + sum(map(len, map(_MEMBERS, self._pools)))

    @property
    def subscribed(self) -> int:
        """How many consumers the queue has ever had."""
        return self._subscribed + sum(pool.subscribed - left for pool, left in self._pools.items())

    @property
    def unfiltered_lane(self) -> Lane | None:
        lanes = (self.lanes.get((None, None, pool)) for pool in (None, *self._pools))
        return next(filter(None, lanes), None)

    def all_lanes(self) -> list[Lane]:
        return [*self.lanes.values(), *self._queue.groups.lanes.values()]

    # Joining and leaving

    def add(self, consumer: QueueSubscription) -> Lane:
        selector, not_from = consumer.selector, consumer.not_from
        lane = self.lanes.get((selector.text if selector else None, not_from, None))
        if lane is None:
            self._add_lane(lane := Lane(self._queue, selector, not_from), None)
        lane.round_robin.add(consumer)
        lane.agenda.schedule(lane)
        self._named += 1
        self._subscribed += 1
        self._add_exclusive(consumer if consumer.options.exclusive else None)
        return lane

    def remove(self, consumer: QueueSubscription, lane: Lane) -> None:
        consumer.forget(self._queue)
        lane.round_robin.remove(consumer)
        self._named -= 1
        if not lane.round_robin.consumers:
            self._remove_lane(lane, None)
        self._remove_exclusive(consumer)

    def add_pool(self, pool: Pool, lane: Lane) -> None:
        self._pools[pool] = pool.subscribed - len(pool.consumers)
        self._add_lane(lane, pool)
        if isinstance(lane, MergedLane):
            self.merged_lanes.append(lane)
        self._add_exclusive(pool.exclusive)

    def remove_pool(self, pool: Pool, lane: Lane) -> None:
        self._subscribed += pool.subscribed - self._pools.pop(pool)
        self._remove_lane(lane, pool)
        if isinstance(lane, MergedLane):
            self.merged_lanes.remove(lane)
        self._remove_exclusive(pool.exclusive)

    # Lanes

    def _add_lane(self, lane: Lane, pool: Pool | None) -> None:
        self.lanes[lane.selector.text if lane.selector else None, lane.not_from, pool] = lane
        self.index.add(lane, lane.selector)
        lane.leader = self.front
        self._follow_selector_scan()
        if not self._queue.ready and self.front is None:
            lane.position = keys.END
        else:
            lane.agenda.schedule(lane)

    def _remove_lane(self, lane: Lane, pool: Pool | None) -> None:
        del self.lanes[lane.selector.text if lane.selector else None, lane.not_from, pool]
        self.index.remove(lane)
        if lane.selector is not None and not lane.ever_matched and self._queue.ready:
            self.last_starved = lane.selector
        lane.close()
        self._follow_selector_scan()

    def _follow_selector_scan(self) -> None:
        """Bring `plain_lane` and `front` up to date with the lanes and the policy."""
        lanes = list(islice(self.lanes.values(), 2))
        plain = len(lanes) == 1 and lanes[0].selector is None and lanes[0].not_from is None
        self.plain_lane = lanes[0] if plain and self._queue.policy.selector_scan == "all" else None
        front = self.front
        if (front is not None) == (bool(self.lanes) and self._queue.policy.selector_scan == "page"):
            return
        if front is not None:
            front.close()
        self.front = FrontPage(self._queue) if front is None else None
        for lane in self.lanes.values():
            lane.leader = self.front
            lane.rewind(keys.START)
        for lane in filter(None, (self.front, *self.lanes.values())):
            lane.agenda.schedule(lane)

    # Exclusive consumers

    def _add_exclusive(self, consumer: QueueSubscription | None) -> None:
        if consumer is not None:
            self._exclusives[consumer] = None
            if self.exclusive is None:
                self._choose_exclusive()

    def _remove_exclusive(self, consumer: QueueSubscription | None) -> None:
        if consumer is not None and consumer in self._exclusives:
            del self._exclusives[consumer]
            if consumer is self.exclusive:
                self._choose_exclusive()

    def _choose_exclusive(self) -> None:
        staying = (consumer for consumer in self._exclusives if not consumer.closed)
        self.exclusive = max(staying, key=lambda consumer: consumer.priority, default=None)
        if self.exclusive is not None:
            # Messages would otherwise stay with consumers that may no longer take anything.
            isolating = [isolation.consumer for isolation in self._queue.isolations.values()]
            for other in [*isolating, *self._queue.groups.lanes]:
                if other is not self.exclusive:
                    other.forget(self._queue)
        self._queue.update_restrictions()
        self.wake()

    # Changes to the queue

    def wake(self) -> None:
        """Something about the queue that made its consumers refuse may have changed."""
        for lane in self.all_lanes():
            if isinstance(lane.round_robin, Pool):
                lane.agenda.schedule(lane)
            else:
                for consumer in lane.round_robin.consumers:
                    consumer.wake()

    def reconfigure(self) -> None:
        """The queue delivers nothing until every consumer has its new limits."""
        self._follow_selector_scan()
        if (front := self.front) is not None:  # It has no consumer to wake it for a new page_size.
            front.shed(self._queue.policy.page_size)
            front.agenda.schedule(front)
        self._queue.suspend_dispatch()
        self._queue.context.agenda.run_or_spawn(self._configure_each(self._queue), self._named)

    def _configure_each(self, queue: Queue) -> Steps:
        """A pool's members have limits for each queue, which they read from it as they go."""
        named = [lane for (_, _, pool), lane in self.lanes.items() if pool is None]
        try:
            for consumer in [each for lane in named for each in lane.round_robin.consumers]:
                consumer.configure()
                consumer.wake()
                yield None
        finally:
            queue.resume_dispatch()
        self.wake()

    def refer_to(self, tombstone: Queue) -> None:
        self._queue = tombstone
