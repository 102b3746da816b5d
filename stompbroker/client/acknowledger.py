"""Acknowledges the messages that one subscription has received on one link."""

import math
import time
from collections import OrderedDict
from collections.abc import Mapping

from stompbroker.client.errors import ConnectionLost
from stompbroker.client.frames import pack
from stompbroker.client.link import Link
from stompbroker.client.message import ACK, Message, Outcome
from stompbroker.client.receipts import Receipt
from stompbroker.client.session import LONGEST_SLEEP, Session

# A batch is sent when it fills this share of the prefetch or the window, or after the delay.
_BATCH_SHARE = 0.65
_BATCH_DELAY = LONGEST_SLEEP


class Acknowledger:
    """Sends one ACK or NACK for each message.

    `settle`, `request` and `extend_lease` take the session's lock. The caller of any other method
    must hold it.
    """

    def __init__(self, session: Session, link: Link) -> None:
        self._link = link
        self.session = session
        self._released = False

    def track(self, headers: dict[str, str], body: bytes) -> Message:
        return Message(headers, body, self)

    def release(self) -> None:
        """The broker has taken the messages back, so their ack ids mean nothing now."""
        self._released = True

    def send_due_acks(self, now: float) -> float:
        return math.inf

    def settle(self, message: Message, outcome: Outcome, wait: bool) -> None:
        if wait:
            self.request(message, outcome, {}).wait()
            return
        with self.session.changed:
            if not (message._settled or self._released or message._ack_id is None):
                message._settled = True
                self._record(message, outcome)
        self._link.drain(self.session.timeout)

    def request(self, message: Message, outcome: Outcome, extra: Mapping[str, str]) -> Receipt:
        """Settle with a receipt.

        The broker confirms even an ACK that settles nothing, so a stale one is refused here.
        """
        with self.session.changed:
            if message._settled or message._ack_id is None:
                raise ValueError("the message has been acknowledged already")
            if self._released or self.session.closed:
                raise ConnectionLost("the message has gone back to the broker")
            command, headers = outcome
            headers = {"id": message._ack_id, **headers, **extra}
            message._settled = True
            return self.session.request(self._link, command, headers)

    def extend_lease(self, message: Message) -> None:
        """A message that was settled in an open transaction still has its lease."""
        with self.session.changed:
            # A broker that has no leases would take this frame for a pull, or for a message.
            if (
                self._link.has_jobs
                and message._ack_id
                and not (self._released or self.session.closed)
            ):
                self._link.write(pack("SEND", {"destination": "/pull", "extend": message._ack_id}))
        self._link.drain(self.session.timeout)

    def _record(self, message: Message, outcome: Outcome) -> None:
        command, headers = outcome
        self._link.write(pack(command, {"id": message._ack_id or "", **headers}))


class BatchingAcknowledger(Acknowledger):
    """Implements `optimize_acknowledge`, with cumulative ACKs on an `ack:client` subscription.

    There an ACK or NACK covers all earlier messages. So outcomes go out in the order of delivery,
    and never past a message that has none yet.
    """

    def __init__(self, session: Session, link: Link, prefetch: int, window: float) -> None:
        super().__init__(session, link)
        self._full_count = prefetch * _BATCH_SHARE
        self._full_bytes = window * _BATCH_SHARE
        self._outcomes: OrderedDict[Message, Outcome | None] = OrderedDict()
        self._last: Message | None = None  # The batch's ACK will name this message.
        self._count = self._bytes = 0
        self._due = math.inf

    def track(self, headers: dict[str, str], body: bytes) -> Message:
        message = super().track(headers, body)
        if message._ack_id is not None:
            self._outcomes[message] = None
        return message

    def send_due_acks(self, now: float) -> float:
        if now >= self._due:
            self._send_batch()
        return self._due

    def request(self, message: Message, outcome: Outcome, extra: Mapping[str, str]) -> Receipt:
        raise ValueError("optimize_acknowledge rules out wait=True and acks in a transaction")

    def _record(self, message: Message, outcome: Outcome) -> None:
        self._outcomes[message] = outcome
        while oldest_outcome := next(iter(self._outcomes.values()), None):
            oldest, _ = self._outcomes.popitem(last=False)
            if oldest_outcome == ACK:
                self._add_to_batch(oldest)
            else:
                self._send_batch()
                super()._record(oldest, oldest_outcome)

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
