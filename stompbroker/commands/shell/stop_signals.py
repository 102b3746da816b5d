"""Ctrl-C and SIGTERM, for a command that must be able to say how far it came."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.status = 128 + number


class StopSignals:
    """While it is entered, either signal raises `Stopped`."""

    def __init__(self) -> None:
        self._handlers = ExitStack()
        self._holding = False
        self._held: int | None = None

    def __enter__(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not signal.SIG_IGN:
                self._handlers.callback(signal.signal, number, signal.signal(number, self._handle))

    def __exit__(self, *_: object) -> None:
        self._handlers.close()

    @contextmanager
    def held(self) -> Iterator[None]:
        """A first signal waits for the end of the block. A second does not."""
        self._holding = True
        try:
            yield
        finally:
            self._holding = False
        if self._held is not None:
            raise Stopped(self._held)

    def _handle(self, number: int, _: object) -> None:
        if not self._holding or self._held is not None:
            raise Stopped(number)
        self._held = number
