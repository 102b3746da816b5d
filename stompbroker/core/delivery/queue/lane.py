"""A lane pages through a queue for the subscriptions that share a selector.

Invariant: every waiting message at or before a lane's position that the lane wants is in its
buffer, in key order. A lane whose position is END has caught up, and is offered new messages
directly; any other reads on from its position. So no message can hide behind another's page.
"""

from __future__ import annotations

from bisect import insort
from collections import deque
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING

from stompbroker.core.delivery.message import SMALL_BODY, Message
from stompbroker.core.delivery.queue.round_robin import RoundRobin
from stompbroker.core.ports import keys
from stompbroker.selector import Selector

if TYPE_CHECKING:
    from stompbroker.core.broker import Stirrable
    from stompbroker.core.delivery.queue.queue import Queue
    from stompbroker.core.delivery.queue_subscription import QueueSubscription

# While a lane finds little, its reads grow to this many messages, and leave the bodies out.
LONGEST_STRIDE = 2000
BODIES_AT_ONCE = 4 * 1024 * 1024

_KEY = attrgetter("key")


class Lane:
    def __init__(
        self,
        queue: Queue,
        selector: Selector | None = None,
        not_from: str | None = None,
        leader: Lane | None = None,
    ) -> None:
        self.queue = queue
        self.selector = selector
        self.not_from = not_from  # for noLocal: the connection whose messages it hides
        self.leader = leader  # a lane that this one does not read ahead of
        self.position = keys.START
        self.buffer: deque[Message] = deque()
        self.round_robin = RoundRobin(self)
        self.ever_matched = False
        self.delivered = 0
        self.closed = False
        self._page_size = self._stride = queue.policy.page_size
        # Reading starts at half a page, so that the next half comes while this one goes.
        self._read_at = self._page_size // 2
        self._reading = False
        self._gave_way = False
        self._followers: dict[Stirrable, None] = {}  # lanes that wait for this one to read on
        self._holding_up: dict[
            QueueSubscription, int
        ] = {}  # each with the key that it must not take yet
        self._awaiting_bodies: dict[Stirrable, None] = {}

    def selects(self, message: Message) -> bool:
        if self.not_from is not None and message.sent_by(self.not_from):
            return False
        return self.selector is None or message.matches(self.selector)

    def wants(self, message: Message) -> bool:
        """A message whose group has an owner is for that owner's own lane."""
        if message.group is not None and self.queue.groups.lane_for(message) is not None:
            return False
        return self.selects(message)

    @property
    def ceiling(self) -> int:
        return keys.END if self.leader is None else self.leader.position

    @property
    def earliest(self) -> int:
        """No message that this lane has yet to deliver comes before this key."""
        return self.buffer[0].key if self.buffer else self.position + 1

    @property
    def paging(self) -> bool:
        """Whether reading could still find it something."""
        if self.position < self.ceiling:
            return True
        return self.leader is not None and self.leader.paging and self.leader.has_room()

    def has_room(self) -> bool:
        if self.buffer and (self._gave_way or self.queue.broker.memory.exhausted):
            return False
        return len(self.buffer) <= self._read_at

    def offer(self, message: Message) -> None:
        """Take a waiting, resident message, if it is wanted and the lane will not read it."""
        if message.key > self.position or not self.wants(message):
            return
        buffer = self.buffer
        if buffer and buffer[-1].key > message.key:
            insort(buffer, message, key=_KEY)
        else:
            buffer.append(message)
        message.lanes.append(self)
        self.ever_matched = True
        self.queue.broker.stirred[self] = None

    def drop(self, message: Message) -> None:
        self.buffer.remove(message)
        message.lanes.remove(self)
        self.queue.broker.stirred[self] = None

    def rewind(self, position: int) -> None:
        """Move back, letting go of what lies beyond. A read that is under way becomes void."""
        if position >= self.position:
            return
        self.position = position
        buffer = self.buffer
        while buffer and buffer[-1].key > position:
            message = buffer.pop()
            message.lanes.remove(self)
            self.queue.backlog.trim(message)
        self.queue.broker.stirred[self] = None

    def shed(self, keep: int) -> None:
        if len(self.buffer) > keep:
            self.rewind(self.buffer[keep].key - 1)

    def give_way(self) -> None:
        """Free memory, and read no more until empty: it would only read the same again."""
        self.shed(max(1, len(self.buffer) // 2))
        self._gave_way = True

    def close(self) -> None:
        self.rewind(keys.START)
        self.closed = True
        if self.leader is not None:
            self.leader._followers.pop(self, None)
        self._let_pass(keys.LAST)

    def hold_up(self, consumer: QueueSubscription, key: int) -> None:
        """Wake the consumer once this lane has nothing for it before `key`."""
        self._holding_up[consumer] = min(key, self._holding_up.get(consumer, key))

    def _let_pass(self, earliest: int) -> None:
        for consumer in [each for each, key in self._holding_up.items() if key <= earliest]:
            del self._holding_up[consumer]
            consumer.wake()

    def serve(self) -> None:
        """Deliver what can be delivered, keep at most a page, and read on if there is room."""
        if self.closed:
            return
        if self.buffer:
            self.queue.dispatch(self)
            if self.buffer:
                self.shed(self._page_size)
            self.queue.broker.stirred.pop(self, None)  # by its own deliveries
        if self.position < keys.END:
            self._catch_up()
        if self._holding_up:
            self._let_pass(self.earliest)

    def _catch_up(self) -> None:
        if self.position < self.ceiling and not self._reading and self.has_room():
            self._read()
        if self.leader is not None and self.ceiling <= self.position < keys.END:
            self.leader._followers[self] = None

    def _read(self) -> None:
        if not self.queue.ready:
            self._advance_to(self.ceiling)
            return
        self._reading, self._gave_way = True, False
        self.queue.backlog.read(
            self.position,
            self.ceiling,
            self._stride,
            partial(self._take_page, self.position),
            self.selector.terms if self.selector else (),
            SMALL_BODY if self._stride == self._page_size else 0,
        )

    def _take_page(self, after: int, messages: list[Message], reached: int) -> None:
        self._reading = False
        self.queue.broker.stirred[self] = None
        if self.closed or self.position != after:
            return
        reached = min(reached, self.ceiling)
        buffer, backlog, memory = self.buffer, self.queue.backlog, self.queue.broker.memory
        had, full = len(buffer), False
        for message in messages:
            if message.key > reached:
                break
            if message.holder is not None or not self.wants(message):
                continue
            if full := len(buffer) >= self._page_size or bool(buffer and memory.exhausted):
                reached = message.key - 1
                break
            if message.key not in backlog.resident:
                backlog.keep(message)
            buffer.append(message)
            message.lanes.append(self)
            self.ever_matched = True
        sparse = not full and 4 * (len(buffer) - had) < len(messages)
        longer = max(self._page_size, min(2 * self._stride, LONGEST_STRIDE))
        self._stride = longer if sparse else self._page_size
        if sparse and self.selector is not None and self.selector.terms:
            self.queue.searched(sum(not message.stored for message in messages))
        self._advance_to(max(after, reached))

    def _advance_to(self, position: int) -> None:
        self.position = position
        self.queue.broker.stirred.update(self._followers)
        self._followers.clear()

    def load_bodies(self, then_serve: Lane) -> None:
        """Fetch the bodies at the head of the buffer, now that someone would take the first."""
        loading = bool(self._awaiting_bodies)
        self._awaiting_bodies.update({self: None, then_serve: None})
        if loading:
            return
        budget = 0 if self.queue.broker.memory.exhausted else BODIES_AT_ONCE
        missing: list[Message] = []
        for message in self.buffer:
            if message.body is None:
                budget -= message.size
                if missing and budget < 0:
                    break
                missing.append(message)
        self.queue.backlog.load_bodies(missing, self._loaded)

    def _loaded(self) -> None:
        self.queue.broker.stirred.update(self._awaiting_bodies)
        self._awaiting_bodies.clear()


class FrontPage(Lane):
    """With `selector_scan = page`: the queue's first page, which no lane may look beyond."""

    def __init__(self, queue: Queue) -> None:
        super().__init__(queue)
        self._read_at = self._page_size - 1

    def wants(self, message: Message) -> bool:
        return True

    def offer(self, message: Message) -> None:
        super().offer(message)
        self.shed(self._page_size)

    def rewind(self, position: int) -> None:
        super().rewind(position)
        for lane in self.queue.all_lanes():
            lane.rewind(position)
