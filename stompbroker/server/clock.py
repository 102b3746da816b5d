"""Twisted's reactor, and the core's clock on top of it."""

import sys
import time
from collections.abc import Callable
from typing import Any

from twisted.python import log

from stompbroker.core.ports.clock import Timer


def install_reactor() -> Any:
    """Call this before anything imports `twisted.internet.reactor`."""
    if sys.platform == "darwin":
        # Twisted would choose select there, which cannot watch a descriptor above 1,023.
        from twisted.internet import kqreactor

        kqreactor.install()
    from twisted.internet import reactor as installed

    reactor: Any = installed
    # Every timer of the reactor reads this, and Twisted's own choice is the wall clock.
    reactor.seconds = time.monotonic
    # Around every read Twisted would build a context for its own log lines, which we do not show.
    log.callWithLogger = _call_without_logger
    return reactor


def _call_without_logger(source: object, handle: Callable[..., object], *arguments: object) -> None:
    handle(*arguments)


class ReactorClock:
    def __init__(self, reactor: Any) -> None:
        self.monotonic: Callable[[], float] = reactor.seconds
        self.wall: Callable[[], float] = time.time
        self.cpu: Callable[[], float] = time.thread_time
        self._reactor = reactor

    def between_steps(self) -> float:
        """Only interpreted code offers the GIL to other threads, so this must not be compiled."""
        return self.monotonic()

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        timer: Timer = self._reactor.callLater(delay, callback)
        return timer
