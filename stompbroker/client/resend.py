"""Which unconfirmed sends may be repeated, and until when.

The broker remembers a dedup id for its window from when it first took the send. That was after
the client first wrote it, so a window counted from the write always ends too early, never too late.
"""

import math
import secrets
import threading
import time

from stompbroker.client.jobs import DEDUP_ID, is_no_value
from stompbroker.client.link import Link


def is_repeatable(headers: dict[str, str]) -> bool:
    """Whether a SEND means the same on a new connection, and its id proves that it is stored."""
    if not all(isinstance(value, str) for value in headers.values()):
        return False  # Packing the frame will name the header.
    # What is not persistent is delivered before its id is committed, and lost while the id stays.
    if "persistent" in headers:
        if headers["persistent"].strip().lower() == "false":
            return False
    elif headers.get("JMSDeliveryMode", "").strip().upper() in ("1", "NON_PERSISTENT"):
        return False
    # A temporary destination is not stored, and one of our own ends with the connection.
    temporary = ("/temp-queue/", "/temp-topic/")
    return not (
        _names(headers["destination"], (*temporary, "/remote-temp-queue/", "/remote-temp-topic/"))
        or _names(headers.get("reply-to", ""), temporary)
        or headers["destination"] == "/pull"
    )


def _names(destinations: str, prefixes: tuple[str, ...]) -> bool:
    return any(each.strip().startswith(prefixes) for each in destinations.split(","))


def give_id(headers: dict[str, str]) -> bool:
    """False if the sender has given one. Ids are random, so no two processes make the same."""
    if not is_no_value(headers.get(DEDUP_ID, "")):
        return False
    headers[DEDUP_ID] = secrets.token_hex(16)
    return True


class Resend:
    """A SEND that is kept until it has its answer."""

    __slots__ = ("_first_loss", "_sent", "_window", "frame", "repeated", "thread")

    def __init__(self, frame: bytes, window: float) -> None:
        self.frame = frame
        self.thread = threading.current_thread()
        self.repeated = False
        self._window = window
        self._sent = time.monotonic(), time.time()
        self._first_loss = math.inf

    def note_loss(self) -> None:
        self._first_loss = min(self._first_loss, time.monotonic())

    def obstacle(self, link: Link, timeout: float, reconnect_timeout: float) -> str | None:
        """Why it cannot be repeated on this link, if there is a reason."""
        if link.dedup_window is None:
            return f"{link.address} does not detect duplicates"
        self._window = min(self._window, link.dedup_window)
        # The repeat needs time to reach the broker and be read.
        if self._age() > self._window - min(timeout, self._window / 2):
            return f"it is too late for the broker's dedup_window of {self._window:g} s"
        # A broker that connects and never confirms must not keep the sender for a whole window.
        if time.monotonic() - self._first_loss > reconnect_timeout:
            return f"it has been tried for {reconnect_timeout:g} s"
        return None

    def may_be_stored_twice(self) -> bool:
        """For a send that the broker has just taken as new."""
        return self.repeated and self._age() >= self._window

    def _age(self) -> float:
        """The monotonic clock stands still while the machine sleeps; the other can be set back."""
        monotonic, wall = self._sent
        return max(time.monotonic() - monotonic, time.time() - wall)
