"""The requests that wait for the broker's answer, and what a lost link does to them.

A frame is written only to the link that it was meant for. The one exception is a send that has a
`Resend`: it stays pending over a loss, and is written again before any later send.
"""

import os
import threading

from stompbroker.client.errors import BrokerError, ConnectionLost, StompError
from stompbroker.client.link import Link
from stompbroker.client.resend import Resend


class Receipt:
    """The broker's answer to one request, which may be still to come."""

    def __init__(self, receipts: "Receipts", link: Link, command: str) -> None:
        self._receipts = receipts
        self._link = link
        self._command = command
        self._answered = False
        self._error: StompError | None = None
        self._headers: dict[str, str] = {}  # These are the RECEIPT's, once it has come.
        self._report_on_close = False
        self._resend: Resend | None = None
        self._duplicate_is_news = True  # It is not if only our own repeat can have caused it.

    @property
    def duplicate(self) -> bool:
        """Whether the broker has confirmed a send and added nothing, since it had the message."""
        return self._duplicate_is_news and self._headers.get("duplicate") == "true"

    def wait(self) -> None:
        """Return once the broker has confirmed. Raises `BrokerError` or `ConnectionLost`."""
        self._receipts.check_process()
        self._await_answer()
        with self._receipts.changed:
            self._receipts.unreported_failures.pop(self, None)
        if self._error is not None:
            raise self._error

    def _await_answer(self) -> None:
        changed, timeout = self._receipts.changed, self._receipts.timeout

        def answered_or_repeated() -> bool:
            return self._answered or self._link is not link

        while not self._answered:
            link = self._link
            link.drain(timeout)
            with changed:
                if not changed.wait_for(answered_or_repeated, timeout):
                    link.abort(f"no answer for {timeout:g} s")
                    changed.wait_for(answered_or_repeated)


class Receipts:
    """Hold `changed` for the methods that answer or repeat requests."""

    def __init__(self, changed: threading.Condition, timeout: float, resends: bool) -> None:
        self.changed = changed
        self.timeout = timeout
        self.resends = resends
        self.pending: dict[str, Receipt] = {}  # These are in the order of their first writing.
        self.unreported_failures: dict[Receipt, StompError] = {}
        self.first_failure: StompError | None = None  # Only sends without `wait` count.
        self._process = os.getpid()

    @property
    def inherited(self) -> bool:
        return self.resends and os.getpid() != self._process

    def check_process(self) -> None:
        """A forked child has no thread to repeat its sends, and its parent reads their receipts."""
        if self.inherited:
            raise ConnectionLost("the connection stayed with the parent process; make a new one")

    def await_resends(self) -> None:
        with self.changed:
            unconfirmed = [receipt for receipt in self.pending.values() if receipt._resend]
        for receipt in unconfirmed:
            receipt._await_answer()

    def answer(self, receipt: Receipt, error: StompError | None) -> None:
        receipt._error, receipt._resend = error, None
        if error and receipt._report_on_close:
            self.unreported_failures[receipt] = error
            self.first_failure = self.first_failure or error
        receipt._answered = True  # This comes last, because a waiter reads it without the lock.

    def confirm(self, headers: dict[str, str]) -> None:
        if (receipt := self.pending.pop(headers.get("receipt-id", ""), None)) is None:
            return
        resend = receipt._resend
        if resend and headers.get("duplicate") != "true" and resend.may_be_stored_twice():
            late = "SEND may be stored twice: its repeat was confirmed after the dedup_window"
            self.answer(receipt, ConnectionLost(late))
        else:
            receipt._headers = headers
            self.answer(receipt, None)

    def refuse(self, receipt_id: str, message: str) -> None:
        if (receipt := self.pending.pop(receipt_id, None)) is None:
            return
        error: StompError = BrokerError(message)
        if refused := receipt._resend:
            if refused.repeated:  # The first attempt may have been stored all the same.
                error = ConnectionLost(f"SEND was not confirmed, and its repeat failed: {message}")
            # Repeating its thread's later sends would leave a gap in their order, and at a full
            # queue would cost a reconnect for each.
            for other in self.pending.values():
                if other._resend and other._resend.thread is refused.thread:
                    other._resend = None
        self.answer(receipt, error)

    def lose(self, reason: str, *, for_good: bool) -> None:
        for receipt_id, receipt in list(self.pending.items()):
            if receipt._resend and not for_good:
                receipt._resend.note_loss()
            else:
                self._give_up(receipt_id, reason)

    def repeat_sends(self, link: Link, reconnect_timeout: float) -> None:
        """None is repeated past one that cannot be, since that one may be missing."""
        obstacle = None
        for receipt_id, receipt in list(self.pending.items()):
            if resend := receipt._resend:
                obstacle = obstacle or resend.obstacle(link, self.timeout, reconnect_timeout)
                if obstacle:
                    self._give_up(receipt_id, f"the connection was lost, and {obstacle}")
                else:
                    receipt._link, resend.repeated = link, True
                    link.write(resend.frame)

    def _give_up(self, receipt_id: str, reason: str) -> None:
        receipt = self.pending.pop(receipt_id)
        self.answer(receipt, ConnectionLost(f"{receipt._command} was not confirmed: {reason}"))
