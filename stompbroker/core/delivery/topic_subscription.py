"""A plain subscription to topics. What it cannot take at once waits in memory, up to a limit."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from stompbroker.config import Policy
from stompbroker.core.delivery.subscription import Delivery, Subscription
from stompbroker.core.headers.flow import Refusal
from stompbroker.core.headers.subscribe import Options

if TYPE_CHECKING:
    from stompbroker.core.connection.connection import Connection
    from stompbroker.core.delivery.destination import Destination
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.topic import Topic

TOPIC_PREFETCH = 32767


class TopicSubscription(Subscription):
    def __init__(self, client: Connection, options: Options, policy: Policy) -> None:
        super().__init__(client, options, policy, TOPIC_PREFETCH)
        self.backlog: deque[Message] = deque()
        self.lag = 0  # bytes in the backlog
        self.dropped = 0
        self.last_dropped_at: float | None = None
        self._first_key = next(self.broker.sequence)  # earlier sends may still await a commit
        self._filtered = self.selector is not None or self.not_from is not None

    def join(self, destination: Destination) -> None:
        cast("Topic", destination).subscribers.add(self, self.selector)

    def leave(self, destination: Destination) -> None:
        cast("Topic", destination).subscribers.remove(self)

    def offer(self, message: Message, now: float) -> None:
        if message.key < self._first_key or (self._filtered and not self.selects(message)):
            return
        if not self.backlog and self.refusal(message.size) is None:
            self.deliver(message, now)
            return
        self.backlog.append(message)
        self.lag += len(message.block) + message.size
        self.broker.memory.add_laggard(self, message)
        self.broker.stirred[self] = None

    def _hold(self, delivery: Delivery) -> str:
        # A topic's message is never redelivered, so its body need not wait for the ACK.
        message, at, turn = delivery
        return super()._hold((message.without_body(), at, turn))

    def wake(self) -> None:
        if self.backlog:
            self.broker.stirred[self] = None

    def upcoming(self) -> Iterator[Refusal | None]:
        if self.backlog:
            yield self.refusal(self.backlog[0].size)

    def serve(self) -> None:
        now = self.broker.clock.wall()
        while self.backlog:
            if (refusal := self.refusal(self.backlog[0].size)) is not None:
                self.wait_out(refusal)
                self.limit_lag(self.policy.max_lag, "max_lag")
                return
            message = self._next()
            if message.expired(now):
                message.destination.expired += 1
            else:
                self.deliver(message, now)

    def limit_lag(self, most: int, setting: str) -> None:
        """The newest message always stays, so that one larger than the limit still passes."""
        while self.lag > most and len(self.backlog) > 1:
            if self.policy.slow_subscriber == "disconnect":
                self.connection.outlet.fail(
                    f"this subscriber fell further behind than {setting} allows"
                )
                return
            cast("Topic", self._next().destination).dropped += 1
            self.dropped += 1
            self.last_dropped_at = self.broker.clock.wall()

    def _next(self) -> Message:
        message = self.backlog.popleft()
        self.lag -= len(message.block) + message.size
        self.broker.memory.remove_laggard(self, message)
        return message

    def close(self) -> None:
        while self.backlog:
            self._next()
        super().close()
