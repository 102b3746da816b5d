"""Group commit: the one path by which a change reaches the store.

Changes gather in the open batch while the one before it is being written. Batches are numbered
by tickets, and whoever must wait for the disk waits for a ticket.
"""

import logging
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Final

from stompbroker.core.engine.agenda import Agenda, Steps, Wait
from stompbroker.core.engine.latencies import Stopwatch
from stompbroker.core.errors import Full
from stompbroker.core.ports.archive import ArchiveChanges
from stompbroker.core.ports.clock import Timer
from stompbroker.core.ports.store import SHARED_BODY, UNCOUNTED, Batch, QueueRecord, Row, Store

log = logging.getLogger("stompbroker.store")

# A change that nobody waits for rides along with the next commit, or starts one after this long.
LINGER = 0.04
RETRY_AFTER = 1.0
# An idle store is given this many rows at once, to write while the rest of a read is parsed.
EARLY_START: Final = 50
# Producers are not read from while this many bytes wait for the disk.
CONGESTED_AT = 8 * 1024 * 1024
ROW_OVERHEAD: Final = 100
# Moving a message writes its copy before its old row is freed. Even a full store has this much
# in reserve for that. A batch that could not fit would hold up every ACK behind it.
ALWAYS_MOVABLE: Final = 512 * 1024
NEVER_CONGESTED: Final = ALWAYS_MOVABLE // 2
# A batch takes this many bytes of the work that need not be atomic, which is about 10 ms for the
# store. Changing a row costs as much as PACED_ROW bytes of its body.
PACED_BYTES = 2 * 1024 * 1024
PACED_ROW = 4096
# Freeing the rows of a larger batch is done in steps.
FREED_AT_ONCE = 5000


def repeats_body(seen: set[int], body: bytes | None, body_source: int) -> bool:
    """For a body of SHARED_BODY bytes or more: whether an earlier row of the commit stores it."""
    identity = -body_source if body is None else id(body)
    if identity in seen:
        return True
    seen.add(identity)
    return False


