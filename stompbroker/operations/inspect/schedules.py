"""The scheduled messages of all queues and topics, each schedule once.

A schedule is a delayed row, which is written anew under a later key each time it fires. So those
that recur are kept in a catalog and listed by id, as are those with a row in several destinations.
The others keep their key until they are gone, and are listed straight from the store.
"""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from operator import attrgetter

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.errors import quoted
from stompbroker.core.headers import schedule
from stompbroker.core.ports import keys
from stompbroker.operations import names
from stompbroker.operations.background import Timers
from stompbroker.operations.errors import Invalid, NotFound
from stompbroker.operations.inspect.messages import id_terms, recurs
from stompbroker.operations.inspect.reading import SLICE, Reader, catching_due, released
from stompbroker.operations.snapshots import ScheduleInfo, SchedulePage
from stompbroker.operations.thread_call import Work, batches

# No schedule has a later key.
LAST = keys.GROUP_RETRY - 1


def describe(message: Message) -> ScheduleInfo:
    headers, queue = message.headers, message.queue
    period, repeat = int(headers.get(schedule.PERIOD, 0)), int(headers.get(schedule.REPEAT, 0))
    return ScheduleInfo(
        id=message.id,
        destination=destination_of(queue),
        next=queue.context.timeline.wall_time(message.due) / 1000,
        cron=headers.get(schedule.CRON),
        delay=int(headers.get(schedule.DELAY, 0)) / 1000 or None,
        period=period / 1000 or None,
        repeat=repeat,
        fired=int(headers.get("AMQ_SCHEDULED_FIRED", 0)),
        queue=names.name_of(queue),
        key=names.key_text(message.key),
    )


def destination_of(queue: Queue) -> str:
    return queue.record.topic if queue.record.kind == "schedule" else queue.address


def merged(rows: list[ScheduleInfo]) -> ScheduleInfo:
    """A send to a composite destination is one schedule, with a row for each part."""
    destinations = ",".join(sorted({row.destination for row in rows}))
    return replace(min(rows, key=attrgetter("next")), destination=destinations)


def is_schedule(message: Message) -> bool:
    # The first test spares parsing the headers of every retry.
    marked = b"\nAMQ_SCHEDULED_" in message.block
    return marked and bool(message.due) and schedule.is_scheduled(message.headers)


def in_transit(queue: Queue) -> Iterator[Message]:
    """Delayed rows that the broker has written anew, and that no read shows yet."""
    return (each for each in filter(attrgetter("due"), queue.pending) if each.sender is None)


def _is_composite(message: Message) -> bool:
    return "," in message.headers.get("original-destination", "")


def _is_catalogued(message: Message) -> bool:
    return is_schedule(message) and (recurs(message.headers) or _is_composite(message))


def with_delayed(broker: Broker) -> Work[list[Queue]]:
    """The queues that may hold a schedule."""
    found: list[Queue] = []
    for batch in batches(broker.directory.queues.values()):
        found += (queue for queue in batch if queue.delayed or queue.pending)
        yield None
    return found


def visit_rows(queue: Queue, identifier: str, visit: Callable[[Message], None]) -> Steps:
    """Visit one schedule's rows. One that fires meanwhile is met under its later key."""
    found, unseen = False, 0

    def consider(message: Message) -> None:
        nonlocal found
        if message.id == identifier and is_schedule(message):
            found = True
            visit(message)

    def read(message: Message) -> bool:
        consider(message)
        return True

    def note_transit() -> None:
        nonlocal unseen
        unseen = next((each.key for each in in_transit(queue) if each.id == identifier), 0)

    reader = Reader(queue, read, 0, id_terms(frozenset({identifier})), keys.END)
    reader.after_slice = note_transit
    with catching_due(queue, consider):
        while reader.position < LAST and not queue.gone:
            yield from reader.read(LAST)
            if unseen and not found and reader.position >= unseen:
                reader.position = unseen - 1
                yield from released(queue)


def find(broker: Broker, identifier: str, name: str, key: str | None) -> Work[ScheduleInfo]:
    """The queue and key under which it was listed spare a search of all queues."""
    rows: list[ScheduleInfo] = []

    def note_if_sole(message: Message) -> bool:
        if message.id == identifier and is_schedule(message) and not _is_composite(message):
            rows.append(describe(message))
        return not rows

    if key and (listed := names.queue_named(broker, name)):
        after = max(keys.END, names.parse_key(key, "key") - 1)
        reader = Reader(listed, note_if_sole, 0, id_terms(frozenset({identifier})), after)
        while reader.position < LAST and not rows:
            yield from reader.read(LAST)
    if rows:
        return rows[0]
    for queue in (yield from with_delayed(broker)):
        yield from visit_rows(queue, identifier, lambda message: rows.append(describe(message)))
    if not rows:
        raise no_schedule(identifier)
    return merged(rows)


def no_schedule(identifier: str) -> NotFound:
    return NotFound(f"there is no schedule {quoted(identifier)}; it may have had its last firing")


