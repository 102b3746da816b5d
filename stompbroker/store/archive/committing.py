"""Commits to a store that has an archive. The archive gives way to whatever else they hold."""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter

from stompbroker.core.ports.store import UNCOUNTED, Batch
from stompbroker.store.archive.table import ROW_BYTES, ArchiveTable
from stompbroker.store.archive.trimming import SLICE_BYTES, Trimmer
from stompbroker.store.backend import Backend
from stompbroker.store.errors import NoRoom
from stompbroker.store.space import Space
from stompbroker.store.writer import Writer

_KEY = itemgetter(0)


class ArchiveCommits:
    def __init__(
        self, backend: Backend, writer: Writer, table: ArchiveTable, trimmer: Trimmer, space: Space
    ) -> None:
        self._backend = backend
        self._writer = writer
        self._table = table
        self._trimmer = trimmer
        self._space = space

    def write(self, batch: Batch, added: int) -> bool:
        """False, with nothing written, if there is no room to keep what the batch settles."""
        space, settled = self._space, batch.archive.settled.values()
        # A row is copied before it is freed.
        on_disk = added + sum(ROW_BYTES + each.size + len(each.headers) for each in settled)
        fits = not settled or on_disk <= space.headroom
        try:
            self._trimmer.make_room(added, on_disk if fits else added)
        except NoRoom:
            return False
        wanted = max(2 * on_disk, SLICE_BYTES)
        for attempt in range(64 if fits else 0):
            try:
                self._write(batch)
            except NoRoom:
                self._backend.make_room(use_reserve=False)
                if attempt and not self._trimmer.give_up(wanted << (attempt - 1)):
                    break
            else:
                return True
        return False

    def _write(self, batch: Batch) -> None:
        changes, write = batch.archive, self._writer.write
        if not changes:
            write(batch)
            return
        with self._table.transaction():
            if not changes.settled.keys().isdisjoint(map(_KEY, batch.inserts)):
                write(replace(batch, deletes={}, dropped_queues=[]))
                batch = Batch(deletes=batch.deletes, dropped_queues=batch.dropped_queues)
            self._table.write(changes, keep=True)
            write(batch)

    def write_without_keeping(self, batch: Batch, write: Callable[[], None]) -> None:
        """`write` makes the batch's other changes."""
        if not batch.archive:
            write()
            return
        with self._table.transaction():
            write()
            self._table.write(batch.archive, keep=False)


def without_published(batch: Batch) -> Batch:
    """Leaves out the rows that are there only to be archived: those of topics."""
    settled = batch.archive.settled
    inserts = [row for row in batch.inserts if row.queue != UNCOUNTED or row.key not in settled]
    keys = {row.key for row in inserts}
    sources = {key: source for key, source in batch.body_sources.items() if key in keys}
    return replace(batch, inserts=inserts, body_sources=sources)
