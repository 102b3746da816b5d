"""One thread serves both links. A message is acknowledged only once the target has receipted it.

While the target is away, the messages in hand are kept and then sent again in their order. While
the source is away they are dropped, because it delivers them again.
"""

import select
import time
from collections.abc import Callable
from contextlib import suppress

from stompbroker.shovel.route import Route
from stompbroker.shovel.side import ShovelError
from stompbroker.shovel.source import Source
from stompbroker.shovel.target import Target

# Past this the source is not read from, so that a window of large messages does not fill memory.
_MOST_HELD_BYTES = 32 * 2**20
_TICK = 0.1
_SECONDS_TO_FINISH = 10.0


class Shovel:
    """With `idle_limit`, it ends once the source has had nothing for that many seconds."""

    def __init__(
        self, source: Source, target: Target, route: Route, idle_limit: float | None
    ) -> None:
        self._source = source
        self._target = target
        self._route = route
        self._idle_limit = idle_limit
        self._stopping = False

    def stop(self) -> None:
        """Have `run` finish what is in flight and return. A signal handler may call this."""
        self._stopping = True

    def run(self, on_turn: Callable[[], None]) -> None:
        """Raises `ShovelError`, having acknowledged all that the target has receipted."""
        source, target = self._source, self._target
        try:
            self._connect()
            while not self._stopping and not self._source_is_empty(self._turn()):
                on_turn()
        finally:
            self._finish_sends()
            # Without a DISCONNECT, the source would count a crash against the messages in hand.
            confirmed = source.side.disconnect(_SECONDS_TO_FINISH)
            target.side.disconnect(0 if target.in_flight else _SECONDS_TO_FINISH)
        if not (confirmed or self._stopping):
            raise ShovelError("the source did not confirm the end, so it may not be empty")

    def _connect(self) -> None:
        source, target = self._source, self._target
        source.side.link = source.side.dial()
        target.side.link = target.side.dial()
        self._route.adapt_to(source.side.link, target.side.link)
        target.check_destination(target.side.link, self._route.sends_to)
        source.subscribe(source.side.link)

    def _turn(self) -> bool:
        """Returns whether a socket had anything to do."""
        source, target = self._source, self._target
        if source.side.link is None and (link := source.side.redial()):
            source.subscribe(link)
        if target.side.link is None:
            target.side.redial()
        wants_more = target.held_bytes < _MOST_HELD_BYTES
        busy = self._wait(for_messages=wants_more)
        self._take_receipts()
        if wants_more:
            self._take_messages()
        elif source.side.link:
            source.keep_alive(source.side.link)
        if target.side.link:
            target.write(target.side.link)
        return busy

    def _wait(self, *, for_messages: bool) -> bool:
        source, target = self._source.side.link, self._target.side.link
        readers = [link for link in (target, source if for_messages else None) if link]
        if not readers:
            time.sleep(_TICK)
            return False
        return any(select.select(readers, [link for link in readers if link.writing], [], _TICK))

    def _take_receipts(self) -> None:
        source, target = self._source, self._target
        if target.side.link is None:
            return
        ack_ids: list[str] = []
        try:
            target.read(target.side.link, ack_ids)
        finally:
            if source.side.link:
                source.acknowledge(source.side.link, ack_ids)

    def _take_messages(self) -> None:
        source, target = self._source, self._target
        if source.side.link is None:
            return
        for headers, body in source.read(source.side.link):
            message_id = headers.get("message-id", "")
            target.add(
                self._route.forward(headers), body, message_id, headers.get("ack", message_id)
            )
        if source.side.link is None:
            target.forget_acks()

    def _source_is_empty(self, busy: bool) -> bool:
        link = self._source.side.link
        if self._idle_limit is None or busy or link is None or not self._target.idle:
            return False
        return self._source.quiet_for(link) > self._idle_limit

    def _finish_sends(self) -> None:
        """Wait for the receipts that are owed, so that the next run repeats nothing."""
        self._target.forget_unsent()
        deadline = time.monotonic() + _SECONDS_TO_FINISH
        with suppress(ShovelError):
            while self._target.in_flight and time.monotonic() < deadline:
                self._wait(for_messages=False)
                self._take_receipts()
