"""An open store, with blocking methods for one thread at a time."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from sqlalchemy import literal, select

from stompbroker.core.ports import keys
from stompbroker.core.ports.archive import ArchiveLimits, ArchivePage, ArchiveScan
from stompbroker.core.ports.store import (
    Batch,
    LivePage,
    LiveScan,
    Opening,
    Page,
    QueueRecord,
    Row,
    Scan,
    StoredQueue,
    Sweep,
    Swept,
)
from stompbroker.store import chunks
from stompbroker.store.archive.committing import ArchiveCommits, without_published
from stompbroker.store.archive.reading import ArchiveReader
from stompbroker.store.archive.table import ArchiveTable
from stompbroker.store.archive.trimming import Trimmer
from stompbroker.store.backend import Backend
from stompbroker.store.errors import NoRoom, NotWritten, StoreError
from stompbroker.store.garbage import Garbage
from stompbroker.store.header_index import HeaderIndexes
from stompbroker.store.jobs.dedup_ids import DedupIdTable
from stompbroker.store.jobs.unique_marks import UniqueMarks
from stompbroker.store.live_search import LiveSearcher
from stompbroker.store.location import connect
from stompbroker.store.reader import Reader
from stompbroker.store.schema import FIRST_REVISION, REVISION, queues, store_state
from stompbroker.store.shared_bodies import SharedBodies, with_stored_sources
from stompbroker.store.space import Space
from stompbroker.store.writer import Writer

# A row's numbers and index entries take about this much. It is used between measurements.
ROW_BYTES = 100
ID_BYTES = 50
# A batch that deletes may use the disk's reserve if it adds no more than this, as a NACK does.
MOST_ADDED_FROM_RESERVE = 1 << 20
PLENTY_OF_ROOM = 1 << 30
# A shared body that nobody holds stays in memory for up to this long, for the next queue to read.
FORGET_SECONDS = 1.0


class Database:
    """Any method raises StoreError once the store is lost."""

    @classmethod
    def open(
        cls, url: str, max_size: int | None = None, clock: Callable[[], float] = time.monotonic
    ) -> "Database":
        backend = connect(url, "serve", max_size, clock)
        try:
            return cls(backend, max_size, clock)
        except BaseException:
            backend.close()
            raise

    def __init__(self, backend: Backend, max_size: int | None, clock: Callable[[], float]) -> None:
        self._backend = backend
        self.label = backend.label
        self.shared = backend.shared
        self.holds_lock = backend.holds_lock
        self._writer = Writer(backend)
        self._ids, self._marks = DedupIdTable(backend), UniqueMarks(backend)
        archive = self._archive = ArchiveTable(backend)
        self.opening = replace(
            read_opening(backend),
            id_generations=self._ids.generations(),
            has_archive=bool(archive.by_id),
            superseded=self._marks.superseded(),
        )
        epoch = self.opening.epoch
        if keys.first_sequence(epoch) > keys.SEQUENCE_MASK:
            raise StoreError(f"the store {self.label} has used all its epochs; start a new one")
        self._garbage = Garbage(backend, [queue.record.id for queue in self.opening.queues], epoch)
        self._indexes = HeaderIndexes(backend, keys.first_sequence(epoch), clock)
        self._shared = SharedBodies(backend)
        self._clock, self._forgot_at = clock, clock()
        self._reader = Reader(backend, self._garbage, self._indexes, self._shared)
        self._searcher = LiveSearcher(backend, self._garbage, self._reader)
        self.space = Space(backend.measure, max_size, clock, lambda: archive.size)
        self._archive_reader = ArchiveReader(backend, archive)
        freeing = partial(self._write_or_make_room, may_use_reserve=True)
        self._trimmer = Trimmer(backend, archive, self.space, freeing)
        self._archiving = ArchiveCommits(backend, self._writer, archive, self._trimmer, self.space)
        if reason := self.commit(Batch(epoch=epoch)):
            raise StoreError(f"cannot write to the store {self.label}: {reason}")

    def commit(self, batch: Batch) -> str | None:
        """None once the batch is on disk, or why none of it was written."""
        try:
            if self._garbage.dropped:
                for queue in self._garbage.dropped.intersection(batch.queues):
                    self._garbage.clear(queue)
            batch = with_stored_sources(batch)
            if batch.archive or self._archive.size:
                shared = self._shared.share(batch)
                if not self._archiving.write(shared, added := _added_by(shared)):
                    added = self._write(without_published(batch))
            else:
                added = self._write(batch)
        except NotWritten as error:
            if isinstance(error, NoRoom):
                self.space.refused(str(error))
            return str(error)
        self._garbage.dropped.update(batch.dropped_queues)
        self._indexes.note_commit(batch)
        self.space.changed(added)
        return None

    def set_lent(self, lent: bool) -> None:
        """Whether the broker's own thread is the one that uses it."""
        self._backend.lent = lent

    def _write(self, batch: Batch) -> int:
        """Archives nothing. Gives the bytes that it added."""
        shared = self._shared.share(batch)
        added = _added_by(shared)
        use_reserve = not added or (bool(batch.deletes) and added <= MOST_ADDED_FROM_RESERVE)
        write = partial(self._archiving.write_without_keeping, batch)
        try:
            self._write_or_make_room(lambda: write(lambda: self._writer.write(shared)), use_reserve)
        except NoRoom:
            if not (batch.deletes and batch.inserts):
                raise
            # A move that cannot fit would block every later ACK, so free its old row first.
            write(lambda: self._write_into_freed_space(batch))
        return added

    def scan(self, scan: Scan) -> Page:
        return self._reader.scan(scan)

    def search(self, scan: LiveScan) -> LivePage:
        return self._searcher.search(scan)

    def sweep(self, sweep: Sweep) -> Swept:
        while (swept := self.try_sweep(sweep)) is None:
            pass
        return swept

    def try_sweep(self, sweep: Sweep) -> Swept | None:
        """Gives None if it only deleted garbage that was in the way. Then ask again."""
        try:
            return self._reader.sweep(sweep)
        except NotWritten:
            self._backend.make_room(use_reserve=True)
            return Swept([], sweep.now + 1000)

    def load_bodies(self, keys: Sequence[int]) -> dict[int, bytes]:
        return self._reader.load_bodies(keys)

    def find_unique(self, queue: int, marks: Sequence[bytes]) -> Sequence[Row]:
        dropped = queue in self._garbage.dropped
        return [] if dropped else self._marks.find(queue, marks, self._garbage.first_sequence)

    def find_ids(self, generations: Sequence[int], digests: Sequence[bytes]) -> dict[bytes, int]:
        return self._ids.find(generations, digests)

    def load_id_prefixes(self, generation: int) -> bytes:
        return self._ids.prefixes(generation)

    def scan_archive(self, scan: ArchiveScan) -> ArchivePage:
        return self._archive_reader.scan(scan)

    def load_archived_bodies(self, positions: Sequence[int]) -> dict[int, bytes]:
        return self._archive_reader.load_bodies(positions)

    def archived_destinations(self) -> dict[str, int]:
        return {address: kept.retain for address, kept in self._archive.by_address.items()}

    def limit_archive(self, limits: ArchiveLimits) -> None:
        self._trimmer.set_limits(limits)

    def do_chore(self, busy: bool = False) -> bool:
        """One bounded slice of background work. True if more remains.

        `busy` says that commits are arriving. A SQLite file is then less eager to shrink.
        """
        if self._clock() >= self._forgot_at + FORGET_SECONDS:
            self._forgot_at = self._clock()
            self._shared.known.forget_unused()
        space = self.space
        space.refresh_if_stale()
        # Header indexes give way to messages when space is short. The two thresholds differ so
        # that an index is not built only to be dropped.
        plenty = min(space.size // 4, PLENTY_OF_ROOM)
        self._indexes.may_grow = space.room > plenty
        if space.room < plenty // 4:
            self._indexes.discard_all()
        try:
            if self._garbage:
                self._write_or_make_room(self._garbage.delete_slice, may_use_reserve=True)
                space.refresh()
            trimming = self._trimmer.do_chore(busy)
            others = bool(self._garbage) or self._indexes.do_chore() or self._backend.do_chore(busy)
            return trimming or others
        except NotWritten:
            self._indexes.discard_all()
            self._backend.make_room(use_reserve=False)
            return False

    def close(self) -> None:
        self._backend.close()

    def _write_into_freed_space(self, batch: Batch) -> None:
        sources = batch.body_sources
        bodies = self.load_bodies(sorted(set(sources.values())))
        whole = [
            row._replace(body=bodies[sources[row.key]]) if row.body is None else row
            for row in batch.inserts
        ]
        old = dict(batch.deletes)
        new = {row.key: old.pop(row.key) for row in whole if row.key in old}
        with self._backend.transaction():
            self._writer.write(Batch(deletes=old))
            rest = replace(batch, inserts=whole, body_sources={}, deletes=new)
            self._writer.write(self._shared.share(rest))

    def _write_or_make_room(self, write: Callable[[], None], may_use_reserve: bool) -> None:
        for use_reserve in (False, True) if may_use_reserve else (False,):
            try:
                return write()
            except NoRoom:
                self._backend.make_room(use_reserve)
        write()


def _added_by(batch: Batch) -> int:
    rows = batch.inserts
    added = chunks.total_bytes(rows, batch.body_sources) + ROW_BYTES * len(rows)
    return added + ID_BYTES * len(batch.ids)


def read_opening(backend: Backend, revision: str = REVISION) -> Opening:
    """The queues, and the epoch that comes next, from a store of this format."""
    epoch = backend.prepare(select(store_state.c.epoch)).value()
    if epoch is None:
        raise backend.damaged("its epoch is missing")
    found = []
    *columns, stored_options = queues.c
    query = select(*columns, literal(b"{}") if revision == FIRST_REVISION else stored_options)
    for *row, encoded_options in backend.prepare(query.order_by(queues.c.id)).run():
        number, depth, delayed, kind, paused, dead_letters, no_local, *texts = row
        try:
            address, topic, selector = map(bytes.decode, texts)
            options = json.loads(encoded_options)
        except (TypeError, ValueError):
            raise backend.damaged("a queue's record is unreadable") from None
        flags = bool(paused), bool(dead_letters)
        record = QueueRecord(
            number, kind, address, *flags, topic, selector, bool(no_local), options
        )
        found.append(StoredQueue(record, depth, delayed))
    skew = literal(0) if revision == FIRST_REVISION else store_state.c.clock_skew
    return Opening(epoch + 1, found, backend.prepare(select(skew)).value())
