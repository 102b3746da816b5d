"""A topic subscription that begins with what the archive has kept.

While it reads the archive it ignores live messages that are archived too, so a fast topic costs it
no memory. A page shows exactly the commits that the core has heard of, and a topic releases a
message only after its commit. So once a page reaches the end, every later message is still to be
offered, and those that are offered though they were read are known by their keys.

If it falls behind again, it goes back to the archive, where another subscriber would lose messages.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from typing import TYPE_CHECKING

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.topic_subscription import TopicSubscription
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.engine.context import Context
from stompbroker.core.headers.address import Address
from stompbroker.core.headers.flow import Refusal
from stompbroker.core.headers.subscribe import Options
from stompbroker.core.ports.archive import UNBOUNDED, Archived, ArchivePage, ArchiveScan
from stompbroker.core.ports.store import ANY_BODY, TRANSIENT, Row

if TYPE_CHECKING:
    from stompbroker.core.delivery.peer import Peer
    from stompbroker.core.delivery.topic import Topic

# Pages grow as the subscriber takes them, so that one that takes nothing holds little.
FIRST_PAGE, LARGEST_PAGE = 16, 1000
# Bytes of memory for a row, apart from its headers and body.
ROW_OVERHEAD = 400
TOPICS_REMEMBERED = 1000
LONGEST_BACKLOG = 2000

_TOPIC = "/topic/"
_EXPIRES = re.compile(rb"\nexpires:(\d+)")
_LITERAL_START = re.compile(r"[^*>]*")


class CatchingUp(TopicSubscription):
    """`topic_named` gives an object even for a topic that only the archive remembers."""

    def __init__(
        self,
        context: Context,
        peer: Peer,
        number: str,
        options: Options,
        topic_named: Callable[[Address], Topic],
    ) -> None:
        super().__init__(context, peer, number, options)
        self._topic_named = topic_named
        # An earlier send that is archived is wanted too, and its commit may follow the last read.
        self._first_unarchived, self._first_key = self._first_key, 0
        names = [name for name in options.addresses if not name.temporary]
        self._named = {name.name for name in names if not name.wildcard}
        self._patterns = [name.pattern for name in names if name.wildcard]
        self._topics: dict[str, Topic | None] = {}  # None if it is not for this subscription
        self._rows: deque[Archived] = deque()
        self._reading = False
        self._last_read = 0  # a key
        self._gaps: list[int] = []  # a heap of positions before which something is missing
        self._known_gaps: dict[str, int] | None = None
        self._gap = False  # before the next delivery
        self._last_seen = options.replay_after  # until it has been looked for
        self._first_wanted = 0  # the key of that message, if it has yet to be delivered
        self._whole = self._scan_for(names)
        self._scan: ArchiveScan | None = self._whole if names else None
        if names and self._last_seen is None:
            # What is published from now on is wanted, even if the client's clock is ahead.
            since = min(options.replay_from or 0, int(context.timeline.wall()))
            self._scan = self._whole._replace(since=since)

    def _scan_for(self, names: list[Address]) -> ArchiveScan:
        scan = ArchiveScan("oldest", limit=FIRST_PAGE, max_body=ANY_BODY)
        if len(names) == 1 and not self._patterns:
            return scan._replace(destination=str(names[0]))
        return scan._replace(prefixes=tuple(_TOPIC + _start_of(name) for name in names))

    @property
    def behind(self) -> bool:
        return self._scan is not None or bool(self._rows)

    def offer(self, message: Message, now: float) -> None:
        if message.stored and (self._scan is not None or message.key <= self._last_read):
            return
        if not message.stored and message.key < self._first_unarchived:
            return
        if not self.behind:
            super().offer(message, now)
        elif self.selects(message):
            self._add_to_backlog(message)
        if message.stored and len(self.backlog) > LONGEST_BACKLOG:
            self._fall_back()

    def limit_lag(self, most: int, setting: str) -> None:
        if self.lag > most and len(self.backlog) > 1 and self.backlog[-1].stored:
            self._fall_back()
        super().limit_lag(most, setting)

    def _fall_back(self) -> None:
        """Let go of the waiting messages that the archive has, and read them there later."""
        for _ in range(len(self.backlog)):
            if not (message := self._next()).stored:
                self._add_to_backlog(message)
            elif self._scan is None:
                self._scan, self._last_seen = self._whole, message.id
                self._first_wanted = message.key
        self.wake()

    def deliver(self, message: Message, now: float) -> None:
        # Only a live message has a key. Any gap that is left lies before it.
        if message.key and self._gaps:
            self._gap, self._gaps = True, []
        if self._gap:
            self._gap = False
            message = message.copy(message.destination, {"replay-gap": "true"})
        super().deliver(message, now)

    def wake(self) -> None:
        if self.backlog or self.behind:
            self.context.agenda.schedule(self)

    def upcoming(self) -> Iterator[Refusal | None]:
        if self.behind:
            yield self.refusal(self._rows[0].size if self._rows else 0)
        else:
            yield from super().upcoming()

    def serve(self) -> None:
        if self.behind and self.started:
            self._replay()
        if self.behind:
            self.limit_lag(self.policy.max_lag, "max_lag")
        else:
            super().serve()

    def _replay(self) -> None:
        agenda, clock, rows = self.context.agenda, self.context.clock, self._rows
        now, wall = clock.monotonic(), clock.wall()
        while rows:
            row = rows[0]
            message = self._message_of(row)
            wanted = message is not None and not message.expired(wall) and self.selects(message)
            if wanted and (refusal := self.refusal(row.size)) is not None:
                self.wait_out(refusal)
                return
            self._let_go(rows.popleft())
            while self._gaps and self._gaps[0] <= row.position:
                heappop(self._gaps)
                self._gap = True
            if wanted and message is not None:
                self.deliver(message, now)
            if rows and agenda.out_of_time():
                agenda.resume_later(self)
                break
        if self._scan is not None and not self._reading and len(rows) <= self._scan.limit // 2:
            self._read(self._scan)

    def _read(self, scan: ArchiveScan) -> None:
        self._reading = True
        if self._last_seen is None:
            terms = self.selector.terms if self.selector else ()
            self.context.archive.scan(scan._replace(terms=terms), self._take)
        else:
            look = scan._replace(order="newest", message_id=self._last_seen, max_body=0)
            self.context.archive.scan(look, self._take_last_seen)

    def _take_last_seen(self, page: ArchivePage) -> None:
        assert self._scan is not None
        found = (row for row in page.rows if self._topic_at(row.destination))
        row = next((row for row in found if self._first_wanted in (0, row.arrival)), None)
        self._reading = False
        after = row.position - bool(self._first_wanted) if row else page.reached
        self._scan = self._scan._replace(after=after)
        if row is not None:
            self._last_seen, self._last_read, self._known_gaps = None, row.arrival, {}
            if (topic := self._topic_at(row.destination)) and not topic.retains:
                heappush(self._gaps, UNBOUNDED)
        elif page.reached is None:
            self._last_seen, self._gap = None, True
        self.wake()

    def _take(self, page: ArchivePage) -> None:
        scan, memory = self._scan, self.context.memory
        assert scan is not None
        self._reading = False
        if self.closed:
            return
        self._note_gaps(page, scan.after or 0)
        rows, reached, limit = page.rows, page.reached, min(2 * scan.limit, LARGEST_PAGE)
        if memory.replaying > memory.limit // 8 and len(rows) > 1:
            rows, reached, limit = rows[:1], rows[0].position, 1
        if rows and rows[0].arrival < self._first_wanted:
            rows = [row for row in rows if row.arrival >= self._first_wanted]
        size = sum(map(_footprint, rows))
        memory.replaying += size
        memory.used += size
        self._rows += rows
        self._last_read = max(self._last_read, rows[-1].arrival if rows else 0)
        self._scan = None if reached is None else scan._replace(after=reached, limit=limit)
        self.context.agenda.schedule(self)

    def _note_gaps(self, page: ArchivePage, after: int) -> None:
        """Whoever asks for all that is kept has missed nothing that went before."""
        known, self._known_gaps = self._known_gaps, dict(page.gaps)
        if known is None:
            return
        for address, gap in page.gaps.items():
            if gap > after and gap != known.get(address) and (not address or self._wants(address)):
                heappush(self._gaps, gap)

    def _wants(self, address: str) -> bool:
        name = address.removeprefix(_TOPIC)
        if name in self._named:
            return True
        matches = any(pattern.matches(name) for pattern in self._patterns)
        return matches and self.may_read(Address("topic", name))

    def _topic_at(self, address: str) -> Topic | None:
        if address not in self._topics:
            if len(self._topics) >= TOPICS_REMEMBERED:
                self._topics.clear()
            name = Address("topic", address.removeprefix(_TOPIC))
            wanted = address.startswith(_TOPIC) and self._wants(address)
            self._topics[address] = self._topic_named(name) if wanted else None
        return self._topics[address]

    def _message_of(self, row: Archived) -> Message | None:
        if (topic := self._topic_at(row.destination)) is None:
            return None
        expires = int(found[1]) if (found := _EXPIRES.search(row.headers)) else 0
        whole = Row(
            0, 0, TRANSIENT, row.enqueued, expires, 0, 0, 0, row.size, row.headers, row.body
        )
        return Message.from_row(whole, topic)

    def _let_go(self, row: Archived) -> None:
        memory, size = self.context.memory, _footprint(row)
        memory.replaying -= size
        memory.used -= size

    def clean_up(self) -> Steps:
        while self._rows:
            self._let_go(self._rows.popleft())
            yield None
        yield from super().clean_up()


def _start_of(name: Address) -> str:
    """What every name that it matches begins with. `a.>` matches `a` too."""
    found = _LITERAL_START.match(name.name)
    return found[0].removesuffix(".") if found and name.wildcard else name.name


def _footprint(row: Archived) -> int:
    return ROW_OVERHEAD + len(row.headers) + row.size
