"""The client's background thread, which reads, sends heart-beats and reconnects, and its receipts.

All state here and in the consumers is guarded by `Session.changed`. Nothing blocks on the socket
while holding it. A frame is written only to the link that it was meant for, so nothing is ever
repeated or moved to a new connection behind the caller's back.
"""

import itertools
import logging
import math
import threading
import time
from collections.abc import Mapping
from typing import Protocol

from stompbroker.client.dialer import RETRY_INTERVAL, Dialer, describe
from stompbroker.client.errors import BrokerError, ConnectionLost, NotConnected, StompError
from stompbroker.client.frames import pack
from stompbroker.client.link import Link
from stompbroker.wire import FrameError

log = logging.getLogger("stompbroker.client")

# The thread is not woken for a new timer, so no timer may be shorter than its longest sleep.
LONGEST_SLEEP = 0.3


class Subscriber(Protocol):
    """A consumer, as the session sees it. Each method is called with the lock held."""

    def attach(self, link: Link) -> None: ...

    def detach(self) -> None: ...

    def deliver(self, headers: dict[str, str], body: bytes) -> None: ...

    def send_due_acks(self, now: float) -> float:
        """Returns when more will be due."""


class Receipt:
    """The broker's answer to one request, which may be still to come."""

    def __init__(self, session: "Session", link: Link, command: str) -> None:
        self._session = session
        self._link = link
        self._command = command
        self._answered = False
        self._error: StompError | None = None
        self._report_on_close = False

    def wait(self) -> None:
        """Return once the broker has confirmed. Raises `BrokerError` or `ConnectionLost`."""
        session = self._session
        self._link.drain(session.timeout)
        with session.changed:
            if not session.changed.wait_for(lambda: self._answered, session.timeout):
                self._link.abort(f"no answer for {session.timeout:g} s")
                session.changed.wait_for(lambda: self._answered)
            session.unreported_failures.pop(self, None)
        if self._error is not None:
            raise self._error


