"""The one way in for new messages: checks that there is room for all, and accepts them as one."""

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import partial

from stompbroker.core.delivery import history
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.engine.agenda import Steps, Wait, run_at_once
from stompbroker.core.engine.context import Context
from stompbroker.core.engine.journal import CONGESTED_AT, NEVER_CONGESTED, repeats_body
from stompbroker.core.errors import Full, Refused, quoted
from stompbroker.core.ports.store import SHARED_BODY
from stompbroker.core.registry.dedup import DedupIds


@dataclass
class Settlement:
    """What takes effect in the same commit as some sends: answers, dedup ids and replacements."""

    # Is given a function to call with each message that takes the place of a rejected one.
    apply: Callable[[Callable[[Message], None]], Steps]
    undo: Callable[[], None]
    count: int = 0
    stored: bool = False  # whether it changes the store
    moving: int = 0  # bytes that it copies
    freed: int = 0  # bytes that it deletes
    leaving: Counter[Destination] = field(default_factory=Counter)
    leaving_bytes: Counter[Destination] = field(default_factory=Counter)
    withdrawable: bool = False  # whether a failed commit undoes it even if it comes with no message
    ticket: int = 0  # once applied: the commit until which it can be withdrawn

    def count_leaving(self, message: Message) -> None:
        self.leaving[message.destination] += 1
        self.leaving_bytes[message.destination] += message.size


@dataclass(slots=True)
class Addition:
    """What some sends add to a destination that has limits."""

    count: int = 0
    size: int = 0
    largest: int = 0


def _is_written(message: Message) -> bool:
    target = message.destination
    return bool(message.durability or message.due or (target.retains and not target.spills))


