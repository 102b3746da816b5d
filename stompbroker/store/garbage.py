"""Rows that no read may show: those of dropped queues, and transient ones of an earlier run.

Nothing records a drop. At start-up, a queue that has rows and no record was dropped or temporary.
"""

from collections.abc import Collection

from sqlalchemy import bindparam, delete, literal_column, or_, select

from stompbroker.core import keys
from stompbroker.store.backend import Backend, Expression
from stompbroker.store.schema import messages

SLICE_ROWS = 1000
SLICE_BYTES = 4 << 20

# A literal, since a partial index is used only if the planner can see that it applies.
_TRANSIENT = messages.c.durability == literal_column("0")


def is_current() -> Expression:
    """False for a transient row from before the parameter `first_sequence`."""
    sequence = messages.c.key.bitwise_and(keys.SEQUENCE_MASK)
    return or_(messages.c.durability > 0, sequence >= bindparam("first_sequence"))


class Garbage:
    def __init__(self, backend: Backend, saved_queues: Collection[int], epoch: int) -> None:
        self._backend = backend
        self.first_sequence = keys.first_sequence(epoch)
        self.dropped = set(_queues_with_rows(backend)).difference(saved_queues)
        key, after, upto = messages.c.key, bindparam("after"), bindparam("upto")
        transient = select(key).where(_TRANSIENT, key > after, key <= upto)
        transient = transient.order_by(messages.c.durability, key)
        self._transient = backend.number_reader(transient.limit(SLICE_ROWS))
        self._of_queue = backend.number_reader(backend.in_queue(after, upto).limit(SLICE_ROWS))
        self._delete = backend.prepare(delete(messages).where(backend.among(key, "keys")))
        self._stale_ranks = [rank for rank in (*keys.RANKS, keys.DELAYED) if self._stale(rank)]

    @property
    def has_stale_rows(self) -> bool:
        return bool(self._stale_ranks)

    def __bool__(self) -> bool:
        return bool(self.dropped or self._stale_ranks)

    def delete_slice(self) -> None:
        if self._stale_ranks:
            if not self._delete_some(self._stale(self._stale_ranks[-1])):
                self._stale_ranks.pop()
        else:
            queue = next(iter(self.dropped))
            if not self._delete_some(self._of_queue(queue=queue, after=keys.START, upto=keys.LAST)):
                self.dropped.remove(queue)

    def _stale(self, rank: int) -> list[int]:
        return self._transient(after=rank - 1, upto=rank + self.first_sequence - 1)

    def _delete_some(self, found: list[int]) -> bool:
        if found:
            self._delete.run(keys=self._backend.pack(found))
        return bool(found)


def _queues_with_rows(backend: Backend) -> list[int]:
    """One step through the index per queue, however many rows each has."""
    queue = messages.c.queue
    first = select(queue).order_by(queue).limit(1)
    found = select(first.scalar_subquery().label("id")).cte(recursive=True)
    following = first.where(queue > found.c.id).correlate(found).scalar_subquery()
    found = found.union_all(select(following).where(found.c.id.is_not(None)))
    return backend.number_reader(select(found.c.id).where(found.c.id.is_not(None)))()
