"""RabbitMQ's dialect: exchanges, named queues, reply queues and streams."""

from dataclasses import replace
from typing import Final, Literal, NamedTuple

from stompbroker.config.exchanges import TOPIC_EXCHANGE
from stompbroker.core.connection.dialects import rabbitmq_arguments as arguments
from stompbroker.core.connection.dialects.rabbitmq_destinations import Endpoint, read_endpoint
from stompbroker.core.connection.dialects.rabbitmq_queues import Declarations
from stompbroker.core.connection.dialects.translator import Parts, Translator
from stompbroker.core.connection.envelope import Envelope
from stompbroker.core.connection.routes import MOST_REMEMBERED
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers import routing_keys
from stompbroker.core.headers.address import Address, durable_address, parse_addresses
from stompbroker.core.headers.job import Rejection
from stompbroker.core.headers.schedule import FAR_FUTURE
from stompbroker.core.headers.subscribe import OFFSET, Options
from stompbroker.core.headers.values import flag, milliseconds, optional, required, whole_number
from stompbroker.core.ports import declaration
from stompbroker.wire import escape

_NEED_CARE: Final = arguments.HEADERS | {"expiration", "reply-to", "user-id"}
_RESPELLINGS: Final = ((b"\nreply-to:/remote-temp-queue/", b"\nreply-to:/reply-queue/"),)


class _Target(NamedTuple):
    endpoint: Endpoint
    native: str
    label: str
    is_queue: bool


