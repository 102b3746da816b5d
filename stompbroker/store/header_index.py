"""Indexes on the headers that selectors keep searching a backlog for.

An index is split by key into segments, each sorted by value. Entries then go into one small tree
at a time, where one large tree would take a page write for every random value.

Invariant: each row of the queue up to `built` has an entry, or its key is in `pending`. Entries
may outlive their rows, so a look-up gives candidates. A commit only notes keys in memory; chores
do the writing, and a message that is soon consumed is never entered. A restart drops every index.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from heapq import nsmallest
from itertools import count
from operator import attrgetter

from stompbroker.core.ports import keys
from stompbroker.core.ports.store import UNCOUNTED, Batch, Scan
from stompbroker.store.backend import Backend
from stompbroker.store.header_entries import PURGE_PARTS, Entries
from stompbroker.store.header_search import SearchTerm

# An index is built after SEARCHES searches that skipped ROWS_IN_ALL rows between them. A scan
# counts only if it skipped at least MANY_ROWS.
SEARCHES, MANY_ROWS, ROWS_IN_ALL = 3, 500, 20_000
IDLE_SECONDS = 300.0
MOST_INDEXES = 32
MOST_DEMANDS = 1000
SEGMENT_ROWS = 16_000
SLICE_ROWS = 4000
# Up to this many keys are cheaper to check at each look-up than to write.
FEW_PENDING = 100

_START = attrgetter("start")
_RANKS = range(keys.START, keys.LAST, 1 << keys.SEQUENCE_BITS)


@dataclass
class _Segment:
    start: int  # It covers the keys from here to the next segment's start.
    highest: int = 0
    entered: int = 0
    gone: int = 0
    purged_parts: int = 0


@dataclass
class _Index:
    id: int
    queue: int
    prefix: bytes
    used_at: float
    built: int = keys.START
    # New keys arrive at the end of each rank, so every rank starts with a segment of its own.
    segments: list[_Segment] = field(default_factory=lambda: [*map(_Segment, _RANKS)])
    pending: set[int] = field(default_factory=set)

    def place_of(self, key: int) -> int:
        return bisect_right(self.segments, key, key=_START) - 1


@dataclass
class _Demand:
    """How much a header that has no index yet has been searched for."""

    used_at: float = 0.0
    searches: int = 0
    rows: int = 0
    positions: dict[int, int] = field(default_factory=dict)  # A hash of the values is the key.


class HeaderIndexes:
    def __init__(self, backend: Backend, first_id: int, clock: Callable[[], float]) -> None:
        self._entries = Entries(backend)
        self._keys = backend.number_reader(backend.keys_in_queue().limit(SLICE_ROWS))
        self._ids = count(first_id)
        self._clock = clock
        self._indexes: dict[tuple[int, bytes], _Index] = {}
        self._demands: dict[tuple[int, bytes], _Demand] = {}
        self._discarded = self._entries.index_ids()
        self.may_grow = True

    def note_search(self, scan: Scan, terms: Sequence[SearchTerm], passed_rows: int) -> None:
        if passed_rows < MANY_ROWS or not self.may_grow:
            return
        for prefix, values in terms:
            name = scan.queue, prefix
            if name in self._indexes or len(self._indexes) >= MOST_INDEXES:
                continue
            demand = self._demands[name] = self._demands.pop(name, _Demand())
            demand.used_at = self._clock()
            demand.rows += passed_rows
            # One search takes many scans, each further on than the last.
            if scan.after <= demand.positions.get(hash(values), keys.LAST):
                demand.searches += 1
            demand.positions[hash(values)] = scan.after
            if demand.searches >= SEARCHES and demand.rows >= ROWS_IN_ALL:
                del self._demands[name]
                self._indexes[name] = _Index(next(self._ids), *name, demand.used_at)
            elif len(self._demands) > MOST_DEMANDS:
                del self._demands[next(iter(self._demands))]

    def note_commit(self, batch: Batch) -> None:
        if not self._indexes:
            return
        for name, index in list(self._indexes.items()):
            queue, built, pending = index.queue, index.built, index.pending
            if queue in batch.dropped_queues:
                self._discard(name)
                continue
            pending.update([r.key for r in batch.inserts if r.queue == queue and r.key <= built])
            # An amendment names no queue, so its key may be another queue's. That does no harm.
            pending.update([key for key in batch.amendments if key <= built])
            for key, owner in batch.deletes.items():
                if key in pending:
                    pending.remove(key)
                elif owner in (queue, UNCOUNTED) and key <= built:
                    index.segments[index.place_of(key)].gone += 1

    def look_up(self, scan: Scan, terms: Sequence[SearchTerm]) -> tuple[list[int], int] | None:
        """The candidates after `scan.after`, and the key up to which there are no others."""
        # With several terms, most candidates may fail another.
        limit = scan.limit if len(terms) == 1 else max(scan.limit, SLICE_ROWS)
        best = None
        for prefix, values in terms:
            if index := self._indexes.get((scan.queue, prefix)):
                index.used_at = self._clock()
                if scan.after < index.built and (best is None or best[1] < scan.upto):
                    listed = self._candidates(index, values, scan, limit)
                    best = listed if best is None or listed[1] > best[1] else best
        return best

    def do_chore(self) -> bool:
        """One slice of work. False if there was none."""
        unused_since = self._clock() - IDLE_SECONDS
        self._demands = {k: v for k, v in self._demands.items() if v.used_at > unused_since}
        for name in [k for k, v in self._indexes.items() if v.used_at <= unused_since]:
            self._discard(name)
        indexes = self._indexes.values()
        behind = max(indexes, key=lambda index: len(index.pending), default=None)
        if behind and len(behind.pending) >= SLICE_ROWS:
            self._enter_pending(behind)
        elif unbuilt := next((index for index in indexes if index.built < keys.LAST), None):
            self._build(unbuilt)
        elif behind and len(behind.pending) > FEW_PENDING:
            self._enter_pending(behind)
        elif self._discarded:
            if not self._entries.delete_slice(discarded := next(iter(self._discarded))):
                self._discarded.remove(discarded)
        else:
            return any(map(self._purge, indexes))
        return True

    def discard_all(self) -> None:
        for name in list(self._indexes):
            self._discard(name)

    def _discard(self, name: tuple[int, bytes]) -> None:
        self._discarded.add(self._indexes.pop(name).id)

    def _candidates(
        self, index: _Index, values: Sequence[bytes], scan: Scan, limit: int
    ) -> tuple[list[int], int]:
        after, upto = scan.after, min(scan.upto, index.built)
        segments = index.segments[max(index.place_of(after), 0) : index.place_of(upto) + 1]
        starts = [segment.start for segment in segments if segment.entered]
        found = self._entries.find(index.id, starts, values, after=after, upto=upto, limit=limit)
        if len(found) == limit:
            upto = found[-1]
        # Sorting the keys of one large commit would hold the GIL for long.
        pending = nsmallest(SLICE_ROWS + 1, (key for key in index.pending if after < key <= upto))
        if len(pending) > SLICE_ROWS:
            upto = pending[SLICE_ROWS - 1]
        return [key for key in found + pending if key <= upto], upto

    def _build(self, index: _Index) -> None:
        found = [key for (key,) in self._keys(queue=index.queue, after=index.built, upto=keys.LAST)]
        self._enter(index, found)
        index.built = found[-1] if len(found) == SLICE_ROWS else keys.LAST

    def _enter_pending(self, index: _Index) -> None:
        some = nsmallest(SLICE_ROWS, index.pending)
        self._enter(index, some)
        index.pending.difference_update(some)

    def _enter(self, index: _Index, ordered: list[int]) -> None:
        start = 0
        while start < len(ordered):
            place = index.place_of(ordered[start])
            later = index.segments[place + 1 : place + 2]
            end = bisect_left(ordered, later[0].start) if later else len(ordered)
            run, segment, start = ordered[start:end], index.segments[place], end
            if segment.entered >= SEGMENT_ROWS and run[0] > segment.highest:
                segment = _Segment(run[0])
                index.segments.insert(place + 1, segment)
            self._entries.add(index.id, segment.start, index.queue, index.prefix, run)
            segment.entered += len(run)
            segment.highest = max(segment.highest, run[-1])

    def _purge(self, index: _Index) -> bool:
        for segment in index.segments:
            if segment.entered and segment.gone >= max(segment.entered // 2, FEW_PENDING):
                self._entries.purge(index.id, segment.start, segment.purged_parts)
                segment.purged_parts = (segment.purged_parts + 1) % PURGE_PARTS
                if not segment.purged_parts:
                    segment.gone = 0
                    segment.entered = self._entries.count(index.id, segment.start)
                    if not segment.entered and segment.start not in _RANKS:
                        index.segments.remove(segment)
                return True
        return False
