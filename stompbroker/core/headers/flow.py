"""The limits that a subscription asks for, and the reasons it gives for taking no more."""

import math
from enum import Enum
from typing import Literal, TypedDict

from stompbroker.config import AUTO, Policy
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.values import whole_number


class Refusal(Enum):
    STARTING = "starting"  # the receipt for its SUBSCRIBE has yet to go out
    PAUSED = "paused"
    EXCLUSIVE = "exclusive"  # another consumer is
    NOT_PULLING = "not-pulling"
    WINDOW = "window-full"
    BYTE_WINDOW = "byte-window-full"
    RATE = "rate-limited"
    SOCKET = "socket-backed-up"


class Flow(TypedDict, total=False):
    """Only the limits that were given, so that one Flow can override another. None is no cap."""

    prefetch: int | Literal["auto"] | None
    window_size: int | None
    max_rate: float | None


def flow_from_policy(policy: Policy, default_prefetch: int) -> Flow:
    prefetch = default_prefetch if policy.prefetch is None else policy.prefetch
    return Flow(prefetch=prefetch, window_size=policy.window_size, max_rate=policy.max_rate)


def flow_from_headers(headers: dict[str, str]) -> Flow:
    flow = Flow()
    if (text := headers.get("prefetch-count")) is not None:
        flow["prefetch"] = whole_number("prefetch-count", text, least=0) or None
    if (text := headers.get("activemq.prefetchSize")) is not None:
        auto = text.strip().lower() == AUTO
        flow["prefetch"] = "auto" if auto else whole_number("activemq.prefetchSize", text, least=0)
    if (text := headers.get("consumer-window-size")) is not None:
        size = whole_number("consumer-window-size", text, least=-1)
        flow["window_size"] = None if size == -1 else size
    if (text := headers.get("consumer-max-rate")) is not None:
        flow["max_rate"] = _rate(text)
    return flow


def _rate(text: str) -> float | None:
    try:
        rate = float(text)
    except ValueError:
        rate = math.nan
    if rate == -1:
        return None
    if not 1e-6 <= rate < math.inf:
        raise Refused(f"consumer-max-rate must be a number above 0, not {quoted(text)}")
    return rate


class AutoPrefetch:
    """Counts the ACKs of the last 100 ms that the consumer was busy: that much work to hold.

    The count grows by one per ACK, so the window doubles each round trip, and one slow job
    shrinks it at once.
    """

    HORIZON = 0.1
    MOST = 1000

    def __init__(self) -> None:
        self._recent = 0.0

    def observe(self, busy_for: float, acknowledged: int) -> int:
        """Returns the prefetch to use from now on."""
        self._recent += acknowledged - self._recent * -math.expm1(-busy_for / self.HORIZON)
        if acknowledged > 1 and busy_for > self.HORIZON:
            self._recent = acknowledged * self.HORIZON / busy_for
        return max(1, min(self.MOST, int(self._recent)))
