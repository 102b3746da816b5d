"""How long a broker can be sure that PostgreSQL has not given its lock to another.

The server ends a session that has been idle for IDLE_SECONDS, and not before. An answer to a
request sent at some time therefore shows that the lock lasts until that long after it.
"""

import threading
from collections.abc import Callable

IDLE_SECONDS = 10
LEASE_SECONDS = 8.0
# A request that takes longer than this is looked into from a second connection.
SLOW_SECONDS = 2.0
WATCH_SECONDS = 0.5


class Lease:
    """`is_working` asks the server whether it is still at our request. `cut` ends the wait."""

    def __init__(
        self, clock: Callable[[], float], is_working: Callable[[], bool], cut: Callable[[], None]
    ) -> None:
        self._clock = clock
        self._is_working = is_working
        self._cut = cut
        self._ends = clock()
        self._asked_at: float | None = None
        self._ended = threading.Event()

    def holds(self) -> bool:
        return self._clock() < self._ends and not self._ended.is_set()

    def asking(self) -> None:
        self._asked_at = self._clock()

    def answered(self) -> bool:
        """True if that took so long that a ping is due at once."""
        asked_at, self._asked_at = self._asked_at, None
        assert asked_at is not None
        self._renew(asked_at)
        return self._clock() > asked_at + SLOW_SECONDS

    def watch(self) -> None:
        threading.Thread(target=self._watch, name="store-lease", daemon=True).start()

    def end(self) -> None:
        self._ended.set()

    def _renew(self, asked_at: float) -> None:
        self._ends = max(self._ends, asked_at + LEASE_SECONDS)

    def _watch(self) -> None:
        # A thread of its own, since a server that hangs would hang the question too.
        asker: threading.Thread | None = None
        while not self._ended.wait(WATCH_SECONDS):
            asked_at = self._asked_at
            if asked_at is None or self._clock() < asked_at + SLOW_SECONDS:
                continue
            if not self.holds():
                self.end()
                self._cut()
            elif asker is None or not asker.is_alive():
                asker = threading.Thread(target=self._ask, name="store-lease-ask", daemon=True)
                asker.start()

    def _ask(self) -> None:
        asked_at = self._clock()
        if self._is_working():
            self._renew(asked_at)
