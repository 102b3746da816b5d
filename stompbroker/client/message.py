"""A received message."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stompbroker.client.holdings import Holdings

Verdict = tuple[str, dict[str, str]]
"""ACK or NACK, and the headers that go with it."""

ACK: Verdict = ("ACK", {})


def nack(requeue: bool) -> Verdict:
    return "NACK", {} if requeue else {"requeue": "false"}


class Message:
    """`headers` holds all that the broker sent, such as `destination` and `message-id`."""

    __slots__ = ("_ack_id", "_holdings", "_settled", "body", "headers")

    def __init__(self, headers: dict[str, str], body: bytes, holdings: "Holdings") -> None:
        self.headers = headers
        self.body = body
        self._holdings = holdings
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
        self._holdings.settle(self, ACK, wait)

    def nack(self, *, requeue: bool = True, wait: bool = False) -> None:
        """The message is to be retried later, or without `requeue` dead-lettered at once."""
        self._holdings.settle(self, nack(requeue), wait)
