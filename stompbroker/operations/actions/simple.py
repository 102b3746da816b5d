"""The actions that need no job. Each is logged, and answered once it is committed."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar, cast

from stompbroker.config import Limits
from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import Connection
from stompbroker.core.connection.receipts import Receipt
from stompbroker.core.delivery import pull
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.peer import MessageOutlet
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.errors import Full, Refused, quoted
from stompbroker.core.headers.address import parse_addresses
from stompbroker.operations import names, wording
from stompbroker.operations.actions import targets
from stompbroker.operations.errors import Conflict, Invalid
from stompbroker.operations.inspect import describe, schedules
from stompbroker.operations.snapshots import QueueInfo, ScheduleInfo
from stompbroker.operations.thread_call import Answer, Work
from stompbroker.wire import Frame

log = logging.getLogger("stompbroker.actions")

Value = TypeVar("Value")


def _when_committed(broker: Broker, answer: Answer[Value], outcome: Callable[[], Value]) -> None:
    journal = broker.journal
    journal.when_committed(journal.latest, answer.guard(lambda: answer.give(outcome())))


class _Sender:
    """A client that sends one message and disconnects, by the same rules as one on a socket."""

    def __init__(self, frame: Frame, done: Callable[[Refused | None], None]) -> None:
        self._frames = iter([frame, ("DISCONNECT", {}, b"")])
        self._done = done
        self.duplicate = False

    def frames(self) -> Iterator[Frame]:
        return self._frames

    def caught_up(self) -> None:
        """There is no socket to read on."""

    def write_receipts(self, receipts: list[str]) -> None:
        """The close follows the receipt, and gives the answer."""
        self.duplicate = any(
            isinstance(each, Receipt) and "duplicate" in each.headers for each in receipts
        )

    def ending(self, error: Refused | None) -> None:
        """The outcome is final only at the close."""

    def close(self, error: Refused | None, receipt: str | None) -> None:
        self._done(error)


def send(
    broker: Broker,
    destination: str,
    headers: Mapping[str, str],
    body: bytes,
    actor: str,
    answer: Answer[str | None],
) -> None:
    target = _send_target(broker, destination)
    destination = target.address if target else destination
    frame = {**headers, "destination": destination}
    if destination == pull.DESTINATION:
        raise Invalid(f"{pull.DESTINATION} is for pulls, and takes no messages")
    check_content(frame, body, broker.settings.limits)
    _check_temporary(broker, destination)

    def done(error: Refused | None) -> None:
        if error is not None:
            answer.fail((Conflict if isinstance(error, Full) else Invalid)(str(error)))
            return
        if sender.duplicate:
            log.info("%s sent a duplicate to %s", quoted(actor), quoted(destination))
            answer.give(None)
            return
        message_id = f"{connection.id}-{connection.sent}"
        log.info("%s sent message %s to %s", quoted(actor), message_id, quoted(destination))
        answer.give(message_id)

    sender = _Sender(("SEND", {**frame, "receipt": "sent"}, body), done)
    # It never subscribes, so it needs no outlet for messages.
    connection = Connection(broker, sender, cast(MessageOutlet, None), {})
    # A timeline names a sender that is no STOMP user by this.
    connection.details["peer"] = actor
    if not destination.startswith("/exchange/"):
        connection.requests.take_verbatim()
    if target is not None and target.name is None:
        connection.requests.routes.lead_to(destination, target)
    connection.wake()


def _send_target(broker: Broker, text: str) -> Destination | None:
    target = targets.existing(broker, text)
    if isinstance(target, Queue) and target.record.kind == "schedule":
        topic = quoted(target.record.topic)
        raise Invalid(f"to schedule a message, send it to {topic} with an AMQ_SCHEDULED_ header")
    if isinstance(target, Queue) and target.record.kind == "pattern":
        raise Invalid(f"destination {quoted(text)} is a wildcard, which cannot be sent to")
    return target


def _check_temporary(broker: Broker, destination: str) -> None:
    """A client's reply to a caller who has gone is dropped, but an operator wants to be told."""
    try:
        temporary = [name for name in parse_addresses(destination) if name.temporary]
    except Refused as refusal:
        raise Invalid(str(refusal)) from None
    for name in temporary:
        if name.belongs_to(""):
            raise Invalid("a temporary destination is reached by its /remote-temp- address")
        if broker.directory.find(name) is None:
            raise Invalid(f"destination {quoted(str(name))} has gone with its owner's connection")


