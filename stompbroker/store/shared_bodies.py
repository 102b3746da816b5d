"""A large body that several messages have is stored once, in a row of its own.

That row is in no queue, and its key is below every message's. The messages name it in `body_key`,
and a trigger deletes it with the last of them, so no crash can leave one without the other.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import count

from sqlalchemy import func, select

from stompbroker.core.ports.store import PERSISTENT, SHARED_BODY, TRANSIENT, Batch, Row
from stompbroker.store.backend import Backend
from stompbroker.store.known_bodies import KnownBodies
from stompbroker.store.schema import FIRST_MESSAGE_KEY, NO_QUEUE, messages

_KEY = messages.c.key


class SharedBodies:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.known = KnownBodies()
        body_key = func.coalesce(messages.c.body_key, 0).label("body_key")
        self._body_keys = backend.number_reader(
            select(_KEY, body_key).where(backend.among(_KEY, "keys"))
        )
        last = select(_KEY).where(_KEY < FIRST_MESSAGE_KEY).order_by(_KEY.desc())
        # A run uses no key twice, so what `known` says of a key stays true.
        self._new_keys = count(1 + (backend.prepare(last.limit(1)).value() or 0))

    def body_keys(self, keys: Collection[int]) -> dict[int, int]:
        """For those of the rows that exist: the key of the body that each shares, or 0."""
        found = self._body_keys(keys=self._backend.pack(keys)) if keys else []
        return {row[0]: row[1] for row in found}

    def share(self, batch: Batch) -> Batch:
        """The same batch, in which copies take their body from a row that holds only that.

        The batch's body sources must be rows that are already stored.
        """
        large = [row for row in batch.inserts if row.size >= SHARED_BODY]
        if not (large and (groups := self._groups(large, batch.body_sources))):
            return batch
        stored = self.body_keys([holder for holder, _ in groups if holder])
        sources, bodies = dict(batch.body_sources), []
        for holder, copies in groups:
            if holder in stored and holder < FIRST_MESSAGE_KEY:
                body_key = holder
            elif stored.get(holder):
                body_key = stored[holder]
            else:
                body_key, size, body = next(self._new_keys), copies[0].size, copies[0].body
                bodies.append(Row(body_key, NO_QUEUE, PERSISTENT, 0, 0, 0, 0, 0, size, b"", body))
                if body is None:
                    sources[body_key] = holder
                else:
                    self.known.add(body_key, body)
            sources.update((row.key, body_key) for row in copies)
        inserts = [_without_body(row) if row.key in sources else row for row in batch.inserts]
        return replace(batch, inserts=bodies + inserts, body_sources=sources)

    def _groups(self, large: list[Row], sources: dict[int, int]) -> list[tuple[int, list[Row]]]:
        """Rows whose body is, or may be, another's too, with the key of a row that had it, or 0."""
        by_body: dict[int, list[Row]] = defaultdict(list)
        by_source: dict[int, list[Row]] = defaultdict(list)
        for row in large:
            if row.body is None:
                by_source[sources[row.key]].append(row)
            else:
                by_body[id(row.body)].append(row)
        # A lone row with a source needs no look-up: its insert takes over the source's `body_key`.
        groups = [(source, rows) for source, rows in by_source.items() if len(rows) > 1]
        for rows in by_body.values():
            if (holder := self.known.key_of(rows[0].body)) or len(rows) > 1:
                groups.append((holder, rows))
            elif rows[0].durability == TRANSIENT and (body := rows[0].body):
                # Copies spill queue by queue, so the next may come in a later commit.
                self.known.add(rows[0].key, body)
        return groups


def _without_body(row: Row) -> Row:
    return row if row.body is None else Row(*row[:-1], None)


def with_stored_sources(batch: Batch) -> Batch:
    """Copies bodies between a batch's own rows, since a statement may not see its own inserts.

    The sources that remain are rows that are already stored.
    """
    if not batch.body_sources:
        return batch
    wanted = set(batch.body_sources.values())
    earlier: dict[int, Row] = {}
    inserts, stored = [], {}
    for row in batch.inserts:
        if row.body is None:
            source = batch.body_sources[row.key]
            if source not in earlier:
                stored[row.key] = source
            elif source in stored:
                stored[row.key] = stored[source]
            else:
                row = row._replace(body=earlier[source].body)
        if row.key in wanted:
            earlier[row.key] = row
        inserts.append(row)
    return replace(batch, inserts=inserts, body_sources=stored)