class RabbitMQ(Translator):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._declarations = Declarations(parts)
        self._targets: dict[str, _Target] = {}
        # RabbitMQ declares a queue once for each connection, so later frames need no x-queue-type.
        self._streams: set[str] = set()

    def native(self, destination: str) -> str:
        return read_endpoint(destination, self.settings).native

    def rejection(self, asked: Rejection) -> Rejection:
        return asked._replace(plain=asked.delay is None)

    # SEND

    def send(self, headers: dict[str, str], body: bytes) -> Steps | None:
        target = self._targets.get(headers.get("destination", "")) or self._learn(headers)
        headers["destination"] = target.native
        transaction, has_priority = headers.get("transaction"), "priority" in headers
        if not _NEED_CARE.isdisjoint(headers) or (
            target.is_queue and self.routes.known(target.native) is None
        ):
            return self._send_with_care(target, headers, body)
        envelope = self.publisher.envelope(headers, body)
        envelope.label = target.label
        envelope.follow_amqp(has_priority)
        if transaction:
            return self.pass_on(envelope, transaction)
        return self.publisher.send(envelope)

    def _learn(self, headers: dict[str, str]) -> _Target:
        text = required(headers, "destination")
        self.routes.foreign_forms.in_destination(text)
        endpoint, label = read_endpoint(text, self.settings), ""
        if endpoint.kind == "exchange":
            label = escape(routing_keys.destination_for(endpoint.exchange, endpoint.key), "1.2")
        if len(self._targets) >= MOST_REMEMBERED:
            self._targets.clear()
        is_queue = endpoint.kind in ("queue", "existing queue")
        target = self._targets[text] = _Target(endpoint, endpoint.native, label, is_queue)
        return target

    def _send_with_care(
        self, target: _Target, headers: dict[str, str], body: bytes
    ) -> Steps | None:
        if transaction := headers.get("transaction"):
            self.transactions.named(transaction)
        if (user := self.rights.user) and headers.get("user-id", user.name) != user.name:
            raise Refused(f"user-id must be the sender's own name, {quoted(user.name)}")
        if lifetime := optional(headers, "expiration"):
            now = int(self.broker.clock.wall() * 1000)
            headers["expires"] = str(now + milliseconds("expiration", lifetime, 1, FAR_FUTURE))
        reply_to, has_priority = headers.get("reply-to", "").strip(), "priority" in headers
        envelope = self.envelope(headers, body)
        envelope.label = target.label
        envelope.follow_amqp(has_priority)
        if reply_to.startswith("/temp-queue/") and self._needs_reply_subscription(reply_to):
            return self._subscribe_and_send(reply_to, target, envelope, transaction)
        return self._declare_and_send(target, envelope, transaction)

    def _needs_reply_subscription(self, reply_to: str) -> bool:
        queue = self.directory.find(parse_addresses(reply_to, self.peer.id)[0])
        return queue is None or not queue.readers

    def _subscribe_and_send(
        self, reply_to: str, target: _Target, envelope: Envelope, transaction: str | None
    ) -> Steps:
        options = self.options({"id": reply_to, "destination": reply_to})
        subscription = yield from self.subscriptions.subscribe(options)
        subscription.start()
        yield from self._declare_and_send(target, envelope, transaction) or ()

    def _declare_and_send(
        self, target: _Target, envelope: Envelope, transaction: str | None
    ) -> Steps | None:
        if not target.is_queue:
            return self.pass_on(envelope, transaction)
        name, headers = target.endpoint.queue, envelope.headers
        declares = target.endpoint.kind == "queue"
        exists = self.queue_exists(name)
        if (declares and arguments.is_stream(headers)) or (
            not exists and (not declares or name.name in self._streams) and self._retains(name.name)
        ):
            if declares:
                self._note_stream(name.name)
            envelope.destination = str(self._stream(Address("topic", name.name), "x-queue-type"))
            return self.pass_on(envelope, transaction)
        self.rights.check_send(name)
        if not (declares or exists):
            self.broker.context.count_unrouted("")
            return None
        self.directory.declare(name, self._declaration(target.endpoint, headers))
        return self.pass_on(envelope, transaction)

    def _declaration(self, endpoint: Endpoint, headers: dict[str, str]) -> declaration.Declaration:
        """Nothing is asked of a queue that must exist."""
        address = str(endpoint.queue)
        if endpoint.kind == "existing queue":
            queue = self.directory.queues.get(address)
            declared = queue is not None and declaration.DECLARED in queue.record.options
            return {} if declared else {declaration.DECLARED: declaration.OPEN}
        asked = arguments.read_arguments(headers, self.settings)
        durable = flag("durable", optional(headers, "durable", "true"))
        lifetime = arguments.read_lifetime(headers, durable, "false")
        return self._declarations.options_to_add(address, asked, lifetime)

    # SUBSCRIBE

    def options(self, headers: dict[str, str]) -> Options:
        endpoint = read_endpoint(required(headers, "destination"), self.settings)
        if endpoint.kind == "native":
            options = self.read_options(headers, *parse_addresses(endpoint.key, self.peer.id))
        elif OFFSET in headers or arguments.is_stream(headers):
            options = self._on_stream(endpoint, headers)
        elif endpoint.kind == "exchange":
            options = self._on_exchange(self._source(endpoint), headers)
        else:
            options = self._on_queue(endpoint, headers)
        priority = optional(headers, "x-priority")
        alone = flag("x-single-active-consumer", optional(headers, "x-single-active-consumer"))
        return replace(
            options,
            respellings=_RESPELLINGS,
            exclusive=options.exclusive or alone,
            priority=whole_number("x-priority", priority) if priority else options.priority,
        )

    def _source(self, endpoint: Endpoint) -> Address:
        kind = self.settings.exchanges[endpoint.exchange].type
        return routing_keys.bound_by(endpoint.exchange, kind, endpoint.key)

    def _on_queue(self, endpoint: Endpoint, headers: dict[str, str]) -> Options:
        self.rights.check_subscribe(name := endpoint.queue)
        if endpoint.kind == "existing queue" and not self.queue_exists(name):
            raise Refused(f"no queue {quoted(endpoint.key)}, and /amq/queue/ never makes one")
        self._declarations.check_not_exclusive(name)
        options = self.read_options(headers, name)
        return replace(options, declaration=self._declaration(endpoint, headers))

    def _on_exchange(self, source: Address, headers: dict[str, str]) -> Options:
        """Every subscription has a queue in RabbitMQ. Here one is made where that could show."""
        self.rights.check_subscribe(source)
        asked = arguments.read_arguments(headers, self.settings)
        durable = arguments.is_durable(headers)
        lifetime = arguments.read_lifetime(headers, durable, "true")
        options = self.read_options(headers, source)
        if given := optional(headers, "x-queue-name"):
            name = Address("queue", routing_keys.literal(given))
            self.rights.check_subscribe(name)
            self._declarations.check_not_exclusive(name)
        elif options.durable_name is not None or (durable and not lifetime):
            key = options.durable_name or _durable_name(required(headers, "id"), source)
            if options.durable_name is None:
                options = replace(options, durable_name=key, nobodys=True)
            owner = "" if options.nobodys else self.peer.client_id or ""
            added = self._declarations.options_to_add(durable_address(owner, key), asked, {})
            return replace(options, declaration=added, shared=True)
        elif _needs_plain_topic(options):
            if asked:
                header = arguments.HEADER_OF[next(iter(asked))]
                raise Refused(f"{header} needs an x-queue-name beside a selector or a replay")
            return options
        elif options.ack == "auto" and not asked:
            return options
        else:
            number = next(self.broker.context.sequence)
            name = Address("queue", f"{self.peer.id}-subscription-{number:x}", temporary=True)
            lifetime = {declaration.AUTO_DELETE: declaration.TRANSIENT}
        added = self._declarations.options_to_add(str(name), asked, lifetime)
        return replace(
            options, addresses=(name,), source=source, declaration=added, durable_name=None
        )

    # Streams

    def _retains(self, topic: str) -> bool:
        return self.settings.policy("topic", topic).retain is not None

    def _note_stream(self, name: str) -> None:
        if len(self._streams) < MOST_REMEMBERED:
            self._streams.add(name)

    def _stream(self, topics: Address, header: str) -> Address:
        if not self._retains(topics.name):
            raise Refused(f"{header} needs a topic with retain, and {quoted(str(topics))} has none")
        return topics

    def _on_stream(self, endpoint: Endpoint, headers: dict[str, str]) -> Options:
        """A stream that is named as a queue is the topic of that name."""
        if endpoint.kind == "exchange":
            source = self._source(endpoint)
        else:
            source = routing_keys.topic_for(TOPIC_EXCHANGE, endpoint.key)
        self.rights.check_subscribe(source)
        self._stream(source, OFFSET if OFFSET in headers else "x-queue-type")
        if endpoint.kind == "queue":
            self._note_stream(source.name)
        if asked := arguments.read_arguments(headers, self.settings):
            raise Refused(f"{arguments.HEADER_OF[next(iter(asked))]} does not apply to a stream")
        offset, since = _read_offset(optional(headers, OFFSET) or "next")
        options = self.read_options(headers, source)
        return replace(
            options, offset=offset, replay_from=since, replay_after=None, durable_name=None
        )

    # UNSUBSCRIBE

    def unsubscribe(self, headers: dict[str, str]) -> Steps:
        """With `durable:true` it deletes the queue that a SUBSCRIBE to `/topic/` has made.

        RabbitMQ keeps one that was made through `/exchange/`, and so its messages.
        """
        active = self.subscriptions.with_id(headers.get("id", ""))
        text = active.options.destination if active else optional(headers, "destination")
        deletes = text.strip().startswith("/topic/") and arguments.is_durable(headers)
        endpoint = read_endpoint(text, self.settings) if deletes else None
        yield from self.subscriptions.unsubscribe(headers)
        if endpoint is None or endpoint.kind != "exchange":
            return
        self.rights.check_subscribe(source := self._source(endpoint))
        if given := optional(headers, "x-queue-name"):
            self._delete(Address("queue", routing_keys.literal(given)))
        elif headers.get("id"):
            address = durable_address("", _durable_name(headers["id"], source))
            yield from self.subscriptions.durables.remove(address)

    def _delete(self, name: Address) -> None:
        self.rights.check_subscribe(name)
        if (queue := self.directory.find(name)) is not None:
            if any(queue.readers.values()):
                raise Refused(f"{quoted(str(name))} is in use, so it was not deleted")
            self.directory.delete(queue)


def _durable_name(subscription_id: str, source: Address) -> str:
    return f"{subscription_id}@{source.keys or source.name}"


def _needs_plain_topic(options: Options) -> bool:
    """A queue would keep what these leave out, and has no past."""
    replays = options.replay_from is not None or options.replay_after is not None
    return replays or options.no_local or options.selector is not None


def _read_offset(text: str) -> tuple[int | Literal["last", "next"], int]:
    """Where to start, and from which time in milliseconds."""
    match text.partition("="):
        case "first", "", "":
            return 0, 0
        case "last", "", "":
            return "last", 0
        case "next", "", "":
            return "next", 0
        case "offset", "=", number:
            return whole_number(OFFSET, number, least=0), 0
        case "timestamp", "=", seconds:
            return 0, whole_number(OFFSET, seconds, 0, FAR_FUTURE) * 1000
    forms = "first, last, next, offset=N or timestamp=SECONDS"
    raise Refused(f"{OFFSET} must be {forms}, not {quoted(text)}")