def check_content(headers: dict[str, str], body: bytes, limits: Limits) -> None:
    """Apply the limits that the frame reader applies to a SEND from a socket."""
    if len(body) > limits.max_body:
        raise Invalid(f"the body is larger than max_body ({limits.max_body} bytes)")
    if len(headers) > limits.max_headers:
        raise Invalid(f"more headers than max_headers ({limits.max_headers})")
    for name, value in headers.items():
        line = f"{name}:{value}"
        if not name or "\0" in line:
            raise Invalid(f"header {quoted(name)} needs a name, and cannot hold a NUL")
        size = len(line if line.isascii() else encoded(line, f"header {quoted(name)}"))
        if size > limits.max_header_size:
            most = limits.max_header_size
            raise Invalid(f"header {quoted(name)} is longer than max_header_size ({most} bytes)")


def encoded(text: str, what: str) -> bytes:
    """Encode as UTF-8. JSON allows a lone surrogate, which no frame or row can hold."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise Invalid(f"{what} is not valid Unicode") from None


def pause(
    describer: describe.Describer, name: str, paused: bool, actor: str, answer: Answer[QueueInfo]
) -> None:
    queue = names.find_queue(describer.broker, name)
    if queue.record.kind == "schedule":
        raise Conflict("a topic's schedule has no consumers, so it cannot be paused")
    if queue.record.kind == "pattern":
        raise Conflict("a pattern has no messages of its own: pause the queues that it made")
    queue.set_paused(paused)
    log.info("%s %s %s", quoted(actor), "paused" if paused else "resumed", quoted(queue.address))
    _when_committed(describer.broker, answer, lambda: describer.queue(queue))


def delete_queue(broker: Broker, name: str, actor: str, answer: Answer[int]) -> None:
    queue = names.find_queue(broker, name)
    if queue.name is None and queue.consumer_count:
        raise Conflict(
            f"durable subscription {quoted(name)} is in use: disconnect its client first"
        )
    count = queue.length
    broker.directory.delete(queue)
    lost = wording.counted(count, "message")
    log.info("%s deleted %s with %s", quoted(actor), quoted(queue.address), lost)
    _when_committed(broker, answer, lambda: count)


def disconnect(broker: Broker, connection_id: str, actor: str, answer: Answer[int]) -> None:
    connection = names.find_connection(broker, connection_id)
    count = describe.buffered(connection)
    peer = connection.details.get("peer", "")
    log.info("%s disconnected connection %s from %s", quoted(actor), connection.id, peer)
    connection.fail("disconnected by an operator")
    connection.when_gone(lambda: _when_committed(broker, answer, lambda: count))


def cancel_schedule(broker: Broker, identifier: str, actor: str) -> Work[ScheduleInfo]:
    """The messages that it has already published stay."""
    rows: list[ScheduleInfo] = []

    def remove(message: Message) -> None:
        rows.append(schedules.describe(message))
        message.queue.remove(message, "purged", by=actor)

    for queue in (yield from schedules.with_delayed(broker)):
        yield from schedules.visit_rows(queue, identifier, remove)
    if not rows:
        raise schedules.no_schedule(identifier)
    ended = schedules.merged(rows)
    where = quoted(ended.destination)
    log.info("%s cancelled schedule %s for %s", quoted(actor), ended.id, where)
    yield broker.journal.when_all_committed
    return ended
