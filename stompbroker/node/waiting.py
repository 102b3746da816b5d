"""Bounded waits, for the coroutines that start and stop things."""

import logging
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater

log = logging.getLogger("stompbroker")

POLL = 0.01

T = TypeVar("T")


def begin(work: Coroutine[Any, Any, object]) -> None:
    """Run it with nobody waiting for it."""
    Deferred.fromCoroutine(work).addErrback(
        lambda failure: log.error("a task failed", exc_info=failure.value)
    )


def in_thread(reactor: Any, work: Callable[[], T]) -> Deferred[T]:
    """The reactor waits for its own pool at a stop, so a blocked database would prevent one."""
    outcome: Deferred[T] = Deferred()

    def run() -> None:
        try:
            reactor.callFromThread(outcome.callback, work())
        except Exception as error:
            reactor.callFromThread(outcome.errback, error)

    threading.Thread(target=run, name="blocking-work", daemon=True).start()
    return outcome


def within(
    reactor: Any, seconds: float, wait: Callable[[Callable[[], None]], object]
) -> Deferred[bool]:
    """Whether `wait` calls back in time. The answer never comes from inside that callback."""
    outcome: Deferred[bool] = Deferred()

    def finish(in_time: bool) -> None:
        if timer.active():
            timer.cancel()
        if not outcome.called:
            outcome.callback(in_time)

    timer = reactor.callLater(seconds, finish, False)
    wait(lambda: reactor.callLater(0, finish, True))
    return outcome


async def until(reactor: Any, seconds: float, condition: Callable[[], bool]) -> bool:
    """Whether the condition comes to hold in time."""
    deadline = reactor.seconds() + seconds
    while not condition():
        if reactor.seconds() >= deadline:
            return False
        await deferLater(reactor, POLL)
    return True


def none_left(items: list[T], pending: Callable[[T], object]) -> bool:
    """Forgets those at the end that are done, so that asking again and again costs little."""
    while items and not pending(items[-1]):
        items.pop()
    return not items
