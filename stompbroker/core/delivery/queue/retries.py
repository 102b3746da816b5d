"""What becomes of a message that fails: the retry ladder, and the dead-letter queue.

Each step is a copy and a removal in one batch, so a crash can neither lose nor double it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING, Literal, NamedTuple

from stompbroker.config import Policy
from stompbroker.core.delivery import history
from stompbroker.core.delivery.message import FIRST_DELIVERY, Message
from stompbroker.core.headers.address import split_durable_address
from stompbroker.core.headers.job import FAILURE_REASON, Rejection
from stompbroker.core.ports import keys, trailer
from stompbroker.core.ports.declaration import DEAD_LETTER_EXCHANGE, DECLARED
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
    FAILURE_REASON,
)
CONNECTION_LOST = "connection lost"
_NOT_IN_A_NAME = str.maketrans(",*>?", "____")
_USUAL_QUEUE = Policy().dead_letter_queue

Death = Literal["rejected", "expired", "maxlen", "delivery_limit"]


class _Failed(NamedTuple):
    """What a failure changes in the copy. The message itself may yet be restored as it was."""

    headers: Mapping[str, str | None]
    trailer: bytes


def will_retry(message: Message, rejection: Rejection) -> bool:
    """Whether a NACK leaves the message in its queue."""
    queue, requeue = message.queue, rejection.requeue
    if rejection.plain:
        return requeue
    return queue.holds_dead_letters or (requeue and message.nacks < len(queue.policy.retry_delays))


def _has_exchange(queue: Queue) -> bool:
    return DEAD_LETTER_EXCHANGE in queue.record.options


def _asks_for_dead_letters(queue: Queue) -> bool:
    chosen = queue.policy.dead_letter_queue != _USUAL_QUEUE and not queue.holds_dead_letters
    return chosen or _has_exchange(queue)


def reject(message: Message, rejection: Rejection) -> Message | None:
    """A NACK. Returns the copy that takes the message's place."""
    queue = message.queue
    delays = queue.policy.retry_delays
    requeue, reason, delay, plain = rejection
    if queue.gone:
        return None
    if message.trailer.endswith(trailer.SUPERSEDED) and will_retry(message, rejection):
        queue.remove(message, "replaced")
        return None
    if plain and (requeue or not _asks_for_dead_letters(queue)):
        if queue.retains:
            message.trailer = history.rejected(message, message.trailer, reason)
        if requeue:
            queue.give_back(message)
        else:
            queue.remove(message, "rejected")
        return None
    past = _with_failure(message, reason)
    if queue.retains:
        past = history.rejected(message, past, reason)
    failed = _Failed({FAILURE_REASON: reason}, past)
    if queue.holds_dead_letters and not plain:
        wanted = delays[-1:] if delay is None else [delay]
        return _retry(message, max([SHORTEST_DEAD_LETTER_DELAY, *wanted]), failed)
    if will_retry(message, rejection):
        return _retry(message, delays[message.nacks] if delay is None else delay, failed)
    retries = "1 retry" if len(delays) == 1 else f"{len(delays)} retries"
    cause = f"after {retries} (retry_delays)" if requeue else "with requeue:false"
    return _dead_letter(message, "rejected", f"rejected by a NACK {cause}", failed)


def _with_failure(held: Message, reason: str | None) -> bytes:
    assert held.holder is not None
    now = int(held.queue.context.timeline.wall())
    return trailer.with_failure(held.trailer, trailer.Failure(now, held.holder.name, reason))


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
    if alone and not queue.gone:
        message.trailer = _with_failure(message, CONNECTION_LOST)
    if not alone or message.crashes < queue.policy.max_crashes or not _crashes_count(queue):
        return False
    if not queue.context.journal.can_move(message.row_size):
        return False
    cause = f"its consumer's connection was lost {message.crashes} times (max_crashes)"
    failed = _Failed({FAILURE_REASON: CONNECTION_LOST}, message.trailer)
    _dead_letter(message, "delivery_limit", cause, failed)
    return True


def expire(message: Message) -> bool:
    """False, with nothing done, if the store has no room for its dead letter now."""
    queue = message.queue
    by_sender = message.durability == PERSISTENT_BY_REQUEST and not queue.holds_dead_letters
    if not (by_sender or (DECLARED in queue.record.options and _asks_for_dead_letters(queue))):
        queue.remove(message, "expired")
    elif queue.context.journal.can_move(message.row_size):
        past = history.expired(message) if queue.retains else message.trailer
        _dead_letter(message, "expired", "expired", _Failed({}, past))
        queue.expired += 1
    else:
        return False
    return True


def overflow(message: Message) -> None:
    """It is the oldest in a queue that is over its limit."""
    queue = message.queue
    if _has_exchange(queue) and queue.context.journal.can_move(message.row_size):
        _dead_letter(message, "maxlen", "the queue was full", _Failed({}, message.trailer))
    else:
        queue.remove(message, "dropped")


def relocate(message: Message, copy: Message, reason: Reason, by: str = "") -> Message:
    if reason == "moved":
        history.moved(message, copy, reason, by)
    copy.destination.accept(copy)
    message.queue.remove(message, reason)
    if reason in ("delayed", "due"):
        message.queue.note_new_key(message, copy)
    return copy


def _retry(message: Message, delay: float, failed: _Failed) -> Message:
    queue = message.queue
    timeline = queue.context.timeline
    changes = {**message.redelivery_headers(), **failed.headers}
    copy = message.copy(queue, changes, ceil(timeline.steady() + delay * 1000))
    copy.nacks, copy.crashes = message.nacks + 1, message.crashes
    copy.trailer = trailer.with_delay(failed.trailer, ceil(delay * 1000))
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


def _dead_letter(message: Message, death: Death, cause: str, failed: _Failed) -> Message | None:
    queue = message.queue
    if not _has_exchange(queue):
        copy = _for_dead_letter_queue(message, cause, failed)
    elif (routed := queue.services.dead_letter_for(message, death)) is not None:
        copy = routed
    else:
        queue.remove(message, "dropped")
        return None
    copy.enqueued = int(queue.context.timeline.wall())
    copy.trailer = failed.trailer.removesuffix(trailer.SUPERSEDED)
    history.moved(message, copy, "dead-lettered", "", cause)
    return relocate(message, copy, "dead-lettered")


def _for_dead_letter_queue(message: Message, cause: str, failed: _Failed) -> Message:
    queue = message.queue
    target = _dead_letter_queue(queue)
    durable = queue.record.kind == "durable"
    return message.copy(
        target,
        {
            **FIRST_DELIVERY,
            **failed.headers,
            "destination": target.label,
            "expires": "0",
            "original-destination": message.headers["destination"] if durable else queue.address,
            "original-subscription": queue.address if durable else None,
            "originalExpiration": str(message.expires) if message.expires else None,
            "dlqDeliveryFailureCause": cause,
        },
    )


def _dead_letter_queue(source: Queue) -> Queue:
    name = source.policy.dead_letter_queue.replace("{queue}", _own_name(source))
    queue = source.services.queue_named(name)
    if not queue.record.dead_letters:
        queue.save(replace(queue.record, dead_letters=True))
    return queue


def _own_name(queue: Queue) -> str:
    """What stands for `{queue}`. It must name one queue, whatever a client has chosen."""
    if queue.record.kind == "durable":
        name = ".".join(filter(None, split_durable_address(queue.address)))
    else:
        name = queue.label.split("/", 2)[2]
    return name.translate(_NOT_IN_A_NAME).strip()
