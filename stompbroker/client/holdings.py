"""The messages that one subscription holds on one link, and how they are acknowledged."""

import math
import time
from collections import OrderedDict
from collections.abc import Mapping

from stompbroker.client.errors import ConnectionLost
from stompbroker.client.frames import pack
from stompbroker.client.link import Link
from stompbroker.client.message import ACK, Message, Verdict
from stompbroker.client.session import LONGEST_SLEEP, Receipt, Session

_BATCH_SHARE = 0.65
_BATCH_DELAY = LONGEST_SLEEP


class Holdings:
    """One ACK or NACK for each message. All but `settle` and `request` need the session's lock."""

    def __init__(self, session: Session, link: Link) -> None:
        self._link = link
        self.session = session
        self._released = False

    def take(self, headers: dict[str, str], body: bytes) -> Message:
        return Message(headers, body, self)

    def release(self) -> None:
        """The broker has taken the messages back, so their ack ids mean nothing now."""
        self._released = True

    def send_due_acks(self, now: float) -> float:
        return math.inf

    def settle(self, message: Message, verdict: Verdict, wait: bool) -> None:
        if wait:
            self.request(message, verdict, {}).wait()
            return
        with self.session.changed:
            if not (message._settled or self._released or message._ack_id is None):
                message._settled = True
                self._record(message, verdict)
        self._link.drain(self.session.timeout)

    def request(self, message: Message, verdict: Verdict, extra: Mapping[str, str]) -> Receipt:
        """The broker also confirms an ACK that settles nothing, so none such may be sent."""
        with self.session.changed:
            if message._settled or message._ack_id is None:
                raise ValueError("the message has been acknowledged already")
            if self._released or self.session.closed:
                raise ConnectionLost("the message has gone back to the broker")
            command, headers = verdict
            headers = {"id": message._ack_id, **headers, **extra}
            message._settled = True
            return self.session.request(self._link, command, headers)

    def _record(self, message: Message, verdict: Verdict) -> None:
        command, headers = verdict
        self._link.write(pack(command, {"id": message._ack_id or "", **headers}))


class BatchedHoldings(Holdings):
    """`optimize_acknowledge`, on an `ack:client` subscription.

    There an ACK or NACK covers all earlier messages. So verdicts go out in the order of delivery,
    and never past a message that has none yet.
    """

    def __init__(self, session: Session, link: Link, prefetch: int, window: float) -> None:
        super().__init__(session, link)
        self._full_count = prefetch * _BATCH_SHARE
        self._full_bytes = window * _BATCH_SHARE
        self._verdicts: OrderedDict[Message, Verdict | None] = OrderedDict()
        self._last: Message | None = None  # of the batch whose ACK is still to be sent
        self._count = self._bytes = 0
        self._due = math.inf

    def take(self, headers: dict[str, str], body: bytes) -> Message:
        message = super().take(headers, body)
        if message._ack_id is not None:
            self._verdicts[message] = None
        return message

    def send_due_acks(self, now: float) -> float:
        if now >= self._due:
            self._send_batch()
        return self._due

    def request(self, message: Message, verdict: Verdict, extra: Mapping[str, str]) -> Receipt:
        raise ValueError("optimize_acknowledge rules out wait=True and acks in a transaction")

    def _record(self, message: Message, verdict: Verdict) -> None:
        self._verdicts[message] = verdict
        while oldest_verdict := next(iter(self._verdicts.values()), None):
            oldest, _ = self._verdicts.popitem(last=False)
            if oldest_verdict == ACK:
                self._add_to_batch(oldest)
            else:
                self._send_batch()
                super()._record(oldest, oldest_verdict)

    def _add_to_batch(self, message: Message) -> None:
        self._last = message
        self._count += 1
        self._bytes += len(message.body)
        self._due = min(self._due, time.monotonic() + _BATCH_DELAY)
        if self._count >= self._full_count or self._bytes >= self._full_bytes:
            self._send_batch()

    def _send_batch(self) -> None:
        if self._last is not None:
            super()._record(self._last, ACK)
        self._last, self._count, self._bytes, self._due = None, 0, 0, math.inf
