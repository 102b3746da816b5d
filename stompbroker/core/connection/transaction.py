"""Sends and acknowledgements that take effect together, in one commit."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from stompbroker.core.connection.envelope import Envelope
from stompbroker.core.connection.publisher import Publisher
from stompbroker.core.delivery.message import OVERHEAD, Message
from stompbroker.core.delivery.queue import retries, returns
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.window import Taken
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.engine.context import Context
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.job import Rejection
from stompbroker.core.headers.values import required
from stompbroker.core.registry.admission import Settlement


class Answer(NamedTuple):
    """An ACK or a NACK, with the deliveries that it covers."""

    subscription: Subscription
    taken: list[Taken]
    rejection: Rejection | None  # None for an ACK


class Transaction:
    def __init__(self) -> None:
        self.sends: list[Envelope] = []
        self.answers: list[Answer] = []
        self.size = 0
        self._settled: list[Message] = []

    def answer(self, subscription: Subscription, token: str, rejection: Rejection | None) -> None:
        taken = subscription.take(subscription.covered_by(token))
        subscription.window.uncommitted.update(taken)
        self.answers.append(answer := Answer(subscription, taken, rejection))
        # Its place in the window is free at once, and must not go to the next of its group.
        for message in _retried_in_groups(answer):
            message.queue.groups.hold_back(message)

    def let_groups_go(self) -> None:
        for answer in self.answers:
            for message in _retried_in_groups(answer):
                message.queue.groups.let_go(message)

    def commit(self, publisher: Publisher) -> Steps:
        """If it raises `Refused`, nothing has changed."""
        settlement = Settlement(self._settle, self._undo)
        for subscription, taken, rejection in self.answers:
            settlement.count += len(taken)
            for _, (message, _, _) in taken:
                if subscription.holds(message):
                    _count(settlement, message, rejection)
                yield None
        yield from publisher.send_together(self.sends, settlement)

    def _settle(self, replaced_by: Callable[[Message], None]) -> Steps:
        for subscription, taken, rejection in self.answers:
            for token, (message, _, _) in taken:
                del subscription.window.uncommitted[token]
                held = subscription.holds(message)
                if rejection is None:
                    subscription.settle(message)
                elif replacement := subscription.reject(message, rejection):
                    replaced_by(replacement)
                if held and message.fate is not None:
                    self._settled.append(message)
                if held and rejection is not None:
                    message.queue.groups.let_go(message)
                yield None

    def _undo(self) -> None:
        for message in self._settled:
            message.queue.undo_settlement(message)

    def abort(self) -> Steps:
        """What it answered is unanswered again. If that subscription has ended, it goes back."""
        self.let_groups_go()
        by_subscription: dict[Subscription, list[Taken]] = {}
        for subscription, taken, _ in self.answers:
            by_subscription.setdefault(subscription, []).extend(taken)
        returning = []
        for subscription, deliveries in by_subscription.items():
            subscription.window.hold_again(deliveries)
            if subscription.closed:
                returning += subscription.take_unanswered()
        yield from returns.give_back(returning, "orderly")


def _retried_in_groups(answer: Answer) -> Iterator[Message]:
    if answer.rejection is not None and answer.rejection.requeue:
        for _, (message, _, _) in answer.taken:
            grouped = answer.subscription.holds(message) and message.group is not None
            if grouped and message.queue.groups.waits_for_retries:
                yield message


def _count(settlement: Settlement, message: Message, rejection: Rejection | None) -> None:
    if rejection is None:
        settlement.stored = settlement.stored or message.stored
        settlement.freed += message.row_size if message.stored else 0
    else:
        settlement.stored = True
        settlement.moving += message.row_size
    if rejection is None or not retries.will_retry(message, rejection):
        settlement.count_leaving(message)


class Transactions:
    """The open transactions of one connection."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._open: dict[str, Transaction] = {}
        self.size = 0

    def __len__(self) -> int:
        return len(self._open)

    def __iter__(self) -> Iterator[Transaction]:
        return iter(self._open.values())

    def begin(self, headers: dict[str, str]) -> None:
        name = required(headers, "transaction")
        if name in self._open:
            raise Refused(f"transaction {quoted(name)} has already begun")
        most = self._context.settings.limits.max_transactions
        if len(self._open) >= most:
            raise Refused(f"more open transactions than max_transactions ({most})")
        self._open[name] = Transaction()

    def add_send(self, name: str, envelope: Envelope, publisher: Publisher) -> Steps | None:
        """A request for statistics is answered at once."""
        if (steps := publisher.check_or_answer(envelope)) is not None:
            return steps
        headers = envelope.headers
        size = len(envelope.body) + sum(len(key) + len(value) for key, value in headers.items())
        self._grow(name, OVERHEAD + size).sends.append(envelope)
        return None

    def add_answer(
        self, name: str, subscription: Subscription, token: str, rejection: Rejection | None
    ) -> None:
        self._grow(name, OVERHEAD).answer(subscription, token, rejection)

    def commit(self, headers: dict[str, str], publisher: Publisher) -> Steps:
        name = required(headers, "transaction")
        yield from self.named(name).commit(publisher)
        self._end(name)

    def abort(self, headers: dict[str, str]) -> Steps:
        transaction = self.named(name := required(headers, "transaction"))
        self._end(name)
        yield from transaction.abort()

    def discard(self) -> None:
        """Their connection is closing, and gives back what they answered."""
        for name, transaction in list(self._open.items()):
            transaction.let_groups_go()
            for answer in transaction.answers:
                answer.subscription.window.uncommitted.clear()
            self._end(name)

    def named(self, name: str) -> Transaction:
        if name not in self._open:
            raise Refused(f"transaction {quoted(name)} is not open")
        return self._open[name]

    def _grow(self, name: str, size: int) -> Transaction:
        transaction, most = self.named(name), self._context.settings.limits.max_transaction_size
        if self.size + size > most:
            raise Refused(f"open transactions hold more than max_transaction_size ({most} bytes)")
        transaction.size += size
        self.size += size
        self._context.memory.buffered += size
        return transaction

    def _end(self, name: str) -> None:
        size = self._open.pop(name).size
        self.size -= size
        self._context.memory.buffered -= size
