"""A plain subscription to topics. What it cannot take at once waits in memory, up to a limit."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.engine.context import Context
from stompbroker.core.headers.flow import Refusal
from stompbroker.core.headers.subscribe import Options

if TYPE_CHECKING:
    from stompbroker.core.delivery.destination import Destination
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.peer import Peer
    from stompbroker.core.delivery.topic import Topic

TOPIC_PREFETCH = 32767
# Bytes for a message's place in one backlog. The message itself counts once, however many have it.
PLACE_IN_BACKLOG = 8


class TopicSubscription(Subscription):
    __slots__ = ("_first_key", "backlog", "filtered")

    def __init__(self, context: Context, peer: Peer, number: str, options: Options) -> None:
        super().__init__(context, peer, number, options, TOPIC_PREFETCH)
        self.backlog: deque[Message] = deque()
        self.lag = 0  # bytes in the backlog
        self.dropped = 0
        self.last_dropped_at: float | None = None
        self.last_dropped_from: Topic | None = None
        self._first_key = next(context.sequence)  # earlier sends may still await a commit
        self.filtered = self.selector is not None or self.not_from is not None

    def join(self, destination: Destination) -> None:
        cast("Topic", destination).subscribers.add(self, self.selector)

    def leave(self, destination: Destination) -> None:
        cast("Topic", destination).subscribers.remove(self)

    def offer(self, message: Message, now: float) -> None:
        if message.key < self._first_key or (self.filtered and not self.selects(message)):
            return
        if not self.backlog and self.refusal(message.size) is None:
            self.deliver(message, now)
        else:
            self._add_to_backlog(message)

    def _add_to_backlog(self, message: Message) -> None:
        if not self.closed:
            self.backlog.append(message)
            self.lag += len(message.block) + message.size
            message.backlogs += 1
            self._count(PLACE_IN_BACKLOG + (message.footprint if message.backlogs == 1 else 0))
            self.context.agenda.schedule(self)

    def wake(self) -> None:
        if self.backlog:
            self.context.agenda.schedule(self)

    def upcoming(self) -> Iterator[Refusal | None]:
        if self.backlog:
            yield self.refusal(self.backlog[0].size)
        elif any(topic.releasing for topic in self.joined):
            yield self.refusal()

    def serve(self) -> None:
        agenda, clock = self.context.agenda, self.context.clock
        now, wall = clock.monotonic(), clock.wall()
        while self.backlog:
            if (refusal := self.refusal(self.backlog[0].size)) is not None:
                self.wait_out(refusal)
                self.limit_lag(self.policy.max_lag, "max_lag")
                return
            message = self._next()
            if message.expired(wall):
                message.destination.expired += 1
            else:
                self.deliver(message, now)
            if self.backlog and agenda.out_of_time():
                agenda.resume_later(self)
                return

    def limit_lag(self, most: int, setting: str) -> None:
        """The newest message always stays, so that one larger than the limit still passes."""
        while self.lag > most and len(self.backlog) > 1 and not self.connection.closed:
            if self.policy.slow_subscriber == "disconnect":
                self.connection.fail(f"this subscriber fell further behind than {setting} allows")
                return
            topic = self.last_dropped_from = cast("Topic", self._next().destination)
            topic.dropped += 1
            self.dropped += 1
            self.last_dropped_at = self.context.clock.monotonic()

    def _next(self) -> Message:
        message = self.backlog.popleft()
        self.lag -= len(message.block) + message.size
        message.backlogs -= 1
        self._count(-PLACE_IN_BACKLOG - (0 if message.backlogs else message.footprint))
        return message

    def _count(self, size: int) -> None:
        self.context.memory.used += size
        self.context.memory.lagging += size

    def clean_up(self) -> Steps:
        while self.backlog:
            self._next()
            yield None
