"""Finds rows by the mark of their unique key, which ends their headers. See `ports/trailer.py`."""

from collections.abc import Callable, Sequence
from functools import cached_property

from sqlalchemy import Integer, cast, func, literal_column, null, select

from stompbroker.core.ports.keys import LAST
from stompbroker.core.ports.store import Row
from stompbroker.core.ports.trailer import MARK_LENGTH, SUPERSEDED
from stompbroker.store.backend import Backend, Expression, blob, number
from stompbroker.store.garbage import is_current
from stompbroker.store.schema import HAS_MARK, MARK, MARKED_QUEUE, messages

_MARK: Expression = literal_column(MARK)


class UniqueMarks:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def find(self, queue: int, marks: Sequence[bytes], first_sequence: int) -> list[Row]:
        places = self._backend.pack(range(len(marks := list(set(marks)))))
        keys = self._keys(queue=queue, marks=b"".join(marks), places=places)
        if not keys:
            return []
        found = self._backend.pack(key for (key,) in keys)
        return self._rows(keys=found, first_sequence=first_sequence)

    def superseded(self) -> list[Row]:
        """The persistent rows that were replaced in flight, and then never settled."""
        query = select(messages.c.key).where(HAS_MARK, blob("mark") == _MARK)
        found = [key for (key,) in self._backend.prepare(query).run(mark=SUPERSEDED)]
        return self._rows(keys=self._backend.pack(found), first_sequence=LAST) if found else []

    @cached_property
    def _keys(self) -> Callable[..., list[Sequence[int]]]:
        _, place = self._backend.numbered("places")
        start = cast(place * MARK_LENGTH + 1, Integer)
        marks = select(func.substr(blob("marks"), start, MARK_LENGTH))
        of_queue = literal_column(MARKED_QUEUE) == number("queue")
        wanted = HAS_MARK, self._backend.among_results(_MARK, marks), of_queue
        return self._backend.number_reader(select(messages.c.key).where(*wanted))

    @cached_property
    def _rows(self) -> Callable[..., list[Row]]:
        columns = (messages.c[name] for name in Row._fields[:-1])
        wanted = self._backend.among(messages.c.key, "keys"), is_current()
        return self._backend.row_reader(select(*columns, null().label("body")).where(*wanted))
