"""Changes the archive, and keeps count of its size and of its destinations."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from zlib import crc32

from sqlalchemy import Integer, LargeBinary, cast, delete, exists, func, select, true, update

from stompbroker.core.ports.archive import ArchiveChanges
from stompbroker.core.ports.store import SHARED_BODY
from stompbroker.store import chunks
from stompbroker.store.backend import Backend, Expression, blob, number
from stompbroker.store.errors import NotWritten
from stompbroker.store.schema import archive, archive_destinations, archive_state

# A row's numbers and index entries take about this much.
ROW_BYTES = 150
# Correlation ids are random, so one index of them all would cost each commit a page for each row.
# They are indexed within segments of positions instead, of which only the last is written to.
SEGMENT_BITS = 10
CORRELATION_LINE = b"\ncorrelation-id:"
_AT_ONCE = 2000

POSITION = archive.c.position
WEIGHT = (ROW_BYTES + func.length(archive.c.headers) + func.length(archive.c.body)).label("weight")
# What `remove` needs to know of a row.
REMOVAL = (
    POSITION,
    WEIGHT,
    func.coalesce(archive.c.body_key, 0).label("body_key"),
    archive.c.size,
    archive.c.destination,
    archive.c.steady,
)


def correlation_code(segment: int, value: bytes) -> int:
    return (segment + 1) << 32 | crc32(value)


def correlation_of(position: int, headers: bytes) -> int:
    """0 if it has no correlation id."""
    if (start := headers.find(CORRELATION_LINE)) < 0:
        return 0
    value = headers[start + len(CORRELATION_LINE) : headers.index(10, start + 1)]
    return correlation_code(position >> SEGMENT_BITS, value)


@dataclass(slots=True)
class Kept:
    """A destination that has messages in the archive, or had."""

    id: int
    address: str
    retain: int  # milliseconds
    gap: int  # The record is whole only from this position on.
    oldest: int = 0  # None of its messages was settled before this steady time.


class ArchiveTable:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        prepare, numbers, state = backend.prepare, backend.number_reader, archive_state.c
        listed = backend.among(POSITION, "positions")
        self._listed = numbers(select(*REMOVAL).where(listed))
        self._delete = prepare(delete(archive).where(listed))
        added = number("after") < POSITION
        self._added_weight = prepare(select(func.sum(WEIGHT)).where(added))
        body_key = func.coalesce(archive.c.body_key, 0).label("body_key")
        self._added_bodies = numbers(select(body_key, archive.c.size).where(added, body_key > 0))
        _, key = backend.numbered("keys")
        sharers = select(archive.c.body_key).where(
            archive.c.body_key == key, func.coalesce(POSITION, 0) <= number("upto")
        )
        # With an OFFSET, PostgreSQL looks each body up instead of joining.
        self._unshared = numbers(select(key).where(~exists(sharers.offset(0))))
        self._first = prepare(select(POSITION).order_by(POSITION).limit(1))
        # The key changes, so that PostgreSQL need not step over the row's old versions.
        self._save_state = prepare(
            update(archive_state)
            .where(state.version == number("old"))
            .values(version=number("new"), last_position=number("last"), bytes=number("size"))
        )
        kept_id, retain, gap, start, length = backend.records("records", 5)
        records = select(kept_id, retain, gap, piece_of(blob("addresses"), start, length))
        self._save_kept = prepare(
            backend.upsert(archive_destinations, ["retain", "gap"]).from_select(
                list(archive_destinations.c), records.where(true())
            )
        )
        self._delete_kept = prepare(
            delete(archive_destinations).where(backend.among(archive_destinations.c.id, "ids"))
        )
        self.forgotten_gap = 0  # the last gap of any destination that is no longer listed
        self._load()

    def _load(self) -> None:
        backend = self._backend
        state = backend.prepare(select(archive_state)).run()
        if len(state) != 1:
            raise backend.damaged("the state of its archive is missing")
        self._version, self.last_position, self.size = state[0]
        self.by_id = {
            kept_id: Kept(kept_id, address.decode(), retain, gap)
            for kept_id, retain, gap, address in backend.prepare(select(archive_destinations)).run()
        }
        self.by_address = {kept.address: kept for kept in self.by_id.values()}
        self._last_id = max(self.by_id, default=0)
        self._changed: dict[int, Kept] = {}

    def first_position(self) -> int:
        return int(self._first.value() or self.last_position + 1)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Every change goes in one, so that what is counted here stays true if it fails."""
        try:
            with self._backend.transaction():
                yield
                self._save_destinations()
                self._version += 1
                self._save_state.run(
                    old=self._version - 1,
                    new=self._version,
                    last=self.last_position,
                    size=self.size,
                )
        except NotWritten:
            self._load()
            raise

    # Commits

    def write(self, changes: ArchiveChanges, keep: bool) -> None:
        """The rows to settle must be in `messages`. Without `keep`, nothing is added."""
        for address, retain in changes.retention.items():
            self._set_retention(address, retain)
        if not keep:
            for address in {settled.destination for settled in changes.settled.values()}:
                self._leave_gap(self._kept(address, changes), self.last_position + 1)
        elif changes.settled:
            self._settle(changes)
        for notes in chunks.batched(changes.notes.items() if keep else (), _AT_ONCE):
            self._append(dict(notes))
        for positions in chunks.batched(changes.erased, _AT_ONCE):
            self.remove(self._listed(positions=self._backend.pack(positions)), leave_gap=False)
            self._backend.scrub()

    def _set_retention(self, address: str, retain: int) -> None:
        if (kept := self.by_address.get(address)) is None:
            return
        if not retain:
            self._leave_gap(kept, self.last_position + 1)
        elif retain != kept.retain:
            kept.retain, self._changed[kept.id] = retain, kept

    def _kept(self, address: str, changes: ArchiveChanges) -> Kept:
        if (kept := self.by_address.get(address)) is None:
            self.add_destination(
                kept := Kept(self._last_id + 1, address, changes.kept_for[address], 0)
            )
        return kept

    def add_destination(self, kept: Kept) -> None:
        self.by_address[kept.address] = self.by_id[kept.id] = self._changed[kept.id] = kept
        self._last_id = max(self._last_id, kept.id)

    def _settle(self, changes: ArchiveChanges) -> None:
        ids = {address: self._kept(address, changes).id for address in changes.kept_for}
        for address, retain in changes.kept_for.items():
            self._set_retention(address, retain)  # A durable subscription may have a new topic.
        before, skew, added, largest = self.last_position, changes.clock_skew, 0, 0
        for some in chunks.batched(changes.settled.items(), _AT_ONCE):
            moves, position = [], self.last_position
            for key, (address, state, at, arrival, size, headers) in some:
                position += 1
                code = correlation_of(position, headers)
                moves.append(
                    (key, position, ids[address], state, at, at - skew, arrival, code, headers)
                )
                added += ROW_BYTES + size + len(headers)
                if size > largest:
                    largest = size
            self._backend.archive(moves)
            self.last_position = position
        if largest >= SHARED_BODY:
            # Only the tables know which bodies are shared.
            bodies = {row[0]: row[1] for row in self._added_bodies(after=before)}
            added = int(self._added_weight.value(after=before) or 0)
            added += self._size_of_unshared(bodies, before)
        self.size += added

    def _append(self, notes: Mapping[int, bytes]) -> None:
        present = [row[0] for row in self._listed(positions=self._backend.pack(notes))]
        pieces = [notes[position] for position in present]
        if pieces:
            self._backend.append_to_archived(
                _cut([[each] for each in present], pieces), b"".join(pieces)
            )
            self.size += sum(map(len, pieces))

    # Removing

    def remove(self, rows: Sequence[Sequence[int]], leave_gap: bool = True) -> None:
        """Each row is as `REMOVAL` selects it."""
        self._delete.run(positions=self._backend.pack(row[0] for row in rows))
        self.size -= sum(row[1] for row in rows)
        bodies = {row[2]: row[3] for row in rows if row[2]}
        self.size -= self._size_of_unshared(bodies, self.last_position)
        if leave_gap:
            for destination, position in {row[4]: row[0] for row in rows}.items():
                self._leave_gap(self.by_id[destination], position)

    def forget(self, empty: Collection[Kept]) -> None:
        self._delete_kept.run(ids=self._backend.pack(kept.id for kept in empty))
        for kept in empty:
            del self.by_id[kept.id], self.by_address[kept.address]
            self._changed.pop(kept.id, None)
            self.forgotten_gap = max(self.forgotten_gap, kept.gap)

    def _leave_gap(self, kept: Kept, position: int) -> None:
        """Only a topic's subscribers need to know."""
        if position > kept.gap and kept.address.startswith("/topic/"):
            kept.gap, self._changed[kept.id] = position, kept

    def _size_of_unshared(self, bodies: Mapping[int, int], upto: int) -> int:
        """Of those shared bodies that no archived message up to this position has."""
        found = self._unshared(keys=self._backend.pack(bodies), upto=upto) if bodies else []
        return sum(bodies[key] for (key,) in found)

    def _save_destinations(self) -> None:
        changed, self._changed = self._changed, {}
        for some in chunks.batched(changed.values(), _AT_ONCE):
            addresses = [kept.address.encode() for kept in some]
            records = _cut([[kept.id, kept.retain, kept.gap] for kept in some], addresses)
            self._save_kept.run(records=str(records), addresses=b"".join(addresses))


def piece_of(whole: Expression, start: Expression, length: Expression) -> Expression:
    return func.substr(whole, cast(start, Integer), cast(length, Integer), type_=LargeBinary)


def _cut(records: list[list[int]], pieces: Sequence[bytes]) -> list[list[int]]:
    """Adds to each record where its piece starts in all of them joined, from 1, and its length."""
    starts = accumulate(map(len, pieces), initial=1)
    return [
        [*record, start, len(piece)]
        for record, start, piece in zip(records, starts, pieces, strict=False)
    ]
