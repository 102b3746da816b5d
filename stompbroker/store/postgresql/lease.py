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
    """`is_working` asks the server whether it is still busy with our request."""

    def __init__(
        self,
        clock: Callable[[], float],
        is_working: Callable[[], bool],
        disconnect: Callable[[], None],
    ) -> None:
        self._clock = clock
        self._is_working = is_working
        self._disconnect = disconnect
        self._ends = clock()
        self._asked_at: float | None = None
        self._ended = threading.Event()

    def holds(self) -> bool:
        return self._clock() < self._ends and not self._ended.is_set()

    def request_sent(self) -> None:
        self._asked_at = self._clock()

    def reply_received(self) -> bool:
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
        # The check has a thread of its own, since a server that hangs would hang the check too.
        checker: threading.Thread | None = None
        while not self._ended.wait(WATCH_SECONDS):
            asked_at = self._asked_at
            if asked_at is None or self._clock() < asked_at + SLOW_SECONDS:
                continue
            if not self.holds():
                self.end()
                self._disconnect()
            elif checker is None or not checker.is_alive():
                checker = threading.Thread(
                    target=self._check, name="store-lease-check", daemon=True
                )
                checker.start()

    def _check(self) -> None:
        asked_at = self._clock()
        if self._is_working():
            self._renew(asked_at)
