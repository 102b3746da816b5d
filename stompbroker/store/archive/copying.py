"""Copies the archive to another store, whose shared bodies have been copied already."""

from collections.abc import Callable, Sequence

from sqlalchemy import func, select

from stompbroker.core.ports import keys
from stompbroker.core.ports.archive import STATES, Archived, ArchiveScan
from stompbroker.core.ports.store import ANY_BODY, Row
from stompbroker.store.archive.reading import ArchiveReader
from stompbroker.store.archive.table import POSITION, ArchiveTable, correlation_of
from stompbroker.store.backend import Backend, Change
from stompbroker.store.errors import StoreError
from stompbroker.store.schema import NO_QUEUE, archive

PAGE_ROWS = 1000


def count_archived(store: Backend) -> int:
    return int(store.prepare(select(func.count(POSITION))).value())


def copy_archive(source: Backend, target: Backend, advance: Callable[[int], None]) -> None:
    """`advance` is told the number of messages in each page that has been copied."""
    old, new = ArchiveTable(source), ArchiveTable(target)
    reader = ArchiveReader(source, old)
    body_key = func.coalesce(archive.c.body_key, 0).label("body_key")
    details = source.number_reader(
        select(POSITION, archive.c.steady, body_key).where(source.among(POSITION, "positions"))
    )
    with new.transaction():
        new.forget(list(new.by_id.values()))
        for kept in old.by_id.values():
            new.add_destination(kept)
        scan = ArchiveScan("oldest", 0, PAGE_ROWS, ANY_BODY)
        while scan.after is not None:
            page = reader.scan(scan)
            scan = scan._replace(after=page.reached)
            if page.rows:
                found = details(positions=source.pack(row.position for row in page.rows))
                _write(target, old, page.rows, found)
                advance(len(page.rows))
        new.last_position, new.size = old.last_position, old.size
    if (arrived := count_archived(target)) != (total := count_archived(source)):
        raise StoreError(f"only {arrived} of {total} archived messages arrived; none was kept")


def _write(
    target: Backend, table: ArchiveTable, rows: Sequence[Archived], details: list[Sequence[int]]
) -> None:
    """They enter as they did at first, by way of `messages`, under keys that no message has."""
    passing, sources, moves = [], {}, []
    for row, (position, steady, body_key) in zip(rows, details, strict=True):
        key, headers = keys.LAST + position, row.headers
        body = None if body_key else row.body
        passing.append(
            Row(key, NO_QUEUE, row.durability, row.enqueued, 0, 0, 0, 0, row.size, headers, body)
        )
        if body_key:
            sources[key] = body_key
        destination, state = table.by_address[row.destination].id, STATES.index(row.state)
        times, code = (row.settled, steady), correlation_of(position, headers)
        moves.append((key, position, destination, state, *times, row.arrival, code, headers))
    target.apply(Change(passing, sources))
    target.archive(moves)
    target.apply(Change(deletes=[row.key for row in passing]))
