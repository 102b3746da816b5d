"""What every dialect does. The released one needs no translation, and has no translator."""

from abc import abstractmethod
from typing import NamedTuple

from stompbroker.core.broker import Broker
from stompbroker.core.connection import statistics
from stompbroker.core.connection.envelope import Envelope
from stompbroker.core.connection.publisher import Publisher
from stompbroker.core.connection.rights import Rights
from stompbroker.core.connection.routes import Routes
from stompbroker.core.connection.subscriptions import SubscriptionTable
from stompbroker.core.connection.transaction import Transactions
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.headers.address import Address
from stompbroker.core.headers.job import Rejection
from stompbroker.core.headers.subscribe import Options, read_options

# These mean the same in every dialect.
TEMPORARY = ("/temp-queue/", "/temp-topic/", "/remote-temp-queue/", "/remote-temp-topic/")


class Parts(NamedTuple):
    """Those of one connection."""

    broker: Broker
    peer: Peer
    rights: Rights
    routes: Routes
    publisher: Publisher
    subscriptions: SubscriptionTable
    transactions: Transactions


class Translator:
    """It is made anew when the settings change, so it may remember what follows from them."""

    def __init__(self, parts: Parts) -> None:
        self.broker = parts.broker
        self.directory = parts.broker.directory
        self.settings = parts.broker.settings
        self.peer = parts.peer
        self.rights = parts.rights
        self.routes = parts.routes
        self.publisher = parts.publisher
        self.subscriptions = parts.subscriptions
        self.transactions = parts.transactions

    @abstractmethod
    def send(self, headers: dict[str, str], body: bytes) -> Steps | None: ...

    @abstractmethod
    def options(self, headers: dict[str, str]) -> Options:
        """What a SUBSCRIBE asks for."""

    @abstractmethod
    def native(self, destination: str) -> str:
        """The same destination in the released dialect."""

    def unsubscribe(self, headers: dict[str, str]) -> Steps:
        return self.subscriptions.unsubscribe(headers)

    def rejection(self, asked: Rejection) -> Rejection:
        return asked

    def read_options(self, headers: dict[str, str], *addresses: Address) -> Options:
        return read_options(headers, self.peer.id, self.settings.limits, addresses)

    def queue_exists(self, name: Address) -> bool:
        return self.directory.find(name) is not None or self.settings.names_queue(name.name)

    def envelope(self, headers: dict[str, str], body: bytes) -> Envelope:
        """`reply-to` stays as it was written, if every client reads it in the same way."""
        if not (written := headers.get("reply-to", "")).strip():
            return self.publisher.envelope(headers, body)
        native = headers["reply-to"] = self.native(written.strip())
        envelope = self.publisher.envelope(headers, body)
        asks_broker = envelope.destination.startswith(statistics.DESTINATION)
        if len(self.settings.dialects) <= 1 and not (asks_broker or native.startswith(TEMPORARY)):
            headers["reply-to"] = written
        return envelope

    def pass_on(self, envelope: Envelope, transaction: str | None) -> Steps | None:
        if transaction:
            return self.transactions.add_send(transaction, envelope, self.publisher)
        return self.publisher.send(envelope)
