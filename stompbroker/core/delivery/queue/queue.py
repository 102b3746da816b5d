"""A queue: the states of its messages. Durables and virtual topics are queues too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Final, Literal

from stompbroker.config import AUTO, Policy
from stompbroker.core.delivery import history
from stompbroker.core.delivery.destination import Destination, Services
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.backlog import Backlog
from stompbroker.core.delivery.queue.bounds import Bounds
from stompbroker.core.delivery.queue.consumers import Consumers
from stompbroker.core.delivery.queue.groups import Groups
from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.delivery.queue.pager import Pager
from stompbroker.core.delivery.queue.side_lanes import Cooldown, Isolation, SideLane
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.engine.context import Context
from stompbroker.core.headers.address import Address
from stompbroker.core.ports import declaration, keys, trailer
from stompbroker.core.ports.store import QueueRecord
from stompbroker.wire import escape

if TYPE_CHECKING:
    from stompbroker.core.delivery.peer import Peer
    from stompbroker.core.delivery.queue_subscription import QueueSubscription
    from stompbroker.core.delivery.subscription import PrefetchCap
    from stompbroker.core.delivery.topic import Feed

# Why a message leaves its place. With "delayed" and "due" a copy of it stays in the same queue.
Reason = Literal[
    "acknowledged",
    "expired",
    "dead-lettered",
    "purged",
    "moved",
    "replaced",
    "dropped",
    "rejected",
    "delayed",
    "due",
]
# A message that comes back from this delivery, or a later one, is going round in a loop.
LOOPING_FROM = 3
# The last byte of the trailer of a message that has a unique key.
_UNIQUE_KEY_END: Final = trailer.MARK_END[0]


class Queue(Destination):
    # Every delivery reads these, and CPython slows down past 30 attributes that are not slots.
    __slots__ = (
        "_returning_keys",
        "acknowledged",
        "backlog",
        "bounds",
        "consumers",
        "context",
        "depth",
        "dispatch_suspensions",
        "due_watchers",
        "enqueued",
        "gone",
        "groups",
        "id",
        "in_flight",
        "isolations",
        "key_watchers",
        "last_looped",
        "looped",
        "pending",
        "policy",
        "restricted",
        "retains",
    )
    spills = True

    def __init__(
        self,
        context: Context,
        services: Services,
        record: QueueRecord,
        name: Address | None,
        policy: Policy,
    ) -> None:
        super().__init__(context, services, record.address, name, policy)
        self.record = record
        self.id = record.id
        if record.kind == "durable":
            # What an operator sends straight here must look to the subscriber like all the rest.
            self.escaped_label = escape(record.topic, "1.2")
        self.paused = record.paused
        self.feed: Feed | None = None
        self.backlog = Backlog(self)
        self.pager = Pager(self)
        self.groups = Groups(self)
        self.consumers = Consumers(self)
        # By key, the waiting messages that are in a side lane and so hidden from all others.
        self.set_aside: dict[int, SideLane] = {}
        self.isolations: dict[Peer, Isolation] = {}
        # Each is told the old and the new key of a message that passes between ready and delayed.
        self.key_watchers: tuple[Callable[[int, int], None], ...] = ()
        # Each is shown a delayed message just before it comes due, and may remove it.
        self.due_watchers: tuple[Callable[[Message], None], ...] = ()
        self.dispatch_suspensions = 0  # nothing is delivered while this is above 0
        self._suspended_lanes: dict[Lane, None] = {}
        self._returning_keys: set[int] = set()  # of pending messages that return to an old place
        self.depth = 0  # ready or in flight
        self.in_flight = 0
        self.delayed = 0
        self.acknowledged = 0
        self.dead_lettered = 0
        self.replaced = 0  # or cancelled, by a unique key
        self.dropped = 0  # by `overflow = drop-oldest`
        self.leases_expired = 0
        self.bounds: Bounds | None = None
        self.looped = 0  # returns and retries of messages that keep coming back
        self.last_looped: tuple[str, int] | None = None  # the id, and how often it was delivered
        self._apply_policy()

    @property
    def ready(self) -> int:
        return self.depth - self.in_flight

    @property
    def length(self) -> int:
        return self.depth + self.delayed + super().length

    @property
    def consumer_count(self) -> int:
        return self.consumers.count

    @property
    def idle(self) -> bool:
        # A fed queue collects for a consumer that may be away for long.
        kept = self.feed or self.paused or self.record.options or self.record.kind == "pattern"
        return super().idle and not kept

    @property
    def holds_dead_letters(self) -> bool:
        return self.record.dead_letters or self.address == f"/queue/{self.policy.dead_letter_queue}"

    # Settings

    def save(self, record: QueueRecord) -> None:
        self.record = record
        if not self.temporary:
            self.context.journal.save_queue(record)

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        self.save(replace(self.record, paused=paused))
        self.update_restrictions()
        self.consumers.wake()

    def set_max_prefetch(self, cap: PrefetchCap) -> None:
        """Override the policy, or with None go back to it. Nothing is recalled."""
        options = {**self.record.options, "max_prefetch": str(cap)}
        if cap is None:
            del options["max_prefetch"]
        self.save(replace(self.record, options=options))
        self.reconfigure(self.policy)

    def reconfigure(self, policy: Policy) -> None:
        super().reconfigure(policy)
        self._apply_policy()
        self.consumers.reconfigure()

    def _apply_policy(self) -> None:
        policy = self.policy
        drops = policy.overflow == "drop-oldest" and policy.max_length is not None
        self.limited = policy.max_bytes is not None or (policy.max_length is not None and not drops)
        if policy.max_bytes is None and not drops:
            self.bounds = None
        elif self.bounds is None:
            self.bounds = Bounds(self)
        else:
            self.bounds.trim_soon()
        self._highest_priority = int(self.record.options.get(declaration.MAX_PRIORITY, 9))
        self.max_prefetch: PrefetchCap = self.policy.max_prefetch
        if (override := self.record.options.get("max_prefetch")) is not None:
            self.max_prefetch = "auto" if override == AUTO else int(override)
        self.update_restrictions()

    def update_restrictions(self) -> None:
        """Most queues have none, and then `Subscription.refusal` need not look at them."""
        limits = self.max_prefetch or self.policy.max_rate or self.policy.lease
        self.restricted = bool(self.paused or self.consumers.exclusive or self.isolations or limits)

    # Messages in

    def shortage(self, count: int, size: int) -> str | None:
        most, most_bytes = self.policy.max_length, self.policy.max_bytes
        refuses = self.policy.overflow == "refuse"
        if refuses and most is not None and count > 0 and self.length + count > most:
            return f"max_length is {most}"
        # Dropping older messages cannot make room for one that is too large by itself.
        present = self.bounds.bytes + self.reserved_bytes if self.bounds and refuses else 0
        if most_bytes is not None and size > 0 and present + size > most_bytes:
            return f"max_bytes is {most_bytes}"
        return None

    def measured(self) -> Steps:
        if self.bounds is not None:
            yield from self.bounds.counted()

    def accept(self, message: Message) -> None:
        """A message that already has a key keeps it: that is a retry within its group."""
        if message.key:
            self._returning_keys.add(message.key)
        elif message.due:
            message.key = keys.DELAYED + next(self.context.sequence)
        elif self.policy.prioritized:
            message.key = self._rank(message) + next(self.context.sequence)
        else:
            message.key = keys.DEFAULT_RANK + next(self.context.sequence)
        if self.policy.ttl and not message.due:
            self._limit_lifetime(message, self.policy.ttl)
        if message.durability or message.due or message.body is None:
            self.store(message)
            self.ticket = message.ticket
        self.pending.append(message)
        if (message.trailer and message.trailer[-1] == _UNIQUE_KEY_END) or self.bounds is not None:
            self._count_in(message)
        if len(self.pending) == 1:
            if message.stored:
                self._wake_after(message.ticket)
            else:
                self.context.agenda.schedule(self)
            for lane in self.consumers.merged_lanes:
                lane.pool.note(lane)

    def _limit_lifetime(self, message: Message, ttl: float) -> None:
        """The settings give a default, but a declaration gives a limit."""
        if not message.expires or declaration.TTL in self.record.options:
            message.expire_after(ttl)

    def _count_in(self, message: Message) -> None:
        if message.trailer:
            self.services.unique_keys.add(message)
        if self.bounds is not None:
            self.bounds.add(message)

    def _count_out(self, message: Message) -> None:
        if message.trailer:
            self.services.unique_keys.discard(message)
        if self.bounds is not None:
            self.bounds.subtract(message)

    def _rank(self, message: Message) -> int:
        if self.policy.prioritized:
            return keys.RANKS[min(int(message.headers["priority"]), self._highest_priority)]
        return keys.DEFAULT_RANK

    def place_of(self, message: Message) -> int:
        """Its key, or for a retry within a group the key that it had and goes back to."""
        if message.key < keys.GROUP_RETRY:
            return message.key
        return self._rank(message) + (message.key & keys.SEQUENCE_MASK)

    def store(self, message: Message) -> None:
        journal = self.context.journal
        journal.insert(message.to_row(self.id), message.body_source)
        message.stored, message.ticket = True, journal.ticket

    def _release(self) -> bool:
        pending, committed = self.pending, self.context.journal.committed
        agenda, in_time, released = self.context.agenda, True, 0
        # With no selector to match, every message goes to the one lane, at little cost.
        plain = self.consumers.plain_lane
        stride = 1 if plain is None else agenda.stride
        while in_time and pending and pending[0].ticket <= committed:
            message = pending.popleft()
            message.sender = None
            if message.due:
                self.delayed += 1
                self.services.watch_due(message)
            else:
                self.depth += 1
                self.enqueued += 1
                self.backlog.keep(message)
                if message.expires:
                    self.services.watch_expiry(message)
                if plain is not None and message.group is None and message.key <= plain.position:
                    plain.insert(message)
                else:
                    self.offer(message)
            if self._returning_keys and message.key in self._returning_keys:
                self._returning_keys.remove(message.key)
                if not message.due:
                    self.groups.let_go(message)
            released += 1
            if not released % stride and pending:
                in_time = not agenda.out_of_time()
        for lane in self.consumers.merged_lanes:
            agenda.schedule(lane)
        if self.bounds is not None:
            self.bounds.trim_soon()
        return in_time

    def has_released(self, key: int) -> bool:
        """A committed row is not yet in the queue if its release was interrupted."""
        if key in self._returning_keys:
            return False
        for message in self.pending:
            if message.key not in self._returning_keys:
                return key & keys.SEQUENCE_MASK < message.key & keys.SEQUENCE_MASK
        return True

    def in_memory(self, key: int) -> Message | None:
        """The one object for this message, if it is resident or pending."""
        if self.has_released(key):
            return self.backlog.resident.get(key)
        return next((message for message in self.pending if message.key == key), None)

    def withdraw_sends(self) -> list[Message]:
        withdrawn = super().withdraw_sends()
        for message in withdrawn:
            self._count_out(message)
            self._leave_pending(message)
        return withdrawn

    def _leave_pending(self, message: Message) -> None:
        if message.key in self._returning_keys:
            self._returning_keys.remove(message.key)
            self.groups.let_go(message)

    def _keep(self, message: Message) -> None:
        self.backlog.keep(message)
        if message.expires:
            self.services.watch_expiry(message)

    def offer(self, message: Message) -> None:
        """Offer a waiting, resident message to the lanes that could want it."""
        consumers = self.consumers
        if consumers.front is not None:
            consumers.front.offer(message)
            if message.key not in self.backlog.resident:
                return  # it is beyond the first page
        free, own = (True, None) if message.group is None else self.groups.place(message)
        if own is not None:
            own.offer(message)
        elif free and consumers.lanes:
            lanes = consumers.index.candidates(message)
            if len(lanes) == 1:
                for lane in lanes:
                    lane.offer(message)
            else:
                self._offer_to_all(message, list(lanes))
        if not message.lanes:
            self.backlog.trim(message)

    def _offer_to_all(self, message: Message, lanes: list[Lane]) -> None:
        """If the selectors take too long, the remaining lanes fall behind and read it later."""
        agenda, waiting = self.context.agenda, iter(lanes)
        for lane in waiting:
            lane.offer(message)
            if agenda.far_out_of_time():
                break
        for lane in waiting:
            lane.rewind(message.key - 1)

    def reroute(self, message: Message) -> None:
        self.take_from_lanes(message)
        self.offer(message)

    def take_from_lanes(self, message: Message) -> None:
        """Take a waiting message out of every lane's buffer."""
        for lane in message.lanes:
            lane.buffer.remove(message)
            lane.agenda.schedule(lane)
        message.lanes.clear()

    # Messages back, and out

    def give_back(self, message: Message, cool_down: bool = False) -> None:
        """Return a message in flight to its place. It is matched afresh, as a redelivery."""
        if message.trailer.endswith(trailer.SUPERSEDED):
            self.remove(message, "replaced")
        elif not self.gone:
            self._leave_flight(message)
            self._redeliver(message, cool_down)

    def undo_settlement(self, message: Message) -> None:
        """Undo the removal of a message whose transaction could not be committed."""
        if self.gone or message.fate is None:
            return
        if message.trailer.endswith(trailer.SUPERSEDED):
            message.fate = "replaced"
            return
        self.context.journal.cancel_delete(message.key)
        message.fate = None
        self.depth += 1
        if self.retains:
            history.returned(message, "withdrawn")
        self._count_in(message)
        self._redeliver(message, cool_down=False)

    def undo_replacement(self, removed: Message) -> None:
        """Undo the removal of a message whose replacement could not be committed."""
        if self.gone:
            return
        # A window may still have the old object, as a delivery whose lease has expired.
        message = Message.from_row(removed.to_row(self.id), self)
        message.stored, message.ticket, removed.fate = removed.stored, removed.ticket, None
        self.context.journal.cancel_delete(message.key)
        self._returning_keys.add(message.key)
        self.pending.append(message)
        self._count_in(message)
        if message.key >= keys.GROUP_RETRY:
            self.groups.hold_back(message)
        self.wake()

    def amend(self, message: Message) -> None:
        """Its headers, its trailer or its count of lost connections has changed."""
        if message.stored:
            headers = message.block + message.trailer
            self.context.journal.amend(message.key, headers, message.crashes)

    def _redeliver(self, message: Message, cool_down: bool) -> None:
        self._note_return(message)
        message.mark_redelivered()
        self.amend(message)
        if message.trailer:
            self.services.unique_keys.add(message)  # Its stand-in there is out of date.
        self._keep(message)
        if self.bounds is not None:
            self.bounds.trim_soon()
        if cool_down:
            Cooldown(message)
        else:
            self.offer(message)

    def _note_return(self, message: Message) -> None:
        if (count := message.delivery_count) >= LOOPING_FROM:
            self.looped += 1
            self.last_looped = message.id, count

    def _leave_flight(self, message: Message) -> None:
        self.backlog.forget(message)
        holder, message.holder = message.holder, None
        self.in_flight -= 1
        if self.isolations and holder and (isolation := self.isolations.get(holder.connection)):
            isolation.left_flight()

    def remove(self, message: Message, reason: Reason, by: str = "") -> None:
        """Take a message out for good, whether it is pending, waiting, delayed or in flight.

        `by` is the operator who does so.
        """
        if self.gone:
            return
        message.fate = reason
        if self.retains and message.durability:
            history.settled(message, reason, by)
        if message.holder is not None:
            self._leave_flight(message)
            self.depth -= 1
        elif reason == "replaced" and not self.has_released(message.key):
            self.pending.remove(message)
            self._leave_pending(message)
            self.wake()
        elif message.due:
            self.delayed -= 1
            self.groups.let_go(message)
        else:
            self.take_from_lanes(message)
            self.backlog.forget(message)
            self.depth -= 1
        if (message.trailer and message.trailer[-1] == _UNIQUE_KEY_END) or self.bounds is not None:
            self._count_out(message)
        if message.stored:
            self.context.journal.delete(message.key, self.id, message.durability)
        if reason == "acknowledged":
            self.acknowledged += 1
        elif reason == "expired":
            self.expired += 1
        elif reason == "dead-lettered":
            self.dead_lettered += 1
        elif reason == "replaced":
            self.replaced += 1
        elif reason == "dropped":
            self.dropped += 1
        elif reason == "delayed":
            self._note_return(message)

    def removed_by_watcher(self, message: Message) -> bool:
        delayed = self.delayed
        for watcher in self.due_watchers:
            watcher(message)
            if self.delayed < delayed:
                return True
        return False

    def note_new_key(self, message: Message, copy: Message) -> None:
        """The accepted copy is the same message as before, in another place of this queue."""
        for watcher in self.key_watchers:
            watcher(message.key, copy.key)

    def isolate(self, message: Message, consumer: QueueSubscription, lane: Lane) -> None:
        Isolation(message, consumer, lane).serve()

    def cool_down(self, message: Message) -> None:
        Cooldown(message)

    def suspend_dispatch(self) -> None:
        self.dispatch_suspensions += 1
        for lane in self.consumers.merged_lanes:
            lane.pool.note(lane)

    def serve_when_resumed(self, lane: Lane) -> None:
        self._suspended_lanes[lane] = None

    def resume_dispatch(self) -> None:
        self.dispatch_suspensions -= 1
        if not self.dispatch_suspensions:
            for lane in (*self._suspended_lanes, *self.consumers.merged_lanes):
                lane.agenda.schedule(lane)
            self._suspended_lanes.clear()

    def clear(self, tombstone: Queue) -> None:
        """It has been deleted, and has no readers left. `tombstone` is as gone and as empty."""
        for isolation in list(self.isolations.values()):
            isolation.cancel()
        for lane in self.set_aside.values():
            self.take_from_lanes(lane.message)
        self.set_aside.clear()
        self.backlog.clear()
        if self.idle:
            # Parts that refer to the tombstone form no cycle with it. It is then freed at once, and
            # not with thousands of others in one long pause of the garbage collector.
            self.backlog, self.pager = Backlog(tombstone), Pager(tombstone)
            self.groups = Groups(tombstone)
            self.consumers.refer_to(tombstone)
        self.depth = self.in_flight = self.delayed = 0
