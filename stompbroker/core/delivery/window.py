"""The deliveries that a subscription has yet to settle, by the tokens that name them in an ACK."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import merge
from itertools import takewhile
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stompbroker.core.delivery.destination import Destination
    from stompbroker.core.delivery.message import Message

# A message in flight: the message, when it was delivered, and its number among all deliveries.
Delivery = tuple["Message", float, int]
Taken = tuple[str, Delivery]  # with its token


class Window:
    """A token is the message's id, unless another delivery here could have or have had that id.

    Copies of a message share its id, and so does its retry. Those get a token of their own, so
    that a late or repeated ACK never settles another delivery.
    """

    __slots__ = ("_aliases", "by_destination", "held", "held_bytes", "requeues", "uncommitted")

    def __init__(self, spans_destinations: bool) -> None:
        self.held: dict[str, Delivery] = {}  # unanswered, oldest first
        self.held_bytes = 0
        self.uncommitted: dict[str, Delivery] = {}  # answered in a transaction that is still open
        self.requeues = False  # whether a NACK has put a message back as it was, with no retry
        # How many of `held` came from each, where there can be more than one.
        self.by_destination: dict[Destination, int] | None = {} if spans_destinations else None
        self._aliases: dict[str, list[str]] = {}  # a message's id -> its other tokens in `held`

    def __len__(self) -> int:
        return len(self.held) + len(self.uncommitted)

    def __iter__(self) -> Iterator[Delivery]:
        """All that is unsettled, oldest first."""
        if not self.uncommitted:
            return iter(self.held.values())
        return merge(
            self.held.values(), sorted(self.uncommitted.values(), key=_number), key=_number
        )

    def hold(self, delivery: Delivery) -> str:
        message = delivery[0]
        token = message.id
        if (
            self.by_destination is not None
            or message.nacks
            or self.requeues
            or token in self.held
            or token in self.uncommitted
        ):
            token = f"{token}~{delivery[2]}"
            self._hold_alias(token, message)
        self.held[token] = delivery
        self.held_bytes += message.size
        return token

    def _hold_alias(self, token: str, message: Message) -> None:
        self._aliases.setdefault(message.id, []).append(token)
        if (counts := self.by_destination) is not None:
            counts[message.destination] = counts.get(message.destination, 0) + 1

    def _drop_alias(self, token: str, message: Message) -> None:
        self._aliases[message.id].remove(token)
        if not self._aliases[message.id]:
            del self._aliases[message.id]
        if (counts := self.by_destination) is not None:
            counts[message.destination] -= 1
            if not counts[message.destination]:
                del counts[message.destination]

    def token_for(self, message_id: str) -> str | None:
        """Of the oldest unanswered delivery with this id."""
        aliases = self._aliases.get(message_id)
        if aliases is None:
            return message_id if message_id in self.held else None
        tokens = [token for token in (message_id, *aliases) if token in self.held]
        return min(tokens, key=lambda token: self.held[token][2])

    def tokens_for(self, message_id: str) -> list[str]:
        """All that could name a delivery with this id."""
        answered = (token for token, each in self.uncommitted.items() if each[0].id == message_id)
        return [message_id, *self._aliases.get(message_id, ()), *answered]

    def tokens_upto(self, token: str) -> list[str]:
        return [*takewhile(token.__ne__, self.held), token]

    def take(self, token: str) -> Delivery:
        delivery = self.held.pop(token)
        message = delivery[0]
        self.held_bytes -= message.size
        if self._aliases and token != message.id:
            self._drop_alias(token, message)
        return delivery

    def hold_again(self, taken: list[Taken]) -> None:
        """Their transaction was aborted, so these are unanswered again."""
        for token, delivery in taken:
            message = delivery[0]
            del self.uncommitted[token]
            self.held[token] = delivery
            self.held_bytes += message.size
            if token != message.id:
                self._hold_alias(token, message)
        in_order = sorted(self.held.items(), key=lambda entry: entry[1][2])
        self.held.clear()
        self.held.update(in_order)

    def take_all(self) -> list[Message]:
        """All that is unanswered."""
        messages = [delivery[0] for delivery in self.held.values()]
        self.held.clear()
        self.held_bytes = 0
        self._aliases.clear()
        if self.by_destination:
            self.by_destination.clear()
        return messages


def _number(delivery: Delivery) -> int:
    return delivery[2]
