"""A received message."""

from collections.abc import Mapping
from typing import Protocol

from stompbroker.client.session import Receipt, Session

Outcome = tuple[str, dict[str, str]]
"""The command that settles a message, ACK or NACK, and its extra headers."""

ACK: Outcome = ("ACK", {})


def nack(requeue: bool) -> Outcome:
    return "NACK", {} if requeue else {"requeue": "false"}


class Settler(Protocol):
    """What a message needs of the `Acknowledger` that made it."""

    session: Session

    def settle(self, message: "Message", outcome: Outcome, wait: bool) -> None: ...

    def request(
        self, message: "Message", outcome: Outcome, extra: Mapping[str, str]
    ) -> Receipt: ...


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

    def nack(self, *, requeue: bool = True, wait: bool = False) -> None:
        """The message is to be retried later, or without `requeue` dead-lettered at once."""
        self._acknowledger.settle(self, nack(requeue), wait)
