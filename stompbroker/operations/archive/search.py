"""One page of a search over the live and the archived messages of all queues."""

from heapq import merge
from itertools import islice
from typing import NamedTuple

from stompbroker.core.broker import Broker
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.errors import quoted
from stompbroker.core.ports import keys
from stompbroker.core.ports.archive import UNBOUNDED, ArchiveScan
from stompbroker.operations import names
from stompbroker.operations.archive.criteria import Criteria
from stompbroker.operations.archive.hits import Hit, archived_hit
from stompbroker.operations.archive.live import LiveSearch
from stompbroker.operations.archive.snapshots import SearchPage
from stompbroker.operations.errors import Invalid
from stompbroker.operations.inspect.messages import identity
from stompbroker.operations.inspect.reading import SLICE
from stompbroker.operations.thread_call import Work

# Once it has something to show, because the page is full or the text has turned out to be an id,
# a search goes on for only this many seconds.
LOOK_AHEAD = 0.01


class Cursor(NamedTuple):
    """What is left to search. Each place is 0 once nothing is left there."""

    live: int = keys.SEQUENCE_MASK  # the sequence numbers below this
    archived: int = UNBOUNDED  # the positions below this
    ids_upto: int = 0  # up to this position, those whose id is the text were on the first page

    @classmethod
    def parse(cls, text: str | None) -> "Cursor":
        if text is None:
            return cls()
        parts = text.split(".")
        if len(parts) != 3 or not all(map(names.is_key, parts)):
            raise Invalid(f"after is not one that the broker gave out: {quoted(text)}")
        live, archived, ids_upto = (int(part, 16) for part in parts)
        return cls(min(live, keys.SEQUENCE_MASK), archived, ids_upto)

    def __str__(self) -> str:
        return ".".join(map(names.key_text, self))


class Search:
    """The live messages are read first, so one that is settled meanwhile is met in the archive."""

    def __init__(
        self, broker: Broker, criteria: Criteria, cursor: Cursor, limit: int, patience: float
    ) -> None:
        criteria.locate(broker)
        self._criteria = criteria
        self._archive = broker.context.archive
        self._now = broker.clock.monotonic
        self._deadline = self._now() + patience
        self._began = broker.clock.wall()
        self._limit = limit
        self._first_page = cursor == Cursor()
        self._live = LiveSearch(broker, criteria, cursor.live)
        self._position = cursor.archived if criteria.archived_states else 0
        self._ids_upto = cursor.ids_upto
        self._last_position = 0
        self._with_id: list[Hit] = []
        self._live_hits: list[Hit] = []
        self._archived_hits: list[Hit] = []

    def page(self) -> Work[SearchPage]:
        if self._first_page and self._criteria.text and self._position:
            yield from self._look_up_ids()
        room = self._limit - len(self._with_id)
        yield from self._search_live(room)
        if self._live.finished or len(self._live_hits) > room:
            yield from self._search_archive(room)
        both = merge(self._live_hits, self._archived_hits, key=_newest_first)
        hits = list(islice(both, room))
        live = sum(not hit.copy.archived for hit in hits)
        # The next page begins with the first hit of each kind that had no room in this one.
        spare_live, spare = self._live_hits[live:], self._archived_hits[len(hits) - live :]
        cursor = Cursor(
            spare_live[0].arrival + 1 if spare_live else self._live.before,
            spare[0].key + 1 if spare else self._position,
            self._ids_upto,
        )
        searching = "live" if cursor.live else "archived" if cursor.archived else None
        shown = sorted(self._without_repeats([*hits, *self._with_id]), key=_newest_first)
        return SearchPage(
            items=tuple(hit.copy for hit in shown),
            next=str(cursor) if searching else None,
            complete=searching is None or len(hits) == room,
            searching=searching,
            progress=(yield from self._share_passed(cursor.archived)),
        )

    def _hurry(self) -> None:
        self._deadline = min(self._deadline, self._now() + LOOK_AHEAD)

    def _look_up_ids(self) -> Steps:
        """The archive has indexes for the two ids, so these are found at once, however old."""
        text, found = self._criteria.text, dict[int, Hit]()
        scan = self._criteria.archive_scan()._replace(text="", limit=self._limit + 1)
        for by_id in scan._replace(message_id=text), scan._replace(correlation_id=text):
            while True:
                page = yield from self._archive.read(by_id._replace(last_position=self._newest))
                self._last_position = self._last_position or page.last_position
                for row in page.rows:
                    if hit := (yield from archived_hit(self._criteria, row)):
                        found[hit.key] = hit
                    yield None
                # So many are left to the search, which can go on from any of them.
                if len(found) > self._limit or not self._last_position:
                    return
                if page.reached is None:
                    break
                by_id = by_id._replace(after=page.reached)
        if found:
            self._with_id, self._ids_upto = list(found.values()), self._last_position
            self._hurry()

    @property
    def _newest(self) -> int:
        return self._last_position or UNBOUNDED

    def _search_live(self, room: int) -> Steps:
        hits = self._live_hits
        while not self._live.finished:
            found = yield from self._live.read(room + 1 - len(hits))
            hits += found
            if len(hits) >= room or any(self._criteria.is_id_of(hit.copy.headers) for hit in found):
                self._hurry()
            if len(hits) > room or self._now() >= self._deadline:
                return

    def _search_archive(self, room: int) -> Steps:
        criteria, hits = self._criteria, self._archived_hits
        while self._position:
            page = yield from self._archive.read(
                criteria.archive_scan()._replace(
                    after=None if self._position >= UNBOUNDED else self._position,
                    limit=SLICE if criteria.filter.selector else min(SLICE, room + 1 - len(hits)),
                )
            )
            self._last_position, self._position = page.last_position, page.reached or 0
            for row in page.rows:
                hit = yield from archived_hit(criteria, row)
                if hit and not (hit.key <= self._ids_upto and criteria.is_id_of(hit.copy.headers)):
                    hits.append(hit)
                    if len(hits) > room:
                        return
                yield None
            if len(hits) + len(self._live_hits) >= room:
                self._hurry()
            if self._now() >= self._deadline:
                return

    def _without_repeats(self, hits: list[Hit]) -> list[Hit]:
        """One that was settled during the search may have been found twice."""
        settled = {
            (hit.copy.destination, identity(hit.copy.headers))
            for hit in hits
            if hit.copy.archived and (hit.copy.settled_at or 0) >= self._began - 0.001
        }
        return [
            hit
            for hit in hits
            if hit.copy.archived
            or not settled
            or (hit.copy.destination, identity(hit.copy.headers)) not in settled
        ]

    def _share_passed(self, position: int) -> Work[float]:
        if not 0 < position <= self._last_position:
            return 0.0 if position else 1.0
        oldest = yield from self._archive.read(ArchiveScan("oldest", limit=1))
        first = oldest.rows[0].position if oldest.rows else 0
        left = max(0, position - first) / max(1, self._last_position + 1 - first)
        return round(1 - left, 4)


def _newest_first(hit: Hit) -> int:
    return -hit.arrival
