"""Where a queue's messages are: in memory, in the store, or both."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING

from stompbroker.core.delivery.message import SMALL_BODY, Message
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.ports import keys
from stompbroker.core.ports.store import ANY_BODY, Page, Row, Scan
from stompbroker.selector import Term

if TYPE_CHECKING:
    from stompbroker.core.delivery.queue.queue import Queue

# Takes the messages read, in order, and the key up to which they are complete.
PageTaker = Callable[[list[Message], int], None]

SPILLED_AT_ONCE = 100
# Memory has no header index. Once selectors have searched it this many times over, its messages
# go to the store, which builds one.
SEARCHES_BEFORE_SPILL = 8
FEWEST_TO_SPILL = 1000

_KEY = attrgetter("key")


class Unstored:
    """The messages that are only in memory, in key order."""

    def __init__(self) -> None:
        self.messages: dict[int, Message] = {}
        self._keys: list[int] = []  # sorted; also holds keys that have gone, until compacted

    def add(self, message: Message) -> None:
        key, keys = message.key, self._keys
        if len(keys) > 2 * len(self.messages) + 1000:
            keys[:] = filter(self.messages.__contains__, keys)
        self.messages[key] = message
        if not keys or key > keys[-1]:
            keys.append(key)
        elif keys[bisect_right(keys, key) - 1] != key:
            insort(keys, key)

    def between(self, after: int, upto: int, limit: int) -> tuple[list[Message], int]:
        places = range(bisect_right(self._keys, after), bisect_right(self._keys, upto))
        found = list(islice(self._at(places), limit))
        return found, found[-1].key if len(found) == limit else upto

    def last_before(self, key: int, limit: int) -> list[Message]:
        """The last first."""
        return list(islice(self._at(range(bisect_left(self._keys, key) - 1, -1, -1)), limit))

    def _at(self, places: range) -> Iterator[Message]:
        return filter(None, map(self.messages.get, map(self._keys.__getitem__, places)))


class Backlog:
    """A message is resident while it is in a lane, in flight, or only in memory.

    There is one object for a resident message, whoever reads it. Any other object read from the
    store is true only until the callback that received it returns.
    """

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._context = queue.context
        self._memory = queue.context.memory
        self.resident: dict[int, Message] = {}
        self.unstored = Unstored()
        self._searched = 0

    # Memory

    def keep(self, message: Message) -> None:
        self.resident[message.key] = message
        self._memory.used += message.footprint
        if message.size > SMALL_BODY and message.body is not None:
            self._memory.used -= self._memory.share_body(message.body)
        if not message.stored or message.ticket > self._context.journal.committed:
            self.unstored.add(message)

    def forget(self, message: Message) -> None:
        if self.resident.pop(message.key, None) is not None:
            memory = self._memory
            memory.used -= message.footprint
            if message.holder is not None:
                memory.in_flight -= message.footprint
            if message.size > SMALL_BODY and message.body is not None:
                memory.used += memory.unshare_body(message.body)
            self.unstored.messages.pop(message.key, None)

    def trim(self, message: Message) -> None:
        """Let go of as much of a resident message as the store can give back."""
        if message.lanes or message.key in self.unstored.messages:
            return
        memory = self._memory
        if message.holder is None:
            self.forget(message)
        elif message.body and (message.size > SMALL_BODY or memory.used > memory.limit):
            if message.size > SMALL_BODY:
                memory.used += memory.unshare_body(message.body)
            memory.used -= message.size
            memory.in_flight -= message.size
            message.set_body(None)

    def clear(self) -> None:
        """It is empty at once. Many messages are freed, and cease to count, a step at a time."""
        # A backlog of their own takes them over, so that no reader of the queue finds them.
        leftovers = Backlog(self._queue)
        leftovers.resident, self.resident = self.resident, {}
        self.unstored.messages.clear()
        self._context.agenda.run_or_spawn(leftovers._forget_all(), len(leftovers.resident))

    def _forget_all(self) -> Steps:
        messages = list(self.resident.values())
        while messages:
            self.forget(messages.pop())
            yield None

    def spill(self, wanted: Callable[[], bool]) -> Steps:
        """Write messages to the store while that is `wanted`, those last in line first."""
        journal, before = self._context.journal, keys.LAST
        while wanted() and (messages := self.unstored.last_before(before, SPILLED_AT_ONCE)):
            before = messages[-1].key
            spilled, size, fits = [], 0, True
            for message in messages:
                if not (fits := journal.has_room(message.footprint)) or not wanted():
                    break
                if not message.stored:
                    self._queue.store(message)
                    spilled.append(message)
                    size += message.footprint
                    self._memory.spilling += message.footprint
            if spilled:
                journal.when_committed(journal.ticket, partial(self._spilled, spilled, size))
            if not fits:
                return
            yield None

    def _spilled(self, messages: list[Message], size: int) -> None:
        self._memory.spilling -= size
        for message in messages:
            if self.unstored.messages.get(message.key) is message:
                del self.unstored.messages[message.key]
                self._queue.services.watch_expiry(message)
                self.trim(message)

    def note_search(self, passed: int) -> None:
        """A selector that the store could narrow has passed this many messages in memory."""
        self._searched += passed
        unstored = len(self.unstored.messages)
        if self._searched >= SEARCHES_BEFORE_SPILL * unstored:
            self._searched = 0
            if unstored >= FEWEST_TO_SPILL:
                self._context.agenda.spawn(self._spill_all())

    def _spill_all(self) -> Steps:
        journal = self._context.journal
        for _ in self.spill(lambda: True):
            yield journal.when_all_committed if journal.congested else None

    # Reading

    def read(
        self,
        after: int,
        upto: int,
        limit: int,
        take: PageTaker,
        terms: tuple[Term, ...] = (),
        max_body: int = SMALL_BODY,
    ) -> None:
        """Read one slice of the queue as it is when `take` is called, in flight or not.

        `terms` only narrow the read: the caller still has to match what it gets.
        """
        scan = Scan(self._queue.id, after, upto, limit, max_body, terms)
        self._scan(scan, partial(self._merge, scan, take, False))

    def look(
        self, after: int, upto: int, limit: int, take: PageTaker, terms: tuple[Term, ...] = ()
    ) -> None:
        """Like `read`, but the messages are whole, and copies that the caller may keep."""
        scan = Scan(self._queue.id, after, upto, limit, ANY_BODY, terms)
        self._scan(scan, partial(self._merge, scan, take, True))

    def fetch(self, wanted: Sequence[int], take: PageTaker, max_body: int = SMALL_BODY) -> None:
        """Like `read`, for those of these sorted keys that are still in the queue."""
        scan = Scan(self._queue.id, wanted[0] - 1, wanted[-1], len(wanted), max_body, (), wanted)
        self._scan(scan, partial(self._merge, scan, take, False))

    def has_rows(self) -> bool:
        return self._queue.depth + self._queue.delayed > len(self.unstored.messages)

    def _scan(self, scan: Scan, done: Callable[[Page], None]) -> None:
        if self.has_rows():
            self._scan_store(scan, done)
        else:
            self._context.agenda.spawn(self._skip_store(scan, done))

    def _skip_store(self, scan: Scan, done: Callable[[Page], None]) -> Steps:
        if self.has_rows():
            self._scan_store(scan, done)
        else:
            done(Page((), scan.upto))
        yield from ()

    def _scan_store(self, scan: Scan, done: Callable[[Page], None]) -> None:
        if self.unstored.messages and not scan.keys:
            # Rows beyond one slice of memory could not be used.
            scan = scan._replace(upto=self.unstored.between(scan.after, scan.upto, scan.limit)[1])
        self._context.reads.scan(scan, self._queue.depth + self._queue.delayed, done)

    def _merge(self, scan: Scan, take: PageTaker, as_copies: bool, page: Page) -> None:
        queue, reached = self._queue, page.reached
        if scan.keys:
            unstored = self.unstored.messages
            in_memory = [unstored[key] for key in scan.keys if key <= reached and key in unstored]
        else:
            in_memory, reached = self.unstored.between(scan.after, reached, scan.limit)
        rows = () if queue.gone else self._context.journal.fresh(page.rows)
        if queue.releasing:
            rows = [row for row in rows if queue.has_released(row[0])]
        if as_copies:
            rows = [*rows, *(message.to_row(scan.queue) for message in in_memory)]
            rows.sort(key=itemgetter(0))
            take([Message.from_row(row, queue) for row in rows if row[0] <= reached], reached)
            return
        messages = [self.message_of(row) for row in rows if row[0] <= reached]
        if messages and in_memory:
            messages += in_memory
            messages.sort(key=_KEY)
        take(messages or in_memory, reached)

    def message_of(self, row: Row) -> Message:
        return self.resident.get(row[0]) or Message.from_row(row, self._queue)

    def load_bodies(self, messages: list[Message], done: Callable[[], None]) -> None:
        """Fetch the bodies of waiting, resident messages."""

        def fill(bodies: dict[int, bytes]) -> None:
            for message in messages:
                waiting = self.resident.get(message.key) is message and message.holder is None
                if waiting and message.body is None:
                    message.set_body(body := bodies[message.key])
                    shared = self._memory.share_body(body) if message.size > SMALL_BODY else 0
                    self._memory.used += message.size - shared
            done()

        wanted = [message.key for message in messages]
        self._context.reads.load_bodies(self._queue.id, wanted, fill)
