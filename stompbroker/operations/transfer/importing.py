"""Adds messages to a queue as a client's SENDs would, so limits and durability are the same."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import cast

from stompbroker.config import Limits
from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import Connection
from stompbroker.core.connection.receipts import Receipt
from stompbroker.core.connection.restoring import Restorer
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.peer import MessageOutlet
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.address import parse_addresses
from stompbroker.operations import names
from stompbroker.operations.actions.simple import check_content
from stompbroker.operations.actions.targets import QueueTarget
from stompbroker.operations.errors import Invalid
from stompbroker.operations.thread_call import Answer
from stompbroker.operations.transfer.records import Imported, Record
from stompbroker.phrases import counted
from stompbroker.wire import Frame

log = logging.getLogger("stompbroker.actions")

# The broker adds these to what a client sends, so they do not count towards `max_headers`.
_ADDED = frozenset(
    {
        "message-id",
        "destination",
        "content-length",
        "expires",
        "priority",
        "timestamp",
        "persistent",
    }
)


def check(record: Record, limits: Limits) -> Record:
    """Needs no broker, so the request's own thread does it."""
    own = {name: value for name, value in record.headers.items() if name not in _ADDED}
    check_content(own, record.body, limits)
    return record


class Import:
    """A client that sends its records and disconnects. Its receipts say how many are safe."""

    def __init__(self, queue: str, actor: str, answer: Answer[Imported]) -> None:
        self._queue, self._actor, self._answer = queue, actor, answer
        self._taken = self._duplicates = 0

    def start(self, broker: Broker, records: Sequence[Record]) -> None:
        self._address, durable = _target(broker, self._queue)
        self._frames = self._sends(records)
        # It never subscribes, so it needs no outlet for messages.
        connection = Connection(broker, self, cast(MessageOutlet, None), {})
        connection.details["peer"] = self._actor
        requests = connection.requests
        requests.take_verbatim()
        requests.publisher = restorer = Restorer(
            broker, connection, requests.routes, connection.upcoming
        )
        restorer.times = iter([(record.enqueued, record.due) for record in records])
        if durable is not None:
            requests.routes.lead_to(self._address, durable)
        connection.wake()

    def _sends(self, records: Sequence[Record]) -> Iterator[Frame]:
        for record in records:
            headers = {**record.headers, "destination": self._address, "receipt": "sent"}
            headers.pop("transaction", None)
            yield "SEND", headers, record.body
        yield "DISCONNECT", {}, b""

    def frames(self) -> Iterator[Frame]:
        return self._frames

    def caught_up(self) -> None:
        """There is no socket to read on."""

    def write_receipts(self, receipts: list[str]) -> None:
        self._taken += len(receipts)
        self._duplicates += sum(
            isinstance(each, Receipt) and "duplicate" in each.headers for each in receipts
        )

    def ending(self, error: Refused | None) -> None:
        """The outcome is final only at the close."""

    def close(self, error: Refused | None, receipt: str | None) -> None:
        if count := self._taken - self._duplicates:
            added = counted(count, "message")
            log.info("%s imported %s into %s", quoted(self._actor), added, quoted(self._address))
        self._answer.give(Imported(count, self._duplicates, None if error is None else str(error)))


def _target(broker: Broker, queue: str) -> tuple[str, Destination | None]:
    """Where to send, and the durable subscription if that is one."""
    address = names.queue_address(queue)
    with suppress(Refused, Invalid):
        if address.startswith("/scheduled/topic/"):
            topic, *others = parse_addresses(address.removeprefix("/scheduled"))
            if not (others or topic.wildcard):
                return str(topic), None
        elif address.startswith("/queue/"):
            return QueueTarget(broker, address).address, None
        elif address.startswith("/durable/"):
            return address, QueueTarget(broker, address).open()
    kinds = "a queue, an existing durable subscription or a topic's schedule"
    raise Invalid(f"messages are imported into {kinds}, and not {quoted(queue)}")
