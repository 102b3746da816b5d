"""Turning a batch into statements."""

from collections import Counter, defaultdict
from typing import Any

from sqlalchemy import Update, bindparam, delete, insert, select, update

from stompbroker.core.keys import DELAYED
from stompbroker.core.storage import UNCOUNTED, Batch, QueueRecord, Row
from stompbroker.store.backend import Backend
from stompbroker.store.schema import messages, queues, store_state


class Writer:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        prepare = backend.prepare
        fields: dict[str, Any] = {c.name: bindparam(c.name, type_=c.type) for c in queues.c}
        self._add_queue = prepare(insert(queues).values(fields))
        changed = {k: v for k, v in fields.items() if k not in ("id", "depth", "delayed")}
        change: Update = update(queues).where(queues.c.id == bindparam("which")).values(changed)
        self._change_queue = prepare(change.returning(queues.c.id))
        source = select(messages.c.body).where(messages.c.key == bindparam("source"))
        row: dict[str, Any] = {c.name: bindparam(c.name, type_=c.type) for c in messages.c}
        self._copy = prepare(
            insert(messages).inline().values(row | {"body": source.scalar_subquery()})
        )
        self._amend = prepare(
            update(messages)
            .where(messages.c.key == bindparam("which"))
            .values(headers=row["headers"], crashes=row["crashes"])
        )
        self._delete = prepare(delete(messages).where(backend.among(messages.c.key, "keys")))
        self._drop = prepare(delete(queues).where(backend.among(queues.c.id, "ids")))
        self._set_epoch = prepare(update(store_state).values(epoch=bindparam("epoch")))

    def write(self, batch: Batch) -> None:
        backend = self._backend
        for record in batch.queues.values():
            self._save(record)
        sources = batch.body_sources
        backend.insert([row for row in batch.inserts if row.body is not None])
        if sources:
            for row in batch.inserts:
                if row.body is None:
                    self._copy.run(source=sources[row.key], **row._asdict())
        for key, (headers, crashes) in batch.amendments.items():
            self._amend.run(which=key, headers=headers, crashes=crashes)
        if batch.deletes:
            self._delete.run(keys=backend.pack(batch.deletes))
        if changes := _count_changes(batch.inserts, batch.deletes):
            backend.add_to_counts(changes)
        if batch.dropped_queues:
            self._drop.run(ids=backend.pack(batch.dropped_queues))
        if batch.epoch:
            self._set_epoch.run(epoch=batch.epoch)

    def _save(self, record: QueueRecord) -> None:
        values = vars(record) | {
            name: getattr(record, name).encode() for name in ("address", "topic", "selector")
        }
        if not self._change_queue.rows(which=record.id, **values):
            self._add_queue.run(depth=0, delayed=0, **values)


def _count_changes(inserts: list[Row], deletes: dict[int, int]) -> dict[int, list[int]]:
    changes: dict[int, list[int]] = defaultdict(lambda: [0, 0])
    for (queue, late), count in Counter(
        (r.queue, r.due > 0) for r in inserts if r.durability
    ).items():
        changes[queue][late] += count
    for key, queue in deletes.items():
        changes[queue][key >= DELAYED] -= 1
    return {
        queue: change for queue, change in changes.items() if queue != UNCOUNTED and any(change)
    }
