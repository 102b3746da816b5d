"""The side table that lists keys by a header's value."""

from collections.abc import Callable, Sequence
from functools import cache

from sqlalchemy import delete, exists, func, select, tuple_

from stompbroker.store import header_search
from stompbroker.store.backend import Backend, blob, number
from stompbroker.store.schema import header_entries, messages

DELETE_ROWS = 2000
# A segment is purged in this many parts. It is prime, so that evenly spaced keys spread over all.
PURGE_PARTS = 11


class Entries:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._reader = cache(self._prepare_reader)
        prefix, key = blob("prefix"), messages.c.key
        value = header_search.value_after(backend, prefix)
        made = select(number("index"), number("start"), value, key).where(
            backend.listed_in_queue(),
            backend.position(prefix, messages.c.headers) > 0,
        )
        self._add = backend.prepare(
            backend.upsert(header_entries).from_select(list(header_entries.c), made)
        )

        of_index = header_entries.c.index_id == number("index")
        of_segment = (of_index, header_entries.c.segment == number("start"))
        self._count = backend.prepare(select(func.count()).where(*of_segment))
        # With an OFFSET, PostgreSQL looks each key up instead of reading all the messages.
        row = select(key).where(key == header_entries.c.key).correlate(header_entries).offset(0)
        part = header_entries.c.key % PURGE_PARTS == number("part")
        self._purge = backend.prepare(delete(header_entries).where(*of_segment, part, ~exists(row)))
        place = (header_entries.c.segment, header_entries.c.value, header_entries.c.key)
        self._edge = backend.prepare(
            select(*place).where(of_index).order_by(*place).offset(DELETE_ROWS - 1).limit(1)
        )
        edge = tuple_(number("start"), blob("value"), number("key"))
        self._delete_to = backend.prepare(
            delete(header_entries).where(of_index, tuple_(*place) <= edge)
        )
        self._delete_all = backend.prepare(delete(header_entries).where(of_index))

    def index_ids(self) -> set[int]:
        return self._backend.distinct(header_entries.c.index_id)

    def add(self, index: int, start: int, queue: int, prefix: bytes, keys: Sequence[int]) -> None:
        packed = self._backend.pack(keys)
        self._add.run(index=index, start=start, queue=queue, prefix=prefix, keys=packed)

    def find(
        self, index: int, starts: Sequence[int], values: Sequence[bytes], **bounds: int
    ) -> list[int]:
        """The first `limit` keys with `after < key <= upto` that have one of these values."""
        wanted = header_search.bind_values("wanted", values)
        read = self._reader(len(values))
        return [
            key
            for (key,) in read(index=index, starts=self._backend.pack(starts), **bounds, **wanted)
        ]

    def purge(self, index: int, start: int, part: int) -> None:
        """Deletes a part of the entries whose rows have gone."""
        self._purge.run(index=index, start=start, part=part)

    def count(self, index: int, start: int) -> int:
        return int(self._count.value(index=index, start=start))

    def delete_slice(self, index: int) -> bool:
        """Deletes some of an index's entries. True if more may remain."""
        for start, value, key in self._edge.run(index=index):
            self._delete_to.run(index=index, start=start, value=value, key=key)
            return True
        self._delete_all.run(index=index)
        return False

    def _prepare_reader(self, width: int) -> Callable[..., list[Sequence[int]]]:
        key = header_entries.c.key
        found = select(key).where(
            header_entries.c.index_id == number("index"),
            key > number("after"),
            key <= number("upto"),
        )
        wanted = header_search.values_named("wanted", width)
        return self._backend.number_reader(self._backend.first_entries(found, wanted))
