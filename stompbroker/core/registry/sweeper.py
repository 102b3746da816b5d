"""Messages whose time has come: delays that end, and lifetimes.

No lane may ever read those rows, so they are found through the store's indexes on time.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

from stompbroker.core.delivery.queue import retries
from stompbroker.core.errors import Refused
from stompbroker.core.headers import schedule
from stompbroker.core.ports.store import ANY_BODY, UNCOUNTED, Row, Sweep, Swept

if TYPE_CHECKING:
    from stompbroker.core.broker import Broker
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.queue.queue import Queue
    from stompbroker.core.ports.clock import Timer

SLICE = 500
EXPIRY_INTERVAL = 1.0
# Milliseconds until another try, for a message that cannot be moved, or whose copies do not fit.
NO_ROOM_PAUSE = 1000
PUT_OFF_FOR = 5000


class Sweeper:
    """Passes over the rows whose time in one column has come, a slice and a commit at a time."""

    def __init__(
        self,
        broker: Broker,
        column: Literal["due", "expires"],
        handle: Callable[[Message], bool],
        max_body: int,
        interval: float,
    ) -> None:
        self._broker = broker
        self._column = column
        self._handle = handle
        self._max_body = max_body
        self._interval = interval  # between the starts of two passes
        self._next_time = 0
        self._last_pass = -interval
        self._passing = False
        self._timer: Timer | None = None

    def expect(self, time: int) -> None:
        """There is a committed row with this time."""
        if not self._next_time or time < self._next_time:
            self._next_time = time
            self._set_timer()

    def _set_timer(self) -> None:
        if self._passing or not self._next_time:
            return
        if self._timer is not None:
            self._timer.cancel()
        start = max(self._next_time / 1000, self._last_pass + self._interval)
        self._timer = self._broker.later(max(0, start - self._broker.clock.wall()), self._begin)

    def _begin(self) -> None:
        self._last_pass = self._broker.clock.wall()
        # Rounded to the nearest, or a timer that fires on the dot could find its row not yet due.
        now = round(self._last_pass * 1000)
        self._timer, self._next_time, self._passing = None, 0, True
        self._read(Sweep(self._column, now, (0, 0), SLICE, self._max_body))

    def _read(self, sweep: Sweep) -> None:
        self._broker.store.sweep(sweep, self._broker.reply(partial(self._take, sweep)))

    def _take(self, sweep: Sweep, swept: Swept) -> None:
        journal = self._broker.journal
        more, done = 0 < swept.next_time <= sweep.now, swept.rows[-1:]
        for row in journal.fresh(swept.rows):
            if self._try(row):
                continue
            if journal.backlog and row.size < journal.move_budget // 2:
                # It will fit once those before it are committed.
                more, done = (
                    True,
                    [each for each in swept.rows if self._place(each) < self._place(row)],
                )
                break
            self._note(sweep.now + NO_ROOM_PAUSE)
        if more and swept.rows:
            rest = sweep._replace(after=self._place(done[-1]) if done else sweep.after)
            journal.when_committed(journal.latest, partial(self._read, rest))
            return
        self._note(swept.next_time)
        self._passing = False
        self._set_timer()

    def _try(self, row: Row) -> bool:
        """False if the store has no room for what must be done with it."""
        queue = self._broker.directory.by_id.get(row.queue)
        if queue is None:
            self._broker.journal.delete(row.key, UNCOUNTED, row.durability)
            return True
        message = queue.backlog.message_of(row)
        return message.holder is not None or self._handle(message)

    def _place(self, row: Row) -> tuple[int, int]:
        return getattr(row, self._column), row.key

    def _note(self, time: int) -> None:
        self._next_time = min(filter(None, (self._next_time, time)), default=0)


class Timekeeper:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._due = Sweeper(broker, "due", self._come_due, ANY_BODY, 0)
        self._expiry = Sweeper(broker, "expires", retries.expire, 0, EXPIRY_INTERVAL)
        self._expiring: dict[Queue, int] = {}  # the first expiry among messages only in memory

    def start(self) -> None:
        self._due.expect(1)
        self._expiry.expect(1)

    def watch_due(self, message: Message) -> None:
        self._due.expect(message.due)

    def watch_expiry(self, message: Message) -> None:
        queue, expires = message.queue, message.expires
        if not expires:
            return
        if message.key in queue.backlog.unstored.messages:
            self._expiring[queue] = min(expires, self._expiring.get(queue, expires))
        else:
            self._expiry.expect(expires)

    def forget(self, queue: Queue) -> None:
        self._expiring.pop(queue, None)

    def expire_unstored(self) -> None:
        """Memory is bounded, so one look through it is a bounded step."""
        now = self._broker.clock.wall()
        for queue in [queue for queue, first in self._expiring.items() if first <= now * 1000]:
            del self._expiring[queue]
            for message in list(queue.backlog.unstored.messages.values()):
                if message.holder is None and message.expired(now):
                    retries.expire(message)
                elif message.holder is None:
                    self.watch_expiry(message)

    def _come_due(self, message: Message) -> bool:
        if not self._broker.journal.can_move([message]):
            return False
        if schedule.is_scheduled(message.headers):
            self._fire(message)
        else:
            copy = message.copy(message.queue, {})
            copy.nacks, copy.crashes = message.nacks, message.crashes
            retries.relocate(message, copy)
        return True

    def _fire(self, message: Message) -> None:
        broker, queue = self._broker, message.queue
        now = round(broker.clock.wall() * 1000)
        following = schedule.following(message.headers, message.due, now)
        copies = []
        if target := broker.directory.scheduled_target(queue):
            fired = message.copy(target, schedule.firing(message.headers, message.enqueued, now))
            fired.enqueued = now
            copies = target.copies(fired)
            # One row takes the place of the message's own. Any more add to the backlog.
            rows = sum(copy.destination.spills for copy in copies) + (following is not None)
            if rows > 1 and not self._fits(copies):
                copies, following = [], ({}, now + PUT_OFF_FOR)
            if following is not None:
                copies.append(message.copy(queue, *following))
        queue.remove(message)
        broker.accept(copies, after_commit=True)

    def _fits(self, copies: list[Message]) -> bool:
        try:
            self._broker.check_room(copies)
        except Refused:
            # Empty queues may still have them, or a store full of schedules could never drain.
            queues = [copy.queue for copy in copies if copy.destination.spills]
            empty = not any(queue.depth or queue.pending for queue in queues)
            return empty and self._broker.journal.can_move(copies)
        return True
