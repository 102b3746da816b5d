"""The limits that a subscription asks for, and the reasons it gives for taking no more."""

import math
from enum import Enum
from typing import Literal, TypedDict

from stompbroker.config import AUTO, Policy
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.values import optional, whole_number


class Refusal(Enum):
    STARTING = "starting"  # the receipt for its SUBSCRIBE has yet to go out
    PAUSED = "paused"
    EXCLUSIVE = "exclusive"  # another consumer has the queue to itself
    ISOLATING = "isolating"  # its connection is to have a suspect message of this queue alone
    NOT_PULLING = "not-pulling"
    WINDOW = "window-full"
    BYTE_WINDOW = "byte-window-full"
    RATE = "rate-limited"
    SOCKET = "socket-backed-up"


class Flow(TypedDict, total=False):
    """Holds only the limits that were given, so one Flow can override another. None is no limit."""

    prefetch: int | Literal["auto"] | None
    window_size: int | None
    max_rate: float | None


def flow_from_policy(policy: Policy, default_prefetch: int) -> Flow:
    prefetch = default_prefetch if policy.prefetch is None else policy.prefetch
    return Flow(prefetch=prefetch, window_size=policy.window_size, max_rate=policy.max_rate)


def flow_from_headers(headers: dict[str, str]) -> Flow:
    flow = Flow()
    if text := optional(headers, "prefetch-count"):
        flow["prefetch"] = whole_number("prefetch-count", text, least=0) or None
    if text := optional(headers, "activemq.prefetchSize"):
        auto = text.lower() == AUTO
        flow["prefetch"] = "auto" if auto else whole_number("activemq.prefetchSize", text, least=0)
    if text := optional(headers, "consumer-window-size"):
        size = whole_number("consumer-window-size", text, least=-1)
        flow["window_size"] = None if size == -1 else size
    if text := optional(headers, "consumer-max-rate"):
        flow["max_rate"] = _rate(text)
    return flow


def _rate(text: str) -> float | None:
    try:
        rate = float(text)
    except ValueError:
        rate = math.nan
    if rate in (-1, math.inf):
        return None
    if not rate >= 1e-6:
        raise Refused(f"consumer-max-rate must be a number above 0, not {quoted(text)}")
    return rate


class AutoPrefetch:
    """Sizes the prefetch to the number of messages that the consumer finishes in `HORIZON` seconds.

    It keeps a count of ACKs that decays while the consumer is busy. Each ACK adds one, so a fast
    consumer's window doubles with each round trip, and one slow job shrinks it at once.
    """

    HORIZON = 0.1
    MOST = 1000

    def __init__(self) -> None:
        self._recent = 0.0
        self.prefetch = 1

    def observe(self, busy_for: float, acknowledged: int) -> None:
        self._recent += acknowledged - self._recent * -math.expm1(-busy_for / self.HORIZON)
        if acknowledged > 1 and busy_for > self.HORIZON:
            self._recent = acknowledged * self.HORIZON / busy_for
        self.prefetch = max(1, min(self.MOST, int(self._recent)))
