"""What each client has written and been told.

A frame may have taken effect from the moment that it is written. It surely has once it is
confirmed: by its receipt, by a later one, or because the broker has come to rest since.
"""

from collections import deque
from dataclasses import dataclass, field

from tests.simulation.scenario import SELECTORS


@dataclass(eq=False)
class Request:
    client: "Client"
    written: int  # on the simulation's count of events
    receipted: bool  # whether it asks for a receipt
    effects: list = field(default_factory=list)  # to call once it is confirmed
    confirmed: int | None = None
    on_receipt: object = None  # is called with the receipt's headers
    # A SEND or COMMIT is all or nothing, so one effect that was seen speaks for the others.
    proved: bool = False
    refuted: bool = False

    @property
    def happened(self):
        return self.proved or self.confirmed is not None


@dataclass(eq=False)
class Transaction:
    sends: list = field(default_factory=list)
    answers: list = field(default_factory=list)
    commit: Request | None = None
    abort: Request | None = None


@dataclass(eq=False)
class Answer:
    verb: str  # "ack", "nack", "reject" for requeue:false, or "auto"
    frame: Request | None
    at: float
    transaction: Transaction | None = None
    delay: float | None = None
    reason: str | None = None
    plain: bool = False  # as in RabbitMQ: back in its place at once, or else dropped

    @property
    def request(self):
        """The frame by which it takes effect, if that is written."""
        return self.transaction.commit if self.transaction else self.frame

    @property
    def decided(self):
        return self.verb == "auto" or self.request is not None


@dataclass(eq=False)
class Delivery:
    subscription: "Subscription"
    sent: object
    copy: object  # None from a topic, and once its queue has been deleted
    queue: object
    token: str | None
    at: float
    alone: bool = False  # it was surely delivered as a suspect
    answer: Answer | None = None
    lease_from: float | None = None  # its lease cannot have begun before this
    lease_by: float | None = None  # nor after this, if that is known
    lapse: Answer | None = None  # the NACK that its lease may have turned into

    @property
    def client(self):
        return self.subscription.client

    @property
    def may_be_unsubscribed(self):
        """An answer in an open transaction stays through UNSUBSCRIBE."""
        answer = self.answer
        kept = answer is not None and not (answer.transaction and answer.transaction.abort)
        return self.subscription.ending is not None and not kept

    @property
    def open(self):
        """Its client has done nothing that ends it, unless the connection has ended."""
        return not (self.may_be_unsubscribed or (self.answer and self.answer.decided))

    @property
    def surely_unsettled(self):
        return self.open and self.lapse is None


@dataclass(eq=False)
class Pull:
    request: Request
    count: int
    timeout: float
    received: int = 0
    ends_by: float | None = None


@dataclass(eq=False)
class Subscription:
    client: "Client"
    id: str
    destination: str
    sources: tuple  # the addresses of the queues or topics that it reads
    ack: str = "client-individual"
    prefetch: int = 1
    window_size: int | None = None
    max_rate: float | None = None
    selector: str | None = None
    no_local: bool = False
    exclusive: bool = False
    lease: float | None = None
    request: Request | None = None
    ending: Request | None = None
    deliveries: list = field(default_factory=list)  # that are not known to be settled
    pulls: deque = field(default_factory=deque)
    last_delivery: dict = field(default_factory=dict)  # its time, by source
    silent_since: float | None = None
    heard: dict = field(default_factory=dict)  # from topics: each message and firing
    owed: list = field(default_factory=list)  # by topics

    @property
    def on_topics(self):
        return self.sources[0].startswith("/topic/")

    @property
    def leaving(self):
        return self.ending is not None or self.client.closing

    @property
    def active(self):
        """It is surely subscribed."""
        return self.request.confirmed is not None and not self.leaving

    @property
    def unanswered(self):
        return [delivery for delivery in self.deliveries if delivery.answer is None]

    def selects(self, sent):
        own = self.no_local and sent.client is self.client
        return not own and SELECTORS[self.selector](sent)

    def fits(self, held, size):
        if not held or self.ack == "auto":
            return True
        if self.prefetch and len(held) >= self.prefetch:
            return False
        used = sum(delivery.sent.size for delivery in held)
        return self.window_size is None or 0 < used + size <= self.window_size


@dataclass(eq=False)
class Client:
    name: str
    socket: object = None
    session: str = ""
    pending: deque = field(default_factory=deque)  # requests that are not confirmed
    subscriptions: dict = field(default_factory=dict)  # also those that have ended
    transaction: Transaction | None = None
    settled: list = field(default_factory=list)  # tokens that must never settle anything again
    backed_up: bool = False
    mistaken: bool = False  # it has written a frame that deserves an ERROR
    left: str | None = None  # "lost" or "orderly", if it ended the connection itself
    failure: str | None = None  # "lost", "orderly", "full" or "crash", if the broker did
    told: bool = False  # it has had its ERROR
    closed: bool = False

    @property
    def closing(self):
        return self.left is not None or self.failure is not None

    @property
    def may_be_lost(self):
        return "lost" in (self.left, self.failure)

    @property
    def surely_lost(self):
        return {self.left, self.failure} - {None} == {"lost"}

    def deliveries_from(self, queue):
        return [
            delivery
            for subscription in self.subscriptions.values()
            for delivery in subscription.deliveries
            if delivery.queue is queue and delivery.copy and subscription.ack != "auto"
        ]
