"""All that a connection is owed, in order, in one write a turn."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.ports.clock import Writer
from stompbroker.wire import encode_frame, encode_headers, escape

if TYPE_CHECKING:
    from stompbroker.server.session import Session

# A long batch is written in pieces of this size, so that a full socket can stop it.
WRITE_AT = 128 * 1024

# The ids of some receipts, or something to do at its place among the receipts.
Confirmation = list[str] | Callable[[], None]


class Outbox:
    """The core's outlet, and the one path that receipts take."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._broker = session.broker
        self.version = "1.0"
        self._frames: list[bytes] = []
        self._size = 0
        self._owed: deque[tuple[int, Confirmation]] = deque()
        self.owed = 0  # receipts and steps

    def add(self, frame: bytes) -> None:
        if not self._frames:
            self._broker.unflushed[self] = None
        self._frames.append(frame)
        self._size += len(frame)
        if self._size > WRITE_AT:
            self.flush()

    def flush(self) -> None:
        if self._frames:
            frames, size = self._frames, self._size
            self._frames, self._size = [], 0
            self._session.write(frames, size)

    def confirm(self, ticket: int, confirmation: Confirmation) -> None:
        """Carry it out once this ticket is committed and all that was owed before it is done."""
        owed = self._owed
        if not owed and ticket <= self._broker.journal.committed:
            self._carry_out(confirmation)
            return
        self.owed += _count(confirmation)
        new_ticket = not owed or ticket > owed[-1][0]
        owed.append((ticket if new_ticket else owed[-1][0], confirmation))
        if new_ticket:
            self._broker.journal.when_committed(ticket, self._pay)

    def _pay(self) -> None:
        owed, committed = self._owed, self._broker.journal.committed
        while owed and owed[0][0] <= committed:
            _, confirmation = owed.popleft()
            self.owed -= _count(confirmation)
            self._carry_out(confirmation)

    def _carry_out(self, confirmation: Confirmation) -> None:
        if not isinstance(confirmation, list):
            confirmation()
            return
        for receipt in confirmation:
            text = receipt if receipt.isalnum() else escape(receipt, self.version)
            self.add(f"RECEIPT\nreceipt-id:{text}\n\n\0\n".encode())

    def writer(self, subscription: Subscription) -> Writer:
        version, add, routes = self.version, self.add, subscription.connection.routes
        head = b"MESSAGE\n%b"
        # After the message's own headers, so that the real content-length stays the first.
        tail = encode_headers(_naming(subscription), version).replace(b"%", b"%%")
        needs_ack = version == "1.2" and subscription.acknowledges
        if needs_ack:
            tail += b"ack:%b." + subscription.number.encode() + b"\n"
        template = head + tail + b"\n%b\0\n"

        def write(message: Message, token: str) -> None:
            block = message.block if version == "1.2" else message.block_for(version)
            if routes.temporary and (reply_to := message.headers.get("reply-to")):
                own = {**message.headers, "reply-to": routes.as_owner_sees(reply_to)}
                block = encode_headers(own, version)
            if needs_ack:
                add(template % (block, token.encode(), message.body))
            else:
                add(template % (block, message.body))

        return write

    def mark(self, subscription: Subscription, headers: dict[str, str]) -> None:
        marker = {"destination": subscription.options.destination, "message-id": "0"}
        if self.version == "1.2" and subscription.acknowledges:
            marker["ack"] = "0"  # clients that acknowledge everything need one; it is forgiven
        marker |= _naming(subscription) | headers
        self.add(encode_frame("MESSAGE", marker, version=self.version))

    def fail(self, reason: str, *, crashed: bool = False) -> None:
        self._session.fail(reason, crashed=crashed)

    def refuse(self, reason: str) -> None:
        unpaid = next((each[0] for _, each in self._owed if isinstance(each, list)), None)
        self._owed.clear()
        self.owed = 0
        self._session.fail(reason, receipt=unpaid, again=True)


def _count(confirmation: Confirmation) -> int:
    return len(confirmation) if isinstance(confirmation, list) else 1


def _naming(subscription: Subscription) -> dict[str, str]:
    name = subscription.options.id
    return {} if name is None else {"subscription": name}
