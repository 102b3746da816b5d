"""Adds messages to a queue as a client's SENDs, with what an export knows and a SEND cannot say."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import cast

from stompbroker.config import Limits
from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import Connection
from stompbroker.core.connection.envelope import Envelope
from stompbroker.core.connection.publisher import Publisher
from stompbroker.core.connection.receipts import Receipt
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.peer import MessageOutlet
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers import job, schedule
from stompbroker.core.headers.address import parse_addresses
from stompbroker.core.headers.values import whole_number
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
# A SEND loses these. Each of the counts has its least value.
_TEXTS = ("original-subscription", "redelivered", "JMSXUserID")
_COUNTS = {"JMSXDeliveryCount": 1, schedule.FIRED: 0, schedule.REPEATED: 0}
_RESTORED = frozenset({*_TEXTS, *_COUNTS})


def check(record: Record, limits: Limits) -> Record:
    """Needs no broker, so the request's own thread does it."""
    own = {name: value for name, value in record.headers.items() if name not in _ADDED}
    check_content(own, record.body, limits)
    return record


class _Restoring(Envelope):
    def __init__(self, headers: dict[str, str], record: Record) -> None:
        kept = {name: headers[name] for name in _RESTORED.intersection(headers)}
        for name in _COUNTS.keys() & kept:
            kept[name] = str(whole_number(name, kept[name], _COUNTS[name], schedule.FAR_FUTURE))
        enforced = job.UNIQUE_MODE in headers
        super().__init__(headers, record.body)
        if not schedule.is_scheduled(headers):
            if self.destination.startswith("/topic/"):
                raise Refused("a topic's schedule takes only messages with AMQ_SCHEDULED_ headers")
            kept.pop(schedule.FIRED, None)
            kept.pop(schedule.REPEATED, None)
        headers.update(kept)
        self._record = record
        # As in a move, a unique key replaces nothing: dead letters may well share one.
        self._mark = self.mark
        self.mark = self.mark if enforced else b""

    def message(self, destination: Destination, message_id: str, now: int) -> Message:
        message = super().message(destination, message_id, now)
        message.trailer = self._mark
        message.enqueued = min(self._record.enqueued or now, now)
        if due := self._record.due:
            # Whether it is a point in time was settled when it was sent.
            fixed = schedule.follows_wall_clock(self.headers, message.enqueued)
            message.due = due if fixed else destination.context.timeline.as_delay(due)
        return message


class _Restorer(Publisher):
    """A connection makes one envelope for each SEND, in order."""

    records: Iterator[Record]

    def envelope(self, headers: dict[str, str], body: bytes) -> Envelope:
        return _Restoring(headers, next(self.records))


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
        requests.publisher = restorer = _Restorer(
            broker, connection, requests.routes, connection.upcoming
        )
        restorer.records = iter(records)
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
