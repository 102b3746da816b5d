"""What becomes of a message that fails: the retry ladder, and the dead-letter queue.

Each step is a copy and a removal in one batch, so a crash can neither lose nor double it.
"""

from __future__ import annotations

from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING

from stompbroker.core.delivery.message import FIRST_DELIVERY, Message
from stompbroker.core.ports.store import PERSISTENT_BY_REQUEST

if TYPE_CHECKING:
    from stompbroker.core.delivery.queue.queue import Queue

# Nothing is dead-lettered twice, so there a NACK must not make a message spin.
SHORTEST_DEAD_LETTER_DELAY = 1.0

DEAD_LETTER_HEADERS = (
    "original-destination",
    "original-subscription",
    "originalExpiration",
    "dlqDeliveryFailureCause",
)


def reject(message: Message, requeue: bool) -> Message | None:
    """A NACK. Returns the copy that takes the message's place."""
    queue = message.queue
    delays = queue.policy.retry_delays
    if queue.gone:
        return None
    if queue.holds_dead_letters:
        return _retry(message, max([SHORTEST_DEAD_LETTER_DELAY, *delays[-1:]]))
    if not requeue:
        return _dead_letter(message, "rejected by a NACK with requeue:false")
    if message.nacks < len(delays):
        return _retry(message, delays[message.nacks])
    return _dead_letter(message, f"rejected by a NACK after {len(delays)} retries (retry_delays)")


def charge_crash(message: Message) -> bool:
    """Count a lost connection against a message. True if that has dead-lettered it."""
    queue = message.queue
    message.crashes += 1
    if message.crashes < queue.policy.max_crashes or queue.holds_dead_letters:
        return False
    if queue.gone or queue.temporary or not queue.broker.journal.can_move([message]):
        return False
    _dead_letter(
        message, f"its consumer's connection was lost {message.crashes} times (max_crashes)"
    )
    return True


def expire(message: Message) -> bool:
    """False, with nothing done, if the store has no room for its dead letter now."""
    queue = message.queue
    if message.durability != PERSISTENT_BY_REQUEST or queue.holds_dead_letters:
        queue.remove(message)
    elif queue.broker.journal.can_move([message]):
        _dead_letter(message, "expired")
    else:
        return False
    queue.expired += 1
    return True


def relocate(message: Message, copy: Message) -> Message:
    copy.destination.accept(copy)
    message.queue.remove(message)
    return copy


def _retry(message: Message, delay: float) -> Message:
    queue = message.queue
    due = ceil((queue.broker.clock.wall() + delay) * 1000)
    copy = message.copy(queue, message.redelivery_headers(), due=max(1, due))
    copy.nacks, copy.crashes = message.nacks + 1, message.crashes
    return relocate(message, copy)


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
    copy.enqueued = int(queue.broker.clock.wall() * 1000)
    queue.dead_lettered += 1
    return relocate(message, copy)


def _dead_letter_queue(source: Queue) -> Queue:
    queue = source.broker.directory.queue(source.policy.dead_letter_queue)
    if not queue.record.dead_letters:
        queue.save(replace(queue.record, dead_letters=True))
    return queue
