"""Message groups: all of a group's messages go to one consumer, in order.

A group binds to the consumer that gets its first message. Shared lanes then skip the group, so a
busy one blocks nobody, and its owner reads it through a lane of its own.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.ports import keys

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.queue.queue import Queue
    from stompbroker.core.delivery.queue_subscription import QueueSubscription


class OwnLane(Lane):
    """One consumer's groups. It follows that consumer's shared lane through the queue."""

    def __init__(self, owner: QueueSubscription, shared: Lane) -> None:
        super().__init__(shared.queue, shared.selector, shared.not_from, leader=shared)
        self.owner = owner
        self.shared = shared
        self.position = shared.position
        self.round_robin.add(owner)
        self.queue.broker.stirred[self] = None

    def wants(self, message: Message) -> bool:
        if message.group is None:
            return False
        return self.queue.groups.lane_for(message) is self and self.selects(message)


@dataclass(slots=True)
class Binding:
    lane: OwnLane
    # Of the group's messages that shared lanes have skipped: the last one, and the first that
    # its owner does not select. They tell how far back those lanes must go when it is released.
    last_skipped: int = keys.START
    first_unselected: int = keys.LAST


class Groups:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._limit = self._forget_at = queue.broker.settings.limits.max_groups
        self.bindings: dict[str, Binding] = {}  # least recently delivered first
        self.lanes: dict[QueueSubscription, OwnLane] = {}

    def owner(self, message: Message) -> QueueSubscription | None:
        binding = self.bindings.get(message.group or "")
        return binding.lane.owner if binding else None

    def lane_for(self, message: Message) -> OwnLane | None:
        """The only lane that may have this message, if its group is bound.

        Whoever asks is about to skip the message in the shared lanes, so that is noted.
        """
        binding = self.bindings.get(message.group or "")
        if binding is None:
            return None
        binding.last_skipped = max(binding.last_skipped, message.key)
        if not binding.lane.selects(message):
            binding.first_unselected = min(binding.first_unselected, message.key)
        return binding.lane

    def in_order(self, consumer: QueueSubscription, message: Message) -> bool:
        """A consumer with two lanes still gets the queue's order."""
        if (own := self.lanes.get(consumer)) is None:
            return True
        for lane in (own, own.shared):
            if lane.earliest < message.key:
                lane.hold_up(consumer, message.key)
                return False
        return True

    def delivered(self, message: Message, consumer: QueueSubscription, lane: Lane) -> None:
        group = message.group
        assert group is not None
        if message.headers.get("JMSXGroupSeq", "").startswith("-"):
            if group in self.bindings:
                self._release([group])
        elif group in self.bindings:
            self.bindings[group] = self.bindings.pop(group)
        else:
            if len(self.bindings) >= self._forget_at:
                self._forget_idle()
            self._bind(group, consumer, lane)

    def leave(self, consumer: QueueSubscription) -> None:
        if (own := self.lanes.get(consumer)) is not None:
            self._release(group for group, bound in self.bindings.items() if bound.lane is own)
            del self.lanes[consumer]
            own.round_robin.remove(consumer)
            own.close()

    def _bind(self, group: str, consumer: QueueSubscription, shared: Lane) -> None:
        own = self.lanes.get(consumer)
        if own is None:
            own = self.lanes[consumer] = OwnLane(consumer, shared)
        self.bindings[group] = Binding(own)
        own.rewind(shared.position)
        self._reroute(self._queue.lanes.values(), {group})

    def _release(self, groups: Iterable[str]) -> None:
        released = {group: self.bindings.pop(group) for group in list(groups)}
        back_to = keys.END
        for binding in released.values():
            if binding.last_skipped > binding.lane.position:
                back_to = min(back_to, binding.lane.position)
            back_to = min(back_to, binding.first_unselected - 1)
        for lane in self._queue.lanes.values():
            lane.rewind(back_to)
        self._reroute({binding.lane: None for binding in released.values()}, set(released))

    def _reroute(self, lanes: Iterable[Lane], groups: set[str]) -> None:
        moved: dict[Message, None] = {}
        for lane in lanes:
            for message in [message for message in lane.buffer if message.group in groups]:
                lane.drop(message)
                moved[message] = None
        for message in moved:
            self._queue.route(message)

    def _forget_idle(self) -> None:
        """Release a tenth of the limit, oldest first, of groups with nothing in hand."""
        busy = {
            message.group
            for message in self._queue.backlog.resident.values()
            if message.holder is not None or message.lanes
        }
        batch = self._limit // 10 + 1
        self._release(islice((group for group in self.bindings if group not in busy), batch))
        # If too few were idle, looking again at once would find no more.
        self._forget_at = max(self._limit, len(self.bindings) + batch)
