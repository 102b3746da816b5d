"""Where a queue's messages are: in memory, in the store, or both."""

from __future__ import annotations

from bisect import bisect_right, insort
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING

from stompbroker.core.delivery.message import SMALL_BODY, Message
from stompbroker.core.ports.store import ANY_BODY, Page, Row, Scan
from stompbroker.selector import Term

if TYPE_CHECKING:
    from stompbroker.core.delivery.queue.queue import Queue

# Takes the messages read, in order, and the key up to which they are complete.
PageTaker = Callable[[list[Message], int], None]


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

    def last_first(self) -> Iterator[Message]:
        return self._at(range(len(self._keys) - 1, -1, -1))

    def _at(self, places: range) -> Iterator[Message]:
        return filter(None, map(self.messages.get, map(self._keys.__getitem__, places)))


class Backlog:
    """A message is resident while it is in a lane, in flight, or only in memory.

    There is one object for a resident message, whoever reads it. Any other object read from the
    store is true only until the callback that received it returns.
    """

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._broker = queue.broker
        self._memory = queue.broker.memory
        self.resident: dict[int, Message] = {}
        self.unstored = Unstored()

    def keep(self, message: Message) -> None:
        self.resident[message.key] = message
        self._memory.used += message.footprint
        if not message.stored or message.ticket > self._broker.journal.committed:
            self.unstored.add(message)

    def forget(self, message: Message) -> None:
        if self.resident.pop(message.key, None) is not None:
            self._memory.used -= message.footprint
            self.unstored.messages.pop(message.key, None)

    def trim(self, message: Message) -> None:
        """Let go of as much of a resident message as the store can give back."""
        if message.lanes or message.key in self.unstored.messages:
            return
        if message.holder is None:
            self.forget(message)
        elif message.size > SMALL_BODY and message.body is not None:
            self._memory.used += message.set_body(None)

    def clear(self) -> None:
        for message in list(self.resident.values()):
            self.forget(message)

    def spill(self, size: int) -> None:
        """Write about `size` bytes of messages to the store, those last in line first."""
        journal = self._broker.journal
        spilled, freed = [], 0
        for message in self.unstored.last_first():
            if freed >= size or not journal.has_room(message.footprint):
                break
            if not message.stored:
                journal.insert(message, self._queue.id)
                spilled.append(message)
                freed += message.footprint
        if spilled:
            self._memory.spilling += freed
            journal.when_committed(journal.ticket, partial(self._spilled, spilled, freed))

    def _spilled(self, messages: list[Message], size: int) -> None:
        self._memory.spilling -= size
        for message in messages:
            if self.unstored.messages.pop(message.key, None) is not None:
                self._broker.timekeeper.watch_expiry(message)
                self.trim(message)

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

    def _has_rows(self) -> bool:
        return self._queue.depth + self._queue.delayed > len(self.unstored.messages)

    def _scan(self, scan: Scan, done: Callable[[Page], None]) -> None:
        if self._has_rows():
            self._scan_store(scan, done)
        else:
            self._broker.later(0, partial(self._skip_store, scan, done))

    def _skip_store(self, scan: Scan, done: Callable[[Page], None]) -> None:
        if self._has_rows():
            self._scan_store(scan, done)
        else:
            done(Page((), scan.upto))

    def _scan_store(self, scan: Scan, done: Callable[[Page], None]) -> None:
        if self.unstored.messages:
            # Rows beyond one slice of memory could not be used.
            scan = scan._replace(upto=self.unstored.between(scan.after, scan.upto, scan.limit)[1])
        self._broker.store.scan(scan, self._broker.reply(done))

    def _merge(self, scan: Scan, take: PageTaker, as_copies: bool, page: Page) -> None:
        in_memory, reached = self.unstored.between(scan.after, page.reached, scan.limit)
        rows = () if self._queue.gone else self._broker.journal.fresh(page.rows)
        if as_copies:
            rows = [*rows, *(message.to_row(scan.queue) for message in in_memory)]
            rows.sort(key=itemgetter(0))
            take([Message.from_row(row, self._queue) for row in rows if row[0] <= reached], reached)
            return
        messages = [self.message_of(row) for row in rows if row[0] <= reached]
        if in_memory:
            messages += in_memory
            messages.sort(key=attrgetter("key"))
        take(messages, reached)

    def message_of(self, row: Row) -> Message:
        return self.resident.get(row[0]) or Message.from_row(row, self._queue)

    def load_bodies(self, messages: list[Message], done: Callable[[], None]) -> None:
        """Fetch the bodies of waiting, resident messages."""

        def fill(bodies: dict[int, bytes]) -> None:
            for message in messages:
                waiting = self.resident.get(message.key) is message and message.holder is None
                if waiting and message.body is None:
                    self._memory.used += message.set_body(bodies[message.key])
            done()

        keys = [message.key for message in messages]
        self._broker.store.load_bodies(keys, self._broker.reply(fill))
