"""The core's one entry: its state, and the turn that finishes whatever an event has started.

Handling a frame, a timer or a store reply only notes what there is to do. `advance` then does it
for the whole batch: releases, deliveries, one commit, and one write to each client.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, ParamSpec, Protocol

from stompbroker.config import Settings
from stompbroker.core.engine.journal import Journal, row_size
from stompbroker.core.engine.memory import Memory
from stompbroker.core.errors import Full, quoted
from stompbroker.core.ports import keys
from stompbroker.core.ports.clock import Clock, Outlet, Timer
from stompbroker.core.ports.store import Opening, Store
from stompbroker.core.registry.directory import Directory
from stompbroker.core.registry.sweeper import Timekeeper

if TYPE_CHECKING:
    from stompbroker.core.connection.connection import Connection
    from stompbroker.core.delivery.destination import Destination
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.pull import Pull

Arguments = ParamSpec("Arguments")

HOUSEKEEPING_INTERVAL = 1.0
# One small read can fan out to many copies.
MOST_IN_ONE_TURN = 5000
# The next epoch is reserved while this many sequence numbers are left in the present one.
EPOCH_MARGIN = 1 << 32


class Stirrable(Protocol):
    def serve(self) -> None: ...


class Broker:
    def __init__(self, settings: Settings, store: Store, opening: Opening, clock: Clock) -> None:
        self.settings = settings
        self.store = store
        self.clock = clock
        self.started_at = clock.wall()
        self.stopped = False
        self._epoch = opening.epoch
        self.sequence = count(keys.first_sequence(opening.epoch))
        self.connections: dict[str, Connection] = {}
        self.client_ids: dict[str, Connection] = {}
        self.received = self.delivered = self.forgiven = 0

        # What the next `advance` has to do. These are sets that keep their order.
        self.arrivals: dict[Destination, None] = {}
        self.stirred: dict[Stirrable, None] = {}
        self.ripe_pulls: dict[Pull, None] = {}
        self.unflushed: dict[Outlet, None] = {}
        self._awaiting_commit: dict[Destination, None] = {}
        self._released_upto = 0
        self._accepted = 0  # copies, since the last turn
        self._advancing = False

        self.memory = Memory(self, settings.broker.memory_limit)
        self.journal = Journal(self)
        self.timekeeper = Timekeeper(self)
        self.directory = Directory(self)
        for stored in opening.queues:
            self.directory.restore(stored)
        self.timekeeper.start()
        self.every(HOUSEKEEPING_INTERVAL, self._keep_house)
        self.every(settings.limits.idle_destination_timeout, self.directory.forget_idle)

    def stop(self) -> None:
        """Timers and store replies do nothing from now on."""
        self.stopped = True

    def reply(self, callback: Callable[Arguments, None]) -> Callable[Arguments, None]:
        """Make `callback` an event of its own, for the store or anyone else outside a turn."""

        def event(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
            if not self.stopped:
                callback(*arguments, **keywords)
                self.advance()

        return event

    def later(self, delay: float, callback: Callable[[], None]) -> Timer:
        return self.clock.call_later(delay, self.reply(callback))

    def every(self, interval: float, callback: Callable[[], None]) -> None:
        self.later(interval, partial(self._repeat, interval, callback))

    def _repeat(self, interval: float, callback: Callable[[], None]) -> None:
        self.every(interval, callback)
        callback()

    @property
    def crowded(self) -> bool:
        """Whether a client that adds messages should wait, for the disk or for others' turns."""
        return self._accepted > MOST_IN_ONE_TURN or self.journal.congested

    def check_room(self, messages: list[Message]) -> None:
        """Refuse messages that the store or a `max_length` has no room for."""
        size, limited = 0, False
        strained = self.memory.used > self.memory.limit or self.journal.fault
        for message in messages:
            if message.durability or message.due or (strained and self._needs_store(message)):
                size += row_size(message)
            if message.destination.max_length is not None:
                limited = True
        if size and not self.journal.has_room(size):
            raise self.journal.no_room()
        if limited:
            for target, adding in Counter(message.destination for message in messages).items():
                if target.max_length is not None and target.length + adding > target.max_length:
                    name = quoted(target.address)
                    raise Full(f"{name} is full: max_length is {target.max_length}")

    def _needs_store(self, transient: Message) -> bool:
        """Either it would spill, or it would wait uncounted behind a commit that keeps failing."""
        target = transient.destination
        stuck = (
            self.journal.fault is not None and bool(target.pending) and target.pending[0].ticket > 0
        )
        return stuck or (target.spills and self.memory.used > self.memory.limit)

    def accept(
        self, messages: list[Message], sender: Connection | None = None, after_commit: bool = False
    ) -> bool:
        """Take messages as one: if any must be committed first, all wait. Returns if they do."""
        self._accepted += len(messages)
        for message in messages:
            message.destination.accept(message)
            after_commit = after_commit or message.stored
        if after_commit:
            for message in messages:
                message.ticket, message.sender = self.journal.ticket, sender
            self.journal.hurry()
        if sender is not None and (after_commit or self.journal.backlog):
            # Even a message that is not stored may be in line behind one that is.
            sender.send_ticket = self.journal.latest
        return after_commit

    def withdraw_sends(self) -> tuple[set[int], list[Connection]]:
        """Take back what clients have sent and is not committed. Returns its keys and senders."""
        withdrawn: set[int] = set()
        senders: dict[Connection, None] = {}
        self.arrivals |= self._awaiting_commit
        for destination in self.arrivals:
            pending = list(destination.pending)
            destination.pending.clear()
            for message in pending:
                if message.sender is None:
                    destination.pending.append(message)
                else:
                    withdrawn.add(message.key)
                    senders[message.sender] = None
        return withdrawn, list(senders)

    def advance(self) -> None:
        if self._advancing or self.stopped:
            return
        self._advancing, self._accepted = True, 0
        try:
            if self._released_upto != self.journal.committed:
                self._released_upto = self.journal.committed
                self.arrivals |= self._awaiting_commit
                self._awaiting_commit.clear()
            self._take_turn()
            while self.arrivals or self.stirred or self.unflushed:
                self._take_turn()
        finally:
            self._advancing = False

    def _take_turn(self) -> None:
        while self.arrivals or self.stirred:
            arrivals, self.arrivals = self.arrivals, {}
            for destination in arrivals:
                destination.release(self._released_upto)
                if destination.pending:
                    self._awaiting_commit[destination] = None
            stirred, self.stirred = self.stirred, {}
            for source in stirred:
                source.serve()
        if self.ripe_pulls:
            for pull in list(self.ripe_pulls):
                pull.review()
        self.memory.relieve()
        unflushed, self.unflushed = self.unflushed, {}
        for outlet in unflushed:
            outlet.flush()
        self.journal.submit()

    def _keep_house(self) -> None:
        self.timekeeper.expire_unstored()
        self.memory.try_again()
        epoch = (next(self.sequence) + EPOCH_MARGIN) >> keys.COUNTER_BITS
        if epoch > self._epoch:
            self._epoch = epoch
            self.journal.reserve_epoch(epoch)
