"""What each frame of a connected client does."""

from collections.abc import Callable
from operator import itemgetter

from stompbroker.core.broker import Broker
from stompbroker.core.connection import answers
from stompbroker.core.connection.dead_ends import DeadEnds
from stompbroker.core.connection.dialects.artemis import Artemis
from stompbroker.core.connection.dialects.rabbitmq import RabbitMQ
from stompbroker.core.connection.dialects.translator import Parts, Translator
from stompbroker.core.connection.publisher import Publisher
from stompbroker.core.connection.rights import Rights
from stompbroker.core.connection.routes import Routes
from stompbroker.core.connection.screening import Upcoming
from stompbroker.core.connection.subscriptions import SubscriptionTable
from stompbroker.core.connection.transaction import Transactions
from stompbroker.core.delivery import pull
from stompbroker.core.delivery.catch_up import CatchingUp
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.delivery.queue import returns
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.job import Rejection, read_rejection
from stompbroker.core.headers.subscribe import read_options
from stompbroker.core.headers.values import flag, optional, required

# Asks that SUBSCRIBE's receipt says whether the subscription gets nothing unless it pulls.
TELL_PULL_ONLY = "stompbroker.tell-pull-only"
# Asks that it says from which time, by the broker's clock, a topic is caught up on.
TELL_REPLAY_FROM = "stompbroker.tell-replay-from"


