"""A received message."""

from collections.abc import Mapping
from typing import Protocol

from stompbroker.client.jobs import nack_headers
from stompbroker.client.receipts import Receipt
from stompbroker.client.session import Session

Outcome = tuple[str, dict[str, str]]
"""The command that settles a message, ACK or NACK, and its extra headers."""

ACK: Outcome = ("ACK", {})


def nack(requeue: bool, reason: str | None, delay: float | None) -> Outcome:
    return "NACK", nack_headers(requeue, reason, delay)


class Settler(Protocol):
    """What a message needs of the `Acknowledger` that made it."""

    session: Session

    def settle(self, message: "Message", outcome: Outcome, wait: bool) -> None: ...

    def request(
        self, message: "Message", outcome: Outcome, extra: Mapping[str, str]
    ) -> Receipt: ...

    def extend_lease(self, message: "Message") -> None: ...


class Message:
    """`headers` holds all that the broker sent, such as `destination` and `message-id`."""

    __slots__ = ("_ack_id", "_acknowledger", "_settled", "body", "headers")

    def __init__(self, headers: dict[str, str], body: bytes, acknowledger: Settler) -> None:
        self.headers = headers
        self.body = body
        self._acknowledger = acknowledger
        self._ack_id = headers.get("ack")
        self._settled = False

    def __repr__(self) -> str:
        return f"<Message {self.headers.get('message-id')!r}, {len(self.body)} bytes>"

    @property
    def text(self) -> str:
        """The body, read as UTF-8."""
        return self.body.decode()

    def ack(self, *, wait: bool = False) -> None:
        """The message is dealt with. Only with `wait` is it certain not to come again."""
        self._acknowledger.settle(self, ACK, wait)

    def nack(
        self,
        *,
        requeue: bool = True,
        wait: bool = False,
        reason: str | None = None,
        delay: float | None = None,
    ) -> None:
        """The message is to be retried later, or without `requeue` dead-lettered at once.

        The broker keeps `reason` with it. `delay` is the seconds until the retry.
        """
        self._acknowledger.settle(self, nack(requeue, reason, delay), wait)

    def extend_lease(self) -> None:
        """Start the message's lease afresh. It does nothing if it has none, or has gone back."""
        self._acknowledger.extend_lease(self)
