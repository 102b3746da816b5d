"""What is stored behind a message's header lines, and never sent. It is part of the store's format.

Most messages have no trailer. It holds no line break, so it begins after the last one. First come
its records, with tabs between them. Then comes the mark of its unique key, which the store finds
by an index.

| Record | Form |
|---|---|
| A failure | `[AT,"CONSUMER","REASON"]`, and then the delay if it led to a retry |
| An event | `["EVENT",AT,"BY","CONNECTION","DETAIL","QUEUE"]`, of which the end may be missing |
| Its arrival, if a retry has given it a new key since | `@SEQUENCE` |
"""

import json
from base64 import b64encode
from hashlib import blake2b
from json.encoder import encode_basestring as _quoted
from typing import NamedTuple

MARK_END = b"#"
MARK_LENGTH = 21
# The mark of a message that was replaced or cancelled while in flight. It must not come back.
SUPERSEDED = b"-" * (MARK_LENGTH - 1) + MARK_END
FAILURES_KEPT = 10
EVENTS_KEPT = 100
# These name the queue that the message left. All others happened where it then was.
MOVES = ("moved", "dead-lettered")

_EVENT = b'["'
_ARRIVAL = b"@"
_MOVE_STARTS = tuple(b'["%b"' % name.encode() for name in MOVES)
# No shorter trailer can have too many events.
_SHORT = 20 * EVENTS_KEPT


class Failure(NamedTuple):
    at: int  # epoch milliseconds
    consumer: str
    reason: str | None


class Event(NamedTuple):
    """A step in a message's timeline. What is not known is empty."""

    at: int  # epoch milliseconds
    event: str
    queue: str = ""  # an address
    by: str = ""  # a user, or else a client-id or a remote address
    connection: str = ""  # the id of a connection or of a consumer
    detail: str = ""


def split(headers: bytes) -> tuple[bytes, bytes]:
    """A row's header lines, and its trailer."""
    end = headers.rindex(10) + 1
    return headers[:end], headers[end:]


# Marks


def mark_for(unique_key: str) -> bytes:
    return b64encode(blake2b(unique_key.encode(), digest_size=15).digest()) + MARK_END


def mark_of(trailer: bytes) -> bytes:
    """Empty if the message has no unique key."""
    return trailer[-MARK_LENGTH:] if trailer.endswith(MARK_END) else b""


def with_mark(trailer: bytes, mark: bytes) -> bytes:
    return trailer.removesuffix(mark_of(trailer)) + mark


# Failures


def failures_in(trailer: bytes) -> list[Failure]:
    """Oldest first."""
    return [Failure(*json.loads(record)[:3]) for record in filter(_is_failure, _records(trailer))]


def with_failure(trailer: bytes, failure: Failure) -> bytes:
    records = [*_records(trailer), encode(failure)]
    for old in list(filter(_is_failure, records))[:-FAILURES_KEPT]:
        records.remove(old)
    return b"\t".join(records) + mark_of(trailer)


def with_delay(trailer: bytes, delay: int) -> bytes:
    """Note that the last failure is retried after this many milliseconds."""
    records = _records(trailer)
    last = max(place for place, record in enumerate(records) if _is_failure(record))
    records[last] = records[last].removesuffix(b"]") + b",%d]" % delay
    return b"\t".join(records) + mark_of(trailer)


def last_retry_at(trailer: bytes) -> int | None:
    """When the delay of its latest retry ended, in epoch milliseconds."""
    for record in filter(_is_failure, reversed(_records(trailer))):
        at, _, _, *delay = json.loads(record)
        if delay:
            return int(at + delay[0])
    return None


def _is_failure(record: bytes) -> bool:
    return not record.startswith((_EVENT, _ARRIVAL))


# Events


def has_events(trailer: bytes) -> bool:
    return trailer.startswith(_EVENT) or b"\t" + _EVENT in trailer


def events_in(trailer: bytes, address: str) -> list[Event]:
    """Oldest first, for a message that is now at this address."""
    events = []
    for record in reversed(_records(trailer)):
        if record.startswith(_EVENT):
            name, at, by, connection, detail, left = (json.loads(record) + [""] * 4)[:6]
            address = left or address
            events.append(Event(at, name, address, by, connection, detail))
    return events[::-1]


def record_of(event: Event) -> bytes:
    left = event.queue if event.event in MOVES else ""
    texts = [event.by, event.connection, event.detail, left]
    while texts and not texts[-1]:
        texts.pop()
    # `json.dumps` would take five times as long, which a purge or a replay would feel.
    fields = ",".join([_quoted(event.event), str(event.at), *map(_quoted, texts)])
    return f"[{fields}]".encode(errors="replace")


def with_event(trailer: bytes, event: Event) -> bytes:
    return with_record(trailer, record_of(event))


def with_record(trailer: bytes, record: bytes) -> bytes:
    """Past EVENTS_KEPT the oldest goes, except for the first and, if possible, the moves."""
    if not trailer:
        return record
    if len(trailer) < _SHORT and not trailer.endswith(MARK_END):
        return b"%b\t%b" % (trailer, record)
    records = [*_records(trailer), record]
    events = [place for place, each in enumerate(records) if each.startswith(_EVENT)]
    if len(events) > EVENTS_KEPT:
        early = events[1 : EVENTS_KEPT // 2]
        del records[next((n for n in early if not records[n].startswith(_MOVE_STARTS)), early[0])]
    return b"\t".join(records) + mark_of(trailer)


# Arrival


def arrival_in(trailer: bytes) -> int:
    """0 if it has none."""
    return int(_records(trailer)[0][1:]) if trailer.startswith(_ARRIVAL) else 0


def with_arrival(trailer: bytes, sequence: int) -> bytes:
    """0 takes it out."""
    records = [record for record in _records(trailer) if not record.startswith(_ARRIVAL)]
    first = [b"%b%d" % (_ARRIVAL, sequence)] if sequence else []
    return b"\t".join(first + records) + mark_of(trailer)


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _records(trailer: bytes) -> list[bytes]:
    records = with_mark(trailer, b"")
    return records.split(b"\t") if records else []
