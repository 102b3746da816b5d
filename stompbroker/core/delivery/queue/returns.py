"""Takes back many messages that were in flight, in steps, and keeps their queues' order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, Literal

from stompbroker.core.delivery import history
from stompbroker.core.delivery.queue import retries
from stompbroker.core.engine.agenda import Steps

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.queue.queue import Queue

# How a connection ended. "full" is an ERROR for want of room in the store or a queue.
Ending = Literal["orderly", "lost", "full"]

_DESTINATION = attrgetter("destination")


@contextmanager
def dispatch_suspended(messages: Sequence[Message]) -> Iterator[Counter[Queue]]:
    """Nothing overtakes these messages meanwhile. Gives how many of them each queue has."""
    queues: Counter[Queue] = Counter(map(_DESTINATION, messages))
    for queue in queues:
        queue.suspend_dispatch()
    try:
        yield queues
    finally:
        for queue in queues:
            queue.resume_dispatch()


def give_back(messages: Sequence[Message], ending: Ending) -> Steps:
    """`messages` are all that a connection or a subscription held, with the oldest first."""
    with dispatch_suspended(messages) as held_from:
        for message in messages:
            queue = message.queue
            if queue.retains:
                history.returned(message, ending)
            if ending != "lost" or not retries.count_crash(message, alone=held_from[queue] == 1):
                queue.give_back(message, cool_down=ending == "full" and message is messages[0])
            yield queue.context.journal.pace(message.size) if message.stored else None
