"""What is stored behind a message's header lines, and never sent. It is part of the store's format.

Most messages have no trailer. It holds no line break, so it begins after the last one. First come
the message's failures, each a JSON array, with tabs between them. Then comes the mark of its
unique key, which the store finds by an index.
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
    return [Failure(*json.loads(record)) for record in _records(trailer)]


def with_failure(trailer: bytes, failure: Failure) -> bytes:
    record = json.dumps(failure, ensure_ascii=False, separators=(",", ":")).encode()
    return b"\t".join([*_records(trailer), record][-FAILURES_KEPT:]) + mark_of(trailer)


def _records(trailer: bytes) -> list[bytes]:
    records = with_mark(trailer, b"")
    return records.split(b"\t") if records else []
