"""What clients have asked of a queue. It is kept in the `options` of the queue's record.

These names and their values are part of the store's format.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Final

from stompbroker.config import Policy

Declaration = Mapping[str, str]

# The queue is not forgotten when idle. With FIXED, no later client may change its policy.
DECLARED: Final = "declared"
FIXED: Final = "fixed"
OPEN: Final = "open"

BINDINGS: Final = "bindings"  # the topics that feed it
SHARES: Final = "shares"  # the name of a queue, whose senders this one takes its turn at

TTL: Final = "ttl"  # milliseconds
DELETE_AFTER: Final = "delete_after"  # milliseconds
MAX_LENGTH: Final = "max_length"
MAX_BYTES: Final = "max_bytes"
OVERFLOW: Final = "overflow"
MAX_PRIORITY: Final = "max_priority"
# Where dead letters are published. The empty exchange has the queues, and no key keeps their own.
DEAD_LETTER_EXCHANGE: Final = "dead_letter_exchange"
DEAD_LETTER_KEY: Final = "dead_letter_key"

# It is deleted when its last consumer leaves. With TRANSIENT, at a start as well.
AUTO_DELETE: Final = "auto_delete"
TRANSIENT: Final = "transient"
DURABLE: Final = "durable"
EXCLUSIVE: Final = "exclusive"  # to the connection that consumes it


def applied(policy: Policy, options: Declaration) -> Policy:
    """Of a limit in both, the lower holds, so no client lifts what the settings impose."""
    changes: dict[str, Any] = {}
    for name in (TTL, DELETE_AFTER):
        if name in options:
            changes[name] = int(options[name]) / 1000
    for name in (MAX_LENGTH, MAX_BYTES):
        if name in options:
            changes[name] = int(options[name])
    for name in changes:
        if (imposed := getattr(policy, name)) is not None:
            changes[name] = min(changes[name], imposed)
    if OVERFLOW in options or MAX_LENGTH in options or MAX_BYTES in options:
        changes["overflow"] = options.get(OVERFLOW, "drop-oldest")
    if MAX_PRIORITY in options:
        changes["prioritized"] = True
    return replace(policy, **changes) if changes else policy
