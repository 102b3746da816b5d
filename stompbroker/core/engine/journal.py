"""Group commit: the one path by which a change reaches the store.

Changes gather in the open batch while the one before it is being written. Batches are numbered
by tickets, and whoever must wait for the disk waits for a ticket.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from stompbroker.core.errors import Full, TooSoon
from stompbroker.core.ports.store import UNCOUNTED, Batch, QueueRecord, Row

if TYPE_CHECKING:
    from stompbroker.core.broker import Broker
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.ports.clock import Timer

log = logging.getLogger("stompbroker.store")

# A change that nobody waits for rides along with the next commit, or starts one after this long.
LINGER = 0.04
RETRY_AFTER = 1.0
# An idle store is given this many rows at once, to write while the rest of a read is parsed.
EARLY_START = 50
# Producers are not read from while this many bytes wait for the disk.
CONGESTED_AT = 8 * 1024 * 1024
ROW_OVERHEAD = 100
# Moving a message writes its copy before its old row is freed. Even a full store has this much
# in reserve for that. A batch that could not fit would hold up every ACK behind it.
ALWAYS_MOVABLE = 512 * 1024


class Journal:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._open = Batch()
        self._writing: Batch | None = None
        self._open_bytes = 0
        self._urgent = False
        self._resting = False  # after a failed commit
        self._timer: Timer | None = None
        self._waiters: deque[tuple[int, Callable[[], None]]] = deque()
        self._undoings: list[tuple[int, Callable[[], None]]] = []
        self._submitted_changes = 0
        self.ticket = 1  # of the open batch
        self.committed = 0  # every ticket up to this one is on disk
        self.changes = 0  # ever made: comparing it shows whether some step made one
        self.commits = 0
        self.worth_starting = False  # a commit, without waiting for the end of the turn
        self.backlog = 0  # bytes of inserts not yet on disk
        self.fault: str | None = None  # why the last commit failed

    @property
    def latest(self) -> int:
        """The ticket that covers every change so far."""
        return self.ticket if self.changes != self._submitted_changes else self.ticket - 1

    @property
    def move_budget(self) -> int:
        """How many bytes may wait for the disk if they only take the place of others."""
        return max(ALWAYS_MOVABLE, self._broker.store.headroom)

    def can_move(self, messages: Iterable[Message]) -> bool:
        size = _size_to_move(messages)
        return not size or self.backlog + size <= self.move_budget

    def check_move(self, messages: Sequence[Message]) -> None:
        if not self.can_move(messages):
            # Waiting for a commit that keeps failing would hold up the client's ACKs.
            fits_later = self.fault is None and _size_to_move(messages) <= self.move_budget
            raise self.no_room(TooSoon if fits_later else Full)

    def no_room(self, kind: type[Full] = Full) -> Full:
        return kind(f"the store is full: {self.fault or self._broker.store.shortage}")

    @property
    def congested(self) -> bool:
        """Whether clients should wait before they add more."""
        if self.backlog <= ALWAYS_MOVABLE // 2:
            return False
        return self.backlog > min(CONGESTED_AT, self.move_budget // 2)

    def has_room(self, size: int) -> bool:
        return self.fault is None and self.backlog + size <= self._broker.store.room

    def insert(self, message: Message, queue_id: int) -> None:
        self._open.inserts.append(message.to_row(queue_id))
        if message.body is None:
            self._open.body_sources[message.key] = message.body_source
        size = row_size(message)
        self._open_bytes += size
        self.backlog += size
        message.stored = self._urgent = True
        message.ticket = self.ticket
        self.worth_starting = self._writing is None and len(self._open.inserts) >= EARLY_START
        self.changes += 1

    def amend(self, message: Message) -> None:
        self._open.amendments[message.key] = message.block, message.crashes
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

    def reserve_epoch(self, epoch: int) -> None:
        self._open.epoch = epoch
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

    def hurry(self) -> None:
        self._urgent = True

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

    def if_withdrawn(self, undo: Callable[[], None]) -> None:
        """Call `undo` if the sends in the open batch are withdrawn."""
        self._undoings.append((self.ticket, undo))

    def cancel_delete(self, key: int) -> None:
        """Only for an undoing, when every uncommitted change is in the open batch."""
        self._open.deletes.pop(key, None)

    def submit(self) -> None:
        """Start a commit if one is wanted and none is under way."""
        if self._writing is not None or self._resting or self.changes == self._submitted_changes:
            return
        if not self._urgent:
            self._timer = self._timer or self._broker.later(LINGER, self._stop_lingering)
            return
        self._writing, self._open = self._open, Batch()
        self._open_bytes = 0
        self._urgent = self.worth_starting = False
        self._submitted_changes = self.changes
        self.ticket += 1
        self._broker.store.commit(self._writing, self._broker.reply(self._finish))

    def _stop_lingering(self) -> None:
        self._timer = None
        self._urgent = self._urgent or self.changes != self._submitted_changes

    def _finish(self, failure: str | None) -> None:
        batch, self._writing = self._writing, None
        assert batch is not None
        if failure is not None:
            self._recover(batch, failure)
            return
        if self.fault is not None:
            log.info("the store takes commits again")
            self.fault = None
        self.committed = self.ticket - 1
        self.commits += 1
        self.backlog = self._open_bytes
        if self._undoings:
            self._undoings = [entry for entry in self._undoings if entry[0] > self.committed]
        waiters = self._waiters
        while waiters and waiters[0][0] <= self.committed:
            waiters.popleft()[1]()

    def _recover(self, failed: Batch, failure: str) -> None:
        """Refuse the clients' uncommitted sends, and try everything else again.

        What remains either frees space or was confirmed long ago: acks, moves and spills.
        """
        first = self.fault is None
        if first:
            log.error("a commit failed, so sends are refused: %s", failure)
        self.fault = failure
        batch = self._open = _joined(failed, self._open)
        withdrawn, senders = self._broker.withdraw_sends()
        batch.inserts = [row for row in batch.inserts if row.key not in withdrawn]
        for key in withdrawn.intersection(batch.body_sources):
            del batch.body_sources[key]
        self.backlog = self._open_bytes = sum(
            ROW_OVERHEAD + len(row.headers) + row.size for row in batch.inserts
        )
        undoings, self._undoings = self._undoings, []
        for _, undo in undoings:
            undo()
        for sender in senders:
            sender.outlet.refuse(f"the message was not stored: {failure}")
        self.changes += 1
        self._urgent = True
        if not first:
            self._resting = True
            self._broker.later(RETRY_AFTER, self._stop_resting)

    def _stop_resting(self) -> None:
        self._resting = False


def row_size(message: Message) -> int:
    return ROW_OVERHEAD + len(message.block) + message.size


def _size_to_move(messages: Iterable[Message]) -> int:
    return sum(row_size(message) for message in messages if message.destination.spills)


def _amended(row: Row, amendment: tuple[bytes, int] | None) -> Row:
    return row._replace(headers=amendment[0], crashes=amendment[1]) if amendment else row


def _joined(first: Batch, second: Batch) -> Batch:
    return Batch(
        queues=first.queues | second.queues,
        inserts=first.inserts + second.inserts,
        body_sources=first.body_sources | second.body_sources,
        amendments=first.amendments | second.amendments,
        deletes=first.deletes | second.deletes,
        dropped_queues=first.dropped_queues + second.dropped_queues,
        epoch=max(first.epoch, second.epoch),
    )
