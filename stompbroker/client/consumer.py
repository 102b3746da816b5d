"""Taking messages from a subscription, one call at a time or through a callback."""

import inspect
import math
import time
import traceback
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import suppress
from typing import Self

from stompbroker.client.errors import ConnectionLost, NotConnected
from stompbroker.client.link import Link
from stompbroker.client.message import Message
from stompbroker.client.session import Session, log
from stompbroker.client.subscription import Subscription

_LONG_POLL = 15.0
# Waits are short, because a `stop` from a signal handler can land just before one and not wake it.
_LONGEST_WAIT = 1.0


class Consumer:
    """Made by `Connection.subscribe`."""

    def __init__(self, session: Session, subscription: Subscription) -> None:
        self._session = session
        self._subscription = subscription
        self._closed = False
        self._stopping = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def receive(self, timeout: float | None = None) -> Message | None:
        """The next message, or None after `timeout` seconds. Acknowledge it when it is done."""
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"timeout must be 0 or more seconds, or None, not {timeout!r}")
        return self._next(math.inf if timeout is None else timeout, lambda: False)

    def listen(
        self, callback: Callable[[Message], object], *, pull_interval: float | None = None
    ) -> None:
        """Call `callback` for each message, in this thread, until `stop` or `close`.

        A message is acked when the callback returns, and nacked when it raises, with the
        exception as the reason.
        """
        _check_callback(callback)
        self._check_pull_interval(pull_interval)
        try:
            while not self._listening_is_over():
                if message := self._next(_LONG_POLL, self._listening_is_over):
                    _process(callback, message)
                if pull_interval:
                    with self._session.changed:
                        self._session.changed.wait_for(self._listening_is_over, pull_interval)
        finally:
            self._stopping = False

    def stop(self) -> None:
        """Make `listen` return after the current message.

        It may be called from the callback, another thread or a signal handler.
        """
        with self._session.changed:
            self._stopping = True
            self._session.changed.notify_all()

    def close(self) -> None:
        """Unsubscribe. Messages that are not acknowledged go back to the broker."""
        with self._session.changed:
            self._closed = True
            receipt = self._subscription.cancel()
            self._session.changed.notify_all()
        if receipt:
            with suppress(ConnectionLost):  # A lost connection ends the subscription too.
                receipt.wait()

    def _check_pull_interval(self, pull_interval: float | None) -> None:
        with self._session.changed:
            pulls = self._subscription.pulls
        if pull_interval is None:
            # If only the broker's settings ask for pulls, the program could not know.
            if self._subscription.options.pulls:
                raise ValueError(
                    "with prefetch or window_size 0 nothing is pushed to a listener: "
                    "give pull_interval (0 is allowed), or a prefetch of 1 or more"
                )
        elif not pulls:
            raise ValueError("pull_interval needs a subscription with prefetch 0")
        elif not 0 <= pull_interval < math.inf:
            raise ValueError(f"pull_interval must be 0 or more seconds, not {pull_interval!r}")

    def _listening_is_over(self) -> bool:
        return self._stopping or self._closed or self._session.closed

    def _next(self, timeout: float, interrupted: Callable[[], bool]) -> Message | None:
        subscription, changed = self._subscription, self._session.changed
        deadline = time.monotonic() + timeout
        with changed:
            while not interrupted():
                self._check_open()
                if subscription.buffer:
                    return subscription.take()
                pulls = subscription.pulls
                link, remaining = subscription.link_for_pulls, max(deadline - time.monotonic(), 0)
                if pulls and link is None:
                    changed.wait(_LONGEST_WAIT)
                elif pulls and link and not subscription.open_pull:
                    self._pull(link, min(remaining, _LONG_POLL), interrupted)
                else:
                    changed.wait(min(remaining, _LONGEST_WAIT))
                # After a pull, None means that there is no message; only a broker can say so.
                unanswered = pulls and (link is None or link is not subscription.link)
                if time.monotonic() >= deadline and not (subscription.buffer or unanswered):
                    break
        return None

    def _pull(self, link: Link, seconds: float, interrupted: Callable[[], bool]) -> None:
        """Wait for the broker to end the pull, so that no message arrives after we gave up."""
        subscription, session = self._subscription, self._session
        number = subscription.pull(link, seconds)

        def ended() -> bool:
            return subscription.open_pull != number

        try:
            timeout = seconds + session.timeout
            if not session.changed.wait_for(lambda: ended() or interrupted(), timeout):
                link.abort(f"no answer to a pull for {session.timeout:g} s")
                session.changed.wait_for(ended)
        finally:
            # A pull left open after `stop` or Ctrl-C would take a message that nobody wants.
            if not (ended() or session.closed):
                number = subscription.pull(link, 0)
                session.changed.wait_for(ended, _LONGEST_WAIT)

    def _check_open(self) -> None:
        if self._subscription.refusal:
            raise self._subscription.refusal
        if self._closed or self._session.ended:
            raise NotConnected(self._session.ended or "the consumer is closed")


def _check_callback(callback: Callable[[Message], object]) -> None:
    """A callback that can never run would have the whole queue dead-lettered."""
    try:
        inspect.signature(callback, follow_wrapped=False).bind(None)
    except ValueError:  # Some built-ins have no signature.
        pass
    except TypeError as error:
        raise TypeError(f"the callback must take one argument, the message: {error}") from None


def _process(callback: Callable[[Message], object], message: Message) -> None:
    try:
        result = callback(message)
    except Exception as error:
        log.exception("the callback failed on %r", message)
        message.nack(reason="".join(traceback.format_exception_only(error)).strip())
        return
    if isinstance(result, Coroutine | Generator | AsyncGenerator):
        # The callback's body has not run, so an ack would lose the message.
        if not isinstance(result, AsyncGenerator):
            result.close()
        raise TypeError("the callback must do its work before it returns: no async def, no yield")
    message.ack()