class Admission:
    def __init__(self, context: Context, dedup: DedupIds) -> None:
        self._dedup = dedup
        self._context = context
        self._journal = context.journal
        # The destinations with sends in the batch of `_ticket`, and in the one before it.
        self._ticket = 0
        self._awaiting: dict[Destination, None] = {}
        self._awaiting_before: dict[Destination, None] = {}
        self._unstored_waiting = 0  # bytes that are not stored, and in line behind that batch

    def publish(self, message: Message, sender: Peer, dedup_id: bytes | None) -> Wait | None:
        """Returns what the sender must wait for before it sends more."""
        journal, memory, target = self._journal, self._context.memory, message.destination
        if target.limited or message.due or journal.fault or memory.used > memory.limit:
            self.check_room([message])
        elif message.durability and not journal.has_room(message.row_size):
            raise journal.no_room()
        if dedup_id is not None and (window := target.policy.dedup_window):
            self._check_store()
            self._dedup.add(dedup_id, window)
        if target.retains:
            history.sent(message, sender)
        target.accept(message)
        if message.stored or dedup_id is not None:
            self._tie_to_commit(sender, message)
            sender.send_ticket = message.ticket
            if (
                target.release_waiters is None
                and journal.uncommitted_bytes <= NEVER_CONGESTED
                and message.stored
            ):
                return None
        elif (
            target.release_waiters is None
            and target.ticket <= journal.committed
            and not memory.spilling
        ):
            return None
        return self._back_pressure([message], sender)

    def publish_in_steps(
        self, messages: Sequence[Message], sender: Peer, settlement: Settlement | None = None
    ) -> Generator[Wait | None, None, Wait | None]:
        """The same for any number of messages. If it raises `Refused`, nothing has changed."""
        journal, few = self._journal, self._context.agenda.few
        adding: dict[Destination, Addition] = {}
        bodies: set[int] = set()
        size, stored = 0, bool(settlement and settlement.stored)
        for start in range(0, len(messages), few):
            some = messages[start : start + few]
            size += self._measure(some, adding, bodies)
            stored = stored or any(map(_is_written, some))
            yield None
        for target in adding:
            yield from target.measured()
        many = len(messages) + (settlement.count if settlement else 0) > few
        yield from self._wait_for_room(size, settlement, keep_open=many and stored)
        try:
            if sender.closed:
                raise Refused("the connection has closed")
            self._check(size, adding, settlement)
            steps = self._accept(messages, sender, settlement, stored, size, adding)
            if many:
                yield from steps
            else:
                run_at_once(steps)
        finally:
            if many and stored:
                journal.let_close()
        return self._back_pressure(messages[-few:], sender)

    def accept_scheduled(self, messages: Sequence[Message]) -> None:
        """These take the place of a stored message, so none shows before that is committed."""
        for message in messages:
            message.destination.accept(message)
            message.ticket = message.destination.ticket = self._journal.ticket

    # Room

    def check_room(self, messages: Sequence[Message]) -> None:
        """Refuse messages that the store or a queue has no room for."""
        adding: dict[Destination, Addition] = {}
        size = self._measure(messages, adding, set())
        if adding or (size and not self._journal.has_room(size)):
            self._check(size, adding, None)

    def _measure(
        self, messages: Sequence[Message], adding: dict[Destination, Addition], bodies: set[int]
    ) -> int:
        """Returns the bytes that they need in the store, and counts those for limited queues."""
        memory, size = self._context.memory, 0
        strained = memory.used > memory.limit or self._journal.fault
        for message in messages:
            if message.durability or message.due or (strained and self._needs_store(message)):
                size += message.row_size
                large = message.size >= SHARED_BODY
                if large and repeats_body(bodies, message.body, message.body_source):
                    size -= message.size
            if message.destination.limited:
                addition = adding.setdefault(message.destination, Addition())
                addition.count += 1
                addition.size += message.size
                addition.largest = max(addition.largest, message.size)
        return size

    def _needs_store(self, transient: Message) -> bool:
        """Either it would spill, or it would wait uncounted behind a commit that keeps failing."""
        target, memory = transient.destination, self._context.memory
        stuck = self._journal.fault is not None and target.ticket > self._journal.committed
        return (stuck and bool(target.pending)) or (target.spills and memory.used > memory.limit)

    def _check(
        self, size: int, adding: dict[Destination, Addition], settlement: Settlement | None
    ) -> None:
        """What a transaction takes out makes room for what it puts in, or it could never drain."""
        journal = self._journal
        growth = size - (settlement.freed if settlement else 0)
        if size and (journal.fault or (growth > 0 and not journal.has_room(growth))):
            raise journal.no_room()
        if settlement is not None and settlement.withdrawable:
            self._check_store()
        for target, addition in adding.items():
            count, added = addition.count, addition.size
            if target.policy.overflow == "drop-oldest":
                added = addition.largest
            elif settlement is not None:
                count -= settlement.leaving[target]
                added -= settlement.leaving_bytes[target]
            if (shortage := target.shortage(count, added)) is not None:
                target.refused += 1
                raise Full(f"{quoted(target.address)} is full: {shortage}")

    def _check_store(self) -> None:
        if self._journal.fault is not None:
            raise self._journal.no_room()

    def _wait_for_room(self, size: int, settlement: Settlement | None, keep_open: bool) -> Steps:
        journal = self._journal
        while True:
            moving = settlement.moving if settlement else 0
            if settlement and settlement.freed and not journal.has_room(size):
                moving += size  # its sends fit only in place of what it acknowledges
            yield from journal.wait_to_move(moving)
            if keep_open:
                yield from journal.keep_open()
            if journal.can_move(moving):
                return
            journal.let_close()

    # Accepting

    def _accept(
        self,
        messages: Sequence[Message],
        sender: Peer,
        settlement: Settlement | None,
        stored: bool,
        size: int,
        adding: dict[Destination, Addition],
    ) -> Steps:
        """The room that was checked is reserved, since others send between the steps."""
        journal = self._journal
        journal.reserved += size
        for target, addition in adding.items():
            target.reserved += addition.count
            target.reserved_bytes += addition.size
        # Sends can still be withdrawn if the store fails, and then the rest goes too.
        tied = stored and (bool(messages) or (settlement is not None and settlement.withdrawable))

        def tie(message: Message) -> None:
            if tied:
                self._tie_to_commit(sender, message)

        if settlement is not None:
            if tied:
                settlement.ticket = journal.ticket
                journal.if_withdrawn(partial(self._undo, sender, settlement))
            yield from settlement.apply(tie)
        for message in messages:
            target, before = message.destination, journal.uncommitted_bytes
            if target in adding:
                target.reserved -= 1
                target.reserved_bytes -= message.size
            if not target.gone:
                if target.retains:
                    history.sent(message, sender)
                target.accept(message)
                tie(message)
                sender.send_ticket = max(sender.send_ticket, target.ticket)
            written = min(size, journal.uncommitted_bytes - before)
            size -= written
            journal.reserved -= written
            yield None
        journal.reserved -= size

    def _tie_to_commit(self, sender: Peer, message: Message) -> None:
        """It shows only once the open batch is committed, and is withdrawn if that fails."""
        ticket, target = self._journal.ticket, message.destination
        if ticket != self._ticket:
            self._ticket, self._unstored_waiting = ticket, 0
            self._awaiting_before, self._awaiting = self._awaiting, {}
        message.ticket = target.ticket = ticket
        message.sender = sender
        self._awaiting[target] = None

    def _back_pressure(self, messages: Sequence[Message], sender: Peer) -> Wait | None:
        """Only those who add to a backlog wait for it, so other traffic goes on."""
        journal, memory = self._journal, self._context.memory
        wait: Wait | None = None
        for message in messages:
            target = message.destination
            if target.release_waiters is not None:
                wait = target.when_released
            if target.ticket > journal.committed:
                # Even a message that is not stored is in line behind one that is.
                sender.send_ticket = max(sender.send_ticket, target.ticket)
                if not message.stored and not message.ticket:
                    self._unstored_waiting += message.footprint
                if journal.congested or self._unstored_waiting > CONGESTED_AT:
                    wait = partial(journal.when_committed, target.ticket)
            elif memory.spilling and target.spills and journal.congested:
                wait = journal.when_all_committed
        return wait

    # Failed commits

    def withdraw_sends(self, failure: str) -> None:
        """Take back what clients have sent and is not committed, and tell them."""
        destinations = self._awaiting_before | self._awaiting
        withdrawn = [message for each in destinations for message in each.withdraw_sends()]
        self._dedup.withdraw(self._journal.cancel_ids())
        self._journal.cancel_inserts({message.key for message in withdrawn})
        for sender in dict.fromkeys(message.sender for message in withdrawn):
            assert sender is not None
            sender.sends_withdrawn(f"the message was not stored: {failure}")

    def _undo(self, sender: Peer, settlement: Settlement) -> None:
        settlement.undo()
        sender.sends_withdrawn(f"the message was not stored: {self._journal.fault}")
