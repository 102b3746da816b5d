"""A topic subscription that starts at an offset, and tells each message's own.

An offset is the sequence number that the message was given, so offsets rise but have gaps. One
that is too small to be a sequence number counts messages from the oldest that is kept.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from stompbroker.core.delivery.catch_up import LARGEST_PAGE, CatchingUp
from stompbroker.core.delivery.message import Message
from stompbroker.core.engine.context import Context
from stompbroker.core.headers.address import Address
from stompbroker.core.headers.subscribe import OFFSET, Options
from stompbroker.core.ports import keys
from stompbroker.core.ports.archive import Archived, ArchivePage, ArchiveScan

if TYPE_CHECKING:
    from stompbroker.core.delivery.peer import Peer
    from stompbroker.core.delivery.topic import Topic


class Streaming(CatchingUp):
    def __init__(
        self,
        context: Context,
        peer: Peer,
        number: str,
        options: Options,
        topic_named: Callable[[Address], Topic],
    ) -> None:
        super().__init__(context, peer, number, options, topic_named)
        start, end = options.offset, next(context.sequence)
        self._least = self._to_skip = self._row_offset = 0
        if isinstance(start, int) and start < keys.first_sequence(1):
            self._to_skip = start
        elif start != "last":
            self._least = min(start, end) if isinstance(start, int) else end
        # Goes back from the archive's end, to find where to begin.
        self._seek: ArchiveScan | None = None
        if self._least or start == "last":
            self._seek = self._whole._replace(order="newest", max_body=0)

    def _read(self, scan: ArchiveScan) -> None:
        if self._seek is None:
            super()._read(scan)
        else:
            self._reading = True
            self.context.archive.scan(self._seek, self._take_sought)

    def _take_sought(self, page: ArchivePage) -> None:
        assert self._seek is not None and self._scan is not None
        rows = (row for row in page.rows if self._topic_at(row.destination))
        row = next((row for row in rows if not self._least or row.arrival < self._least), None)
        self._reading = False
        if row is not None:
            self._scan = self._scan._replace(after=row.position - (not self._least))
        if row is None and page.reached is not None:
            self._seek = self._seek._replace(after=page.reached, limit=LARGEST_PAGE)
        else:
            self._seek = None
        self.wake()

    def _message_of(self, row: Archived) -> Message | None:
        message, self._row_offset = super()._message_of(row), row.arrival
        if message is not None and self._to_skip:
            self._to_skip -= 1
            return None
        return message if row.arrival >= self._least else None

    def offer(self, message: Message, now: float) -> None:
        if message.key >= self._least:
            super().offer(message, now)

    def _fall_back(self) -> None:
        if self._scan is None:
            self._to_skip = 0
        super()._fall_back()

    def deliver(self, message: Message, now: float) -> None:
        copy = message.copy(message.destination, {OFFSET: str(message.key or self._row_offset)})
        copy.key = message.key
        super().deliver(copy, now)