class Session:
    def __init__(self, dialer: Dialer, reconnect_timeout: float) -> None:
        self.timeout = dialer.timeout
        self.changed = threading.Condition()
        self.subscribers: dict[str, Subscriber] = {}
        self.unreported_failures: dict[Receipt, StompError] = {}
        self.ended: str | None = None  # Once set, this says why there will be no further link.
        self._dialer = dialer
        self._reconnect_timeout = reconnect_timeout
        self._closing = threading.Event()
        self._ids = itertools.count(1)
        self._pending_receipts: dict[str, Receipt] = {}
        self.link: Link | None = dialer.dial(0, self._closing)
        self._thread = threading.Thread(target=self._run, name="stompbroker-client", daemon=True)
        self._thread.start()

    @property
    def closed(self) -> bool:
        return self._closing.is_set()

    def new_id(self) -> str:
        return str(next(self._ids))

    def await_link(self) -> Link:
        """The live link, waiting out a reconnect. It stays live while the lock is held."""
        with self.changed:
            self.changed.wait_for(lambda: self.link or self.ended)
            if self.ended or self.link is None:
                raise NotConnected(self.ended)
            return self.link

    def request(
        self,
        link: Link,
        command: str,
        headers: Mapping[str, str],
        body: bytes = b"",
        *,
        report_on_close: bool = False,
    ) -> Receipt:
        """Write a frame that asks for a receipt.

        With `report_on_close`, `close` raises a failure that nobody has waited for.
        """
        receipt_id = self.new_id()
        # The receipt comes first, so that a broker which refuses a later header can name the frame.
        data = pack(command, {"receipt": receipt_id, **headers}, body)
        receipt = Receipt(self, link, command)
        receipt._report_on_close = report_on_close
        with self.changed:
            if link is self.link:
                self._pending_receipts[receipt_id] = receipt
                link.write(data)
            else:
                self._answer(receipt, ConnectionLost(f"connection lost before {command} was sent"))
        return receipt

    def close(self) -> None:
        """Raises if a send that nobody waited for was not confirmed."""
        with self.changed:
            if self.closed:
                return
            self._closing.set()
            self.ended = "the connection is closed"
            link = self.link
            for subscriber in self.subscribers.values():
                subscriber.send_due_acks(math.inf)
            disconnect = link and self.request(link, "DISCONNECT", {})
            self.changed.notify_all()
        try:
            if disconnect:
                disconnect.wait()
        except StompError as error:
            log.warning("the last acknowledgements may be lost: %s", error)
        finally:
            if link:
                link.abort(self.ended)
            self._thread.join()
        for failure in self.unreported_failures.values():
            count = len(self.unreported_failures)
            raise type(failure)(f"{count} of the sends failed, the first with: {failure}")

    def _run(self) -> None:
        reason = "the client's thread failed"
        try:
            while self.link is not None:
                connected_at = time.monotonic()
                reason = self._serve(self.link)
                self._drop_link(reason)
                if self._reconnect_timeout and not self.closed:
                    log.warning("%s; reconnecting", reason)
                    # A broker that accepts and then drops us must not be dialled in a tight loop.
                    self._closing.wait(connected_at + RETRY_INTERVAL - time.monotonic())
                    self._resume_on(self._dialer.dial(self._reconnect_timeout, self._closing))
        except StompError as error:
            reason = f"gave up reconnecting after {self._reconnect_timeout:g} s: {error}"
        finally:
            with self.changed:
                self.ended = self.ended or reason
                self._drop_link(reason)

    def _serve(self, link: Link) -> str:
        """Read until the link is lost, and say why it was."""
        sleep = 0.0
        try:
            while True:
                frames = link.read(sleep)
                with self.changed:
                    for command, headers, body in frames:
                        self.changed.notify_all()
                        if command == "ERROR":
                            return self._refused(link, headers)
                        self._handle(command, headers, body)
                    now = time.monotonic()
                    due = (each.send_due_acks(now) for each in self.subscribers.values())
                    sleep = min(LONGEST_SLEEP, min(due, default=math.inf) - now)
        except (OSError, FrameError) as error:
            return f"lost the connection to {link.address}: {describe(error)}"

    def _handle(self, command: str, headers: dict[str, str], body: bytes) -> None:
        if command == "MESSAGE":
            if subscriber := self.subscribers.get(headers.get("subscription", "")):
                subscriber.deliver(headers, body)
        elif command == "RECEIPT" and (receipt := self._take_receipt(headers)):
            self._answer(receipt, None)

    def _take_receipt(self, headers: dict[str, str]) -> Receipt | None:
        return self._pending_receipts.pop(headers.get("receipt-id", ""), None)

    def _refused(self, link: Link, headers: dict[str, str]) -> str:
        """Any ERROR ends the link, at once, so that the next request is not written to it."""
        message = headers.get("message", "no reason given")
        if receipt := self._take_receipt(headers):
            self._answer(receipt, BrokerError(message))
        reason = f"lost the connection to {link.address} after an ERROR: {message}"
        self._drop_link(reason)
        return reason

    def _answer(self, receipt: Receipt, error: StompError | None) -> None:
        receipt._answered, receipt._error = True, error
        if error and receipt._report_on_close:
            self.unreported_failures[receipt] = error

    def _drop_link(self, reason: str) -> None:
        with self.changed:
            if self.link is not None:
                self.link.close()
                self.link = None
                for receipt in self._pending_receipts.values():
                    error = ConnectionLost(f"{receipt._command} was not confirmed: {reason}")
                    self._answer(receipt, error)
                self._pending_receipts.clear()
                for subscriber in list(self.subscribers.values()):
                    subscriber.detach()
            self.changed.notify_all()

    def _resume_on(self, link: Link) -> None:
        with self.changed:
            if self.closed:
                link.close()
                return
            self.link = link
            for subscriber in list(self.subscribers.values()):
                subscriber.attach(link)
            self.changed.notify_all()
        log.info("reconnected to %s", link.address)
