"""Message groups: all of a group's messages go to one consumer, in order.

A group binds to the consumer that gets its first message. Shared lanes then skip the group, so a
busy one blocks nobody, and its owner gets it through a lane of its own. While one of a group's
messages waits for a retry, those after it are held back from every lane.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

from stompbroker.core.delivery.queue.group_lane import GroupLane
from stompbroker.core.ports import keys

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.queue.lane import Lane
    from stompbroker.core.delivery.queue.queue import Queue
    from stompbroker.core.delivery.queue_subscription import QueueSubscription

RETRIES_AT_ONCE = 500
# After `max_groups` is lowered, this many more groups are forgotten at a time.
EXCESS_AT_ONCE = 1000


@dataclass(slots=True)
class Binding:
    lane: GroupLane
    # Of the group's messages that shared lanes have skipped: the last one, and the first that
    # its owner does not select. They tell how far back those lanes must go when it is unbound.
    last_skipped: int = keys.START
    first_unselected: int = keys.LAST


@dataclass(slots=True)
class Hold:
    after: int = keys.LAST  # the group's messages beyond this key wait
    places: dict[int, int] = field(default_factory=dict)  # what they wait for: key -> its place
    skipped: set[int] = field(default_factory=set)


class Groups:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._forget_at = 0
        self.bindings: dict[str, Binding] = {}  # least recently delivered first
        self.lanes: dict[QueueSubscription, GroupLane] = {}
        self.holds: dict[str, Hold] = {}

    def owner(self, message: Message) -> QueueSubscription | None:
        binding = self.bindings.get(message.group or "")
        return binding.lane.owner if binding else None

    def is_held_back(self, message: Message) -> bool:
        hold = self.holds.get(message.group or "")
        return hold is not None and message.key > hold.after

    def place(self, message: Message) -> tuple[bool, GroupLane | None]:
        """Whether shared lanes may have this message, and if not, the one lane that may.

        Whoever asks is about to skip the message in the other lanes, so that is noted.
        """
        group, key = message.group or "", message.key
        if self.holds and (hold := self.holds.get(group)) is not None and key > hold.after:
            hold.skipped.add(key)
            return False, None
        binding = self.bindings.get(group)
        if binding is None:
            return True, None
        if key > binding.last_skipped:
            binding.last_skipped = key
        if binding.lane.selects(message):
            return False, binding.lane
        binding.first_unselected = min(binding.first_unselected, key)
        return False, None

    def in_order(self, consumer: QueueSubscription, message: Message) -> bool:
        """A consumer with two lanes still gets the queue's order."""
        if (own := self.lanes.get(consumer)) is None:
            return True
        for lane in (own, own.shared):
            if lane.earliest < message.key:
                lane.wake_when_past(consumer, message.key)
                return False
        return True

    # Binding

    def delivered(self, message: Message, consumer: QueueSubscription, shared: Lane) -> None:
        group = message.group
        assert group is not None
        if b"\nJMSXGroupSeq:-" in message.block:
            if group in self.bindings:
                self._unbind([group])
        elif group in self.bindings:
            self.bindings[group] = self.bindings.pop(group)
        else:
            limit = self._queue.context.settings.limits.max_groups
            if len(self.bindings) >= max(limit, self._forget_at):
                self._forget_idle(limit)
            self._bind(group, consumer, shared)

    def _bind(self, group: str, consumer: QueueSubscription, shared: Lane) -> None:
        """What shared lanes already have of the group moves when it reaches their head."""
        own = self.lanes.get(consumer)
        if own is None:
            own = GroupLane(consumer, shared)
            self.lanes[consumer] = consumer.group_lanes[self._queue] = own
        self.bindings[group] = Binding(own)
        own.groups[group] = None

    def leave(self, consumer: QueueSubscription) -> None:
        if (own := self.lanes.get(consumer)) is not None:
            self._unbind(own.groups)
            del self.lanes[consumer], consumer.group_lanes[self._queue]
            own.close()

    def take_from(self, consumer: QueueSubscription, group: str) -> None:
        """A lease in this group has run out. The owner keeps it only if it holds more of it."""
        binding = self.bindings.get(group)
        if binding is not None and binding.lane.owner is consumer:
            held = (message for message, _, _ in consumer.window if message.holder is consumer)
            if not any(each.group == group and each.queue is self._queue for each in held):
                self._unbind([group])

    def _unbind(self, groups: Iterable[str]) -> None:
        unbound = {group: self.bindings.pop(group) for group in list(groups)}
        back_to = keys.END
        for group, binding in unbound.items():
            del binding.lane.groups[group]
            if binding.last_skipped > binding.lane.buffered_upto:
                back_to = min(back_to, binding.lane.buffered_upto)
            back_to = min(back_to, binding.first_unselected - 1)
        self._rewind(back_to)
        for own in {binding.lane: None for binding in unbound.values()}:
            for message in [each for each in own.buffer if each.group in unbound]:
                # Rerouting the one before it may have rewound this lane, which let go of it.
                if message.key not in self._queue.backlog.resident:
                    self._queue.backlog.keep(message)
                self._queue.reroute(message)

    def _rewind(self, position: int) -> None:
        if position < keys.END:
            for lane in self._queue.consumers.lanes.values():
                lane.rewind(position)

    def _forget_idle(self, limit: int) -> None:
        """Unbind a tenth of the limit: the oldest groups with nothing buffered or in flight."""
        busy = {
            message.group
            for message in self._queue.backlog.resident.values()
            if message.holder is not None or message.lanes
        }
        idle = (
            group
            for group, bound in self.bindings.items()
            if group not in busy and bound.last_skipped <= bound.lane.buffered_upto
        )
        batch = limit // 10 + 1
        excess = min(len(self.bindings) - limit, EXCESS_AT_ONCE)
        self._unbind(islice(idle, batch + excess))
        # If too few were idle, looking again at once would find no more.
        self._forget_at = len(self.bindings) + batch

    # Holding back

    @property
    def waits_for_retries(self) -> bool:
        queue = self._queue
        return queue.policy.group_retry == "wait" and not queue.holds_dead_letters

    def hold_back(self, message: Message) -> None:
        """Until `let_go`, nothing of this message's group that comes after it is delivered."""
        if message.group is not None:
            hold = self.holds.setdefault(message.group, Hold())
            place = hold.places[message.key] = self._queue.place_of(message)
            hold.after = min(hold.after, place)

    def let_go(self, message: Message) -> None:
        group = message.group or ""
        hold = self.holds.get(group)
        if hold is None or hold.places.pop(message.key, None) != hold.after:
            return
        hold.after = min(hold.places.values(), default=keys.LAST)
        if not hold.places:
            del self.holds[group]
        if not (freed := {key for key in hold.skipped if key <= hold.after}):
            return
        hold.skipped -= freed
        if (binding := self.bindings.get(group)) is None:
            self._rewind(min(freed) - 1)
        else:
            binding.last_skipped = max(binding.last_skipped, *freed)
            binding.lane.note(freed)

    def restore_holds(self) -> None:
        """At a start: deliver nothing until the stored retries are known."""
        if self._queue.delayed and self.waits_for_retries:
            self._queue.suspend_dispatch()
            self._take_retries([], keys.GROUP_RETRY)

    def _take_retries(self, retries: list[Message], reached: int) -> None:
        for message in retries:
            self.hold_back(message)
        if reached < keys.LAST:
            backlog = self._queue.backlog
            backlog.read(reached, keys.LAST, RETRIES_AT_ONCE, self._take_retries, max_body=0)
        else:
            self._queue.resume_dispatch()