class _Shelf:
    """The catalog's part for one queue. Each row is read once, and then only checked by key."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self.entries: dict[str, ScheduleInfo] = {}
        self._keys: dict[int, str] = {}  # of the entries
        self._last_read = keys.END
        # Schedules that are not catalogued come after this key. None: it has had only retries.
        self.before_others: int | None = None
        self._unconfirmed: dict[int, str] = {}

    def refresh(self) -> Steps:
        self._unconfirmed, self._keys = self._keys, {}
        known, last_read = sorted(self._unconfirmed), self._last_read
        reader = Reader(self._queue, self._note)
        while (start := bisect_right(known, reader.position)) < len(known):
            yield from reader.fetch(known[start : start + SLICE])
        reader.position, reader.after_slice = last_read, self._note_transit
        while reader.position < LAST:
            yield from reader.read(LAST)
        for key, identifier in self._unconfirmed.items():
            if (entry := self.entries.get(identifier)) and entry.key == names.key_text(key):
                del self.entries[identifier]
            yield None
        self._unconfirmed = {}

    def _note(self, message: Message) -> bool:
        self._last_read = max(self._last_read, message.key)
        if self.before_others is None and is_schedule(message) and not _is_catalogued(message):
            self.before_others = message.key - 1
        self._enter(message)
        return True

    def _note_transit(self) -> None:
        for message in islice(in_transit(self._queue), SLICE):
            self._enter(message)

    def _enter(self, message: Message) -> None:
        if _is_catalogued(message):
            self._unconfirmed.pop(message.key, None)
            self._keys[message.key] = message.id
            self.entries[message.id] = describe(message)


class Schedules:
    """It does no work, and holds nothing, until somebody asks for a list."""

    def __init__(self, broker: Broker, timers: Timers) -> None:
        self._broker = broker
        self._timers = timers
        self._shelves: dict[Queue, _Shelf] = {}
        self._begun = self._ended = 0  # how many refreshes
        self._wanted = 0
        self._waiting: list[Callable[[], None]] = []

    def page(
        self, destination: str | None, after: str | None, limit: int, patience: float
    ) -> Work[SchedulePage]:
        """A cursor is `id.` and an id while in the catalog, and then a queue's id and a key."""
        deadline = self._timers.now() + patience
        wanted = None if destination is None else self._destinations(destination)
        items: list[ScheduleInfo] = []
        place, fresh = (0, keys.END), True
        if after is None or after.startswith("id."):
            fresh = yield from self._await_refresh(deadline)
            if not self._ended:
                return SchedulePage((), after or "id.", complete=False)
            items = yield from self._from_catalog(wanted, (after or "")[3:], limit + 1)
            if len(items) > limit:
                return SchedulePage(tuple(items[:limit]), f"id.{items[limit - 1].id}", True)
        elif after.count(".") == 1:
            queue, key = (names.parse_key(part, "after") for part in after.split("."))
            place = queue, max(key, keys.END)
        else:
            raise Invalid(f"after is not a cursor of this list: {quoted(after)}")
        deadline = deadline if fresh else self._timers.now() + patience / 4
        return (yield from self._add_others(items, wanted, place, limit, deadline))

    def _destinations(self, text: str) -> set[str]:
        """The text is a name or an address that a page has shown, or a composite of addresses."""
        if named := names.pasted(self._broker, text):
            return {destination_of(named) if isinstance(named, Queue) else named.address}
        return {f"/topic/{text.strip()}", *map(str.strip, text.split(","))}

    def _await_refresh(self, deadline: float) -> Work[bool]:
        """Whether a refresh that began after this call has ended in time. If not, it goes on."""
        self._wanted = wanted = self._begun + 1
        if self._begun == self._ended:
            self._begun += 1
            self._broker.agenda.spawn(self._refresh())
        late = False

        def give_up() -> None:
            nonlocal late
            late = True
            self._wake_waiting()

        timer = self._timers.later(max(0, deadline - self._timers.now()), give_up)
        while self._ended < wanted and not late:
            yield lambda wake: self._waiting.append(wake)
        if not late:
            timer.cancel()
        return self._ended >= wanted

    def _refresh(self) -> Steps:
        try:
            shelves = {}
            for queue in (yield from with_delayed(self._broker)):
                shelves[queue] = self._shelves.get(queue) or _Shelf(queue)
                yield from shelves[queue].refresh()
            self._shelves = shelves
        finally:
            self._ended += 1
        self._wake_waiting()
        if self._wanted > self._begun:
            self._begun += 1
            self._broker.agenda.spawn(self._refresh())

    def _wake_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        for wake in waiting:
            wake()

    def _from_catalog(
        self, wanted: set[str] | None, after: str, limit: int
    ) -> Work[list[ScheduleInfo]]:
        rows: dict[str, list[ScheduleInfo]] = {}
        for shelf in self._shelves.values():
            for entry in list(shelf.entries.values()):
                if entry.id > after and (wanted is None or entry.destination in wanted):
                    rows.setdefault(entry.id, []).append(entry)
                    if len(rows) > 2 * limit:
                        rows = {each: rows[each] for each in heapq.nsmallest(limit, rows)}
                yield None
        return [merged(rows[each]) for each in heapq.nsmallest(limit, rows)]

    def _add_others(
        self,
        items: list[ScheduleInfo],
        wanted: set[str] | None,
        place: tuple[int, int],
        limit: int,
        deadline: float,
    ) -> Work[SchedulePage]:
        more = False

        def add(message: Message) -> bool:
            nonlocal more
            if is_schedule(message) and not _is_catalogued(message):
                if more := len(items) == limit:
                    return False
                items.append(describe(message))
            return True

        for queue in sorted((yield from with_delayed(self._broker)), key=attrgetter("id")):
            yield None
            shelf = self._shelves.get(queue)
            start = keys.END if shelf is None else shelf.before_others
            elsewhere = wanted is not None and destination_of(queue) not in wanted
            if queue.id < place[0] or start is None or elsewhere:
                continue
            reader = Reader(queue, add, position=max(start, place[1] * (queue.id == place[0])))
            while reader.position < LAST:
                yield from reader.read(LAST)
                if more or self._timers.now() > deadline:
                    cursor = f"{names.key_text(queue.id)}.{names.key_text(reader.position)}"
                    return SchedulePage(tuple(items), cursor, len(items) == limit)
        return SchedulePage(tuple(items), None, True)
