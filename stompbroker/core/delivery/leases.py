"""Takes back a message that a consumer has held for too long, and leaves its connection open.

The delivery keeps its place in the window until it is answered, so a hung worker gets no more.
Its message then has no holder, and that is how the late answer is known to mean nothing.
"""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

from stompbroker.core.delivery.pacing import NEGLIGIBLE_DELAY, Alarm
from stompbroker.core.delivery.queue import retries
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.headers.job import Rejection

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.queue_subscription import QueueSubscription
    from stompbroker.core.delivery.window import Delivery

EXPIRED = Rejection(reason="lease expired")
# Seconds until another try, if the store has no room for the retry.
NO_ROOM_PAUSE = 1.0


class Leases:
    """Those of one subscription. One timer serves them all."""

    def __init__(self, subscription: QueueSubscription) -> None:
        self._subscription = subscription
        self._context = subscription.context
        self.alarm = Alarm(self._context, lambda: self._context.agenda.spawn(self._check()))
        self._extended: dict[int, float] = {}  # when, by the delivery's number
        self._unheard = 0.0
        self.expired = 0

    def ends_at(self, delivery: Delivery) -> float:
        """Never, if its lease has expired already or it has none."""
        message, delivered_at, number = delivery
        length = self._subscription.lease_for(message.destination)
        if length is None or message.holder is not self._subscription or message.queue.gone:
            return inf
        return self._extended.get(number, delivered_at) + length

    def watch(self, until: float) -> None:
        if self.alarm.at == inf:
            self._unheard = self._subscription.connection.time_unheard()
        self.alarm.set(until)

    def extend(self, delivery: Delivery) -> bool:
        """False if it is too late."""
        if self.ends_at(delivery) == inf:
            return False
        self._extended[delivery[2]] = self._context.clock.monotonic()
        return True

    def _check(self) -> Steps:
        subscription, clock = self._subscription, self._context.clock
        window, peer = subscription.window, subscription.connection
        deliveries = list(window)
        self._extended = {n: self._extended[n] for _, _, n in deliveries if n in self._extended}
        # The answer may be among frames that the broker has yet to read.
        before, self._unheard = self._unheard, peer.time_unheard()
        if (excused := self._unheard - before) > NEGLIGIBLE_DELAY and deliveries:
            length = subscription.lease_for(deliveries[0][0].destination) or excused
            self.alarm.set(clock.monotonic() + min(excused, length))
            return
        tokens = {each[2]: token for token, each in (window.held | window.uncommitted).items()}
        for delivery in deliveries:
            token, ends_at = tokens[delivery[2]], self.ends_at(delivery)
            # An answer that is being carried out has taken it from the window.
            if peer.closed or delivery not in (
                window.held.get(token),
                window.uncommitted.get(token),
            ):
                continue
            if ends_at > clock.monotonic():
                self.alarm.set(ends_at)
            elif not self._expire(delivery[0]):
                self.alarm.set(clock.monotonic() + NO_ROOM_PAUSE)
            yield None

    def _expire(self, message: Message) -> bool:
        subscription, queue = self._subscription, message.queue
        if not self._context.journal.can_move(message.row_size):
            return False
        retries.reject(message, EXPIRED)
        message.set_body(None)
        self.expired += 1
        queue.leases_expired += 1
        if message.group is not None:
            queue.groups.let_go(message)  # a NACK in an open transaction holds its group back
            queue.groups.take_from(subscription, message.group)
        return True
