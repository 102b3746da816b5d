"""A subscription's two clocks: how soon it may be given more, and how long it may take to ACK."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING

from stompbroker.core.engine.context import Context
from stompbroker.core.ports.clock import Timer

if TYPE_CHECKING:
    from stompbroker.core.delivery.destination import Destination
    from stompbroker.core.delivery.subscription import Subscription

# A timer that fires this late still keeps the rate's rhythm; a longer gap starts it afresh.
RATE_SLACK = 0.005
# Seconds for which the broker may leave a connection's frames unread without extending its time.
NEGLIGIBLE_DELAY = 0.01


class Alarm:
    """One timer, which rings at the earliest of the moments that it is set for."""

    def __init__(self, context: Context, ring: Callable[[], None]) -> None:
        self._context = context
        self._ring = ring
        self._timer: Timer | None = None
        self.at = inf

    def set(self, at: float) -> None:
        if at < self.at:
            self.cancel()
            self.at = at
            delay = max(0, at - self._context.clock.monotonic())
            self._timer = self._context.agenda.later(delay, self._time_up)

    def cancel(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self.at = None, inf

    def _time_up(self) -> None:
        self._timer, self.at = None, inf
        self._ring()


class Pacer:
    """Spaces deliveries. The key None is for the whole subscription, any other for one queue."""

    def __init__(self, context: Context, wake: Callable[[], None]) -> None:
        self._clock = context.clock
        self._next_allowed: dict[Destination | None, float] = {}
        self.alarm = Alarm(context, wake)

    def too_soon(self, key: Destination | None) -> bool:
        return self._clock.monotonic() < self._next_allowed.get(key, -inf)

    def count(self, key: Destination | None, rate: float, now: float) -> None:
        allowed = self._next_allowed.get(key, -inf)
        self._next_allowed[key] = (allowed if now - allowed < RATE_SLACK else now) + 1 / rate

    def wait(self, key: Destination | None) -> None:
        """Wake the subscription when neither its own rate nor this queue's holds it back."""
        self.alarm.set(max(self._next_allowed.get(each, -inf) for each in (None, key)))

    def follow_rates(self, own_rate: float | None) -> None:
        """After a change of rate, no wait is longer than one of the new intervals."""
        now = self._clock.monotonic()
        for key, allowed in self._next_allowed.items():
            rate = own_rate if key is None else key.policy.max_rate
            self._next_allowed[key] = min(allowed, now + 1 / rate) if rate else -inf

    def forget(self, queue: Destination) -> None:
        self._next_allowed.pop(queue, None)


class AckTimeout:
    """Each message has the timeout of its own destination, and any answer starts them afresh."""

    def __init__(self, subscription: Subscription) -> None:
        self._subscription = subscription
        self.alarm = Alarm(subscription.context, self._check)
        self._unheard = 0.0

    def watch(self, timeout: float, now: float) -> None:
        if self.alarm.at == inf:
            self._unheard = self._subscription.connection.time_unheard()
        self.alarm.set(now + timeout)

    def _check(self) -> None:
        subscription = self._subscription
        peer, now = subscription.connection, subscription.context.clock.monotonic()
        deadlines = (
            (max(delivered_at, subscription.last_ack_at) + timeout, timeout)
            for message, delivered_at, _ in subscription.window
            if (timeout := message.destination.policy.ack_timeout)
        )
        if (first := min(deadlines, default=None)) is None:
            return
        deadline, timeout = first
        # The ACK may be among frames that the broker has not read, which is not the client's fault.
        before, self._unheard = self._unheard, peer.time_unheard()
        if (excused := self._unheard - before) > NEGLIGIBLE_DELAY:
            deadline = max(deadline, now + min(excused, timeout))
        if deadline > now:
            self.alarm.set(deadline)
        else:
            peer.fail(f"no ACK within ack_timeout ({timeout:g} s)", lost=True)
