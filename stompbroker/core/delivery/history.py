"""Notes in a message's trailer what happens to it, and hands it to the archive at the end.

Only destinations with `retain` come here. An event is written with the next change to the
message's row, so none costs a write of its own.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from stompbroker.core.ports import keys, trailer
from stompbroker.core.ports.archive import STATES, Settled
from stompbroker.core.ports.store import PERSISTENT, UNCOUNTED
from stompbroker.core.ports.trailer import Event

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.peer import Peer
    from stompbroker.core.delivery.queue.queue import Reason
    from stompbroker.core.delivery.subscription import Subscription

_ACKNOWLEDGED, _PUBLISHED = STATES.index("acknowledged"), STATES.index("published")
# For each other reason that ends a message: its state, and the detail of its last event.
_ENDINGS = {
    "expired": ("expired", ""),
    "purged": ("purged", ""),
    "dropped": ("dropped", "the queue was full (overflow = drop-oldest)"),
    "rejected": ("dropped", "rejected by a NACK with requeue:false"),
    "replaced": ("dropped", "replaced or cancelled by its unique key"),
}
_RETURNS = {
    "orderly": "its consumer left without answering",
    "lost": "connection lost",
    "full": "its consumer was closed because a queue or the store was full",
    "withdrawn": "its transaction could not be committed",
}


def sent(message: Message, sender: Peer) -> None:
    """One that has a past already, such as a replayed one, was not sent just now."""
    record = b'["sent",%d,%b]' % (message.enqueued, sender.signature)
    if not message.trailer:
        message.trailer = record
    elif not trailer.has_events(message.trailer):
        message.trailer = trailer.with_record(message.trailer, record)


def delivered(message: Message, consumer: Subscription) -> None:
    now, count = int(consumer.context.clock.wall() * 1000), message.delivery_count
    again = b',"delivery %d"' % count if count > 1 else b""
    record = b'["delivered",%d,%b%b]' % (now, consumer.signature, again)
    message.trailer = trailer.with_record(message.trailer, record)


def returned(message: Message, why: str) -> None:
    message.trailer = trailer.with_event(
        message.trailer, _by_holder(message, "returned", _RETURNS[why])
    )


def rejected(message: Message, past: bytes, reason: str | None) -> bytes:
    """The trailer for the copy that takes its place. The message itself may yet be restored."""
    if not trailer.arrival_in(past):
        past = trailer.with_arrival(past, message.key & keys.SEQUENCE_MASK)
    return trailer.with_event(past, _by_holder(message, "rejected", reason or ""))


def expired(message: Message) -> bytes:
    """Likewise, for its dead letter."""
    return trailer.with_event(message.trailer, Event(_now(message), "expired"))


def moved(message: Message, copy: Message, how: str, by: str, cause: str = "") -> None:
    """It has left for another queue, as `copy`."""
    source, target = message.destination, copy.destination
    if source.retains or target.retains or trailer.has_events(copy.trailer):
        detail = f"to {target.address}: {cause}" if cause else f"to {target.address}"
        event = Event(_now(message), how, source.address, by, "", detail)
        copy.trailer = trailer.with_event(trailer.with_arrival(copy.trailer, 0), event)


def settled(message: Message, reason: Reason, by: str) -> None:
    """Call it while the message still has its holder, in the step that deletes its row."""
    now, holder = int(message.destination.context.clock.wall() * 1000), message.holder
    if reason == "acknowledged" and holder is not None:
        state, record = _ACKNOWLEDGED, b'["acknowledged",%d,%b]' % (now, holder.signature)
    elif reason in _ENDINGS:
        name, detail = _ENDINGS[reason]
        state, record = STATES.index(name), trailer.record_of(Event(now, name, "", by, "", detail))
    else:
        return
    _keep(message, state, now, trailer.with_record(message.trailer, record))


def published(message: Message) -> None:
    """A topic's message has a row only within its commit, on its way to the archive."""
    journal = message.destination.context.journal
    row = message.to_row(UNCOUNTED)._replace(durability=PERSISTENT, expires=0)
    journal.insert_passing(row, message.body_source)
    message.stored, message.ticket = True, journal.ticket
    message.destination.ticket = journal.ticket
    _keep(message, _PUBLISHED, _now(message), message.trailer)


def _keep(message: Message, state: int, now: int, past: bytes) -> None:
    destination = message.destination
    context, address = destination.context, destination.address
    arrival = message.key & keys.SEQUENCE_MASK
    # Events alone begin and end with a bracket.
    if past and (past[0] != 91 or past[-1] != 93):
        arrival, past = trailer.arrival_in(past) or arrival, trailer.with_mark(past, b"")
    changes = context.journal.change_archive()
    fields = address, state, now, arrival, message.size, message.block + past
    changes.settled[message.key] = tuple.__new__(Settled, fields)
    changes.kept_for[address] = destination.retains
    changes.clock_skew = context.timeline.skew


def _by_holder(message: Message, name: str, detail: str) -> Event:
    holder = message.holder
    by, consumer = (holder.connection.known_as, holder.name) if holder else ("", "")
    return Event(_now(message), name, "", by, consumer, detail)


def _now(message: Message) -> int:
    return int(message.destination.context.clock.wall() * 1000)
