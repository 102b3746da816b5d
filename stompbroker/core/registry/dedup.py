"""The dedup ids of the sends that were accepted within their destinations' windows.

Every id is in the store, as a digest. Ids are written in generations of a thousand, so that a
commit touches few pages however many there are, and a generation's number is the time at which all
of it has expired. Memory has the latest ids whole, and a filter over the others, so only a likely
duplicate costs a read.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from heapq import heappop, heappush
from math import inf

from stompbroker.core.delivery.destination import Destination
from stompbroker.core.engine.agenda import Steps, Wait, reply_to
from stompbroker.core.engine.claims import Claims
from stompbroker.core.engine.context import Context
from stompbroker.core.ports.store import ID_SIZE
from stompbroker.core.registry.id_filter import IdFilter, Segment

GENERATION_SIZE = 1024
# A generation takes ids for this share of the window, and so outlives its first by as much.
GENERATION_SPAN = 1 / 16
# The filter has this many ids for each of `max_dedup_ids`, which is less memory than those take.
FILTERED_PER_ID = 20
GENERATIONS_DROPPED_AT_ONCE = 64


@dataclass(slots=True)
class Generation:
    number: int
    segment: Segment
    room: int = GENERATION_SIZE


def digest_of(destination: Destination, dedup_id: str) -> bytes:
    return blake2b(f"{destination.address}\0{dedup_id}".encode(), digest_size=ID_SIZE).digest()


class DedupIds:
    """All times here are steady milliseconds, as a delay's are."""

    def __init__(self, context: Context, stored_generations: Sequence[int]) -> None:
        self._context = context
        self._journal = context.journal
        self.claims = Claims()
        self._filter = IdFilter()
        self._segments: dict[int, Segment] = {}  # by generation
        self._by_expiry: list[int] = []  # the generations, as a heap
        self._open: dict[float, Generation] = {}  # by window
        # When each expires, or 0 if the store lacks it. The newer half, and the older.
        self._recent: dict[bytes, int] = {}
        self._older: dict[bytes, int] = {}
        self._after_loading: list[Callable[[], None]] | None = None
        if stored_generations:
            self._after_loading = []
            context.agenda.spawn(self._load(sorted(stored_generations)))

    def is_plainly_new(self, digest: bytes) -> bool:
        """The usual case, which needs neither a claim nor a read."""
        busy = self._after_loading is not None or digest in self.claims
        return not busy and not self._filter.generations_for(digest)

    def is_duplicate(
        self, digest: bytes, upcoming: Callable[[], Iterable[bytes]]
    ) -> Generator[Wait | None, None, bool]:
        """For a digest that the caller has claimed. `upcoming` ones share its read, if any."""
        while self._after_loading is not None:
            yield self._after_loading.append
        # The first send can still be withdrawn, and then this one is no duplicate.
        while self._journal.holds_id(digest):
            yield self._journal.after_next_commit
        expires = self._known_expiry(digest)
        if expires is None:
            unknown = [each for each in upcoming() if self._known_expiry(each) is None]
            found = yield from reply_to(partial(self._look_up, [digest, *unknown]))
            expires = found.get(digest, 0)
        return expires > self._context.timeline.steady()

    def _known_expiry(self, digest: bytes) -> int | None:
        expires = self._recent.get(digest, self._older.get(digest))
        return expires if expires is not None or self._filter.generations_for(digest) else 0

    def _look_up(self, digests: list[bytes], done: Callable[[dict[bytes, int]], None]) -> None:
        def take(found: dict[bytes, int]) -> None:
            for digest in digests:
                if not self._journal.holds_id(digest):
                    self._remember(digest, found.get(digest, 0))
            done(found)

        generations = {each for digest in digests for each in self._filter.generations_for(digest)}
        self._context.reads.find_ids(sorted(generations), digests, take)

    def add(self, digest: bytes, window: float) -> None:
        """It joins the open batch, and is forgotten again if that batch's sends are withdrawn."""
        expires = int(self._context.timeline.steady() + window * 1000)
        generation = self._open.get(window)
        if generation is None or not generation.room or expires > generation.number:
            generation = self._open[window] = self._begin_generation(expires, window)
        generation.room -= 1
        generation.segment.add(digest)
        self._journal.add_id(digest, generation.number, expires)
        self._remember(digest, expires)

    def withdraw(self, digests: Iterable[bytes]) -> None:
        for digest in digests:
            self._remember(digest, 0)

    def _remember(self, digest: bytes, expires: int) -> None:
        if 2 * len(self._recent) >= self._context.settings.limits.max_dedup_ids:
            self._recent, self._older = {}, self._recent
        self._recent[digest] = expires

    # Generations

    def _begin_generation(self, first_expiry: int, window: float) -> Generation:
        number = first_expiry + int(window * 1000 * GENERATION_SPAN)
        while number in self._segments:
            number += 1
        return Generation(number, self._register(number, window))

    def _register(self, generation: int, window: float) -> Segment:
        capacity = FILTERED_PER_ID * self._context.settings.limits.max_dedup_ids
        segment = self._filter.begin_generation(generation, window, capacity)
        self._segments[generation] = segment
        heappush(self._by_expiry, generation)
        return segment

    def _load(self, generations: list[int]) -> Steps:
        for generation in generations:
            segment = self._register(generation, inf)
            if generation > self._context.timeline.steady():
                read = partial(self._context.reads.load_id_prefixes, generation)
                segment.add_prefixes((yield from reply_to(read)))
            yield None
        callbacks, self._after_loading = self._after_loading or [], None
        for callback in callbacks:
            callback()

    def drop_expired(self) -> None:
        """Called every second."""
        if not self._by_expiry or self._after_loading is not None:
            return
        now = self._context.timeline.steady()
        for _ in range(GENERATIONS_DROPPED_AT_ONCE):
            if not self._by_expiry or self._by_expiry[0] > now:
                break
            generation = heappop(self._by_expiry)
            self._filter.forget_generation(generation, self._segments.pop(generation))
            self._journal.drop_ids(generation)
        if not self._by_expiry:
            self._recent, self._older, self._open = {}, {}, {}
