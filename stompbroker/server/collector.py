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
# A connection or a destination takes about this much, and a broker without any this.
OBJECT_BYTES, BROKER_BYTES = 6000, 1_000_000
# Up to this many departed connections and destinations are not worth a thaw.
FEW_DEPARTED = 10_000
MOST_ABANDONED = FEW_DEPARTED * OBJECT_BYTES
# While more than this many leave in an interval, it is better to wait and thaw once.
MASS_DEPARTURE = 200
_NEVER = 2**31 - 1


class Collector:
    def __init__(self, reactor: Any) -> None:
        self._reactor = reactor
        self._brokers: set[Broker] = set()
        self._abandoned = 0  # bytes, roughly, of brokers that have closed since the last thaw
        self._began = self._young_seconds = 0.0
        self._departed = 0

    def start(self) -> None:
        gc.freeze()
        gc.set_threshold(YOUNG_OBJECTS, _NEVER, _NEVER)
        gc.callbacks.append(self._time_young)
        self._tick()

    def attach(self, broker: Broker) -> None:
        self._brokers.add(broker)
        gc.freeze()

    def detach(self, broker: Broker) -> None:
        """A thaw frees it, but holds up the other hosts, so beside those it must be worth it."""
        self._brokers.discard(broker)
        objects = _living(broker) + len(broker.memory.departed)
        self._abandoned += BROKER_BYTES + broker.memory.used + objects * OBJECT_BYTES
        if not self._brokers or self._abandoned > MOST_ABANDONED:
            self._abandoned = 0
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
        self._free_departed()

    def _count_departed(self) -> int:
        return sum(len(broker.memory.departed) for broker in self._brokers)

    def _free_departed(self) -> None:
        """A thaw is the one long pause. It waits until it frees more than it has to keep."""
        most = max(FEW_DEPARTED, sum(map(_living, self._brokers)))
        before, self._departed = self._departed, self._count_departed()
        settled = self._departed < before + MASS_DEPARTURE
        if self._departed > (most if settled else 10 * most):
            self._collect_survivors()
            if self._count_departed() > most:
                self._thaw()
                # What is left is still in use somewhere, and must not cause one thaw after another.
                for broker in self._brokers:
                    broker.memory.departed.clear()

    def _thaw(self) -> None:
        gc.unfreeze()
        gc.collect()
        gc.freeze()


def _living(broker: Broker) -> int:
    return len(broker.peers) + len(broker.directory.queues) + len(broker.directory.topics)
