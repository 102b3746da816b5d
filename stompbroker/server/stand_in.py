"""Lets the reactor's thread do work that is nearly always brief, but may block.

Handing a small commit to another thread and back takes as long as a fast disk takes to sync it.
So the reactor's thread does it itself, between two events. If it has not come back in a few
milliseconds, another thread runs the reactor until it does, and heart-beats and all else go on.
Only the holder of the baton runs the reactor, so the broker's state still needs no locks.
"""

import logging
import select
import threading
from collections.abc import Callable
from typing import Any

log = logging.getLogger("stompbroker.server")

# The stand-in takes over after this many seconds, or at most twice as many.
PATIENCE = 0.005


class StandIn:
    def __init__(self, reactor: Any) -> None:
        self._reactor = reactor
        self._baton = threading.Lock()
        self._baton.acquire()
        self._absences = 0
        self._away = False
        self._standing_in = False
        self._called = threading.Event()
        threading.Thread(target=self._watch, name="stand-in", daemon=True).start()

    def step_out(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        """Soon calls `work`, which must touch nothing of the reactor's, and after it `then`.

        `work` is left out if the reactor's thread is already away.
        """
        # A timer is the one place from which the reactor's loop can be entered a second time.
        self._reactor.callLater(0, self._step_out, work, then)

    def _step_out(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        if not self._standing_in:
            self._leave()
            try:
                work()
            finally:
                self._come_back()
        then()

    def _leave(self) -> None:
        self._absences += 1
        self._away = True
        if not self._called.is_set():
            self._called.set()
        self._baton.release()

    def _come_back(self) -> None:
        self._away = False
        if not self._baton.acquire(blocking=False):
            self._reactor.wakeUp()
            self._baton.acquire()

    # The stand-in's thread

    def _watch(self) -> None:
        while self._called.wait():
            self._called.clear()
            absences = self._absences
            select.select((), (), (), PATIENCE)  # `time.sleep` fails under libfaketime.
            if absences == self._absences and self._baton.acquire(blocking=False):
                self._standing_in = True
                while self._away:
                    self._run_reactor_once()
                self._standing_in = False
                self._baton.release()

    def _run_reactor_once(self) -> None:
        try:
            self._reactor.runUntilCurrent()
            self._reactor.doIteration(self._reactor.timeout())
        except Exception:
            log.exception("the reactor failed")
