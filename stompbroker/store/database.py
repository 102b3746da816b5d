"""An open store, with blocking methods for one thread at a time."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from sqlalchemy import select

from stompbroker.core.storage import (
    Batch,
    Opening,
    Page,
    QueueRecord,
    Scan,
    StoredQueue,
    Sweep,
    Swept,
)
from stompbroker.store.backend import Backend
from stompbroker.store.errors import NoRoom
from stompbroker.store.garbage import Garbage
from stompbroker.store.reader import Reader
from stompbroker.store.schema import queues, store_state
from stompbroker.store.space import Space
from stompbroker.store.sqlite import SQLite
from stompbroker.store.upgrade import upgrade
from stompbroker.store.writer import Writer


class Database:
    """Any method raises StoreError once the store is lost."""

    @classmethod
    def open(
        cls, url: str, max_size: int | None = None, clock: Callable[[], float] = time.monotonic
    ) -> "Database":
        backend = SQLite(Path(url.removeprefix("sqlite:///")))
        try:
            upgrade(backend)
            return cls(backend, max_size, clock)
        except BaseException:
            backend.close()
            raise

    def __init__(self, backend: Backend, max_size: int | None, clock: Callable[[], float]) -> None:
        self._backend = backend
        self.label = backend.label
        self.shared = backend.shared
        self.holds_lock = backend.holds_lock
        epoch = backend.prepare(select(store_state.c.epoch)).value() + 1
        self.opening = Opening(epoch, _read_queues(backend))
        self._garbage = Garbage(backend, [q.record.id for q in self.opening.queues], epoch)
        self._reader = Reader(backend, self._garbage)
        self._writer = Writer(backend)
        self.space = Space(backend.measure, max_size, clock)
        self._writer.write(Batch(epoch=epoch))

    def commit(self, batch: Batch) -> str | None:
        """None once the batch is on disk, or why none of it was written."""
        try:
            with self._backend.transaction():
                self._writer.write(batch)
        except NoRoom as error:
            self.space.refused(str(error))
            return str(error)
        self._garbage.dropped.update(batch.dropped_queues)
        self.space.wrote(sum(row.size for row in batch.inserts))
        return None

    def scan(self, scan: Scan) -> Page:
        return self._reader.scan(scan)

    def sweep(self, sweep: Sweep) -> Swept:
        return self._reader.sweep(sweep)

    def load_bodies(self, keys: Sequence[int]) -> dict[int, bytes]:
        return self._reader.load_bodies(keys)

    def do_chore(self) -> bool:
        """One bounded slice of background work. True if more remains."""
        self.space.refresh_if_stale()
        if self._garbage:
            self._garbage.delete_slice()
        return bool(self._garbage)

    def close(self) -> None:
        self._backend.close()


def _read_queues(backend: Backend) -> list[StoredQueue]:
    found = []
    for row in backend.prepare(select(queues).order_by(queues.c.id)).rows():
        number, depth, delayed, kind, paused, dead_letters, no_local, address, topic, selector = row
        record = QueueRecord(
            number,
            kind,
            address.decode(),
            bool(paused),
            bool(dead_letters),
            topic.decode(),
            selector.decode(),
            bool(no_local),
        )
        found.append(StoredQueue(record, depth, delayed))
    return found
