"""Heart-beats, both ways. Reads and writes only note the time; two slow timers do the rest."""

from collections.abc import Callable

from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.values import milliseconds, without_null
from stompbroker.core.ports.clock import Clock, Timer

SHORTEST_INTERVAL = 100
_LONGEST_INTERVAL = 2**31
# Timers run before sockets are read, so after a stall the beats may be there, unread.
_SECOND_LOOK = 0.02


def negotiate(header: str) -> tuple[int, int]:
    """Grant what the client offers: milliseconds between our beats, and between its own."""
    offers = header.split(",")
    if len(offers) != 2:
        raise Refused(f"heart-beat must be two numbers and a comma, not {quoted(header)}")
    # Some clients write -1 for "no heart-beats".
    theirs, ours = (
        max(0, milliseconds("heart-beat", without_null(each) or "0", most=_LONGEST_INTERVAL))
        for each in offers
    )
    return ours and max(ours, SHORTEST_INTERVAL), theirs and max(theirs, SHORTEST_INTERVAL)


class Heartbeat:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.last_heard = self.last_written = clock.monotonic()
        self._beat_timer: Timer | None = None
        self._watch_timer: Timer | None = None

    def beat(self, interval: int, write_beat: Callable[[], None]) -> None:
        """At half the interval, since some clients allow a beat next to no slack."""
        gap = interval / 2000

        def check() -> None:
            left = self.last_written + gap - self._clock.monotonic()
            self._beat_timer = self._clock.call_later(left if left > 0.001 else gap, check)
            if left <= 0.001:
                write_beat()

        self._beat_timer = self._clock.call_later(gap, check)

    def watch(
        self, interval: int, excused: Callable[[], bool], on_silence: Callable[[], None]
    ) -> None:
        patience = 2 * interval / 1000

        def check(looked: bool = False) -> None:
            left = self.last_heard + patience - self._clock.monotonic()
            if left > 0 or excused():
                self._watch_timer = self._clock.call_later(left if left > 0 else patience, check)
            elif not looked:
                self._watch_timer = self._clock.call_later(_SECOND_LOOK, lambda: check(True))
            else:
                self._watch_timer = None
                on_silence()

        self._watch_timer = self._clock.call_later(patience, check)

    def stop(self) -> None:
        for timer in (self._beat_timer, self._watch_timer):
            if timer is not None:
                timer.cancel()
        self._beat_timer = self._watch_timer = None