class Requests:
    """Each method takes a frame's headers, or raises `Refused`. Long work is returned as steps."""

    def __init__(self, broker: Broker, peer: Peer, rights: Rights, upcoming: Upcoming) -> None:
        self._peer = peer
        self._context = broker.context
        self.routes = Routes(broker, peer, rights)
        self.dead_ends = DeadEnds(peer, self.routes)
        self.publisher = Publisher(broker, peer, self.routes, upcoming)
        self.subscriptions = SubscriptionTable(broker, peer, rights, self.routes)
        self.transactions = Transactions(broker.context)
        self.after_receipt: Callable[[], None] | None = None  # what the last frame left to do
        self.receipt_headers: dict[str, str] | None = None  # what its receipt is to say
        self._parts = Parts(
            broker, peer, rights, self.routes, self.publisher, self.subscriptions, self.transactions
        )
        self._verbatim = False
        self._translator: Translator | None = None
        self.reconfigure()

    def reconfigure(self) -> None:
        """The settings or the user have changed. Subscriptions stay as they were made."""
        self.routes.forget()
        dialect = self._peer.dialect = self._context.settings.dialect_of(self._peer.user)
        if dialect == "activemq" or self._verbatim:
            self._translator = None
        else:
            self._translator = (RabbitMQ if dialect == "rabbitmq" else Artemis)(self._parts)

    def take_verbatim(self) -> None:
        """For an operator, who names destinations as the console lists them."""
        self._verbatim, self._translator = True, None

    def act(self, command: str, headers: dict[str, str], body: bytes) -> Steps | None:
        if command == "SEND":
            if self.dead_ends.noted and self.dead_ends.forgives(headers):
                return None
            if self._translator is not None and headers.get("destination") != pull.DESTINATION:
                return self._translator.send(headers, body)
            # stomper writes `transaction` even when it has nothing to put in it.
            if headers.get("transaction"):
                return self._send_in_transaction(headers, body)
            if headers.get("destination") == pull.DESTINATION:
                return self._pull(headers)
            return self.publisher.send(self.publisher.envelope(headers, body))
        if command == "ACK":
            # The usual ACK has only an ack id, and is half of all frames.
            token, _, number = headers.get("id", "").partition(".")
            subscription = self.subscriptions.by_number.get(number)
            if subscription is not None and token in subscription.held and len(headers) == 1:
                return answers.acknowledge(subscription, token)
            return self._answer(headers, None)
        match command:
            case "NACK":
                rejection = read_rejection(headers)
                if self._translator is not None:
                    rejection = self._translator.rejection(rejection)
                return self._answer(headers, rejection)
            case "SUBSCRIBE":
                return self._subscribe(headers)
            case "UNSUBSCRIBE":
                if self._translator is not None:
                    return self._translator.unsubscribe(headers)
                return self.subscriptions.unsubscribe(headers)
            case "BEGIN":
                self.transactions.begin(headers)
                return None
            case "COMMIT":
                return self.transactions.commit(headers, self.publisher)
            case "ABORT":
                return self.transactions.abort(headers)
            case "CONNECT" | "STOMP":
                raise Refused(f"{command} on a connection that is already connected")
        raise Refused(f"unknown command {quoted(command)}")

    def _send_in_transaction(self, headers: dict[str, str], body: bytes) -> Steps | None:
        if headers.get("destination") == pull.DESTINATION:
            return self._pull(headers)
        self.transactions.named(transaction := headers["transaction"])
        envelope = self.publisher.envelope(headers, body)
        return self.transactions.add_send(transaction, envelope, self.publisher)

    def _pull(self, headers: dict[str, str]) -> Steps:
        if "extend" in headers:
            self._extend_lease(headers)
        else:
            self.after_receipt = self.subscriptions.pull(headers).start
        yield from ()

    def _extend_lease(self, headers: dict[str, str]) -> None:
        """A message that was answered in an open transaction is still held, and so has a lease."""
        naming = {
            "id": required(headers, "extend"),
            "subscription": headers.get("subscription", ""),
        }
        extended = False
        # Copies share a message-id, and before STOMP 1.2 a worker has no other name for them.
        for subscription, delivery in self.subscriptions.unsettled_deliveries(naming):
            if isinstance(subscription, QueueSubscription):
                extended |= subscription.leases.extend(delivery)
        if not extended:
            self._peer.forgive()

    def _subscribe(self, headers: dict[str, str]) -> Steps:
        if self._peer.version != "1.0":
            required(headers, "id")
        tell = flag(TELL_PULL_ONLY, optional(headers, TELL_PULL_ONLY))
        tell_start = flag(TELL_REPLAY_FROM, optional(headers, TELL_REPLAY_FROM))
        now = int(self._context.timeline.wall())
        self.routes.foreign_forms.in_subscribe(headers)
        if self._translator is None:
            options = read_options(headers, self._peer.id, self._context.settings.limits)
        else:
            options = self._translator.options(headers)
        subscription = yield from self.subscriptions.subscribe(options)
        self.after_receipt = subscription.start
        told = {"pull-only": str(subscription.pulls_only).lower()} if tell else {}
        if tell_start and isinstance(subscription, CatchingUp):
            told["replay-from"] = str(min(subscription.options.replay_from or 0, now))
        if told:
            self.receipt_headers = told

    def _answer(self, headers: dict[str, str], rejection: Rejection | None) -> Steps | None:
        if transaction := headers.get("transaction"):
            self.transactions.named(transaction)
        found = self.subscriptions.find_delivery(headers)
        if found is None:
            self._peer.forgive()
        elif transaction:
            self.transactions.add_answer(transaction, *found, rejection)
        elif rejection is None:
            return answers.acknowledge(*found)
        else:
            return answers.reject(*found, rejection)
        return None

    def unsettled(self) -> list[Message]:
        """The queues' messages that the connection holds, oldest first."""
        answering = (answer.subscription for each in self.transactions for answer in each.answers)
        holders = dict.fromkeys([*self.subscriptions.by_number.values(), *answering])
        deliveries = [
            delivery
            for holder in holders
            if holder.window and isinstance(holder, QueueSubscription)
            for delivery in holder.window
            if delivery[0].holder is holder
        ]
        return [delivery[0] for delivery in sorted(deliveries, key=itemgetter(2))]

    def close(self, ending: returns.Ending) -> Steps:
        """Abort its transactions, give back all that it holds, and delete what it owns."""
        messages = self.unsettled()
        self.transactions.discard()
        subscriptions = list(self.subscriptions.by_number.values())
        with returns.dispatch_suspended(messages):
            for subscription in subscriptions:
                self.subscriptions.stop([subscription])
                subscription.window.take_all()
                yield None
            yield from returns.give_back(messages, ending)
        yield from self.subscriptions.detach(subscriptions)
        yield from self.routes.close()
