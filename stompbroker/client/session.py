"""The client's background thread, which reads, sends heart-beats and reconnects.

All state here and in the consumers is guarded by `Session.changed`. Nothing blocks on the socket
while holding it.
"""

import itertools
import logging
import math
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from stompbroker.client.dialer import RETRY_INTERVAL, Dialer, describe
from stompbroker.client.errors import ConnectionLost, NotConnected, StompError
from stompbroker.client.frames import pack
from stompbroker.client.jobs import keeps_older
from stompbroker.client.link import Link
from stompbroker.client.receipts import Receipt, Receipts
from stompbroker.client.resend import Resend, give_id, is_repeatable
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


class Session:
    def __init__(self, dialer: Dialer, reconnect_timeout: float, resend: bool) -> None:
        self.timeout = dialer.timeout
        self.changed = threading.Condition()
        self.receipts = Receipts(self.changed, self.timeout, resend)
        self.subscribers: dict[str, Subscriber] = {}
        self.ended: str | None = None  # Once set, this says why there will be no further link.
        self.ends_at_failed_send = False  # With this, no later send can leave a gap in the order.
        self._dialer = dialer
        self._reconnect_timeout = reconnect_timeout
        self._closing = threading.Event()
        self._ids = itertools.count(1)
        self.link: Link | None = dialer.dial(0, self._closing)
        self._warn_if_resend_is_off(self.link)
        self._thread = threading.Thread(target=self._run, name="stompbroker-client", daemon=True)
        self._thread.start()

    @property
    def closed(self) -> bool:
        return self._closing.is_set()

    def new_id(self) -> str:
        return str(next(self._ids))

    def await_link(self) -> Link:
        """The live link, waiting out a reconnect. It stays live while the lock is held."""
        self.receipts.check_process()
        with self.changed:
            self.changed.wait_for(lambda: self.link or self.ended or self._failure_to_end_at())
            if failure := self._failure_to_end_at():
                raise failure
            if self.ended or self.link is None:
                raise NotConnected(self.ended)
            return self.link

    def _failure_to_end_at(self) -> StompError | None:
        return self.receipts.first_failure if self.ends_at_failed_send else None

    def request(
        self, link: Link, command: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Receipt:
        """Write a frame that asks for a receipt."""
        receipt = Receipt(self.receipts, link, command)
        self._write(receipt, *self._pack(command, headers, body))
        return receipt

    def send(
        self, link: Link, headers: dict[str, str], body: bytes, *, report_on_close: bool
    ) -> Receipt:
        """Write a SEND that is part of no transaction.

        With `report_on_close`, `close` raises a failure that nobody has waited for.
        """
        receipt = Receipt(self.receipts, link, "SEND")
        receipt._report_on_close = report_on_close
        window = link.dedup_window if self.receipts.resends and is_repeatable(headers) else None
        if window and give_id(headers):
            receipt._duplicate_is_news = keeps_older(headers)
        receipt_id, frame = self._pack("SEND", headers, body)
        if window:
            receipt._resend = Resend(frame, window)
        self._write(receipt, receipt_id, frame)
        return receipt

    def _pack(self, command: str, headers: Mapping[str, str], body: bytes) -> tuple[str, bytes]:
        receipt_id = self.new_id()
        # The receipt comes first, so that a broker which refuses a later header can name the frame.
        return receipt_id, pack(command, {"receipt": receipt_id, **headers}, body)

    def _write(self, receipt: Receipt, receipt_id: str, frame: bytes) -> None:
        with self.changed:
            if receipt._link is self.link:
                self.receipts.pending[receipt_id] = receipt
                receipt._link.write(frame)
            else:
                error = ConnectionLost(f"connection lost before {receipt._command} was sent")
                self.receipts.answer(receipt, error)

    def close(self, *, await_resends: bool = True) -> None:
        """Raises if a send that nobody waited for was not confirmed."""
        if self.receipts.inherited:
            return
        try:
            if await_resends:
                self.receipts.await_resends()
        except BaseException:
            with suppress(StompError):
                self._disconnect()
            raise
        self._disconnect()

    def _disconnect(self) -> None:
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
        for failure in self.receipts.unreported_failures.values():
            count = len(self.receipts.unreported_failures)
            raise type(failure)(f"{count} of the sends failed, the first with: {failure}")

    def _run(self) -> None:
        reason = "the client's thread failed"
        try:
            while self.link is not None:
                connected_at = time.monotonic()
                reason = self._serve(self.link)
                self._drop_link(reason)
                if self._reconnect_timeout and not self.ended:
                    log.warning("%s; reconnecting", reason)
                    # A broker that accepts and then drops us must not be dialled in a tight loop.
                    self._closing.wait(connected_at + RETRY_INTERVAL - time.monotonic())
                    self._resume_on(self._dialer.dial(self._reconnect_timeout, self._closing))
        except StompError as error:
            reason = f"gave up reconnecting after {self._reconnect_timeout:g} s: {error}"
        finally:
            with self.changed:
                self.ended = self.ended or reason
                self._drop_link(self.ended)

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
        elif command == "RECEIPT":
            self.receipts.confirm(headers)

    def _refused(self, link: Link, headers: dict[str, str]) -> str:
        """Any ERROR ends the link, at once, so that the next request is not written to it."""
        message = headers.get("message", "no reason given")
        self.receipts.refuse(headers.get("receipt-id", ""), message)
        reason = f"lost the connection to {link.address} after an ERROR: {message}"
        self._drop_link(reason)
        return reason

    def _drop_link(self, reason: str) -> None:
        with self.changed:
            self.receipts.lose(reason, for_good=self.ended is not None)
            if self.link is not None:
                self.link.close()
                self.link = None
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
            self.receipts.repeat_sends(link, self._reconnect_timeout)
            self.changed.notify_all()
        log.info("reconnected to %s", link.address)
        self._warn_if_resend_is_off(link)

    def _warn_if_resend_is_off(self, link: Link) -> None:
        if self.receipts.resends and link.dedup_window is None:
            log.warning("%s does not detect duplicates, so no send is repeated", link.address)
