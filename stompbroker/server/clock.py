"""The core's clock, on Twisted's reactor."""

import time
from collections.abc import Callable
from typing import Any

from stompbroker.core.ports.clock import Timer


class ReactorClock:
    def __init__(self, reactor: Any) -> None:
        self.monotonic: Callable[[], float] = reactor.seconds
        self.wall: Callable[[], float] = time.time
        self._reactor = reactor

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        timer: Timer = self._reactor.callLater(delay, callback)
        return timer
