"""Messages whose time has come: delays that end, and lifetimes.

No lane may ever read those rows, so they are found through the store's indexes on time.
"""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Literal

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue import retries
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.engine.agenda import Steps, run_at_once
from stompbroker.core.engine.context import Context
from stompbroker.core.errors import Refused
from stompbroker.core.headers import schedule
from stompbroker.core.ports.clock import Timer
from stompbroker.core.ports.keys import STEADY
from stompbroker.core.ports.store import ANY_BODY, UNCOUNTED, Row, Sweep, Swept
from stompbroker.core.registry.admission import Admission
from stompbroker.core.registry.directory import Directory

SLICE = 200
EXPIRY_INTERVAL = 1.0
# Milliseconds until another try, for a message that cannot be moved, or whose copies do not fit.
NO_ROOM_PAUSE = 1000
PUT_OFF_FOR = 5000


class IndexSweep:
    """Passes over the rows whose time in one column has come, a slice and a commit at a time.

    It sees to the times from `earliest` up to `latest`, which are all on the clock `now`.
    """

    def __init__(
        self,
        context: Context,
        column: Literal["due", "expires"],
        handle: Callable[[Row], bool],
        now: Callable[[], float],
        earliest: int = 0,
        latest: float = inf,
    ) -> None:
        self._context = context
        self._column = column
        self._handle = handle
        self._now = now
        self._earliest, self._latest = earliest, latest
        self._max_body = ANY_BODY if column == "due" else 0
        self._interval = 0 if column == "due" else EXPIRY_INTERVAL  # between two passes
        self._next_time = 0
        self._last_pass = -inf
        self._passing = False
        self._timer: Timer | None = None
        self.expect(earliest + 1)

    def expect(self, time: int) -> None:
        """There is a committed row with this time."""
        if not self._next_time or time < self._next_time:
            self._next_time = time
            self.set_timer()

    def set_timer(self) -> None:
        if self._passing or not self._next_time:
            return
        if self._timer is not None:
            self._timer.cancel()
        rest = self._last_pass + self._interval - self._context.clock.monotonic()
        delay = max(0, (self._next_time - self._now()) / 1000, rest)
        self._timer = self._context.agenda.later(delay, self._begin)

    def _begin(self) -> None:
        self._last_pass = self._context.clock.monotonic()
        self._timer, self._next_time, self._passing = None, 0, True
        # Rounded to the nearest, or a timer that fires on the dot could find its row not yet due.
        now = round(self._now())
        self._read(Sweep(self._column, now, (self._earliest, 0), SLICE, self._max_body))

    def _read(self, sweep: Sweep) -> None:
        self._context.store.sweep(sweep, self._context.agenda.event(partial(self._take, sweep)))

    def _take(self, sweep: Sweep, swept: Swept) -> None:
        journal, agenda = self._context.journal, self._context.agenda
        more = 0 < swept.next_time <= sweep.now
        done = self._place(swept.rows[-1]) if swept.rows else sweep.after
        rows = journal.fresh(swept.rows)
        for row in rows:
            time, key = self._place(row)
            if not self._handle(row):
                if journal.uncommitted_bytes and row.size < journal.move_budget // 2:
                    # It will fit once those before it are committed.
                    more, done = True, (time, key - 1)
                    break
                self._note(sweep.now + NO_ROOM_PAUSE)
            if row is not rows[-1] and agenda.out_of_time():
                more, done = True, (time, key)
                break
        if more and swept.rows:
            journal.when_all_committed(partial(self._read, sweep._replace(after=done)))
            return
        if swept.next_time < self._latest:
            self._note(swept.next_time)
        self._passing = False
        self.set_timer()

    def _place(self, row: Row) -> tuple[int, int]:
        return getattr(row, self._column), row.key

    def _note(self, time: int) -> None:
        self._next_time = min(filter(None, (self._next_time, time)), default=0)


