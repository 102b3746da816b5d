"""Keeps the pauses of Python's cycle collector short, however much the broker holds.

A collection cannot be interrupted, and takes time for each object that it looks at. So objects
that have grown many are frozen, which hides them from later collections. Most, such as messages,
are freed by their reference counts all the same. A connection is a cycle, as is a queue that is
deleted with its messages, and one that ends while frozen stays until everything is thawed.
"""

import gc
import time
from typing import Any

from stompbroker.core.broker import Broker

# New objects are collected when this many more have been made than freed.
YOUNG_OBJECTS = 10_000
# They are also collected this often, because a backlog that turns over makes as many as it frees.
INTERVAL = 0.5
# Once collecting new objects has taken this many seconds, their survivors are collected too.
YOUNG_SECONDS = 0.008
# If that takes longer than this, what survives it is frozen.
FREEZE_SECONDS = 0.015
# Up to this many departed connections and destinations, of some 6 KB each, are not worth a thaw.
FEW_DEPARTED = 10_000
# While more than this many leave in an interval, it is better to wait and thaw once.
MASS_DEPARTURE = 200
_NEVER = 2**31 - 1


class Collector:
    def __init__(self, reactor: Any) -> None:
        self._reactor = reactor
        self._broker: Broker | None = None
        self._began = self._young_seconds = 0.0
        self._departed = 0

    def start(self) -> None:
        gc.freeze()
        gc.set_threshold(YOUNG_OBJECTS, _NEVER, _NEVER)
        gc.callbacks.append(self._time_young)
        self._tick()

    def attach(self, broker: Broker) -> None:
        """Call it before clients come, while a pause holds nobody up."""
        self._broker = broker
        gc.freeze()

    def detach(self) -> None:
        """The broker has lost its store. It is freed once its sockets have closed."""
        self._broker = None
        self._reactor.callLater(INTERVAL, self._thaw)

    def _time_young(self, phase: str, details: dict[str, int]) -> None:
        """It runs on whichever thread the collection does."""
        if phase == "start":
            self._began = time.thread_time()
        elif details["generation"] == 0:
            self._young_seconds += time.thread_time() - self._began
            if self._young_seconds > YOUNG_SECONDS:
                self._young_seconds = 0
                self._reactor.callFromThread(self._collect_survivors)

    def _collect_survivors(self) -> None:
        began = time.thread_time()
        gc.collect()
        if time.thread_time() - began > FREEZE_SECONDS:
            gc.freeze()

    def _tick(self) -> None:
        self._reactor.callLater(INTERVAL, self._tick)
        gc.collect(0)
        if self._broker is not None:
            self._free_departed(self._broker)

    def _free_departed(self, broker: Broker) -> None:
        """A thaw is the one long pause. It waits until it frees more than it has to keep."""
        departed, directory = broker.memory.departed, broker.directory
        living = len(broker.peers) + len(directory.queues) + len(directory.topics)
        most = max(FEW_DEPARTED, living)
        before, self._departed = self._departed, len(departed)
        settled = self._departed < before + MASS_DEPARTURE
        if self._departed > (most if settled else 10 * most):
            self._collect_survivors()
            if len(departed) > most:
                self._thaw()
                # What is left is still in use somewhere, and must not cause one thaw after another.
                departed.clear()

    def _thaw(self) -> None:
        gc.unfreeze()
        gc.collect()
        gc.freeze()
