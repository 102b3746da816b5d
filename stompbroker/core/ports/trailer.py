"""What is stored behind a message's header lines, and never sent. It is part of the store's format.

Most messages have no trailer. It holds no line break, so it begins after the last one. First come
the message's failures, each a JSON array, with tabs between them. One that led to a retry ends
with the delay. Then comes the mark of its unique key, which the store finds by an index.
"""

import json
from base64 import b64encode
from hashlib import blake2b
from typing import NamedTuple

MARK_END = b"#"
MARK_LENGTH = 21
# The mark of a message that was replaced or cancelled while in flight. It must not come back.
SUPERSEDED = b"-" * (MARK_LENGTH - 1) + MARK_END
FAILURES_KEPT = 10


class Failure(NamedTuple):
    at: int  # epoch milliseconds
    consumer: str
    reason: str | None


def mark_for(unique_key: str) -> bytes:
    return b64encode(blake2b(unique_key.encode(), digest_size=15).digest()) + MARK_END


def mark_of(trailer: bytes) -> bytes:
    """Empty if the message has no unique key."""
    return trailer[-MARK_LENGTH:] if trailer.endswith(MARK_END) else b""


def with_mark(trailer: bytes, mark: bytes) -> bytes:
    return trailer.removesuffix(mark_of(trailer)) + mark


def failures_in(trailer: bytes) -> list[Failure]:
    """Oldest first."""
    return [Failure(*json.loads(record)[:3]) for record in _records(trailer)]


def with_failure(trailer: bytes, failure: Failure) -> bytes:
    record = json.dumps(failure, ensure_ascii=False, separators=(",", ":")).encode()
    return b"\t".join([*_records(trailer), record][-FAILURES_KEPT:]) + mark_of(trailer)


def with_delay(trailer: bytes, delay: int) -> bytes:
    """Note that the last failure is retried after this many milliseconds."""
    return with_mark(trailer, b"").removesuffix(b"]") + b",%d]" % delay + mark_of(trailer)


def last_retry_at(trailer: bytes) -> int | None:
    """When the delay of its latest retry ended, in epoch milliseconds."""
    for record in reversed(_records(trailer)):
        at, _, _, *delay = json.loads(record)
        if delay:
            return int(at + delay[0])
    return None


def _records(trailer: bytes) -> list[bytes]:
    records = with_mark(trailer, b"")
    return records.split(b"\t") if records else []