class Sweeper:
    def __init__(self, context: Context, directory: Directory, admission: Admission) -> None:
        self._context = context
        self._directory = directory
        self._admission = admission
        timeline = context.timeline
        come_due = partial(self._handle, self._come_due)
        expire = partial(self._handle, retries.expire)
        self._appointments = IndexSweep(context, "due", come_due, timeline.wall, latest=STEADY)
        self._delays = IndexSweep(context, "due", come_due, timeline.steady, earliest=STEADY)
        self._expiry = IndexSweep(context, "expires", expire, timeline.wall)
        self._expiring: dict[Queue, int] = {}  # the first expiry among messages only in memory
        self._expiring_unstored = False

    def watch_due(self, message: Message) -> None:
        (self._delays if message.due >= STEADY else self._appointments).expect(message.due)

    def watch_expiry(self, message: Message) -> None:
        queue, expires = message.queue, message.expires
        if not expires:
            return
        if message.key in queue.backlog.unstored.messages:
            self._expiring[queue] = min(expires, self._expiring.get(queue, expires))
        else:
            self._expiry.expect(expires)

    def tick(self) -> None:
        """Called every second."""
        timeline = self._context.timeline
        if timeline.note_step():
            self._context.journal.save_clock_skew(timeline.skew)
            self._appointments.set_timer()
            self._expiry.set_timer()
        if self._expiring and not self._expiring_unstored:
            self._context.agenda.spawn(self._expire_unstored())

    def _expire_unstored(self) -> Steps:
        wall, self._expiring_unstored = self._context.clock.wall(), True
        try:
            for queue, first in list(self._expiring.items()):
                if first > wall * 1000 and not queue.gone:
                    continue
                del self._expiring[queue]
                unstored = queue.backlog.unstored.messages
                for message in list(unstored.values()):
                    if message.holder is None and unstored.get(message.key) is message:
                        if message.expired(wall):
                            retries.expire(message)
                        else:
                            self.watch_expiry(message)
                    yield None
        finally:
            self._expiring_unstored = False

    def _handle(self, act: Callable[[Message], bool], row: Row) -> bool:
        """False if the store has no room for what must be done with it."""
        queue = self._directory.by_id.get(row.queue)
        if queue is None:
            self._context.journal.delete(row.key, UNCOUNTED, row.durability)
            return True
        if queue.releasing and not queue.has_released(row.key):
            return True  # its release brings the sweep back
        message = queue.backlog.message_of(row)
        return message.holder is not None or act(message)

    def _come_due(self, message: Message) -> bool:
        if message.queue.due_watchers and message.queue.removed_by_watcher(message):
            return True
        if not self._context.journal.can_move(message.row_size):
            return False
        if schedule.is_scheduled(message.headers):
            self._fire(message)
        else:
            retries.end_delay(message)
        return True

    def _fire(self, message: Message) -> None:
        queue, timeline = message.queue, self._context.timeline
        now = round(timeline.wall())
        following = schedule.following(message.headers, timeline.wall_time(message.due), now)
        copies: list[Message] = []
        if target := self._directory.scheduled_target(queue):
            fired = message.copy(target, schedule.firing(message.headers, message.enqueued, now))
            fired.enqueued = now
            if (steps := target.copies_into(copies, fired)) is not None:
                run_at_once(steps)
            copies = [copy for copy in copies if not copy.destination.gone]
            # One row takes the place of the message's own. Any more add to the backlog.
            rows = sum(copy.destination.spills for copy in copies) + (following is not None)
            if rows > 1 and not self._fits(copies):
                copies = [message.copy(queue, {}, timeline.as_delay(now + PUT_OFF_FOR))]
            elif following is not None:
                changes, due = following
                on_the_clock = schedule.follows_wall_clock(message.headers | changes, now)
                due = due if on_the_clock else timeline.as_delay(due)
                copies.append(message.copy(queue, changes, due))
        queue.remove(message, "due")
        self._admission.accept_scheduled(copies)
        if copies and copies[-1].destination is queue and copies[-1].id == message.id:
            queue.note_new_key(message, copies[-1])

    def _fits(self, copies: list[Message]) -> bool:
        try:
            self._admission.check_room(copies)
        except Refused:
            # Empty queues may still have them, or a store full of schedules could never drain.
            stored = [copy for copy in copies if copy.destination.spills]
            empty = not any(copy.queue.depth or copy.queue.pending for copy in stored)
            return empty and self._context.journal.can_move(sum(each.row_size for each in stored))
        return True
