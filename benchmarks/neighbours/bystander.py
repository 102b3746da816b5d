"""A client that does round trips on a queue of its own, and notes how long the broker kept it."""

import multiprocessing
import signal
import time
from contextlib import suppress

from benchmarks.bulk import dial
from benchmarks.usage import cpu_seconds

# The pause keeps the bystander's own share of the broker's CPU time small.
PAUSE = 0.01

_FORK = multiprocessing.get_context("fork")


class Bystander:
    """It runs in its own process, because a thread would wait for the load's interpreter lock."""

    def __init__(self, port: int, pid: int, persistent: bool) -> None:
        self._port, self._pid, self._persistent = port, pid, persistent
        self._trips = _FORK.RawValue("q", 0)
        self._longest = _FORK.RawValue("d", 0)
        self._began = _FORK.RawValue("d", 0)  # The CPU time at the start of an unfinished trip.
        self._process = _FORK.Process(target=self._run, daemon=True)
        self._process.start()

    @property
    def stall(self) -> float:
        """The most CPU seconds that the broker spent during one round trip, finished or not."""
        unfinished = 0.0
        with suppress(OSError):  # The broker may have exited.
            now, began = cpu_seconds(self._pid), self._began.value
            unfinished = now - began if began else 0.0
        return max(float(self._longest.value), unfinished)

    def reset(self) -> None:
        self._longest.value = 0

    def wait(self, trips: int) -> None:
        """Wait for that many more round trips."""
        goal = self._trips.value + trips
        while self._trips.value < goal:
            if not self._process.is_alive():
                raise ConnectionError("the bystander lost its connection")
            time.sleep(PAUSE / 2)

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def _run(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops this process.
        queue = "/queue/bystander." + ("persistent" if self._persistent else "transient")
        persistent = str(self._persistent).lower()
        # Peer asserts that frames arrive. `wait` reports a lost connection to the parent.
        with suppress(OSError, AssertionError), dial(self._port) as peer:
            peer.link.settimeout(None)
            peer.subscribe(queue)
            while True:
                began = self._began.value = cpu_seconds(self._pid)
                try:
                    peer.write("SEND", {}, "ping", destination=queue, persistent=persistent)
                    message = peer.receive()
                finally:
                    self._longest.value = max(self._longest.value, cpu_seconds(self._pid) - began)
                    self._began.value = 0
                peer.write("ACK", peer.naming(message))
                self._trips.value += 1
                time.sleep(PAUSE)
