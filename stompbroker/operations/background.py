"""Background work on the broker's thread, in steps too small to hold up a client."""

import logging
from collections.abc import Callable, Iterator
from itertools import islice

from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import connections_of
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.ports.clock import Timer

log = logging.getLogger("stompbroker.operations")

# A round pauses after this many objects, so its CPU use per second is bounded however many exist.
STEP = 1000
PAUSE = 0.1


class Timers:
    """Timers on the broker's monotonic clock. None fires once the operations are detached."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self.now = broker.clock.monotonic
        self.closed = False

    def later(self, delay: float, callback: Callable[[], None]) -> Timer:
        return self._broker.agenda.later(delay, lambda: None if self.closed else callback())


class PeriodicTask:
    """Runs a generator once per interval. Each run is a round, and yields once per object."""

    def __init__(self, timers: Timers, interval: float, walk: Callable[[], Iterator[None]]) -> None:
        self._timers = timers
        self._interval = interval
        self._walk = walk
        timers.later(interval, self._begin)

    def _begin(self) -> None:
        self._next_at = self._timers.now() + self._interval
        self._steps = self._walk()
        self._step()

    def _step(self) -> None:
        try:
            unfinished = len(list(islice(self._steps, STEP))) == STEP
        except Exception:
            log.exception("a background check failed")
            unfinished = False
        if unfinished:
            self._timers.later(PAUSE, self._step)
        else:
            self._timers.later(max(PAUSE, self._next_at - self._timers.now()), self._begin)


def all_subscriptions(broker: Broker) -> list[Subscription]:
    return [
        each
        for connection in connections_of(broker).values()
        for each in connection.subscriptions.values()
    ]
