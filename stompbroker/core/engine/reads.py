"""Shares the store's reads between queues.

A reply must be handled at once, before the next commit's. So only a few reads are under way at a
time, which bounds the work that can arrive together, and the queues are served in rotation.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from stompbroker.core.engine.agenda import Agenda
from stompbroker.core.ports.archive import ArchivePage, ArchiveScan
from stompbroker.core.ports.store import ANY_BODY, LivePage, LiveScan, Page, Row, Scan, Store

ROWS_AT_ONCE = 2000
ROWS_WHILE_BEHIND = 200
# In rows, what any read costs, and what a search or a read of large bodies does.
LEAST_WEIGHT = 30
HEAVY_WEIGHT = 500
ARCHIVE_WEIGHT = 1000

# Dedup ids join the rotation as if they were one more queue, and so does the archive.
_NO_QUEUE, _ARCHIVE = 0, -1
_Read = tuple[int, Callable[[Callable[[Any], None]], None], Callable[[Any], None]]


class Reads:
    def __init__(self, store: Store, agenda: Agenda) -> None:
        self._store = store
        self._agenda = agenda
        self._waiting: dict[int, deque[_Read]] = {}  # by queue; the first is the next to read
        self._under_way = 0

    def scan(self, scan: Scan, most_rows: int, done: Callable[[Page], None]) -> None:
        weight = max(LEAST_WEIGHT, min(most_rows, scan.limit, ROWS_AT_ONCE))
        if scan.terms:
            # It may pass over all of the queue's rows, however few it gives.
            weight = max(weight, min(most_rows, HEAVY_WEIGHT))
        if scan.max_body == ANY_BODY:
            weight = max(weight, HEAVY_WEIGHT)
        self._ask(scan.queue, (weight, partial(self._store.scan, scan), done))

    def search(self, scan: LiveScan, done: Callable[[LivePage], None]) -> None:
        """An operator's search shares the archive's place in the rotation."""
        self._ask(_ARCHIVE, (ARCHIVE_WEIGHT, partial(self._store.search, scan), done))

    def load_bodies(
        self, queue: int, keys: Sequence[int], done: Callable[[dict[int, bytes]], None]
    ) -> None:
        self._ask(queue, (HEAVY_WEIGHT, partial(self._store.load_bodies, keys), done))

    def find_unique(
        self, queue: int, marks: Sequence[bytes], done: Callable[[Sequence[Row]], None]
    ) -> None:
        weight = max(LEAST_WEIGHT, len(marks))
        self._ask(queue, (weight, partial(self._store.find_unique, queue, marks), done))

    def find_ids(
        self,
        generations: Sequence[int],
        digests: Sequence[bytes],
        done: Callable[[dict[bytes, int]], None],
    ) -> None:
        weight = max(LEAST_WEIGHT, min(len(generations) * len(digests), HEAVY_WEIGHT))
        self._ask(_NO_QUEUE, (weight, partial(self._store.find_ids, generations, digests), done))

    def load_id_prefixes(self, generation: int, done: Callable[[bytes], None]) -> None:
        read = partial(self._store.load_id_prefixes, generation)
        self._ask(_NO_QUEUE, (HEAVY_WEIGHT, read, done))

    def scan_archive(self, scan: ArchiveScan, done: Callable[[ArchivePage], None]) -> None:
        self._ask(_ARCHIVE, (ARCHIVE_WEIGHT, partial(self._store.scan_archive, scan), done))

    def load_archived_bodies(
        self, positions: Sequence[int], done: Callable[[dict[int, bytes]], None]
    ) -> None:
        read = partial(self._store.load_archived_bodies, positions)
        self._ask(_ARCHIVE, (ARCHIVE_WEIGHT, read, done))

    def archived_destinations(self, done: Callable[[dict[str, int]], None]) -> None:
        self._ask(_ARCHIVE, (LEAST_WEIGHT, self._store.archived_destinations, done))

    def _ask(self, queue: int, read: _Read) -> None:
        self._waiting.setdefault(queue, deque()).append(read)
        self._start_some()

    def _start_some(self) -> None:
        most = ROWS_WHILE_BEHIND if self._agenda.behind else ROWS_AT_ONCE
        while self._waiting and self._under_way < most:
            queue = next(iter(self._waiting))
            reads = self._waiting.pop(queue)
            weight, start, done = reads.popleft()
            if reads:
                self._waiting[queue] = reads
            self._under_way += weight
            start(self._agenda.event(partial(self._finish, weight, done)))

    def _finish(self, weight: int, done: Callable[[Any], None], answer: Any) -> None:
        self._under_way -= weight
        self._start_some()
        self._agenda.call_deferring_tasks(partial(done, answer))
