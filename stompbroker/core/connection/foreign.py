"""Notices the forms of another dialect than the connection's, which mean nothing in its own."""

from collections.abc import Iterable
from typing import Final

from stompbroker.config import Dialect
from stompbroker.core.broker import Broker
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.registry.foreign_forms import Sighting

_PREFIXES: Final = ("/exchange/", "/amq/queue/", "/reply-queue/")
_QUEUE_LIMITS: Final = ("x-message-ttl", "x-expires", "x-max-length", "x-max-length-bytes")
# Clients that serve both brokers put x-dead-letter-* on every SEND, so those are left out.
_RABBITMQ_SEND: Final = ("expiration", "x-max-priority", *_QUEUE_LIMITS)
_ARTEMIS_SEND: Final = ("_AMQ_DUPL_ID", "_AMQ_LVQ_NAME", "_AMQ_SCHED_DELIVERY")
_RABBITMQ_SUBSCRIBE: Final = (
    "x-stream-offset",
    "x-dead-letter-exchange",
    "x-max-priority",
    *_QUEUE_LIMITS,
)
SEND_HEADERS: Final[tuple[str, ...]] = (*_RABBITMQ_SEND, *_ARTEMIS_SEND, "destination-type")
# A SEND that also has this says the same in a way that works.
_TWINS: Final = {
    "expiration": "expires",
    "_AMQ_SCHED_DELIVERY": "AMQ_SCHEDULED_TIME",
    "_AMQ_DUPL_ID": "stompbroker.dedup-id",
    "_AMQ_LVQ_NAME": "stompbroker.unique-key",
}


class ForeignForms:
    def __init__(self, broker: Broker, peer: Peer) -> None:
        self._broker = broker
        self._peer = peer

    def in_destination(self, text: str) -> None:
        self._note("rabbitmq", filter(text.startswith, _PREFIXES), text)
        if "::" in text and not text.startswith("/"):
            self._note("artemis", ["ADDRESS::QUEUE"], text)

    def in_send(self, text: str, headers: dict[str, str]) -> None:
        forms = [each for each in SEND_HEADERS if each in headers]
        forms = [each for each in forms if _TWINS.get(each) not in headers]
        self._note("rabbitmq", [each for each in forms if each in _RABBITMQ_SEND], text)
        self._note("artemis", [each for each in forms if each in _ARTEMIS_SEND], text)
        self._in_routing_type("destination-type", text, headers)

    def in_subscribe(self, headers: dict[str, str]) -> None:
        text = headers.get("destination", "").strip()
        on_topic, parts = text.startswith("/topic/"), text.removeprefix("/topic/").split(".")
        self.in_destination(text)
        self._in_routing_type("subscription-type", text, headers)
        if ">" in parts:
            self._note("activemq", ["the wildcard >"], text)
        if "#" in parts and self._peer.dialect == "activemq":
            self._note("rabbitmq" if on_topic else "artemis", ["the wildcard #"], text)
        if any(name.startswith("activemq.") for name in headers):
            return
        forms: list[str] = [each for each in _RABBITMQ_SUBSCRIBE if each in headers]
        if on_topic and "x-queue-name" in headers:
            forms.append("x-queue-name")
        elif on_topic and headers.get("auto-delete", "").lower() == "false":
            forms += [] if "durable-subscription-name" in headers else ["auto-delete:false"]
        self._note("rabbitmq", forms, text)

    def _in_routing_type(self, name: str, text: str, headers: dict[str, str]) -> None:
        """A bare name is a queue's anyway."""
        if headers.get(name, "").upper() == "MULTICAST" and not text.startswith("/topic/"):
            self._note("artemis", [f"{name}:MULTICAST"], text)

    def _note(self, dialect: Dialect, forms: Iterable[str], text: str) -> None:
        peer = self._peer
        for form in forms if dialect != peer.dialect else ():
            user, now = peer.user.name if peer.user else None, self._broker.clock.monotonic()
            self._broker.foreign_forms[form] = Sighting(dialect, text[:200], peer.id, user, now)
