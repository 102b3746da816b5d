"""Keeps requests for a host that cannot be reached from taking all the console's threads."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stompbroker.operations import Unavailable

# This many threads at a time may try to reach one host.
MOST_TRYING = 4
# When those have all tried for this many seconds, any others are refused.
PATIENCE = 1.5


class Turnstile:
    def __init__(self, host: str) -> None:
        self._host = host
        self._changed = threading.Condition()
        self._since: dict[object, float] = {}

    @contextmanager
    def turn(self) -> Iterator[Callable[[], None]]:
        """Gives a function that ends the turn early, from any thread."""
        ticket = object()

        def end() -> None:
            with self._changed:
                self._since.pop(ticket, None)
                self._changed.notify_all()

        with self._changed:
            while len(self._since) >= MOST_TRYING:
                if (left := max(self._since.values()) + PATIENCE - time.monotonic()) <= 0:
                    raise Unavailable(f"the host {self._host} cannot be reached just now")
                self._changed.wait(left)
            self._since[ticket] = time.monotonic()
        try:
            yield end
        finally:
            end()
