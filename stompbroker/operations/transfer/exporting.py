"""Reads out each message that a queue had at one moment, once, while the queue goes on working."""

import secrets
from collections.abc import Callable
from functools import partial

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.errors import quoted
from stompbroker.core.ports import keys, trailer
from stompbroker.core.ports.clock import Timer
from stompbroker.core.ports.store import ANY_BODY
from stompbroker.operations.background import Timers
from stompbroker.operations.errors import Conflict, NotFound
from stompbroker.operations.inspect.reading import Reader, catching_due, released
from stompbroker.operations.thread_call import Work
from stompbroker.operations.transfer.records import ExportPage, Record
from stompbroker.selector import Selector
from stompbroker.wire import decode_headers

PAGE_BYTES = 2 << 20
# In seconds. A selector that matches little gives short pages, and not a late one.
PATIENCE = 1.0
# An export ends if it is not asked for a page this long, or to make room for a new one.
ABANDONED_AFTER = 3600
MOST_OPEN = 50


class Exports:
    def __init__(self, timers: Timers) -> None:
        self._timers = timers
        # By the cursor of the next page, those that have waited longest first.
        self._open: dict[str, tuple[_Export, Timer]] = {}

    def page(
        self, queue: Queue, selector: Selector | None, after: str | None, limit: int
    ) -> Work[ExportPage]:
        export = _Export(queue, selector) if after is None else self._take(after, queue)
        cursor = None
        try:
            items = yield from export.page(limit)
            cursor = None if export.finished else self._keep(export)
        finally:
            if cursor is None:
                export.close()
        return ExportPage(items, cursor, export.total)

    def _keep(self, export: "_Export") -> str:
        if len(self._open) >= MOST_OPEN:
            oldest, timer = self._open.pop(next(iter(self._open)))
            timer.cancel()
            oldest.close()
        cursor = secrets.token_hex(12)
        timer = self._timers.later(ABANDONED_AFTER, lambda: self._open.pop(cursor)[0].close())
        self._open[cursor] = export, timer
        return cursor

    def _take(self, cursor: str, queue: Queue) -> "_Export":
        if cursor not in self._open or self._open[cursor][0].queue.address != queue.address:
            raise NotFound("this export has ended, or has already given that page: start again")
        export, timer = self._open.pop(cursor)
        timer.cancel()
        return export


class _Export:
    """It reads in key order, up to the sequence number of its start in each rank.

    A message that passes between ready and delayed gets another key, which that read could miss or
    meet a second time. Such keys are noted, and those that are still owed are fetched last.
    """

    def __init__(self, queue: Queue, selector: Selector | None) -> None:
        self.queue = queue
        self.total = queue.length
        self._selector = selector
        self._ceiling = next(queue.context.sequence)
        self._reader = Reader(queue, self._visit, ANY_BODY, selector.terms if selector else ())
        self._late: dict[int, None] = {}  # owed, wherever they lie
        self._passed: set[int] = set()  # not owed, though they lie ahead
        self._records: list[Record] = []
        self._bodiless: dict[int, Record] = {}  # in flight, with the body only in the store
        self._room = self._bytes_left = 0
        queue.key_watchers += (self._note_new_key,)

    def close(self) -> None:
        watchers = self.queue.key_watchers
        self.queue.key_watchers = tuple(each for each in watchers if each != self._note_new_key)

    @property
    def finished(self) -> bool:
        return self._reader.position >= keys.LAST and not self._late

    def page(self, limit: int) -> Work[tuple[Record, ...]]:
        now = self.queue.context.clock.monotonic
        self._room, self._bytes_left, deadline = limit, PAGE_BYTES, now() + PATIENCE
        yield from released(self.queue)
        while not (self.finished or self._full) and now() < deadline:
            yield from self._read_on() if self._reader.position < keys.LAST else self._fetch_late()
            if self._bodiless:
                yield from self._load_bodies()
            if self.queue.gone:
                raise Conflict(f"{quoted(self.queue.address)} was deleted during the export")
        records, self._records = self._records, []
        return tuple(records)

    @property
    def _full(self) -> bool:
        return self._room <= 0 or self._bytes_left <= 0

    def _read_on(self) -> Steps:
        reader = self._reader
        last_of_rank = (reader.position + 1) | keys.SEQUENCE_MASK
        upto = last_of_rank - keys.SEQUENCE_MASK + self._ceiling
        yield from reader.read(upto, *(() if self._selector else (self._room,)))
        if reader.position >= upto:
            reader.position = last_of_rank

    def _fetch_late(self) -> Steps:
        wanted = sorted(key for key, _ in zip(self._late, range(self._room), strict=False))
        reader = Reader(self.queue, self._visit, ANY_BODY)

        def catch(message: Message) -> None:
            self._visit(message)

        with catching_due(self.queue, catch):
            yield from released(self.queue)
            yield from reader.fetch(wanted)
        for key in wanted:
            if key <= reader.position and key not in self._bodiless:
                self._late.pop(key, None)

    def _is_owed(self, key: int) -> bool:
        ahead = key > self._reader.position and key & keys.SEQUENCE_MASK < self._ceiling
        return key in self._late or (ahead and key not in self._passed)

    def _note_new_key(self, old: int, new: int) -> None:
        owed = self._is_owed(old)
        self._late.pop(old, None)
        self._passed.discard(old)
        if owed:
            self._late[new] = None
        elif self._is_owed(new):
            self._passed.add(new)

    def _visit(self, message: Message) -> bool:
        if self._full:
            return False
        key = message.key
        if not self._is_owed(key):
            return True
        self._late.pop(key, None)
        if message.trailer.endswith(trailer.SUPERSEDED):
            return True
        if self._selector is not None and not message.matches(self._selector):
            return True
        headers = decode_headers(message.block)
        headers.setdefault("persistent", "false")
        due = self.queue.context.timeline.wall_time(message.due)
        record = Record(headers, message.body or b"", message.enqueued, due)
        self._records.append(record)
        self._room -= 1
        self._bytes_left -= message.size + len(message.block)
        if message.body is None:
            self._bodiless[key], self._late[key] = record, None
        return True

    def _load_bodies(self) -> Steps:
        """One that has gone meanwhile is left out. If it has a new key, it is owed under that."""
        bodiless, self._bodiless = self._bodiless, {}
        whole: dict[int, Record | None] = {}

        def take(wake: Callable[[], None], bodies: dict[int, bytes]) -> None:
            for key, record in bodiless.items():
                found = key in bodies and key in self._late
                whole[id(record)] = record._replace(body=bodies[key]) if found else None
                self._late.pop(key, None)
            wake()

        load = partial(self.queue.context.reads.load_bodies, self.queue.id, list(bodiless))
        yield lambda wake: load(partial(take, wake))
        self._records = list(filter(None, (whole.get(id(each), each) for each in self._records)))
