"""What the core is given besides a store: a clock, and an outlet for each client."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.subscription import Subscription

# Writes one message, given the token that acknowledges it.
Writer = Callable[["Message", str], None]


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    """Both readings are in seconds."""

    def monotonic(self) -> float:
        """For every interval. It never steps, and its zero means nothing."""

    def wall(self) -> float:
        """Only for points in time that clients or the store see. It can step either way."""

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        """The delay runs on the monotonic clock."""


class Outlet(Protocol):
    """The way to one client."""

    def writer(self, subscription: Subscription) -> Writer: ...

    def mark(self, subscription: Subscription, headers: dict[str, str]) -> None:
        """Write an empty MESSAGE that needs no ACK: the end of a pull or of browsing."""

    def flush(self) -> None:
        """Called once a turn for each outlet in `Broker.unflushed`."""

    def fail(self, reason: str, *, crashed: bool = False) -> None:
        """Close the client at once; write the receipts that are owed, then an ERROR."""

    def refuse(self, reason: str) -> None:
        """Like `fail`, but this client's uncommitted sends are withdrawn: confirm none of them."""
