"""Judges what a RabbitMQ client declares, by its rights and by the queue that is there."""

from stompbroker.core.connection.dialects.rabbitmq_arguments import HEADER_OF
from stompbroker.core.connection.dialects.translator import Parts
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers import routing_keys
from stompbroker.core.headers.address import Address
from stompbroker.core.ports import declaration
from stompbroker.core.ports.declaration import DECLARED, FIXED, OPEN, Declaration


class Declarations:
    def __init__(self, parts: Parts) -> None:
        self._broker = parts.broker
        self._exchanges = parts.broker.settings.exchanges
        self._peer = parts.peer
        self._rights = parts.rights
        self._routes = parts.routes

    def options_to_add(
        self, address: str, arguments: Declaration, lifetime: Declaration
    ) -> Declaration:
        """A queue that was made in another way takes the first arguments that it is given.

        It never takes a lifetime, or a passing subscriber could delete it.
        """
        self._check_dead_letters(arguments)
        if (queue := self._broker.directory.queues.get(address)) is None:
            return {DECLARED: FIXED, **arguments, **lifetime}
        if queue.record.options.get(DECLARED) == FIXED:
            _check_same(queue, arguments)
            return {}
        if not arguments:
            return {DECLARED: OPEN}
        # Arguments can drop or divert what others have sent.
        if queue.name is not None and not self._rights.may_read(queue.name):
            raise Refused(
                f"{quoted(address)} exists, so only a user who may subscribe to it may give it "
                f"{HEADER_OF[next(iter(arguments))]}"
            )
        return {DECLARED: FIXED, **arguments}

    def check_not_exclusive(self, name: Address) -> None:
        queue = self._broker.directory.queues.get(str(name))
        if queue is not None and declaration.EXCLUSIVE in queue.record.options:
            owner = next(iter(queue.consumers), None)
            if owner is not None and owner.connection is not self._peer:
                raise Refused(f"{quoted(str(name))} is exclusive to another connection")

    def _check_dead_letters(self, arguments: Declaration) -> None:
        exchange = arguments.get(declaration.DEAD_LETTER_EXCHANGE)
        if exchange is None or self._rights.user is None:
            return
        if (key := arguments.get(declaration.DEAD_LETTER_KEY)) is None:
            bindings = self._exchanges[exchange].bindings
            targets = [routing_keys.bound_by(exchange, "fanout", "")]
            targets += [Address("queue", each.queue) for each in bindings]
        elif exchange:
            topic = routing_keys.topic_for(exchange, key)
            targets = [topic, *self._routes.bound_queues(topic)]
        else:
            targets = [Address("queue", routing_keys.literal(key))]
        try:
            for target in targets:
                self._rights.check_send(target)
        except Refused as refusal:
            raise Refused(f"{refusal}, so x-dead-letter-exchange may not lead there") from None


def _check_same(queue: Queue, arguments: Declaration) -> None:
    for option, value in arguments.items():
        if (present := queue.record.options.get(option)) != value:
            had = "without it" if present is None else "with another value"
            raise Refused(
                f"{HEADER_OF[option]} is fixed when a queue is made, "
                f"and {quoted(queue.address)} was made {had}"
            )
