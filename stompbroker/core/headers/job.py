"""The headers that make a message a job: its dedup id and unique key, and why it failed."""

from typing import Final, Literal, NamedTuple, cast, get_args

from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.schedule import FAR_FUTURE
from stompbroker.core.headers.values import flag, milliseconds, optional, without_null

DEDUP_ID: Final = "stompbroker.dedup-id"
UNIQUE_KEY = "stompbroker.unique-key"
UNIQUE_MODE = "stompbroker.unique-mode"
REASON = "stompbroker.reason"
DELAY = "stompbroker.delay"
FAILURE_REASON = "stompbroker.failure-reason"

# In bytes. A longer id or key is refused, and a longer reason is cut.
LONGEST_KEY = 512
LONGEST_REASON = 1024

UniqueMode = Literal["replace", "keep", "cancel"]


class Rejection(NamedTuple):
    """What a NACK says."""

    requeue: bool = True
    reason: str | None = None
    delay: float | None = None  # seconds, in place of the next of `retry_delays`
    # It returns to its place at once, or else is dropped unless its queue asks for dead letters.
    plain: bool = False


def read_rejection(headers: dict[str, str]) -> Rejection:
    reason = headers.get(REASON, "").encode()[:LONGEST_REASON].decode(errors="ignore")
    delay = optional(headers, DELAY)
    return Rejection(
        flag("requeue", optional(headers, "requeue", "true")),
        reason or None,
        # A delay that was computed as "due minus now" is negative once the time has passed.
        max(0, milliseconds(DELAY, delay, most=FAR_FUTURE)) / 1000 if delay else None,
    )


def read_key(headers: dict[str, str], name: str) -> str | None:
    """A dedup id or a unique key.

    A language's null counts as no value, or all messages that lack one would count as the same.
    """
    if not without_null(value := headers.get(name, "")):
        return None
    if 4 * len(value) > LONGEST_KEY and len(value.encode()) > LONGEST_KEY:
        raise Refused(f"{name} is longer than {LONGEST_KEY} bytes")
    return value


def read_unique_mode(headers: dict[str, str]) -> UniqueMode:
    mode = optional(headers, UNIQUE_MODE).lower()
    if mode and mode not in get_args(UniqueMode):
        given = quoted(headers[UNIQUE_MODE])
        raise Refused(f"{UNIQUE_MODE} must be replace, keep or cancel, not {given}")
    if mode == "cancel" and read_key(headers, UNIQUE_KEY) is None:
        raise Refused(f"{UNIQUE_MODE}:cancel needs a {UNIQUE_KEY}")
    return cast(UniqueMode, mode or "replace")
