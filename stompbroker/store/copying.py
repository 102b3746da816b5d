"""Copying a whole store: to a backup file, or to another database."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import delete, exists, func, select

from stompbroker.config.store_urls import hosts_with_files
from stompbroker.core.ports import keys
from stompbroker.core.ports.store import TRANSIENT, Batch, Opening, Row, Scan
from stompbroker.store import schema
from stompbroker.store.archive.copying import copy_archive, count_archived
from stompbroker.store.archive.table import ArchiveTable
from stompbroker.store.backend import Backend, number
from stompbroker.store.database import read_opening
from stompbroker.store.errors import NoRoom, StoreError
from stompbroker.store.garbage import Garbage
from stompbroker.store.jobs.dedup_ids import DedupIdTable
from stompbroker.store.location import SQLITE, connect
from stompbroker.store.postgresql import schemas
from stompbroker.store.reader import PAGE_BYTES, Reader
from stompbroker.store.shared_bodies import SharedBodies
from stompbroker.store.upgrade import read_revision
from stompbroker.store.writer import Writer

PAGE_ROWS = 1000

# This is called with the number of messages copied so far, and their total, archived ones included.
Progress = Callable[[int, int], None]


class Copied(NamedTuple):
    queues: int
    messages: int
    archived: int


def copy_store(source_url: str, target_url: str, progress: Progress) -> Copied:
    """If it fails, the target stays empty."""
    if source_url == target_url:
        raise StoreError("the source and the target are the same store")
    with closing(connect(source_url, "hold")) as source:
        _require_store(source)
        return _copy(source, target_url, progress)


def hosts_beside(url: str) -> list[str]:
    """The hosts that seem to have a file or a schema beside a main store."""
    if url.startswith(SQLITE):
        return hosts_with_files(Path(url.removeprefix(SQLITE)))
    with closing(connect(url, "read")) as store:
        return schemas.hosts_beside(store)


def back_up(url: str, path: Path) -> None:
    """Writes one moment of the store to a new SQLite file, which appears only when it is whole."""
    if os.path.lexists(path):
        raise StoreError(f"{path} already exists")
    try:
        with (
            closing(connect(url, "read")) as source,
            tempfile.TemporaryDirectory(".partial", ".backup-", path.parent) as folder,
        ):
            _require_store(source)
            draft = Path(folder, "store.db")
            draft.touch(0o600)
            try:
                if source.shared:
                    _copy(source, f"{SQLITE}{draft}", lambda copied, total: None)
                else:
                    # The path is passed as bytes, since a folder's name need not be UTF-8.
                    source.execute("VACUUM INTO CAST(? AS TEXT)", [bytes(draft.absolute())])
            except StoreError as error:
                reason = "there is no room for it" if isinstance(error, NoRoom) else error
                raise StoreError(f"cannot write {path}: {reason}") from error
            _sync(draft)
            _publish(draft, path)
        _sync(path.parent)
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}") from error


def _require_store(source: Backend) -> str:
    """Gives the store's format."""
    if (revision := read_revision(source)) is None:
        raise StoreError(f"there is no store at {source.label}")
    return revision


def _copy(source: Backend, target_url: str, progress: Progress) -> Copied:
    with (
        closing(connect(target_url, "fill")) as target,
        source.transaction(snapshot=True),
        target.transaction(),
    ):
        revision = _require_store(source)
        opening = read_opening(source, revision)
        present = read_opening(target)
        if present.queues or target.distinct(schema.messages.c.queue) or ArchiveTable(target).size:
            raise StoreError(f"the store {target.label} is not empty")
        records = {queue.record.id: queue.record for queue in opening.queues}
        expected = _count(source, opening)
        archived = 0 if revision == schema.FIRST_REVISION else count_archived(source)
        total, copied = sum(expected), 0

        def advance(count: int) -> None:
            nonlocal copied
            copied += count
            progress(copied, total + archived)

        writer = Writer(target)
        epoch = max(opening.epoch, present.epoch) - 1
        writer.write(Batch(queues=records, epoch=epoch, clock_skew=opening.clock_skew))
        for batch in _batches(source, revision, opening):
            writer.write(batch)
            advance(sum(row.queue != schema.NO_QUEUE for row in batch.inserts))
        if revision != schema.FIRST_REVISION:
            copy_archive(source, target, advance)
            for ids in DedupIdTable(source).everything():
                writer.write(Batch(ids=dict(ids)))
        _delete_unused_bodies(target)
        if (arrived := _count(target, opening)) != expected:
            raise StoreError(f"only {sum(arrived)} of {total} messages arrived; none was kept")
    return Copied(len(records), total, archived)


def _batches(source: Backend, revision: str, opening: Opening) -> Iterator[Batch]:
    """The rows that the next broker would see. Shared bodies keep their keys."""
    shared = None if revision == schema.FIRST_REVISION else SharedBodies(source)
    for rows in _pages(source, opening):
        missing = [row.key for row in rows if row.body is None]
        body_keys = shared.body_keys(missing) if shared else {}
        sources = {key: body_key for key, body_key in body_keys.items() if body_key}
        small = [row for row in rows if row.body is not None or row.key in sources]
        if small:
            yield Batch(inserts=small, body_sources=sources)
        for row in rows:
            if row.body is None and row.key not in sources:
                yield Batch(inserts=[row._replace(body=source.read_body(row.key, row.size))])


def _pages(source: Backend, opening: Opening) -> Iterator[Sequence[Row]]:
    queues = [queue.record.id for queue in opening.queues]
    reader = Reader(source, Garbage(source, queues, opening.epoch))
    for queue in (schema.NO_QUEUE, *queues):
        reached = keys.START
        while reached < keys.LAST:
            rows, reached = reader.scan(Scan(queue, reached, keys.LAST, PAGE_ROWS, PAGE_BYTES))
            yield rows


def _delete_unused_bodies(store: Backend) -> None:
    """Only garbage, which is not copied, shared them."""
    bodies, unused = schema.messages, []
    for body_key in (bodies.alias().c.body_key, schema.archive.c.body_key):
        # With an OFFSET, PostgreSQL looks each body up instead of joining.
        sharers = select(body_key).where(body_key == bodies.c.key).offset(0)
        unused.append(~exists(sharers.correlate(bodies)))
    store.prepare(delete(bodies).where(bodies.c.queue == schema.NO_QUEUE, *unused)).run()


def _count(store: Backend, opening: Opening) -> list[int]:
    """Counts each queue's rows themselves, without trusting the stored counts."""
    messages = schema.messages.c
    count = store.prepare(
        select(func.count()).where(
            messages.queue == number("queue"), messages.durability != TRANSIENT
        )
    )
    return [count.value(queue=queue.record.id) for queue in opening.queues]


def _publish(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)  # Unlike a rename, this never replaces a file.
    except OSError:
        # Some file systems have no links.
        path.touch(exist_ok=False)
        draft.replace(path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
