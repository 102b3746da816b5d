"""One connection's sends: from a checked frame to its copies, and on to admission."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack

from stompbroker.core.broker import Broker
from stompbroker.core.connection import statistics
from stompbroker.core.connection.envelope import Envelope
from stompbroker.core.connection.routes import Routes
from stompbroker.core.connection.screening import Screening, Upcoming
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.delivery.topic import Topic
from stompbroker.core.engine.agenda import Steps, Wait
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.registry.admission import Settlement
from stompbroker.core.registry.dedup import digest_of


class Publisher:
    def __init__(self, broker: Broker, peer: Peer, routes: Routes, upcoming: Upcoming) -> None:
        self._broker = broker
        self._upcoming = upcoming
        self._context = broker.context
        self._admission = broker.admission
        self._directory = broker.directory
        self._peer = peer
        self._routes = routes
        self.sent = 0
        self.duplicate = False  # whether the last send that took steps was dropped as one
        self.wait: Wait | None = None  # for what the connection must wait before it sends more

    def envelope(self, headers: dict[str, str], body: bytes) -> Envelope:
        envelope = Envelope(headers, body, self._routes.foreign_forms)
        if "reply-to" in headers:
            headers["reply-to"] = self._routes.reply_to(headers["reply-to"])
        return envelope

    def send(self, envelope: Envelope) -> Steps | None:
        """The usual SEND, one copy to a known destination, is done at once."""
        route = self._routes.known(envelope.destination)
        if route is None or len(route) > 1 or envelope.mark:
            return self._answer(envelope) or self.send_together([envelope])
        context, destination, digest = self._context, route[0], None
        if envelope.dedup_id is not None and destination.policy.dedup_window is not None:
            digest = digest_of(destination, envelope.dedup_id)
            if not (destination.spills and self._broker.dedup.is_plainly_new(digest)):
                return self.send_together([envelope])
        message = envelope.message(destination, self._next_id(), int(context.clock.wall() * 1000))
        if not destination.spills:
            copies: list[Message] = []
            if (steps := destination.copies_into(copies, message)) is not None:
                return self._finish_send(steps, copies)
            (message,) = copies
        self.wait = self._admission.publish(message, self._peer, digest)
        context.received += 1
        return None

    def check_or_answer(self, envelope: Envelope) -> Steps | None:
        """For a SEND that is to wait for its COMMIT."""
        if self._routes.known(envelope.destination) is not None:
            return None
        if (steps := self._answer(envelope)) is None:
            self._routes.check(envelope.destination)
        return steps

    def _answer(self, envelope: Envelope) -> Steps | None:
        """The steps that answer it, if it is a request for statistics."""
        asked = statistics.is_request(self._broker, envelope.destination, envelope.headers)
        return self._send_statistics(envelope) if asked else None

    def _send_statistics(self, request: Envelope) -> Steps:
        reply_to = request.headers["reply-to"]
        route, _ = yield from self._routes.resolve(reply_to)
        json = statistics.wants_json(route)
        headers = {"destination": reply_to, "type": "Advisory", "persistent": "false"}
        headers["transformation"] = "jms-map-json" if json else "jms-map-xml"
        if "correlation-id" in request.headers:
            headers["correlation-id"] = request.headers["correlation-id"]
        replies = []
        for figures in statistics.figures_for(self._broker, self._peer, request.destination):
            if figures is not None:
                body = statistics.as_json(figures) if json else statistics.as_xml(figures)
                replies.append(self.envelope(dict(headers), body))
            yield None
        yield from self.send_together(replies)

    def _finish_send(self, copying: Steps, copies: list[Message]) -> Steps:
        with self._directory.pinned():
            yield from copying
            self.wait = yield from self._admission.publish_in_steps(copies, self._peer)
        self._context.received += 1

    def send_together(
        self, envelopes: Sequence[Envelope], settlement: Settlement | None = None
    ) -> Steps:
        """All in one commit. If it raises `Refused`, nothing was sent or settled."""
        routes, screening = [], None
        with self._directory.pinned(), ExitStack() as claims:
            for envelope in envelopes:
                route, composite = yield from self._routes.resolve(envelope.destination)
                routes.append(route)
                if composite:
                    envelope.headers["original-destination"] = envelope.destination
                if screening is None and (envelope.mark or envelope.dedup_id is not None):
                    screening = Screening(self._broker, self._upcoming)
                    claims.callback(screening.release)
                yield None
            limit = self._context.settings.limits.max_transaction_messages
            if settlement is not None and limit is not None:
                yield from self._check_copies(envelopes, routes, limit)
            if screening is None:
                copies = yield from self._copy(envelopes, routes, None)
                self.wait = yield from self._admission.publish_in_steps(
                    copies, self._peer, settlement
                )
            else:
                yield from self._send_screened(envelopes, routes, screening, settlement)
        self._context.received += len(envelopes)

    def _send_screened(
        self,
        envelopes: Sequence[Envelope],
        routes: list[list[Destination]],
        screening: Screening,
        answers: Settlement | None,
    ) -> Steps:
        yield from screening.drop_duplicates(envelopes, routes)
        dropped_by_id = screening.dropped
        if answers is not None and dropped_by_id:
            for envelope, route in zip(envelopes, routes, strict=True):
                if envelope.must_be_new and not route:
                    duplicate = quoted(envelope.dedup_id or "")
                    raise Refused(f"the duplicate {duplicate} has failed its whole transaction")
                yield None
        copies = yield from self._copy(envelopes, routes, screening)
        copies = yield from screening.enforce_keys(copies)
        settlement = screening.settlement(answers)
        self.wait = yield from self._admission.publish_in_steps(copies, self._peer, settlement)
        screening.note_ticket(settlement.ticket)
        queued = any(copy.destination.spills for copy in copies)
        kept_out = screening.dropped > dropped_by_id and not queued
        self.duplicate = answers is None and (kept_out or (dropped_by_id > 0 and not any(routes)))

    def _copy(
        self,
        envelopes: Sequence[Envelope],
        routes: list[list[Destination]],
        screening: Screening | None,
    ) -> Generator[Wait | None, None, list[Message]]:
        copies: list[Message] = []
        for envelope, route in zip(envelopes, routes, strict=True):
            message_id, now = self._next_id(), int(self._context.timeline.wall())
            for destination in route:
                made: list[Message] = []
                message = envelope.message(destination, message_id, now)
                yield from destination.copies_into(made, message) or ()
                if screening is not None and envelope.mark:
                    yield from screening.take_copies(envelope, destination, made)
                copies += made
                yield None
        return copies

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
