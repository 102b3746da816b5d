"""What becomes of a message that fails: the retry ladder, and the dead-letter queue.

Each step is a copy and a removal in one batch, so a crash can neither lose nor double it.
"""

from __future__ import annotations

from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING

from stompbroker.core.delivery.message import FIRST_DELIVERY, Message
from stompbroker.core.ports import keys
from stompbroker.core.ports.store import PERSISTENT_BY_REQUEST

if TYPE_CHECKING:
    from stompbroker.core.delivery.queue.queue import Queue, Reason
    from stompbroker.core.delivery.subscription import Subscription

# Nothing is dead-lettered twice, so there a NACK must not make a message spin.
SHORTEST_DEAD_LETTER_DELAY = 1.0

DEAD_LETTER_HEADERS = (
    "original-destination",
    "original-subscription",
    "originalExpiration",
    "dlqDeliveryFailureCause",
)


def will_retry(message: Message, requeue: bool) -> bool:
    """Whether a NACK leaves the message in its queue."""
    queue = message.queue
    return queue.holds_dead_letters or (requeue and message.nacks < len(queue.policy.retry_delays))


def reject(message: Message, requeue: bool) -> Message | None:
    """A NACK. Returns the copy that takes the message's place."""
    queue = message.queue
    delays = queue.policy.retry_delays
    if queue.gone:
        return None
    if queue.holds_dead_letters:
        return _retry(message, max([SHORTEST_DEAD_LETTER_DELAY, *delays[-1:]]))
    if will_retry(message, requeue):
        return _retry(message, delays[message.nacks])
    if not requeue:
        return _dead_letter(message, "rejected by a NACK with requeue:false")
    return _dead_letter(message, f"rejected by a NACK after {len(delays)} retries (retry_delays)")


def _crashes_count(queue: Queue) -> bool:
    return not (queue.holds_dead_letters or queue.temporary or queue.gone)


def suspect(message: Message, consumer: Subscription) -> bool:
    """Whether a message that was in a lost connection must now be delivered alone."""
    queue = message.queue
    near_the_limit = message.crashes >= queue.policy.max_crashes - 1
    return near_the_limit and consumer.acknowledges and _crashes_count(queue)


def count_crash(message: Message, alone: bool) -> bool:
    """Count a lost connection against a message. True if that has dead-lettered it.

    Only a message that the connection held `alone` from its queue is known to be the guilty one.
    """
    queue = message.queue
    message.crashes += 1
    if not alone or message.crashes < queue.policy.max_crashes or not _crashes_count(queue):
        return False
    if not queue.context.journal.can_move(message.row_size):
        return False
    cause = f"its consumer's connection was lost {message.crashes} times (max_crashes)"
    _dead_letter(message, cause)
    return True


def expire(message: Message) -> bool:
    """False, with nothing done, if the store has no room for its dead letter now."""
    queue = message.queue
    if message.durability != PERSISTENT_BY_REQUEST or queue.holds_dead_letters:
        queue.remove(message, "expired")
    elif queue.context.journal.can_move(message.row_size):
        _dead_letter(message, "expired")
        queue.expired += 1
    else:
        return False
    return True


def relocate(message: Message, copy: Message, reason: Reason) -> Message:
    copy.destination.accept(copy)
    message.queue.remove(message, reason)
    if reason in ("delayed", "due"):
        message.queue.note_new_key(message, copy)
    return copy


def _retry(message: Message, delay: float) -> Message:
    queue = message.queue
    timeline = queue.context.timeline
    copy = message.copy(queue, message.redelivery_headers(), ceil(timeline.steady() + delay * 1000))
    copy.nacks, copy.crashes = message.nacks + 1, message.crashes
    if message.group is not None and queue.groups.waits_for_retries:
        copy.key = keys.GROUP_RETRY + (message.key & keys.SEQUENCE_MASK)
        if message.expires:
            # Its group need not wait beyond its lifetime.
            copy.due = min(copy.due, timeline.as_delay(message.expires))
        queue.groups.hold_back(copy)
    return relocate(message, copy, "delayed")


def end_delay(message: Message) -> Message:
    """It joins the tail of its queue. A retry within a group goes back to its old place."""
    queue = message.queue
    copy = message.copy(queue, {})
    copy.nacks, copy.crashes = message.nacks, message.crashes
    if message.key < keys.GROUP_RETRY:
        return relocate(message, copy, "due")
    copy.key = queue.place_of(message)
    queue.groups.hold_back(copy)
    relocate(message, copy, "due")
    # Even if it is not stored, it waits: a second NACK would reuse the key of the deleted row.
    copy.ticket = queue.context.journal.ticket
    return copy


def _dead_letter(message: Message, cause: str) -> Message:
    queue = message.queue
    target = _dead_letter_queue(queue)
    durable = queue.record.kind == "durable"
    copy = message.copy(
        target,
        {
            **FIRST_DELIVERY,
            "destination": target.label,
            "expires": "0",
            "original-destination": message.headers["destination"] if durable else queue.address,
            "original-subscription": queue.address if durable else None,
            "originalExpiration": str(message.expires) if message.expires else None,
            "dlqDeliveryFailureCause": cause,
        },
    )
    copy.enqueued = int(queue.context.timeline.wall())
    return relocate(message, copy, "dead-lettered")


def _dead_letter_queue(source: Queue) -> Queue:
    queue = source.services.queue_named(source.policy.dead_letter_queue)
    if not queue.record.dead_letters:
        queue.save(replace(queue.record, dead_letters=True))
    return queue
