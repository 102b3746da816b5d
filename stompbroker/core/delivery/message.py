"""One copy of a message, in one destination."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Final

from stompbroker.core.engine.journal import ROW_OVERHEAD
from stompbroker.core.ports.store import Row
from stompbroker.selector import Selector
from stompbroker.wire import decode_headers, encode_headers

if TYPE_CHECKING:
    from stompbroker.core.delivery.destination import Destination
    from stompbroker.core.delivery.peer import Peer
    from stompbroker.core.delivery.queue.lane import Lane
    from stompbroker.core.delivery.queue.queue import Queue, Reason
    from stompbroker.core.delivery.subscription import Subscription

# A larger stored body is loaded for delivery, and not kept while it waits for its ACK.
SMALL_BODY: Final = 16 * 1024
# The object, its header dictionary and its entries in the backlog, as tracemalloc sees them.
OVERHEAD: Final = 1100

_ID_START = len("message-id:")
_GROUP_LINE = b"\nJMSXGroupID:"
_REPLY_LINE = b"\nreply-to:"
_COUNT_LINE = b"\nJMSXDeliveryCount:"

FIRST_DELIVERY: Mapping[str, str | None] = {"redelivered": None, "JMSXDeliveryCount": None}


class Message:
    """`block` holds the headers as a MESSAGE carries them on STOMP 1.2, `message-id` first.

    It is also what the store keeps, and it is parsed only if something, such as a selector, asks
    for `headers`.
    """

    __slots__ = (
        "_blocks",
        "_bodiless",
        "_headers",
        "backlogs",
        "block",
        "body",
        "body_source",
        "crashes",
        "destination",
        "due",
        "durability",
        "enqueued",
        "expires",
        "fate",
        "footprint",
        "group",
        "holder",
        "id",
        "key",
        "lanes",
        "nacks",
        "reply_to",
        "sender",
        "sent_headers",
        "size",
        "stored",
        "ticket",
        "trailer",
    )

    def __init__(
        self,
        destination: Destination,
        message_id: str,
        block: bytes,
        body: bytes | None,
        size: int,
        durability: int,
        enqueued: int,
        expires: int,
        due: int = 0,
    ) -> None:
        self.destination = destination
        self.id = message_id
        self.block = block
        self.body = body
        self.size = size
        self.durability = durability
        self.enqueued = enqueued
        self.expires = expires
        self.due = due
        # Bytes of memory, counting the headers once encoded and twice as Python strings.
        self.footprint = OVERHEAD + 3 * len(block) + (0 if body is None else size)
        self.key = self.nacks = self.crashes = 0
        self.stored = False  # it has a row, or the journal is writing one
        self.body_source = 0  # for a copy made without the body: the key of the row that has it
        self.ticket = 0  # the commit that it waits for
        self.sender: Peer | None = None  # until then: whom to tell if that commit fails
        self.lanes: list[Lane] = []  # those whose buffer it is in
        self.holder: Subscription | None = None  # while it is in flight
        self.backlogs = 0  # how many topic subscribers have it in their backlog
        self.group: str | None = None
        self.reply_to: str | None = None
        self.trailer = b""  # its failures, events and unique key; see `ports/trailer.py`
        self.fate: Reason | None = None  # why it left its place
        self.sent_headers: dict[str, str] | None = None  # the sender's own, if still at hand
        self._headers: dict[str, str] | None = None
        self._blocks: dict[str, bytes] | None = None
        self._bodiless: Message | None = None

    @classmethod
    def from_row(cls, row: Row, destination: Destination) -> Message:
        key, _, durability, enqueued, expires, due, nacks, crashes, size, block, body = row
        message_id = block[_ID_START : block.index(10)].decode()
        trailer = b""
        if block[-1] != 10:
            end = block.rindex(10) + 1
            block, trailer = block[:end], block[end:]
        message = cls(
            destination, message_id, block, body, size, durability, enqueued, expires, due
        )
        message.key, message.nacks, message.crashes, message.stored = key, nacks, crashes, True
        message.trailer = trailer
        if block.find(_GROUP_LINE) > 0:
            message.group = message.headers["JMSXGroupID"]
        if block.find(_REPLY_LINE) > 0:
            message.reply_to = message.headers["reply-to"]
        return message

    def to_row(self, queue_id: int) -> Row:
        # A delayed message is not swept; its `expires` header counts again once it is due.
        fields = (
            self.key,
            queue_id,
            self.durability,
            self.enqueued,
            0 if self.due else self.expires,
            self.due,
            self.nacks,
            self.crashes,
            self.size,
            self.block + self.trailer,
            self.body,
        )
        return tuple.__new__(Row, fields)  # in half the time that Row's own constructor takes

    @property
    def queue(self) -> Queue:
        """Its destination, where that is known to be a queue."""
        return self.destination  # type: ignore[return-value]

    @property
    def row_size(self) -> int:
        return ROW_OVERHEAD + len(self.block) + len(self.trailer) + self.size

    @property
    def headers(self) -> dict[str, str]:
        if self._headers is None:
            self._headers = decode_headers(self.block)
        return self._headers

    def set_body(self, body: bytes | None) -> None:
        self.footprint += len(body or b"") - len(self.body or b"")
        self.body = body

    def header(self, name: str) -> str | None:
        sent = self.sent_headers
        return sent[name] if sent and name in sent else self.headers.get(name)

    def matches(self, selector: Selector) -> bool:
        term = selector.sole_term
        if term is None:
            return selector.matches(self.headers)
        return self.header(term.header) in term.values

    def block_for(self, version: str) -> bytes:
        """The headers for an older protocol version, encoded once however many take them."""
        if self._blocks is None:
            self._blocks = {}
        if version not in self._blocks:
            self._blocks[version] = encode_headers(self.headers, version)
        return self._blocks[version]

    def expired(self, wall: float) -> bool:
        return 0 < self.expires <= wall * 1000

    def expire_after(self, seconds: float) -> None:
        """For a message that has no place yet. A shorter lifetime of its own stays."""
        end = int(self.destination.context.timeline.wall() + seconds * 1000)
        if not 0 < self.expires <= end:
            line = b"\nexpires:%d\n"
            self.block, self.expires = self.block.replace(line % self.expires, line % end, 1), end
            self._headers = self._blocks = None

    def make_persistent(self, durability: int) -> None:
        """For a transient message that has no place yet."""
        self.durability = durability
        self.block += b"persistent:true\n"
        self._headers = self._blocks = None

    def stand_in(self) -> Message:
        """The message as it would be read from the store, without its body."""
        row = self.to_row(0)._replace(body=None)
        return Message.from_row(row, self.destination)

    def without_body(self) -> Message:
        """The same message without its body. All subscriptions that hold it share this one."""
        if self._bodiless is None:
            self._bodiless = Message(
                self.destination, self.id, self.block, None, self.size, 0, self.enqueued, 0
            )
            self._bodiless.key = self.key
        return self._bodiless

    def sent_by(self, connection_id: str) -> bool:
        return self.id.partition("-")[0] == connection_id

    @property
    def delivery_count(self) -> int:
        """The number of its present delivery, or of the next if it waits."""
        return int(self.headers["JMSXDeliveryCount"]) if _COUNT_LINE in self.block else 1

    def redelivery_headers(self) -> dict[str, str]:
        return {"redelivered": "true", "JMSXDeliveryCount": str(self.delivery_count + 1)}

    def mark_redelivered(self) -> None:
        if _COUNT_LINE in self.block:
            self.block = encode_headers({**self.headers, **self.redelivery_headers()}, "1.2")
        else:
            self.block += b"redelivered:true%b2\n" % _COUNT_LINE
        self._headers = self._blocks = None

    def copy(
        self, destination: Destination, changes: Mapping[str, str | None], due: int = 0
    ) -> Message:
        """A copy with no place yet, and no failures counted. A change to None drops a header."""
        message_id, block, expires = self.id, self.block, self.expires
        if changes or self.due:
            merged = {**self.headers, **changes}
            headers = {name: value for name, value in merged.items() if value is not None}
            message_id, expires = headers["message-id"], int(headers["expires"])
            block = encode_headers(headers, "1.2")
        body, size, durability = self.body, self.size, self.durability
        copy = Message(
            destination, message_id, block, body, size, durability, self.enqueued, expires, due
        )
        copy.group, copy.reply_to, copy.trailer = self.group, self.reply_to, self.trailer
        if body is None:
            copy.body_source = self.key
        return copy
