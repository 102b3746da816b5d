"""Turning a batch into as few statements as it allows."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import bindparam, update

from stompbroker.core.ports.keys import DELAYED
from stompbroker.core.ports.store import UNCOUNTED, Batch, QueueRecord, Row
from stompbroker.store import chunks
from stompbroker.store.backend import Backend, Change, Statement, number
from stompbroker.store.jobs.dedup_ids import DedupIdTable
from stompbroker.store.schema import queues, store_state

_QUEUES_AT_ONCE = (64, 8, 1)
_AT_ONCE = 1000
# Fewer deletes are counted sooner one by one.
_WORTH_A_COUNTER = 32


class Writer:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._ids = DedupIdTable(backend)
        self._save = cache(self._prepare_save)
        self._set_epoch = backend.prepare(update(store_state).values(epoch=number("epoch")))
        self._set_skew = backend.prepare(update(store_state).values(clock_skew=number("skew")))

    def write(self, batch: Batch) -> None:
        """Writes all of the batch, or none of it. Its body sources are as in a `Change`."""
        backend, inserts = self._backend, batch.inserts
        change = Change(inserts, batch.body_sources, batch.deletes, _count(inserts, batch.deletes))
        state = batch.epoch or batch.clock_skew is not None
        dropping = batch.dropped_queues or batch.dropped_ids
        if not (batch.queues or batch.amendments or dropping or state):
            if not batch.ids:
                backend.apply(change)
                return
            if backend.apply_with_ids(change, batch.ids):
                return
        with backend.transaction():
            self._save_queues(list(batch.queues.values()))
            if inserts or batch.deletes:
                backend.apply(change)
            # Amending after the deletes gives the same result, since a deleted row is skipped.
            for amendments in chunks.batched(batch.amendments.items(), _AT_ONCE):
                self._amend_rows(amendments)
            for dropped in chunks.batched(batch.dropped_queues, _AT_ONCE):
                backend.drop_queues(dropped)
            if batch.dropped_ids:
                self._ids.drop(batch.dropped_ids)
            self._ids.add(batch.ids)
            if batch.epoch:
                self._set_epoch.run(epoch=batch.epoch)
            if batch.clock_skew is not None:
                self._set_skew.run(skew=batch.clock_skew)

    def _save_queues(self, records: list[QueueRecord]) -> None:
        for count in _QUEUES_AT_ONCE:
            while len(records) >= count:
                values = {
                    f"{name}_{place}": value
                    for place in range(count)
                    for name, value in _queue_columns(records.pop()).items()
                }
                self._save(count).run(**values)

    def _prepare_save(self, count: int) -> Statement:
        changing = [name for name in queues.c.keys() if name not in ("id", "depth", "delayed")]  # noqa: SIM118
        rows: list[dict[str, Any]] = [
            {
                column.name: bindparam(f"{column.name}_{place}", type_=column.type)
                for column in queues.c
            }
            for place in range(count)
        ]
        return self._backend.prepare(self._backend.upsert(queues, changing).values(rows))

    def _amend_rows(self, amendments: list[tuple[int, tuple[bytes, int]]]) -> None:
        records, pieces, start = [], [], 1
        for key, (headers, crashes) in sorted(amendments):
            records.append([key, crashes, start, len(headers)])
            pieces.append(headers)
            start += len(headers)
        self._backend.amend(records, b"".join(pieces))


def _queue_columns(record: QueueRecord) -> dict[str, object]:
    """The counts are used only if the queue is new."""
    return {
        "id": record.id,
        "kind": record.kind,
        "paused": record.paused,
        "dead_letters": record.dead_letters,
        "no_local": record.no_local,
        "depth": 0,
        "delayed": 0,
        "address": record.address.encode(),
        "topic": record.topic.encode(),
        "selector": record.selector.encode(),
        "options": json.dumps(dict(record.options)).encode(),
    }


def _count(inserts: Sequence[Row], deletes: dict[int, int]) -> list[list[int]]:
    changes: dict[int, list[int]] = defaultdict(lambda: [0, 0])
    for row in inserts:
        if row.durability:
            changes[row.queue][row.key >= DELAYED] += 1
    if _WORTH_A_COUNTER <= len(deletes) <= chunks.MOST_ITEMS and max(deletes) < DELAYED:
        for queue, count in Counter(deletes.values()).items():
            changes[queue][0] -= count
    else:
        for key, queue in deletes.items():
            changes[queue][key >= DELAYED] -= 1
    changes.pop(UNCOUNTED, None)
    return [[queue, *change] for queue, change in changes.items() if any(change)]
