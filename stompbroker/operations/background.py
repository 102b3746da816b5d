"""Background work on the broker's thread, in steps too small to hold up a client."""

import logging
from collections.abc import Callable, Iterator
from itertools import islice

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.ports.clock import Timer

log = logging.getLogger("stompbroker.operations")

# A round looks at this many objects and then pauses, so more objects make it longer, not dearer.
STEP = 1000
PAUSE = 0.1


class Timers:
    """The broker's clock, until the operations are detached from it."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self.now = broker.clock.wall
        self.closed = False

    def later(self, delay: float, callback: Callable[[], None]) -> Timer:
        return self._broker.later(delay, lambda: None if self.closed else callback())


class Rounds:
    """Runs a generator again and again. It yields once for each object that it has looked at."""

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
        each for client in broker.connections.values() for each in client.subscriptions.values()
    ]
