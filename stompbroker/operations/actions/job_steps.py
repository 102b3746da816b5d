"""What a job does with each message that it covers."""

from collections.abc import Callable, Mapping

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.message import FIRST_DELIVERY, Message
from stompbroker.core.delivery.queue import retries
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.errors import quoted
from stompbroker.core.ports.store import TRANSIENT
from stompbroker.operations.actions.targets import QueueTarget, open_queue, plain_queue
from stompbroker.operations.errors import Conflict, Invalid

# A step returns False if it skipped the message, and raises `Conflict` to end the job.
Step = Callable[[Message], bool]


def purge(actor: str, message: Message) -> bool:
    message.queue.remove(message, "purged", by=actor)
    return True


class Move:
    def __init__(self, broker: Broker, source: Queue, to: str, actor: str) -> None:
        self._actor = actor
        self._target = QueueTarget(broker, to)
        if self._target.address == source.address:
            raise Invalid("to is the queue that the messages are in")
        self.to = self._target.name

    def __call__(self, message: Message) -> bool:
        target = self._target.open()
        changes = {"destination": target.label} if target.name else {}
        _relocate(message, target, changes, self._actor, message.due)
        return True


def retry(broker: Broker, actor: str, message: Message) -> bool:
    """Move a dead letter back to the queue where it failed, with its delivery counts reset."""
    headers = message.headers
    origin = headers.get("original-destination", "")
    if not origin or "dlqDeliveryFailureCause" not in headers:
        return False
    address = headers.get("original-subscription", origin)
    target = broker.directory.queues.get(address)
    if target is None and (name := plain_queue(address)) and str(name) == address:
        target = open_queue(broker, name)
    if target is None or target is message.queue or target.record.kind == "schedule":
        return False
    changes = {
        **dict.fromkeys(retries.DEAD_LETTER_HEADERS),
        **FIRST_DELIVERY,
        "destination": target.label if target.name else origin,
        "original-destination": _virtual_topic(target),
    }
    _relocate(message, target, changes, actor, 0, int(broker.clock.wall() * 1000))
    return True


def _virtual_topic(queue: Queue) -> str | None:
    """A dead letter has lost this header, and its consumer may select on it as JMSDestination."""
    topic = queue.feed.virtual_topic if queue.feed else None
    return topic.label if topic and not topic.wildcard else None


def _relocate(
    message: Message,
    target: Queue,
    changes: Mapping[str, str | None],
    actor: str,
    due: int,
    enqueued: int | None = None,
) -> None:
    if (shortage := target.shortage(1, message.size)) is not None:
        raise Conflict(f"{quoted(target.address)} is full: {shortage}")
    if not (journal := target.context.journal).can_move(message.row_size):
        raise Conflict(str(journal.no_room()))
    if message.expires and message.header("dlqDeliveryFailureCause"):
        # A dead letter has no expiry of its own, only the `ttl` of the queue that it is leaving.
        changes = {**changes, "expires": "0"}
    copy = message.copy(target, changes, due)
    copy.enqueued = enqueued or copy.enqueued
    if target.temporary:
        copy.durability = TRANSIENT
    retries.relocate(message, copy, "moved", by=actor)
