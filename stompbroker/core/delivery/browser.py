"""`browser:true`: a subscription that is shown a queue's messages, and takes none."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.engine.context import Context
from stompbroker.core.headers.flow import Refusal
from stompbroker.core.headers.subscribe import Options
from stompbroker.core.ports import keys

if TYPE_CHECKING:
    from stompbroker.core.delivery.destination import Destination
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.peer import Peer
    from stompbroker.core.delivery.queue.queue import Queue

BROWSER_PREFETCH = 500


class Browser(Subscription):
    """Goes through its queues one after another, up to the messages there when it began."""

    def __init__(self, context: Context, peer: Peer, number: str, options: Options) -> None:
        super().__init__(context, peer, number, options, BROWSER_PREFETCH)
        self._last_sequence = next(self.context.sequence)
        self._queues: deque[Queue] = deque()
        self._position = keys.START
        self._page: deque[Message] = deque()
        self._reading = False
        self._ended = False

    def join(self, destination: Destination) -> None:
        if not self.started:
            self._queues.append(cast("Queue", destination))

    def leave(self, destination: Destination) -> None:
        """A queue that has gone reads as empty."""

    def wake(self) -> None:
        self.context.agenda.schedule(self)

    def upcoming(self) -> Iterator[Refusal | None]:
        if not self._ended:
            yield self.refusal(self._page[0].size if self._page else 0)

    def serve(self) -> None:
        if not self.started or self._reading or self._ended:
            return
        while self._page:
            if (refusal := self.refusal(self._page[0].size)) is not None:
                self.wait_out(refusal)
                return
            self.deliver(self._page.popleft(), self.context.clock.monotonic())
        if self._queues and self._queues[0].releasing and not self._queues[0].gone:
            # What was confirmed before the SUBSCRIBE must be shown.
            self.context.agenda.resume_later(self)
        elif self._queues:
            self._read(self._queues[0])
        else:
            self._ended = True
            self.connection.outlet.mark(self, {"browser": "end"})

    def _read(self, queue: Queue) -> None:
        self._reading = True
        terms = self.selector.terms if self.selector else ()
        queue.backlog.look(self._position, keys.END, queue.policy.page_size, self._take, terms)

    def _take(self, messages: list[Message], reached: int) -> None:
        now = self.context.clock.wall()
        for message in messages:
            earlier = message.key & keys.SEQUENCE_MASK < self._last_sequence
            if earlier and not message.expired(now) and self.selects(message):
                self._page.append(message)
            if self.selector is not None and self.context.agenda.far_out_of_time():
                reached = message.key
                break
        self._position = reached
        if reached == keys.END:
            self._queues.popleft()
            self._position = keys.START
        self._reading = False
        self.wake()
