"""Encodes what goes to one client, and gathers it into one write a turn."""

from collections.abc import Callable
from typing import Final

from stompbroker.core.connection.receipts import Receipt
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.peer import Writer
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.engine.context import Context
from stompbroker.core.headers.address import as_owner_sees
from stompbroker.server.transport.large_frame import LargeFrame
from stompbroker.wire import encode_frame, encode_headers, escape

# A long batch is written in pieces of this size, so that a full socket can stop it. A frame that
# is larger thus mostly goes out alone, and is not copied to be joined with others.
WRITE_AT = 64 * 1024
# A larger body is not copied into its frame.
LARGE_BODY: Final = 128 * 1024


class Outbox:
    def __init__(
        self,
        context: Context,
        write: Callable[[list[bytes], int], None],
        write_large: Callable[[LargeFrame], None],
    ) -> None:
        """`write` takes whole frames, and their total size."""
        self._agenda = context.agenda
        self._memory = context.memory
        self._write = write
        self._write_large = write_large
        self.version = "1.0"
        self._frames: list[bytes] = []
        self._size = 0

    def add(self, frame: bytes) -> None:
        if not self._frames:
            self._agenda.flush_soon(self)
        self._frames.append(frame)
        self._size += len(frame)
        if self._size > WRITE_AT:
            self.flush()

    def flush(self) -> None:
        if self._frames:
            frames, size = self._frames, self._size
            self._frames, self._size = [], 0
            self._write(frames, size)

    def add_large(self, empty_frame: bytes, message: Message) -> None:
        assert message.body is not None
        self.flush()
        shared = self._memory.body_to_send(message.id, message.body)
        self._write_large(LargeFrame(empty_frame.removesuffix(b"\0\n"), shared))

    def add_receipts(self, receipts: list[str]) -> None:
        frames = [
            f"RECEIPT\nreceipt-id:{each}\n\n\0\n".encode()
            if type(each) is str and each.isalnum()
            else self._unusual_receipt(each)
            for each in receipts
        ]
        self._frames += frames
        self._size += sum(map(len, frames))
        self._agenda.flush_soon(self)
        if self._size > WRITE_AT:
            self.flush()

    def _unusual_receipt(self, receipt: str) -> bytes:
        more = receipt.headers if isinstance(receipt, Receipt) else {}
        lines = "".join(f"{name}:{value}\n" for name, value in more.items())
        return f"RECEIPT\nreceipt-id:{escape(receipt, self.version)}\n{lines}\n\0\n".encode()

    def writer(self, subscription: Subscription) -> Writer:
        return MessageWriter(self, subscription).write

    def mark(self, subscription: Subscription, headers: dict[str, str]) -> None:
        marker = {"destination": subscription.options.destination, "message-id": "0"}
        if self.version == "1.2" and subscription.acknowledges:
            marker["ack"] = "0"  # clients that acknowledge everything need one; it is forgiven
        marker |= _naming(subscription) | headers
        self.add(encode_frame("MESSAGE", marker, version=self.version))


class MessageWriter:
    """Makes one subscription's MESSAGE frames."""

    def __init__(self, outbox: Outbox, subscription: Subscription) -> None:
        self._outbox = outbox
        self._peer = subscription.connection
        self._version = outbox.version
        self._naming = encode_headers(_naming(subscription), outbox.version)
        self._needs_ack = outbox.version == "1.2" and subscription.acknowledges
        self._number = subscription.number.encode()
        self._respellings = subscription.options.respellings

    def write(self, message: Message, token: str) -> None:
        assert message.body is not None
        if message.size > LARGE_BODY:
            self._outbox.add_large(self._frame(message, token, b""), message)
        else:
            self._outbox.add(self._frame(message, token, message.body))

    def _frame(self, message: Message, token: str, body: bytes) -> bytes:
        """The message's own headers come first, so that the real content-length does."""
        block = self._block(message)
        if self._needs_ack:
            ack = token.encode()
            return b"MESSAGE\n%b%back:%b.%b\n\n%b\0\n" % (
                block,
                self._naming,
                ack,
                self._number,
                body,
            )
        return b"MESSAGE\n%b%b\n%b\0\n" % (block, self._naming, body)

    def _block(self, message: Message) -> bytes:
        if self._respellings:
            block = message.block if self._version == "1.2" else message.block_for(self._version)
            for old, new in self._respellings:
                block = block.replace(old, new, 1)
            return block
        if self._peer.temporary and (reply_to := message.headers.get("reply-to")):
            own = {**message.headers, "reply-to": as_owner_sees(reply_to, self._peer.id)}
            return encode_headers(own, self._version)
        return message.block if self._version == "1.2" else message.block_for(self._version)


def _naming(subscription: Subscription) -> dict[str, str]:
    name = subscription.options.id
    return {} if name is None else {"subscription": name}
