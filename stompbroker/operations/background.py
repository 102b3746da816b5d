"""Background work on the broker's thread, in steps too small to hold up a client."""

import logging
from collections.abc import Callable, Iterator

from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import connections_of
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.ports.clock import Timer

log = logging.getLogger("stompbroker.operations")

# A round pauses after this many objects, so its CPU use per second is bounded however many exist.
STEP = 1000
PAUSE = 0.1

# One pass over many objects. After each it yields None, or how many objects that one counts as.
Round = Iterator[int | None]


class Timers:
    """Timers on the broker's monotonic clock. None fires once the operations are detached."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self.now = broker.clock.monotonic
        self.spawn = broker.agenda.spawn
        self.closed = False

    def later(self, delay: float, callback: Callable[[], None]) -> Timer:
        return self._broker.agenda.later(delay, lambda: None if self.closed else callback())


class PeriodicTask:
    """Runs a round once per interval, as steps on the agenda."""

    def __init__(self, timers: Timers, interval: float, walk: Callable[[], Round]) -> None:
        self._timers = timers
        self._interval = interval
        self._walk = walk
        timers.later(interval, self._begin)

    def _begin(self) -> None:
        self._timers.spawn(self._run(self._timers.now() + self._interval))

    def _run(self, next_at: float) -> Steps:
        timers, spent = self._timers, 0
        try:
            for cost in self._walk():
                spent += 1 if cost is None else cost
                if spent < STEP:
                    yield None
                else:
                    spent = 0
                    yield self._pause
                if timers.closed:
                    return
        except Exception:
            log.exception("a background check failed")
        timers.later(max(PAUSE, next_at - timers.now()), self._begin)

    def _pause(self, resume: Callable[[], None]) -> None:
        self._timers.later(PAUSE, resume)


def all_subscriptions(broker: Broker) -> list[Subscription]:
    return [
        each
        for connection in connections_of(broker).values()
        for each in connection.subscriptions.values()
    ]
