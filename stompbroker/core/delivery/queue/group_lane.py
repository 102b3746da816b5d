"""The lane of one consumer's message groups.

It never reads through the queue. The consumer's shared lane does, and hands it what belongs to
these groups. Of what does not fit in its buffer it keeps only the keys, and fetches those later.
So the backlog is read once however many consumers own groups.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Mapping
from typing import TYPE_CHECKING

from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.ports import keys

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.queue_subscription import QueueSubscription

KEY_BYTES = 8


class GroupLane(Lane):
    """Each of its messages up to the shared lane's position is in `buffer` or, later, `noted`."""

    def __init__(self, owner: QueueSubscription, shared: Lane) -> None:
        super().__init__(shared.queue, shared.selector, shared.not_from)
        self.owner = owner
        self.groups: dict[str, None] = {}
        self.noted = array("q")  # in order; some may have gone since
        self._shared = shared
        self._counted = 0
        self.round_robin.add(owner)
        shared.group_lanes[self] = None

    @property
    def shared(self) -> Lane:
        return self._shared

    def may_deliver(self, grouped: Message) -> bool:
        return self.queue.groups.place(grouped)[1] is self

    @property
    def buffered_upto(self) -> int:
        """Its buffer has all of its messages up to this key."""
        return self.noted[0] - 1 if self.noted else self._shared.position

    @property
    def earliest(self) -> int:
        if self.buffer:
            return self.buffer[0].key
        return self.noted[0] if self.noted else keys.LAST

    @property
    def paging(self) -> bool:
        return bool(self.noted)

    def offer(self, message: Message) -> None:
        key, noted = message.key, self.noted
        if key > self._shared.position:
            return
        if not noted or key < noted[0]:
            self.insert(message)
            return
        place = bisect_left(noted, key)
        if place == len(noted) or noted[place] != key:
            noted.insert(place, key)
            self._count_keys()

    def take_read(self, message: Message) -> bool:
        """Take a message that the shared lane has just read. False if only its key was kept."""
        self.agenda.schedule(self)
        if self.noted or len(self.buffer) >= self.capacity:
            self.noted.append(message.key)
            return False
        self.append(message)
        return True

    def note(self, skipped: Iterable[int]) -> None:
        """These keys were held back, and are now its own to deliver."""
        if wanted := {key for key in skipped if key <= self._shared.position}:
            first = min(wanted)
            wanted.update(message.key for message in self.buffer if message.key >= first)
            self._drop_beyond(first - 1)
            start, end = bisect_left(self.noted, first), bisect_right(self.noted, max(wanted))
            self.noted[start:end] = array("q", sorted(wanted.union(self.noted[start:end])))
            self._count_keys()

    def take_fetched(self, asked: Container[int], found: Mapping[int, Message], upto: int) -> None:
        done, capacity, set_aside = 0, self.capacity, self.queue.set_aside
        for key in self.noted:
            if key not in asked or key > upto or len(self.buffer) >= capacity:
                break
            done += 1
            message = found.get(key)
            waiting = message is not None and message.holder is None and key not in set_aside
            if message and waiting and self not in message.lanes and self.may_deliver(message):
                self.append(message)
            if self.selector is not None and self.agenda.far_out_of_time():
                break
        del self.noted[:done]
        self.note_read()

    def rewind(self, position: int) -> None:
        if self.noted or (self.buffer and self.buffer[-1].key > position):
            del self.noted[bisect_right(self.noted, position) :]
            self._drop_beyond(position)

    def shed(self, keep: int) -> None:
        if len(self.buffer) > keep:
            shed = array("q", [message.key for message in self.buffer][keep:])
            self._drop_beyond(shed[0] - 1)
            self.noted[:0] = shed

    def close(self) -> None:
        super().close()
        self._count_keys()
        self.round_robin.remove(self.owner)
        del self._shared.group_lanes[self]
        self._shared.delivered_aside += self.delivered

    def _catch_up(self) -> None:
        self._count_keys()
        if self.noted and self.has_room():
            self.queue.pager.fetch_for(self)

    def _count_keys(self) -> None:
        size = KEY_BYTES * len(self.noted)
        self.queue.context.memory.used += size - self._counted
        self._counted = size