class Journal:
    def __init__(self, store: Store, agenda: Agenda, stopwatch: Stopwatch) -> None:
        self._store = store
        self._agenda = agenda
        self._stopwatch = stopwatch
        # Is told why a commit failed, and takes back with `cancel_inserts` what clients sent.
        self.on_failure: Callable[[str], None] = lambda reason: None
        self._open = Batch()
        self._writing: Batch | None = None
        self._open_bytes = 0
        self._passing = self._open_passing = 0  # bytes of rows that go straight to the archive
        self._open_bodies: set[int] = set()  # see `repeats_body`
        self._paced_bytes = 0  # in the open batch
        self._paced: list[Callable[[], None]] = []  # callbacks that wait for the next batch
        self._urgent = False
        self._backing_off = False  # after a failed commit
        self._timer: Timer | None = None
        self._waiters: deque[tuple[int, Callable[[], None]]] = deque()
        self._undoings: list[tuple[int, Callable[[], None]]] = []
        self._submitted_changes = 0
        self._kept_open = False
        self._after_commit: list[Callable[[], None]] = []
        self.ticket = 1  # of the open batch
        self.committed = 0  # every ticket up to this one is on disk
        self.changes = 0  # a running count, which shows whether a step changed anything
        self.commits = 0
        self.archive_ticket = 0  # of the last change to the archive
        self.worth_starting = False  # whether to commit now, before the end of the turn
        self.uncommitted_bytes = 0  # of inserts
        self.reserved = 0  # bytes of inserts that were admitted and are still to come
        self.fault: str | None = None  # why the last commit failed

    @property
    def latest(self) -> int:
        """The ticket that covers every change so far."""
        return self.ticket if self.changes != self._submitted_changes else self.ticket - 1

    # Room

    def has_room(self, size: int) -> bool:
        needed = self.uncommitted_bytes - self._passing + self.reserved + size
        return self.fault is None and needed <= self._store.room

    @property
    def move_budget(self) -> int:
        """How many bytes may wait for the disk if they only take the place of others."""
        return max(ALWAYS_MOVABLE, self._store.headroom)

    def can_move(self, size: int) -> bool:
        return (
            not size
            or self.uncommitted_bytes - self._passing + self.reserved + size <= self.move_budget
        )

    def wait_to_move(self, size: int) -> Steps:
        """Wait for commits to make room for moving this many bytes, or raise `Full`."""
        while not self.can_move(size):
            # Waiting for a commit that keeps failing would hold up the client's ACKs.
            if self.fault is not None or size > self.move_budget:
                raise self.no_room()
            yield self.after_next_commit

    def no_room(self) -> Full:
        return Full(f"the store is full: {self.fault or self._store.shortage}")

    @property
    def congested(self) -> bool:
        """Whether clients should wait before they add more."""
        if self.uncommitted_bytes <= NEVER_CONGESTED:
            return False
        return self.uncommitted_bytes > min(CONGESTED_AT, self.move_budget // 2)

    # Changes

    def insert(self, row: Row, body_source: int) -> None:
        """A row without a body takes that of the row with the key `body_source`."""
        inserts = self._open.inserts
        inserts.append(row)
        if row[-1] is None:
            self._open.body_sources[row.key] = body_source
        size = ROW_OVERHEAD + len(row.headers) + row.size
        if row.size >= SHARED_BODY and repeats_body(self._open_bodies, row.body, body_source):
            size -= row.size
        self._open_bytes += size
        self.uncommitted_bytes += size
        self._urgent = True
        self.worth_starting = self._writing is None and len(inserts) >= EARLY_START
        self.changes += 1

    def insert_passing(self, row: Row, body_source: int) -> None:
        """A row that only passes on to the archive, which gives way if there is no room."""
        before = self.uncommitted_bytes
        self.insert(row, body_source)
        self._open.deletes[row[0]] = UNCOUNTED
        self._passing += self.uncommitted_bytes - before
        self._open_passing += self.uncommitted_bytes - before

    def change_archive(self) -> ArchiveChanges:
        """The archive's part of the open batch, for the caller to add to."""
        self.archive_ticket = self.ticket
        self.changes += 1
        return self._open.archive

    def amend(self, key: int, headers: bytes, crashes: int) -> None:
        self._open.amendments[key] = headers, crashes
        self.changes += 1

    def delete(self, key: int, queue_id: int, durability: int) -> None:
        self._open.deletes[key] = queue_id if durability else UNCOUNTED
        self.changes += 1

    def save_queue(self, record: QueueRecord) -> None:
        self._open.queues[record.id] = record
        self.changes += 1

    def drop_queue(self, queue_id: int) -> None:
        self._open.dropped_queues.append(queue_id)
        self.changes += 1

    def add_id(self, digest: bytes, generation: int, expires: int) -> None:
        self._open.ids[digest] = generation, expires
        self._urgent = True
        self.changes += 1

    def holds_id(self, digest: bytes) -> bool:
        """Whether this dedup id waits for its commit."""
        return digest in self._open.ids or (
            self._writing is not None and digest in self._writing.ids
        )

    def drop_ids(self, generation: int) -> None:
        self._open.dropped_ids.append(generation)
        self.changes += 1

    def reserve_epoch(self, epoch: int) -> None:
        self._open.epoch = epoch
        self.changes += 1

    def save_clock_skew(self, skew: int) -> None:
        self._open.clock_skew = skew
        self.changes += 1

    def fresh(self, rows: Sequence[Row]) -> Sequence[Row]:
        """Rows just read, as they will be once the changes held here are committed."""
        for batch in (self._writing, self._open):
            if batch is None:
                continue
            if deletes := batch.deletes:
                rows = [row for row in rows if row[0] not in deletes]
            if amendments := batch.amendments:
                rows = [_amended(row, amendments.get(row.key)) for row in rows]
        return rows

    # Commits

    def hurry(self) -> None:
        """Have the open batch committed soon, even if nothing else enters it."""
        self._urgent = True
        self.changes += 1

    def when_committed(self, ticket: int, callback: Callable[[], None]) -> None:
        if ticket <= self.committed:
            callback()
            return
        self._urgent = self._urgent or ticket == self.ticket
        # At most two tickets are outstanding, so this keeps the waiters in order.
        if self._waiters and ticket < self._waiters[-1][0]:
            place = next(i for i, waiter in enumerate(self._waiters) if waiter[0] > ticket)
            self._waiters.insert(place, (ticket, callback))
        else:
            self._waiters.append((ticket, callback))

    def when_all_committed(self, callback: Callable[[], None]) -> None:
        self.when_committed(self.latest, callback)

    def after_next_commit(self, callback: Callable[[], None]) -> None:
        """Call back when the next commit ends, whether it succeeds or fails."""
        if self._writing is None:
            self.hurry()
        self._after_commit.append(callback)

    def pace(self, size: int) -> Wait | None:
        """What to yield after changing a row with a body of this size, in long work.

        It cuts that work into short commits, so that other clients' receipts do not wait for it.
        """
        self._paced_bytes += PACED_ROW + size
        if self._paced_bytes < PACED_BYTES or self._kept_open or self.fault is not None:
            return None
        self.hurry()
        return self._paced.append

    def keep_open(self) -> Steps:
        """Start no commit until `let_close`, so that changes made over many turns are atomic.

        It first waits for the commit that is under way, so none can fail meanwhile.
        """
        while self._kept_open:
            yield self.after_next_commit
        self._kept_open = True
        while self._writing is not None:
            yield self.after_next_commit

    def let_close(self) -> None:
        self._kept_open = False
        self.hurry()
        self.submit()

    def submit(self) -> None:
        """Start a commit if one is wanted and none is under way."""
        if self.changes == self._submitted_changes or self._writing is not None:
            return
        if self._backing_off or self._kept_open:
            return
        if not self._urgent:
            self._timer = self._timer or self._agenda.later(LINGER, self._stop_lingering)
            return
        self._writing, self._open = self._open, Batch()
        self._open_bytes = self._open_passing = self._paced_bytes = 0
        self._open_bodies.clear()
        self._urgent = self.worth_starting = False
        self._submitted_changes = self.changes
        self.ticket += 1
        self._stopwatch.start()
        self._store.commit(self._writing, self._agenda.event(self._finish))
        if self._paced:
            paced, self._paced = self._paced, []
            for callback in paced:
                callback()

    def _stop_lingering(self) -> None:
        self._timer = None
        self._urgent = self._urgent or self.changes != self._submitted_changes

    def _finish(self, failure: str | None) -> None:
        batch, self._writing = self._writing, None
        assert batch is not None
        self._stopwatch.stop()
        if failure is None:
            self._succeed()
            if len(batch.inserts) > FREED_AT_ONCE:
                self._agenda.spawn(_free(batch.inserts))
        else:
            self._recover(batch, failure)
        if self._after_commit:
            callbacks, self._after_commit = self._after_commit, []
            for callback in callbacks:
                callback()
        # The disk need not stand idle while this commit's receipts and messages go out.
        if failure is None and self._open.inserts:
            self.submit()

    def _succeed(self) -> None:
        if self.fault is not None:
            log.info("the store takes commits again")
            self.fault = None
        self.committed = self.ticket - 1
        self.commits += 1
        self.uncommitted_bytes, self._passing = self._open_bytes, self._open_passing
        if self._undoings:
            self._undoings = [entry for entry in self._undoings if entry[0] > self.committed]
        waiters = self._waiters
        while waiters and waiters[0][0] <= self.committed:
            try:
                waiters.popleft()[1]()
            except Exception as error:
                self._agenda.on_failure(error)

    # Failed commits

    def if_withdrawn(self, undo: Callable[[], None]) -> None:
        """Call `undo` if the sends in the open batch are withdrawn."""
        self._undoings.append((self.ticket, undo))

    def _recover(self, failed: Batch, failure: str) -> None:
        """Refuse the clients' uncommitted sends, and try everything else again.

        What remains either frees space or was confirmed long ago: acks, moves and spills.
        """
        first = self.fault is None
        if first:
            log.error("a commit failed, so sends are refused: %s", failure)
        self.fault = failure
        self._open = _joined(failed, self._open)
        self.on_failure(failure)
        self._count_open_batch()
        undoings, self._undoings = self._undoings, []
        for _, undo in undoings:
            undo()
        self.hurry()
        if not first:
            self._backing_off = True
            self._agenda.later(RETRY_AFTER, self._stop_backing_off)

    def _count_open_batch(self) -> None:
        seen, sources, size = set[int](), self._open.body_sources, 0
        for row in self._open.inserts:
            size += ROW_OVERHEAD + len(row.headers)
            if row.size < SHARED_BODY or not repeats_body(seen, row.body, sources.get(row.key, 0)):
                size += row.size
        self.uncommitted_bytes = self._open_bytes = size
        self._passing = self._open_passing = 0
        self._open_bodies = seen

    def cancel_inserts(self, keys: Collection[int]) -> None:
        """Only after a failure, when every uncommitted change is in the open batch."""
        batch = self._open
        batch.inserts = [row for row in batch.inserts if row.key not in keys]
        for key in keys:
            batch.body_sources.pop(key, None)
            batch.archive.settled.pop(key, None)

    def cancel_ids(self) -> Collection[bytes]:
        """Likewise only after a failure. They all belong to sends that are being withdrawn."""
        ids, self._open.ids = self._open.ids, {}
        return ids

    def cancel_delete(self, key: int) -> None:
        """Likewise only after a failure."""
        self._open.deletes.pop(key, None)
        self._open.archive.settled.pop(key, None)

    def _stop_backing_off(self) -> None:
        self._backing_off = False


def _free(rows: list[Row]) -> Steps:
    while rows:
        del rows[-FREED_AT_ONCE:]
        yield None


def _amended(row: Row, amendment: tuple[bytes, int] | None) -> Row:
    return row._replace(headers=amendment[0], crashes=amendment[1]) if amendment else row


def _joined(first: Batch, second: Batch) -> Batch:
    return Batch(
        queues=first.queues | second.queues,
        inserts=first.inserts + second.inserts,
        body_sources=first.body_sources | second.body_sources,
        amendments=first.amendments | second.amendments,
        archive=first.archive.followed_by(second.archive),
        deletes=first.deletes | second.deletes,
        dropped_queues=first.dropped_queues + second.dropped_queues,
        dropped_ids=first.dropped_ids + second.dropped_ids,
        ids=first.ids | second.ids,
        epoch=max(first.epoch, second.epoch),
        clock_skew=first.clock_skew if second.clock_skew is None else second.clock_skew,
    )
