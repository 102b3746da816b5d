"""One connection as the core sees it. Each method takes a frame's headers, or raises `Refused`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from stompbroker.config import User
from stompbroker.core.connection import durables
from stompbroker.core.connection.envelope import Envelope
from stompbroker.core.connection.rights import Rights
from stompbroker.core.connection.routes import Routes
from stompbroker.core.connection.transaction import Answer, Transaction
from stompbroker.core.delivery.browser import Browser
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.message import OVERHEAD, Message
from stompbroker.core.delivery.pull import Pull
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic_subscription import TopicSubscription
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.flow import flow_from_headers
from stompbroker.core.headers.subscribe import Options, durable_name, read_options
from stompbroker.core.headers.values import flag, required
from stompbroker.core.ports.clock import Outlet

if TYPE_CHECKING:
    from stompbroker.core.broker import Broker


class Connection:
    def __init__(
        self, broker: Broker, outlet: Outlet, headers: dict[str, str], user: User | None = None
    ) -> None:
        self.broker = broker
        self.outlet = outlet
        self.flow = flow_from_headers(headers)
        self.client_id = headers.get("client-id") or None
        if self.client_id in broker.client_ids:
            raise Refused(f"client-id {quoted(self.client_id or '')} is already connected")
        # Unique over all runs. With no colon, dot or hyphen: other ids are built on it.
        self.id = f"{next(broker.sequence):x}"
        self.rights = Rights(self.id, user)
        self.routes = Routes(self)
        self.subscriptions: dict[str, Subscription] = {}  # by number
        self._by_id: dict[str, Subscription] = {}
        self.transactions: dict[str, Transaction] = {}
        self._transacted_size = 0
        self.send_ticket = 0  # the commit that its latest send waits for
        self.backed_up = False
        self.closed = False
        self.connected_at = broker.clock.wall()
        self.details: dict[str, str] = {}  # from the server, for operators
        self.sent = self.forgiven = self._subscriptions_made = 0
        broker.connections[self.id] = self
        if self.client_id is not None:
            broker.client_ids[self.client_id] = self

    def send(self, headers: dict[str, str], body: bytes) -> None:
        transaction = self._transaction(headers) if "transaction" in headers else None
        envelope = Envelope(headers, body)
        if "reply-to" in headers:
            headers["reply-to"] = self.routes.reply_to(headers["reply-to"])
        if transaction is None:
            messages = self.copies(envelope)
            self.broker.check_room(messages)
            self.broker.accept(messages, self)
            self.broker.received += 1
        else:
            self.routes.for_send(envelope.destination)
            size = len(body) + sum(len(name) + len(value) for name, value in headers.items())
            self._grow(transaction, OVERHEAD + size)
            transaction.sends.append(envelope)

    def copies(self, envelope: Envelope) -> list[Message]:
        route = self.routes.for_send(envelope.destination)
        self.sent += 1
        message_id = f"{self.id}-{self.sent}"
        now = int(self.broker.clock.wall() * 1000)
        if len(route) > 1:
            envelope.headers["original-destination"] = envelope.destination
        messages = []
        for destination in route:
            messages += destination.copies(envelope.message(destination, message_id, now))
        return messages

    def subscribe(self, headers: dict[str, str]) -> Subscription:
        """The subscription takes nothing until it is started."""
        limits = self.broker.settings.limits
        options = read_options(headers, self.id, limits)
        if options.id in self._by_id:
            raise Refused(f"subscription id {quoted(options.id or '')} is already in use")
        if len(self.subscriptions) >= limits.max_subscriptions:
            raise Refused(f"more subscriptions than max_subscriptions ({limits.max_subscriptions})")
        for name in options.addresses:
            self.rights.check_subscribe(name)
        subscription, named = self._make_subscription(options)
        self.subscriptions[subscription.number] = subscription
        if options.id is not None:
            self._by_id[options.id] = subscription
        self.broker.directory.connect(subscription, named)
        return subscription

    def _make_subscription(self, options: Options) -> tuple[Subscription, list[Destination]]:
        first = options.addresses[0]
        policy = self.broker.settings.policy(first.kind, first.name)
        if options.durable_name is not None and first.kind == "topic":
            queue = durables.resume(self, options, options.durable_name)
            return QueueSubscription(self, options, policy, durable=True), [queue]
        if options.durable_name is not None:
            self._forgive()
        named = [self.routes.open(name) for name in options.addresses if not name.wildcard]
        kind = (
            TopicSubscription
            if first.kind == "topic"
            else Browser
            if options.browser
            else QueueSubscription
        )
        return kind(self, options, policy), named

    def next_subscription_number(self) -> str:
        self._subscriptions_made += 1
        return str(self._subscriptions_made)

    def unsubscribe(self, headers: dict[str, str]) -> None:
        name = durable_name(headers)
        if headers.get("id"):
            ending = [self._by_id[headers["id"]]] if headers["id"] in self._by_id else []
        elif name is not None and not headers.get("destination"):
            ending = [s for s in self.subscriptions.values() if s.options.durable_name == name]
        else:
            text = (headers.get("destination") or required(headers, "id")).strip()
            everyone = self.subscriptions.values()
            ending = [each for each in everyone if each.options.destination.strip() == text]
        on_queue = any(each.options.addresses[0].kind == "queue" for each in ending)
        for subscription in ending:
            del self.subscriptions[subscription.number]
            self._by_id.pop(subscription.options.id or "", None)
            subscription.close()
        removed = name is not None and not on_queue and durables.remove(self, name)
        if not ending and not removed:
            self._forgive()

    def pull(self, headers: dict[str, str]) -> Pull:
        """The pull does nothing until it is started."""
        name = required(headers, "subscription")
        if name not in self._by_id:
            raise Refused(f"subscription {quoted(name)} does not exist")
        return Pull(self._by_id[name], headers)

    def ack(self, headers: dict[str, str]) -> None:
        self._answer(headers, None)

    def nack(self, headers: dict[str, str]) -> None:
        self._answer(headers, flag("requeue", headers.get("requeue", "true")))

    def _answer(self, headers: dict[str, str], requeue: bool | None) -> None:
        transaction = self._transaction(headers) if "transaction" in headers else None
        found = self._find_delivery(headers)
        if found is None:
            self._forgive()
            return
        subscription, token = found
        if transaction is not None:
            self._grow(transaction, OVERHEAD)
            transaction.answers.append(Answer(subscription, subscription.take(token), requeue))
            return
        if requeue is not None:
            self.broker.journal.check_move(subscription.covered_by(token))
        for _, (message, _, _) in subscription.take(token):
            if requeue is None:
                subscription.settle(message)
            else:
                subscription.reject(message, requeue)

    def _find_delivery(self, headers: dict[str, str]) -> tuple[Subscription, str] | None:
        """Either header may hold a message-id, or an ack id: a token, a dot, a subscription."""
        for name in ("id", "message-id"):
            token, _, number = headers.get(name, "").partition(".")
            if number:
                subscription = self.subscriptions.get(number)
                if subscription is not None and token in subscription.held:
                    return subscription, token
            elif token:
                for subscription in self._named_by(headers):
                    if (found := subscription.token_for(token)) is not None:
                        return subscription, found
        if "id" not in headers and "message-id" not in headers:
            raise Refused("the id header (message-id before STOMP 1.2) is missing")
        return None

    def _named_by(self, headers: dict[str, str]) -> Iterable[Subscription]:
        """Copies share a message-id, so an ACK for an ended subscription must reach no other."""
        name = headers.get("subscription")
        if not name:
            return self.subscriptions.values()
        return [self._by_id[name]] if name in self._by_id else []

    def _forgive(self) -> None:
        self.forgiven += 1
        self.broker.forgiven += 1

    def begin(self, headers: dict[str, str]) -> None:
        name = required(headers, "transaction")
        if name in self.transactions:
            raise Refused(f"transaction {quoted(name)} has already begun")
        most = self.broker.settings.limits.max_transactions
        if len(self.transactions) >= most:
            raise Refused(f"more open transactions than max_transactions ({most})")
        self.transactions[name] = Transaction(self)

    def commit(self, headers: dict[str, str]) -> None:
        self._open_transaction(required(headers, "transaction")).commit()
        self._end_transaction(headers["transaction"])

    def abort(self, headers: dict[str, str]) -> None:
        self._open_transaction(required(headers, "transaction")).abort()
        self._end_transaction(headers["transaction"])

    def _transaction(self, headers: dict[str, str]) -> Transaction | None:
        # stomper writes the header even when it has nothing to put in it.
        return self._open_transaction(headers["transaction"]) if headers["transaction"] else None

    def _open_transaction(self, name: str) -> Transaction:
        if name not in self.transactions:
            raise Refused(f"transaction {quoted(name)} is not open")
        return self.transactions[name]

    def _grow(self, transaction: Transaction, size: int) -> None:
        most = self.broker.settings.limits.max_transaction_size
        if self._transacted_size + size > most:
            raise Refused(f"open transactions hold more than max_transaction_size ({most} bytes)")
        self._transacted_size += size
        transaction.size += size

    def _end_transaction(self, name: str) -> None:
        self._transacted_size -= self.transactions.pop(name).size

    def socket_drained(self) -> None:
        self.backed_up = False
        for subscription in self.subscriptions.values():
            subscription.wake()

    def close(self, crashed: bool = False) -> None:
        """Abort, and give back all that is held. A crash counts against the oldest of it."""
        if self.closed:
            return
        self.closed = True
        for transaction in self.transactions.values():
            transaction.abort()
        self.transactions.clear()
        subscriptions = list(self.subscriptions.values())
        holding = [
            each for each in subscriptions if isinstance(each, QueueSubscription) and each.held
        ]
        if crashed and holding:
            min(holding, key=lambda each: next(iter(each.held.values()))[2]).charge_crash()
        self.subscriptions.clear()
        self._by_id.clear()
        # Last first, so that exclusivity is not handed from each to the next.
        for subscription in reversed(subscriptions):
            subscription.close()
        self.routes.close()
        del self.broker.connections[self.id]
        if self.client_id is not None:
            del self.broker.client_ids[self.client_id]
