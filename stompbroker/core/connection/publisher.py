"""One connection's sends: from a checked frame to its copies, and on to admission."""

from collections.abc import Generator, Sequence

from stompbroker.core.broker import Broker
from stompbroker.core.connection.envelope import Envelope
from stompbroker.core.connection.routes import Routes
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.delivery.topic import Topic
from stompbroker.core.engine.agenda import Steps, Wait
from stompbroker.core.errors import Refused
from stompbroker.core.registry.admission import Settlement


class Publisher:
    def __init__(self, broker: Broker, peer: Peer, routes: Routes) -> None:
        self._context = broker.context
        self._admission = broker.admission
        self._directory = broker.directory
        self._peer = peer
        self._routes = routes
        self.sent = 0
        self.wait: Wait | None = None  # for what the connection must wait before it sends more

    def envelope(self, headers: dict[str, str], body: bytes) -> Envelope:
        envelope = Envelope(headers, body)
        if "reply-to" in headers:
            headers["reply-to"] = self._routes.reply_to(headers["reply-to"])
        return envelope

    def send(self, envelope: Envelope) -> Steps | None:
        """The usual SEND, one copy to a known destination, is done at once."""
        route = self._routes.known(envelope.destination)
        if route is None or len(route) > 1:
            return self.send_together([envelope])
        copies: list[Message] = []
        destination = route[0]
        message = envelope.message(destination, self._next_id(), int(self._context.timeline.wall()))
        if (steps := destination.copies_into(copies, message)) is not None:
            return self._finish_send(steps, copies)
        self.wait = self._admission.publish(copies, self._peer)
        self._context.received += 1
        return None

    def _finish_send(self, copying: Steps, copies: list[Message]) -> Steps:
        with self._directory.pinned():
            yield from copying
            self.wait = yield from self._admission.publish_in_steps(copies, self._peer)
        self._context.received += 1

    def send_together(
        self, envelopes: Sequence[Envelope], settlement: Settlement | None = None
    ) -> Steps:
        """All in one commit. If it raises `Refused`, nothing was sent or settled."""
        copies: list[Message] = []
        with self._directory.pinned():
            routes = []
            for envelope in envelopes:
                routes.append((yield from self._routes.resolve(envelope.destination)))
                yield None
            limit = self._context.settings.limits.max_transaction_messages
            if settlement is not None and limit is not None:
                yield from self._check_copies(envelopes, [route for route, _ in routes], limit)
            for envelope, (route, composite) in zip(envelopes, routes, strict=True):
                if composite:
                    envelope.headers["original-destination"] = envelope.destination
                message_id, now = self._next_id(), int(self._context.timeline.wall())
                for destination in route:
                    message = envelope.message(destination, message_id, now)
                    yield from destination.copies_into(copies, message) or ()
                    yield None
            self.wait = yield from self._admission.publish_in_steps(copies, self._peer, settlement)
        self._context.received += len(envelopes)

    def _next_id(self) -> str:
        self.sent += 1
        return f"{self._peer.id}-{self.sent}"

    def _check_copies(
        self, envelopes: Sequence[Envelope], routes: list[list[Destination]], limit: int
    ) -> Steps:
        total = 0
        for envelope, route in zip(envelopes, routes, strict=True):
            for destination in route:
                total += yield from self._count_copies(envelope, destination)
                if total > limit:
                    raise Refused(
                        f"this transaction would make more than max_transaction_messages ({limit}) "
                        "messages, counting each copy for a durable subscription or virtual topic"
                    )
                yield None

    def _count_copies(
        self, envelope: Envelope, destination: Destination
    ) -> Generator[None, None, int]:
        if not isinstance(destination, Topic) or not destination.feeds:
            return 1
        now = int(self._context.timeline.wall())
        message, count = envelope.message(destination, f"{self._peer.id}-0", now), 0
        for feed in [] if message.due else list(destination.feeds.candidates(message)):
            count += feed.selects(message)
            if feed.selector is not None:
                yield None
        return max(1, count)
