"""The digests of dedup ids, by generation. `core/registry/dedup.py` gives the reasons."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from sqlalchemy import Integer, cast, delete, func, select, true

from stompbroker.core.ports.store import ID_PREFIX, ID_SIZE
from stompbroker.store.backend import Backend, Expression, Statement, blob, number
from stompbroker.store.schema import dedup_ids

_GENERATION, _DIGEST, _EXPIRES = dedup_ids.c

Ids = Mapping[bytes, tuple[int, int]]  # each digest's generation and expiry


class DedupIdTable:
    """Its statements are prepared at first use, since most stores never need them."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def generations(self) -> list[int]:
        return sorted(self._backend.distinct(_GENERATION))

    def add(self, ids: Ids) -> None:
        by_generation: dict[int, list[bytes]] = defaultdict(list)
        for digest, (generation, _) in ids.items():
            by_generation[generation].append(digest)
        for generation, digests in by_generation.items():
            expiries = self._backend.pack([ids[digest][1] for digest in digests])
            self._add.run(number=generation, digests=b"".join(digests), expiries=expiries)

    def drop(self, generations: Sequence[int]) -> None:
        self._drop.run(generations=self._backend.pack(generations))

    def find(self, generations: Sequence[int], digests: Sequence[bytes]) -> dict[bytes, int]:
        pack = self._backend.pack
        joined, places = b"".join(digests), pack(range(len(digests)))
        found = self._find(generations=pack(generations), digests=joined, places=places)
        return {digests[place]: expires for place, expires in found if expires}

    def prefixes(self, generation: int) -> bytes:
        return bytes.fromhex(self._prefixes.value(number=generation) or "")

    def everything(self) -> Iterator[Ids]:
        rows = self._backend.prepare(
            select(_DIGEST, _EXPIRES).where(number("number") == _GENERATION)
        )
        for generation in self.generations():
            found = rows.run(number=generation)
            yield {digest: (generation, expires) for digest, expires in found}

    @cached_property
    def _add(self) -> Statement:
        place, expires = self._backend.numbered("expiries")
        # Without a WHERE, SQLite would take the upsert's ON for that of a join.
        rows = select(number("number"), _digest_at(place), expires).where(true())
        upsert = self._backend.upsert(dedup_ids, ["expires"])
        return self._backend.prepare(upsert.from_select(list(dedup_ids.c), rows))

    @cached_property
    def _drop(self) -> Statement:
        chosen = self._backend.among(_GENERATION, "generations")
        return self._backend.prepare(delete(dedup_ids).where(chosen))

    @cached_property
    def _find(self) -> Callable[..., list[Sequence[int]]]:
        _, place = self._backend.numbered("places")
        wanted = self._backend.among(_GENERATION, "generations"), _digest_at(place) == _DIGEST
        latest = select(func.coalesce(func.max(_EXPIRES), 0)).where(*wanted)
        found = latest.correlate_except(dedup_ids).scalar_subquery()
        return self._backend.number_reader(select(place.label("place"), found.label("expires")))

    @cached_property
    def _prefixes(self) -> Statement:
        joined = self._backend.joined_as_hex(func.substr(_DIGEST, 1, ID_PREFIX))
        return self._backend.prepare(select(joined).where(number("number") == _GENERATION))


def _digest_at(place: Expression) -> Expression:
    return func.substr(blob("digests"), cast(place * ID_SIZE + 1, Integer), ID_SIZE)
