"""A lane pages through a queue for the subscriptions that share a selector.

Invariant: every waiting message at or before a lane's position that the lane wants is in its
buffer, in key order. A lane whose position is END has caught up, and is offered new messages
directly; any other reads on from its position. So no message can hide behind another's page.
"""

from __future__ import annotations

from bisect import insort
from collections import deque
from operator import attrgetter
from typing import TYPE_CHECKING

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.dispatch import dispatch
from stompbroker.core.delivery.queue.round_robin import RoundRobin
from stompbroker.core.ports import keys
from stompbroker.selector import Selector

if TYPE_CHECKING:
    from stompbroker.core.delivery.queue.queue import Queue
    from stompbroker.core.delivery.queue_subscription import QueueSubscription

BODIES_AT_ONCE = 4 * 1024 * 1024
# A lane that ran out of time is about to deliver more, so shedding to a page would waste reads.
PAGES_WHILE_INTERRUPTED = 10

_KEY = attrgetter("key")


class Lane:
    isolates = False  # whether it delivers a suspect message alone

    def __init__(
        self,
        queue: Queue,
        selector: Selector | None = None,
        not_from: str | None = None,
        round_robin: RoundRobin | None = None,
    ) -> None:
        self.queue = queue
        self.agenda = queue.context.agenda
        self.selector = selector
        self.not_from = not_from  # for noLocal: the connection whose messages it hides
        self.round_robin = round_robin or RoundRobin(self)
        self.leader: Lane | None = None  # a lane that this one does not read ahead of
        self.position = keys.START
        self.buffer: deque[Message] = deque()
        self.group_lanes: dict[Lane, None] = {}  # those of its consumers, which it feeds
        self.ever_matched = False
        self.delivered = 0
        self.delivered_aside = 0  # on its behalf, by isolations and closed group lanes
        self.closed = False
        self.serving = False  # then it need not be scheduled to see that its buffer has shrunk
        self.read_length = queue.policy.page_size  # grows while it finds little
        self._delivered_before_read = 0
        self._gave_way = False
        self._followers: dict[Lane, None] = {}  # lanes that wait for this one to read on
        self._waiting_consumers: dict[
            QueueSubscription, int
        ] = {}  # with the key that each must not take
        self._awaiting_bodies: dict[Lane, None] = {}

    @property
    def shared(self) -> Lane:
        """The lane that reads the queue for this one's consumers."""
        return self

    def selects(self, message: Message) -> bool:
        if self.not_from is not None and message.sent_by(self.not_from):
            return False
        return self.selector is None or message.matches(self.selector)

    def may_deliver(self, grouped: Message) -> bool:
        """Its group may have been bound or held back since it entered the buffer."""
        return self.queue.groups.place(grouped)[0]

    # Where it is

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
        """Reading starts at half a page, so that the next half comes while this one goes."""
        if self.buffer and (self._gave_way or self.queue.context.memory.exhausted):
            return False
        return len(self.buffer) <= self.queue.policy.page_size // 2

    @property
    def capacity(self) -> int:
        """How far a read may fill its buffer.

        When memory is short that is twice what it has delivered since its last read. So a lane
        that is being drained keeps its page, and those that stand still keep one message.
        """
        page_size = self.queue.policy.page_size
        if not self.queue.context.memory.exhausted:
            return page_size
        return max(1, min(page_size, 2 * (self.delivered - self._delivered_before_read)))

    def note_read(self) -> None:
        self._gave_way, self._delivered_before_read = False, self.delivered
        self.agenda.schedule(self)

    def advance_to(self, position: int) -> None:
        self.position = max(self.position, position)
        self.note_read()
        if self._followers:
            for follower in self._followers:
                self.agenda.schedule(follower)
            self._followers.clear()

    # The buffer

    def offer(self, message: Message) -> None:
        """Take a waiting, resident message, if it is selected and the lane will not read it."""
        if message.key <= self.position and self.selects(message):
            self.insert(message)

    def insert(self, message: Message) -> None:
        buffer = self.buffer
        if buffer and buffer[-1].key > message.key:
            insort(buffer, message, key=_KEY)
        else:
            buffer.append(message)
        message.lanes.append(self)
        self.ever_matched = True
        self.agenda.schedule(self)

    def append(self, message: Message) -> None:
        """Take a message that was just read, and comes after all that the buffer has."""
        backlog = self.queue.backlog
        if message.key not in backlog.resident:
            backlog.keep(message)
        self.buffer.append(message)
        message.lanes.append(self)
        self.ever_matched = True

    def rewind(self, position: int) -> None:
        """Move back, letting go of what lies beyond. A read that is under way becomes void."""
        if position < self.position:
            self.position = position
            self._drop_beyond(position)
            for lane in self.group_lanes:
                lane.rewind(position)

    def _drop_beyond(self, position: int) -> None:
        buffer = self.buffer
        while buffer and buffer[-1].key > position:
            message = buffer.pop()
            message.lanes.remove(self)
            self.queue.backlog.trim(message)
        self.agenda.schedule(self)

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
        self.round_robin.source_closed(self)
        if self.leader is not None:
            self.leader._followers.pop(self, None)
        self._wake_waiting(keys.LAST)

    # Serving

    def serve(self) -> None:
        """Deliver what can be delivered, keep at most a page, and read on if there is room."""
        if self.closed:
            return
        if self.buffer:
            self.serving = True
            in_time = dispatch(self)
            self.serving = False
            if in_time and self.buffer:
                self.shed(self.queue.policy.page_size)
            self.agenda.unschedule(self)  # its own deliveries have scheduled it
            if not in_time:
                self.shed(self.queue.policy.page_size * PAGES_WHILE_INTERRUPTED)
                self.agenda.resume_later(self)
        if self.position < keys.END:
            self._catch_up()
        if self._waiting_consumers:
            self._wake_waiting(self.earliest)

    def _catch_up(self) -> None:
        if self.position < self.ceiling:
            if self.has_room():
                self.queue.pager.read_for(self)
        elif self.leader is not None:
            self.leader._followers[self] = None

    def wake_when_past(self, consumer: QueueSubscription, key: int) -> None:
        """Wake the consumer once this lane has nothing for it before `key`."""
        self._waiting_consumers[consumer] = min(key, self._waiting_consumers.get(consumer, key))

    def _wake_waiting(self, earliest: int) -> None:
        for consumer in [each for each, key in self._waiting_consumers.items() if key <= earliest]:
            del self._waiting_consumers[consumer]
            consumer.wake()

    def load_bodies(self, then_serve: Lane) -> None:
        """Fetch the bodies at the head of the buffer, now that someone would take the first."""
        loading = bool(self._awaiting_bodies)
        self._awaiting_bodies.update({self: None, then_serve: None})
        if loading:
            return
        budget = BODIES_AT_ONCE // (16 if self.queue.context.memory.exhausted else 1)
        missing: list[Message] = []
        for message in self.buffer:
            if message.body is None:
                budget -= message.size
                if missing and budget < 0:
                    break
                missing.append(message)
        self.queue.backlog.load_bodies(missing, self._loaded)

    def _loaded(self) -> None:
        for lane in self._awaiting_bodies:
            self.agenda.schedule(lane)
        self._awaiting_bodies.clear()


class FrontPage(Lane):
    """With `selector_scan = page`: the queue's first page, which no lane may look beyond."""

    def has_room(self) -> bool:
        if self.buffer and (self._gave_way or self.queue.context.memory.exhausted):
            return False
        return len(self.buffer) < self.queue.policy.page_size

    def may_deliver(self, grouped: Message) -> bool:
        """It has no consumers, and keeps every message whatever its group."""
        return True

    def offer(self, message: Message) -> None:
        super().offer(message)
        self.shed(self.queue.policy.page_size)

    def rewind(self, position: int) -> None:
        super().rewind(position)
        for lane in self.queue.consumers.lanes.values():
            lane.rewind(position)
