"""What a job does with each message that it covers."""

from collections.abc import Callable, Mapping

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.message import FIRST_DELIVERY, Message
from stompbroker.core.delivery.queue import retries
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.address import Address, parse_addresses
from stompbroker.core.ports.store import TRANSIENT
from stompbroker.operations import names
from stompbroker.operations.actions import targets
from stompbroker.operations.actions.simple import encoded
from stompbroker.operations.errors import Conflict, Invalid

# A step returns False if it skipped the message, and raises `Conflict` to end the job.
Step = Callable[[Message], bool]


def purge(message: Message) -> bool:
    message.queue.remove(message, "purged")
    return True


class Move:
    """The target is looked up for each message, since it may be deleted while the job runs."""

    def __init__(self, broker: Broker, source: Queue, to: str) -> None:
        self._broker = broker
        encoded(to, "to")
        known = targets.existing(broker, to)
        self._durable = (
            known if isinstance(known, Queue) and known.record.kind == "durable" else None
        )
        self._name = (
            _plain_queue(known.address if known else to) if not known or known.name else None
        )
        if known is not None and known.temporary:
            raise Invalid(f"to must outlast a connection, but {quoted(to)} is temporary")
        if self._name is None and self._durable is None:
            raise Invalid(f"to must be a queue or a durable subscription, not {quoted(to)}")
        if source.address == str(self._name) or source is known:
            raise Invalid("to is the queue that the messages are in")
        self.to = names.name_of(known) if known else str(self._name).removeprefix("/queue/")

    def __call__(self, message: Message) -> bool:
        target = _open(self._broker, self._name) if self._name else self._durable
        if target is None or target.gone:
            raise Conflict(f"durable subscription {quoted(self.to)} has gone")
        changes = {"destination": target.label} if target.name else {}
        _relocate(message, target, changes, message.due)
        return True


def retry(broker: Broker, message: Message) -> bool:
    """Move a dead letter back to the queue where it failed, with its delivery counts reset."""
    headers = message.headers
    origin = headers.get("original-destination", "")
    if not origin or "dlqDeliveryFailureCause" not in headers:
        return False
    address = headers.get("original-subscription", origin)
    target = broker.directory.queues.get(address)
    if target is None and (name := _plain_queue(address)) and str(name) == address:
        target = _open(broker, name)
    if target is None or target is message.queue or target.record.kind == "schedule":
        return False
    changes = {
        **dict.fromkeys(retries.DEAD_LETTER_HEADERS),
        **FIRST_DELIVERY,
        "destination": target.label if target.name else origin,
        "original-destination": _virtual_topic(target),
    }
    _relocate(message, target, changes, 0, int(broker.clock.wall() * 1000))
    return True


def _virtual_topic(queue: Queue) -> str | None:
    """A dead letter has lost this header, and its consumer may select on it as JMSDestination."""
    topics = queue.feed.addresses if queue.name and queue.feed else ()
    return topics[0].label if len(topics) == 1 and not topics[0].wildcard else None


def _plain_queue(text: str) -> Address | None:
    try:
        name, *others = parse_addresses(text)
    except Refused:
        return None
    plain = name.kind == "queue" and not (others or name.temporary or name.wildcard)
    return name if plain and "\0" not in text else None


def _open(broker: Broker, name: Address) -> Queue:
    if broker.directory.find(name) is None:
        try:
            broker.directory.check_limit()
        except Refused as refusal:
            raise Conflict(str(refusal)) from None
    return broker.directory.queue(name.name)


def _relocate(
    message: Message,
    target: Queue,
    changes: Mapping[str, str | None],
    due: int,
    enqueued: int | None = None,
) -> None:
    if (shortage := target.shortage(1, message.size)) is not None:
        raise Conflict(f"{quoted(target.address)} is full: {shortage}")
    if not (journal := target.context.journal).can_move(message.row_size):
        raise Conflict(str(journal.no_room()))
    copy = message.copy(target, changes, due)
    copy.enqueued = enqueued or copy.enqueued
    if target.temporary:
        copy.durability = TRANSIENT
    retries.relocate(message, copy, "moved")
