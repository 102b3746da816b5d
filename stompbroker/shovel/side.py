"""One of the two brokers: a link to it that is dialled again whenever it is lost."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress

from stompbroker.client.dialer import Dialer, describe
from stompbroker.client.errors import StompError
from stompbroker.client.frames import pack
from stompbroker.client.link import Link
from stompbroker.wire import Frame, FrameError

_REDIAL_INTERVAL = 0.5
_GOODBYE = "goodbye"


class ShovelError(Exception):
    """Why the shovel cannot go on. What it has not moved is still at the source."""


def is_rabbitmq(link: Link) -> bool:
    return link.server.startswith("RabbitMQ")


class Side:
    """Dialling runs on a thread, so that the other side's heart-beats go on meanwhile."""

    def __init__(
        self, name: str, dialer: Dialer, give_up_after: float | None, say: Callable[[str], None]
    ) -> None:
        self.name = name
        self.link: Link | None = None
        self._dialer = dialer
        self._give_up_after = math.inf if give_up_after is None else give_up_after
        self._say = say
        self._closed = threading.Event()
        self._dialling: Future[Link] | None = None
        self._trouble: str | None = None
        self._troubled_since = 0.0

    def dial(self) -> Link:
        """A new link, at the first try, which belongs to the caller."""
        try:
            return self._dialer.dial(0, self._closed)
        except StompError as error:
            raise ShovelError(f"the {self.name}: {error}") from None

    def redial(self) -> Link | None:
        """Call this while there is no link. It never blocks, and returns the new link once."""
        if self._dialling is None:
            self._dialling = Future()
            threading.Thread(target=self._dial_soon, args=(self._dialling,), daemon=True).start()
        if self._dialling.done():
            dialling, self._dialling = self._dialling, None
            try:
                self.link = dialling.result()
            except StompError as error:
                self._note_trouble(str(error))
        return self.link

    def _dial_soon(self, result: Future[Link]) -> None:
        # A broker that accepts and then drops us must not be dialled in a tight loop.
        time.sleep(_REDIAL_INTERVAL)
        try:
            result.set_result(self._dialer.dial(0, self._closed))
        except Exception as error:
            result.set_exception(error)

    def lose(self, cause: str) -> None:
        self._drop_link()
        self._note_trouble(cause)

    def _note_trouble(self, cause: str) -> None:
        now = time.monotonic()
        if self._trouble is None:
            self._troubled_since = now
        if now - self._troubled_since >= self._give_up_after:
            raise ShovelError(
                f"gave up on the {self.name} after {self._give_up_after:g} s: {cause}"
            )
        if cause != self._trouble:
            self._say(f"the {self.name}: {cause}; trying again")
        self._trouble = cause

    def note_success(self) -> None:
        if self._trouble is not None:
            self._trouble = None
            self._say(f"the {self.name} works again")

    def disconnect(self, timeout: float) -> bool:
        """Returns whether the broker confirmed all that was written to the present link."""
        self._closed.set()
        if self.link is None:
            return False
        try:
            self.link.write(pack("DISCONNECT", {"receipt": _GOODBYE}))
            with suppress(OSError, FrameError):
                for command, headers, _ in frames_within(self.link, timeout):
                    if command == "RECEIPT" and headers.get("receipt-id") == _GOODBYE:
                        return True
            return False
        finally:
            self._drop_link()

    def _drop_link(self) -> None:
        if self.link is not None:
            self.link.close()
            self.link = None


def frames_within(link: Link, seconds: float) -> Iterator[Frame]:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        yield from link.read(left)


def lost_connection(error: Exception) -> str:
    return f"lost the connection ({describe(error)})"
