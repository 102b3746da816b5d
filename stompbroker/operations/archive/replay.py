"""Makes a new message of an archived one, and puts it in a queue."""

import re
from itertools import count

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers import schedule
from stompbroker.core.headers.address import parse_addresses
from stompbroker.core.headers.job import FAILURE_REASON
from stompbroker.core.ports import trailer
from stompbroker.core.ports.archive import Archived
from stompbroker.core.ports.store import PERSISTENT
from stompbroker.core.ports.trailer import Event
from stompbroker.operations.actions.targets import QueueTarget, open_queue, plain_queue
from stompbroker.operations.errors import Conflict, Invalid
from stompbroker.wire import decode_headers

ROOM_TO_SPARE = 1024
_FAILURE_LINE = f"\n{FAILURE_REASON}:".encode()
# The lines that told of the old message's deliveries, or of what it was itself a replay of.
_OF_ITS_PAST = re.compile(rb"\n(?:redelivered|JMSXDeliveryCount|original-message-id):[^\n]*")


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
        id_line, _, lines = trailer.split(row.headers)[0].partition(b"\n")
        original = id_line.removeprefix(b"message-id:")
        lines = _OF_ITS_PAST.sub(b"", lines) + b"original-message-id:%b\n" % original
        if _FAILURE_LINE in lines and b"\ndlqDeliveryFailureCause:" not in lines:
            lines = re.sub(re.escape(_FAILURE_LINE) + rb"[^\n]*", b"", lines)
        message = self._renewed(row, lines, target, now)
        try:
            self._broker.admission.check_room([message])
        except Refused as refusal:
            raise Conflict(str(refusal)) from None
        came, went = f"from {original.decode()}", f"as {message.id} to {target.address}"
        message.trailer = trailer.record_of(Event(now, "replayed", "", self._actor, "", came))
        target.accept(message)
        self._context.archive.note(row.position, Event(now, "replayed", "", self._actor, "", went))

    def _renewed(self, row: Archived, lines: bytes, target: Queue, now: int) -> Message:
        """Most headers are never parsed, which would take a third of a replay's time."""
        message_id = next(self._ids)
        block = b"message-id:%b\n%b" % (message_id.encode(), lines)
        if target.address != row.destination:
            block = _with_header(block, b"destination", target.escaped_label.encode())
        expires = 0 if b"\nexpires:0\n" in block else int(decode_headers(block)["expires"])
        if 0 < expires <= now:
            expires, block = 0, _with_header(block, b"expires", b"0")
        if b"\npersistent:true\n" not in block:
            block += b"persistent:true\n"
        durability = row.durability or PERSISTENT
        message = Message(target, message_id, block, row.body, row.size, durability, now, expires)
        if b"\nJMSXGroupID:" in block:
            message.group = message.headers["JMSXGroupID"]
        if b"\nreply-to:" in block:
            message.reply_to = message.headers["reply-to"]
        # Only one that was removed before it fired still has these headers.
        if b"\nAMQ_SCHEDULED_" in block and schedule.is_scheduled(message.headers):
            since = now if schedule.CRON in message.headers else row.enqueued
            message.due = max(now, schedule.first_due(message.headers, since))
        return message

    def wait_for_room(self, row: Archived, target: Queue) -> Steps:
        """A store that seems full is given a commit to measure itself, before the job gives up."""
        journal = self._context.journal
        if target.limited:
            yield from target.measured()
        if target.release_waiters is not None:
            yield target.when_released
        size = row.size + len(row.headers) + ROOM_TO_SPARE
        if not journal.has_room(size) and journal.uncommitted_bytes and journal.fault is None:
            yield journal.after_next_commit


def _with_header(block: bytes, name: bytes, value: bytes) -> bytes:
    start = block.index(b"\n%b:" % name) + len(name) + 2
    return block[:start] + value + block[block.index(b"\n", start) :]
