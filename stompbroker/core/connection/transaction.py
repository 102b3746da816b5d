"""Sends and acknowledgements that take effect together, in one commit."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from stompbroker.core.connection.envelope import Envelope

if TYPE_CHECKING:
    from stompbroker.core.connection.connection import Connection
    from stompbroker.core.delivery.subscription import Subscription, Taken


class Answer(NamedTuple):
    """An ACK or a NACK, with the deliveries that it covers."""

    subscription: Subscription
    taken: list[Taken]
    requeue: bool | None  # None for an ACK


class Transaction:
    def __init__(self, client: Connection) -> None:
        self._connection = client
        self.sends: list[Envelope] = []
        self.answers: list[Answer] = []
        self.size = 0

    def commit(self) -> None:
        """If it raises `Refused`, nothing has changed."""
        client, broker = self._connection, self._connection.broker
        rejected = (answer.taken for answer in self.answers if answer.requeue is not None)
        # First, because a COMMIT that comes too soon is run again.
        broker.journal.check_move([delivery[0] for taken in rejected for _, delivery in taken])
        messages = [copy for envelope in self.sends for copy in client.copies(envelope)]
        broker.check_room(messages)
        changes = broker.journal.changes
        replacements = []
        for subscription, taken, requeue in self.answers:
            for _, (message, _, _) in taken:
                if requeue is None:
                    subscription.settle(message)
                elif replacement := subscription.reject(message, requeue):
                    replacements.append(replacement)
        broker.received += len(self.sends)
        answered = broker.journal.changes != changes
        if broker.accept(messages, client, after_commit=answered) and messages:
            # The sends can still be withdrawn if the store fails, and then the rest goes too.
            for replacement in replacements:
                replacement.ticket, replacement.sender = broker.journal.ticket, client
            broker.journal.if_withdrawn(partial(_restore, self.answers))

    def abort(self) -> None:
        by_subscription: dict[Subscription, list[Taken]] = {}
        for subscription, taken, _ in self.answers:
            by_subscription.setdefault(subscription, []).extend(taken)
        for subscription, deliveries in by_subscription.items():
            subscription.hold_again(deliveries)


def _restore(answers: list[Answer]) -> None:
    for subscription, taken, _ in answers:
        for _, (message, _, _) in taken:
            subscription.restore(message)
