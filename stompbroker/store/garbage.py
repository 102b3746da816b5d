"""Rows that no read may show: those of dropped queues, and transient ones of an earlier run.

Nothing records a drop. At start-up, a queue that has rows and no record was dropped or temporary.
"""

from collections.abc import Collection, Sequence
from itertools import accumulate, islice

from sqlalchemy import literal_column, or_, select

from stompbroker.core.ports import keys
from stompbroker.store.backend import Backend, Change, Expression, number
from stompbroker.store.schema import NO_QUEUE, SEQUENCE, messages

SLICE_ROWS = 1000
SLICE_BYTES = 4 << 20

# These are literals, not parameters, so that the planner sees that the partial index applies.
_TRANSIENT = messages.c.durability == literal_column("0")
_SEQUENCE: Expression = literal_column(SEQUENCE)


def is_current() -> Expression:
    """False for a transient row from before the parameter `first_sequence`."""
    return or_(messages.c.durability > 0, number("first_sequence") <= _SEQUENCE)


class Garbage:
    def __init__(self, backend: Backend, saved_queues: Collection[int], epoch: int) -> None:
        self._backend = backend
        self.first_sequence = keys.first_sequence(epoch)
        self.dropped = backend.distinct(messages.c.queue).difference(saved_queues, [NO_QUEUE])
        key, size = messages.c.key, messages.c.size
        self._transient = backend.number_reader(
            select(key, size)
            .where(_TRANSIENT, number("first_sequence") > _SEQUENCE)
            .order_by(_SEQUENCE)
            .limit(SLICE_ROWS)
        )
        self._of_queues = backend.number_reader(
            select(key, size).where(backend.among(messages.c.queue, "queues")).limit(SLICE_ROWS)
        )
        self.has_stale_rows = bool(self._stale_rows())

    def __bool__(self) -> bool:
        return self.has_stale_rows or bool(self.dropped)

    def delete_slice(self) -> None:
        if self.has_stale_rows:
            self.has_stale_rows = not self.delete_some(self._stale_rows())
        else:
            # A slice covers many queues, since temporary ones can come and go with every request.
            self._delete_from(list(islice(self.dropped, SLICE_ROWS)))

    def clear(self, queue: int) -> None:
        """Deletes all of a dropped queue's rows now, because its id is about to be used again."""
        while queue in self.dropped:
            self._delete_from([queue])

    def delete_some(self, found: Sequence[Sequence[int]]) -> bool:
        """Deletes one slice of these (key, size) pairs. True if no more can remain."""
        totals = accumulate(size for _, size in found)
        count = max(sum(total <= SLICE_BYTES for total in totals), 1)
        if found:
            self._backend.apply(Change(deletes=[key for key, _ in found[:count]]))
        return len(found) <= count < SLICE_ROWS

    def _delete_from(self, queues: list[int]) -> None:
        if self.delete_some(self._of_queues(queues=self._backend.pack(queues))):
            self.dropped.difference_update(queues)

    def _stale_rows(self) -> list[Sequence[int]]:
        return self._transient(first_sequence=self.first_sequence)
