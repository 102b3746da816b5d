"""Artemis's dialect: bare names, routing types and `ADDRESS::QUEUE`."""

from dataclasses import replace
from typing import Final

from stompbroker.config import Kind
from stompbroker.config.exchanges import LONGEST_KEY
from stompbroker.core.connection import statistics
from stompbroker.core.connection.dialects.artemis_filters import as_selector
from stompbroker.core.connection.dialects.translator import TEMPORARY, Translator
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers import job, schedule
from stompbroker.core.headers.address import Address
from stompbroker.core.headers.routing_keys import literal, matching
from stompbroker.core.headers.subscribe import Options
from stompbroker.core.headers.values import milliseconds, optional, required
from stompbroker.core.ports.declaration import SHARES

_KINDS: Final[dict[str, Kind]] = {"ANYCAST": "queue", "MULTICAST": "topic"}
_RENAMED: Final = {
    "_AMQ_DUPL_ID": job.DEDUP_ID,
    "_AMQ_LVQ_NAME": job.UNIQUE_KEY,
    "_AMQ_GROUP_ID": "JMSXGroupID",
}
_RENAMED_ON_SUBSCRIBE: Final = {
    "durable-subscriber-name": "durable-subscription-name",
    "no-local": "activemq.noLocal",
}
_BARE: Final = (
    (b"\ndestination:/queue/", b"\ndestination:"),
    (b"\ndestination:/topic/", b"\ndestination:"),
)


def with_window_in_bytes(headers: dict[str, str]) -> dict[str, str]:
    """For CONNECT and SUBSCRIBE."""
    headers = dict(headers)
    if "activemq.prefetchSize" in headers:
        headers.setdefault("consumer-window-size", headers.pop("activemq.prefetchSize"))
    return headers


def _renamed(headers: dict[str, str]) -> dict[str, str]:
    return {_RENAMED_ON_SUBSCRIBE.get(name, name): value for name, value in headers.items()}


class Artemis(Translator):
    def _read(self, text: str, routing_type: str, header: str) -> tuple[Kind | None, str, str]:
        """The kind if it is given, the address, and the queue on it if there is one."""
        if routing_type and routing_type.upper() not in _KINDS:
            raise Refused(f"{header} must be ANYCAST or MULTICAST, not {quoted(routing_type)}")
        kind, rest = _KINDS.get(routing_type.upper()), text
        for each in _KINDS.values():
            if text.startswith(f"/{each}/"):
                kind, rest = each, text.removeprefix(f"/{each}/")
        address, qualified, queue = rest.partition("::")
        if not address or (qualified and not queue):
            raise Refused(f"destination {quoted(text)} has an empty name")
        return kind, address, literal(queue)

    def _is_anycast(self, address: str) -> bool:
        return address in self.directory.sharing or self.queue_exists(Address("queue", address))

    def _kind_of(self, address: str) -> Kind:
        """An address that is both is a topic, which loses nothing if it feeds the queue."""
        if not self._is_anycast(address):
            return "topic"
        topic = self.directory.find(Address("topic", address))
        return "topic" if topic is not None and any(topic.readers.values()) else "queue"

    # SEND

    def native(self, destination: str, routing_type: str = "", key: str = "") -> str:
        if destination.startswith(TEMPORARY):
            return destination
        kind, address, queue = self._read(destination, routing_type, "destination-type")
        if queue:
            return f"/queue/{queue}"
        if address.startswith(statistics.NAME) and kind != "topic":
            return f"/queue/{address}"
        address = literal(address)
        if (kind or self._kind_of(address)) == "topic":
            return self._topic_and_queue(address, key) if kind is None else f"/topic/{address}"
        return self._queue_in_turn(address, key)

    def _topic_and_queue(self, address: str, key: str) -> str:
        """With no routing type, an address that is both has the message in both ways."""
        topic = Address("topic", address)
        if not self._is_anycast(address):
            return str(topic)
        queue = self.directory.queues.get(anycast := self._queue_in_turn(address, key))
        fed = queue is not None and queue.feed is not None and topic in queue.feed.addresses
        return str(topic) if fed else f"{topic},{anycast}"

    def _queue_in_turn(self, address: str, key: str) -> str:
        if (anycast := self.directory.sharing.get(address)) is None:
            return f"/queue/{address}"
        return anycast.pick(key).address

    def send(self, headers: dict[str, str], body: bytes) -> Steps | None:
        text = required(headers, "destination").strip()
        if text.startswith("/"):
            self.routes.foreign_forms.in_destination(text)
        transaction, must_be_new = headers.get("transaction"), "_AMQ_DUPL_ID" in headers
        for name, native in _RENAMED.items():
            if name in headers:
                headers.setdefault(native, headers[name])
        key = headers.get(job.UNIQUE_KEY) or headers.get(job.DEDUP_ID, "")
        headers["destination"] = self.native(text, optional(headers, "destination-type"), key)
        if time := optional(headers, "_AMQ_SCHED_DELIVERY"):
            headers[schedule.TIME] = str(milliseconds("_AMQ_SCHED_DELIVERY", time))
        envelope = self.envelope(headers, body)
        envelope.must_be_new = must_be_new
        return self.pass_on(envelope, transaction)

    # SUBSCRIBE and UNSUBSCRIBE

    def options(self, headers: dict[str, str]) -> Options:
        headers = _renamed(with_window_in_bytes(headers))
        if selector := headers.get("selector"):
            headers["selector"] = as_selector(selector, self.settings.limits.max_selector_length)
        text = required(headers, "destination").strip()
        if text.startswith(TEMPORARY):
            return self.read_options(headers)
        routing_type = optional(headers, "subscription-type")
        kind, address, queue = self._read(text, routing_type, "subscription-type")
        address = literal(address, "*")
        if kind is None and queue == address and not self.directory.topics.get(f"/topic/{queue}"):
            kind = "queue"
        source = matching(kind or self._kind_of(address), address)
        if source.keys and len(source.keys.encode()) > LONGEST_KEY:
            raise Refused(f"the wildcard {quoted(text)} is longer than {LONGEST_KEY} bytes")
        if queue:
            options = self._on_named_queue(headers, source, Address("queue", queue))
        else:
            options = self.read_options(headers, self._own_queue(source))
        return replace(options, shared=True, respellings=() if text[0] == "/" else _BARE)

    def _own_queue(self, source: Address) -> Address:
        """An anycast address's own queue takes its turn with the others on it."""
        if source.kind == "queue" and source.name in self.directory.sharing:
            self.rights.check_subscribe(source)
            self.directory.declare(source, {SHARES: source.name})
        return source

    def _on_named_queue(self, headers: dict[str, str], source: Address, name: Address) -> Options:
        options = replace(self.read_options(headers, name), durable_name=None)
        if source.kind == "topic":
            return replace(options, source=source, declaration={})
        if source.wildcard:
            raise Refused("an ANYCAST wildcard with a queue's name is not supported")
        if source == name:
            return replace(options, addresses=(self._own_queue(source),))
        self.rights.check_subscribe(source)
        self.rights.check_subscribe(name)
        queue = self.directory.queues.get(str(name))
        if queue is not None and queue.record.options.get(SHARES, source.name) != source.name:
            raise Refused(f"the queue {quoted(name.name)} is on another address")
        if (own := self.directory.queues.get(str(source))) is not None:
            self.directory.amend(own, {SHARES: source.name})
        return replace(options, declaration={SHARES: source.name})

    def unsubscribe(self, headers: dict[str, str]) -> Steps:
        return self.subscriptions.unsubscribe(_renamed(headers))
