"""The headers that make a message a job, from the arguments that stand for them."""

import math
from typing import Literal, get_args

from stompbroker.client.errors import BrokerError
from stompbroker.client.link import Link

DEDUP_ID = "stompbroker.dedup-id"
_UNIQUE_KEY = "stompbroker.unique-key"
_UNIQUE_MODE = "stompbroker.unique-mode"
# In bytes. The broker refuses a longer id or key, and cuts a longer reason.
_LONGEST_KEY = 512
_LONGEST_REASON = 1024
# The broker takes these for a value that was left out.
_NO_VALUE = frozenset({"", "none", "null", "undefined", "nil"})

UniqueMode = Literal["replace", "keep", "cancel"]


def is_no_value(text: str) -> bool:
    return text.strip().lower() in _NO_VALUE


def keeps_older(headers: dict[str, str]) -> bool:
    return headers.get(_UNIQUE_MODE, "").strip().lower() == "keep"


def send_headers(
    dedup_id: str | None, unique_key: str | None, unique_mode: UniqueMode
) -> dict[str, str]:
    if unique_mode not in get_args(UniqueMode):
        raise ValueError(f"unique_mode must be replace, keep or cancel, not {unique_mode!r}")
    headers = {}
    if dedup_id is not None:
        headers[DEDUP_ID] = _checked_key("dedup_id", dedup_id)
    if unique_key is not None:
        headers[_UNIQUE_KEY] = _checked_key("unique_key", unique_key)
        headers[_UNIQUE_MODE] = unique_mode
    elif unique_mode != "replace":
        raise ValueError(f"unique_mode {unique_mode!r} needs a unique_key")
    return headers


def _checked_key(name: str, value: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {value!r}")
    if is_no_value(value):
        raise ValueError(f"{name} cannot be {value!r}, which the broker reads as no value")
    if len(value.encode()) > _LONGEST_KEY:
        raise ValueError(f"{name} is longer than {_LONGEST_KEY} bytes")
    return value


def check_supported(link: Link, headers: dict[str, str]) -> None:
    """Another broker would confirm the send and ignore its headers, and so queue a cancel."""
    if headers and not link.has_jobs:
        raise BrokerError("this broker has no dedup ids or unique keys")


def nack_headers(requeue: bool, reason: str | None, delay: float | None) -> dict[str, str]:
    headers = {} if requeue else {"requeue": "false"}
    if not isinstance(reason, str | None):
        raise TypeError(f"reason must be a str, not {type(reason).__name__}")
    if reason:
        # A reason is often an exception's text, and nothing in that may make the NACK fail.
        data = reason[:_LONGEST_REASON].replace("\0", "\\0").encode(errors="backslashreplace")
        headers["stompbroker.reason"] = data[:_LONGEST_REASON].decode(errors="ignore")
    if delay is not None:
        if not requeue:
            raise ValueError("delay cannot go with requeue=False, which rules out a retry")
        if not math.isfinite(delay):
            raise ValueError(f"delay must be a number of seconds, not {delay!r}")
        # A delay that was computed as "due minus now" is negative once the time has passed.
        headers["stompbroker.delay"] = str(max(0, math.ceil(delay * 1000)))
    return headers
