"""One form for a message that was found, whether it is live or archived."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from stompbroker.core.delivery.message import Message
from stompbroker.core.ports import keys, trailer
from stompbroker.core.ports.archive import Archived
from stompbroker.operations import names
from stompbroker.operations.archive.criteria import Criteria
from stompbroker.operations.archive.snapshots import Copy
from stompbroker.operations.inspect.messages import state_of
from stompbroker.operations.thread_call import Work
from stompbroker.wire import decode_headers


class Hit(NamedTuple):
    copy: Copy
    arrival: int  # the sequence number with which it came to its place
    key: int  # or its position in the archive
    trailer: bytes


def live_hit(criteria: Criteria, message: Message) -> Work[Hit | None]:
    state, body = state_of(message), message.body
    if state not in criteria.live_states:
        return None
    if not criteria.since <= message.enqueued <= criteria.until:
        return None
    # `message.headers` would keep the dictionary for as long as the message waits.
    if not criteria.selects(headers := decode_headers(message.block)):
        return None
    if (place := (yield from criteria.find_text(headers, body))) is None:
        return None
    copy = Copy(
        id=message.id,
        key=names.key_text(message.key),
        queue=names.name_of(message.queue),
        destination=message.queue.address,
        state=state,
        archived=False,
        headers=MappingProxyType(headers),
        size=message.size,
        preview=criteria.preview(body, place),
        enqueued_at=message.enqueued / 1000,
        settled_at=None,
    )
    return Hit(copy, message.key & keys.SEQUENCE_MASK, message.key, message.trailer)


def archived_hit(criteria: Criteria, row: Archived) -> Work[Hit | None]:
    block, events = trailer.split(row.headers)
    if not criteria.selects(headers := decode_headers(block)):
        return None
    if (place := (yield from criteria.find_text(headers, row.body))) is None:
        return None
    copy = archived_copy(row, headers, criteria.preview(row.body, place))
    return Hit(copy, row.arrival, row.position, events)


def archived_copy(row: Archived, headers: Mapping[str, str], preview: bytes | None) -> Copy:
    return Copy(
        id=headers["message-id"],
        key=names.key_text(row.position),
        queue=names.queue_name_at(row.destination),
        destination=row.destination,
        state=row.state,
        archived=True,
        headers=MappingProxyType(headers),
        size=row.size,
        preview=preview,
        enqueued_at=row.enqueued / 1000,
        settled_at=row.settled / 1000,
    )
