"""Makes a new message of an archived one, and puts it in a queue."""

from itertools import count

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.message import FIRST_DELIVERY, Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers import schedule
from stompbroker.core.headers.address import parse_addresses
from stompbroker.core.headers.job import FAILURE_REASON
from stompbroker.core.ports import trailer
from stompbroker.core.ports.archive import Archived
from stompbroker.core.ports.store import PERSISTENT
from stompbroker.operations.actions.targets import QueueTarget, open_queue, plain_queue
from stompbroker.operations.errors import Conflict, Invalid
from stompbroker.wire import decode_headers, encode_headers

ORIGINAL_ID = "original-message-id"


class Replayer:
    """The new message has no dedup id and no mark of a unique key, so neither holds it back."""

    def __init__(self, broker: Broker, source: str | None, to: str | None, actor: str) -> None:
        self._broker = broker
        self._context = broker.context
        self._actor = actor
        self._target = None if to is None else QueueTarget(broker, to)
        self.to = self._target.name if self._target else None
        if to is None and source is not None and not self._can_return_to(source):
            raise Invalid(f"a replay cannot go back to {quoted(source)}, so it needs to: a queue")
        # An id has the same form as that of a connection's message.
        self._ids = map(f"{next(broker.context.sequence):x}-{{}}".format, count(1))

    def _can_return_to(self, address: str) -> bool:
        exists = address in self._broker.directory.queues
        return exists or address.startswith(("/queue/", "/scheduled/topic/"))

    def target_for(self, row: Archived) -> Queue | None:
        """It is looked up for each message, since it may be deleted while the job runs."""
        if self._target is not None:
            return self._target.open()
        directory, address = self._broker.directory, row.destination
        if (queue := directory.queues.get(address)) is not None:
            return queue
        if address.startswith("/scheduled/topic/"):
            (name,) = parse_addresses(address.removeprefix("/scheduled"))
            try:
                directory.open(name)
            except Refused as refusal:
                raise Conflict(str(refusal)) from None
            return directory.schedule_for(directory.topics[str(name)])
        plain = plain_queue(address) if address.startswith("/queue/") else None
        return None if plain is None else open_queue(self._broker, plain)

    def replay(self, row: Archived, target: Queue) -> None:
        """The new message and the old one's note of it are in one commit."""
        now = int(self._context.timeline.wall())
        headers = decode_headers(trailer.split(row.headers)[0])
        original = headers["message-id"]
        message = self._renewed(row, headers, target, now)
        try:
            self._broker.admission.check_room([message])
        except Refused as refusal:
            raise Conflict(str(refusal)) from None
        came = trailer.Event(now, "replayed", by=self._actor, detail=f"from {original}")
        message.trailer = trailer.with_event(b"", came)
        target.accept(message)
        went = came._replace(detail=f"as {message.id} to {target.address}")
        self._context.archive.note(row.position, went)

    def _renewed(self, row: Archived, headers: dict[str, str], target: Queue, now: int) -> Message:
        headers[ORIGINAL_ID] = headers["message-id"]
        headers["message-id"] = message_id = next(self._ids)
        for name in FIRST_DELIVERY:
            headers.pop(name, None)
        if "dlqDeliveryFailureCause" not in headers:
            headers.pop(FAILURE_REASON, None)
        if target.name is not None:
            headers["destination"] = target.label
        elif target.address != row.destination:
            headers["destination"] = target.record.topic
        if (expires := int(headers["expires"])) <= now:
            expires, headers["expires"] = 0, "0"
        headers["persistent"] = "true"
        due = 0
        # Only one that was removed before it fired still has these headers.
        if schedule.is_scheduled(headers):
            since = now if schedule.CRON in headers else row.enqueued
            due = max(now, schedule.first_due(headers, since))
        block, durability = encode_headers(headers, "1.2"), row.durability or PERSISTENT
        message = Message(
            target, message_id, block, row.body, row.size, durability, now, expires, due
        )
        message.group = headers.get("JMSXGroupID")
        return message

    def wait_for_room(self, row: Archived, target: Queue) -> Steps:
        """What is uncommitted counts against the store's room until it has been measured."""
        journal = self._context.journal
        yield from target.measured()
        if target.held_up is not None:
            yield target.when_released
        if journal.backlog and journal.fault is None and not journal.has_room(2 * row.size + 65536):
            yield journal.after_next_commit
