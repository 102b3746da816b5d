"""One copy of a message, in one destination."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from stompbroker.core.storage import Row
from stompbroker.wire import decode_headers, encode_headers

if TYPE_CHECKING:
    from stompbroker.core.client import Client
    from stompbroker.core.destination import Destination
    from stompbroker.core.lane import Lane
    from stompbroker.core.queue import Queue
    from stompbroker.core.subscription import Subscription

# A larger stored body is loaded for delivery, and not kept while it waits for its ACK.
SMALL_BODY = 16 * 1024
# The object, its header dictionary and its entries in the backlog, as tracemalloc sees them.
OVERHEAD = 1100

_ID_START = len("message-id:")
_GROUP_LINE = b"\nJMSXGroupID:"

FIRST_DELIVERY: Mapping[str, str | None] = {"redelivered": None, "JMSXDeliveryCount": None}


class Message:
    """`block` holds the headers as a MESSAGE carries them on STOMP 1.2, `message-id` first.

    It is also what the store keeps, so a stored message that no selector looks at goes from its
    row to the socket without being parsed.
    """

    __slots__ = (
        "_blocks",
        "_bodiless",
        "_headers",
        "block",
        "body",
        "body_source",
        "crashes",
        "destination",
        "due",
        "durability",
        "enqueued",
        "expires",
        "footprint",
        "group",
        "holder",
        "id",
        "key",
        "laggards",
        "lanes",
        "nacks",
        "sender",
        "size",
        "stored",
        "ticket",
    )

    def __init__(
        self,
        destination: Destination,
        headers: dict[str, str] | bytes,
        body: bytes | None,
        size: int,
        durability: int,
        enqueued: int,
        expires: int,
        due: int = 0,
    ) -> None:
        self._headers: dict[str, str] | None
        if isinstance(headers, bytes):
            self._headers = None
            self.block = headers
            self.id = headers[_ID_START : headers.index(10)].decode()
            self.group = self.headers["JMSXGroupID"] if _GROUP_LINE in headers else None
        else:
            self._headers = headers
            self.block = encode_headers(headers, "1.2")
            self.id = headers["message-id"]
            self.group = headers.get("JMSXGroupID")
        self._blocks: dict[str, bytes] | None = None
        self._bodiless: Message | None = None
        self.destination = destination
        self.body = body
        self.size = size
        # Bytes of memory, counting the headers once encoded and twice as Python strings.
        self.footprint = OVERHEAD + 3 * len(self.block) + (0 if body is None else size)
        self.durability = durability
        self.enqueued = enqueued
        self.expires = expires
        self.due = due
        self.key = self.nacks = self.crashes = 0
        self.stored = False  # it has a row, or the journal is writing one
        self.body_source = 0  # for a copy made without the body: the key of the row that has it
        self.ticket = 0  # the commit that it waits for
        self.sender: Client | None = None  # until then: whom to tell if that commit fails
        self.lanes: list[Lane] = []  # those whose buffer it is in
        self.holder: Subscription | None = None  # while it is in flight
        self.laggards = 0  # topic subscribers in whose backlog it is

    @classmethod
    def from_row(cls, row: Row, destination: Destination) -> Message:
        key, _, durability, enqueued, expires, due, nacks, crashes, size, block, body = row
        message = cls(destination, block, body, size, durability, enqueued, expires, due)
        message.key, message.nacks, message.crashes, message.stored = key, nacks, crashes, True
        return message

    def to_row(self, queue_id: int) -> Row:
        # A delayed message is not swept; its `expires` header counts again once it is due.
        return Row(
            self.key,
            queue_id,
            self.durability,
            self.enqueued,
            0 if self.due else self.expires,
            self.due,
            self.nacks,
            self.crashes,
            self.size,
            self.block,
            self.body,
        )

    @property
    def queue(self) -> Queue:
        """Its destination, where that is known to be a queue."""
        return self.destination  # type: ignore[return-value]

    @property
    def headers(self) -> dict[str, str]:
        if self._headers is None:
            self._headers = decode_headers(self.block)
        return self._headers

    def set_body(self, body: bytes | None) -> int:
        """Load or drop the body. Returns by how much the footprint has grown."""
        growth = len(body or b"") - len(self.body or b"")
        self.body = body
        self.footprint += growth
        return growth

    def block_for(self, version: str) -> bytes:
        """The headers for an older protocol version, encoded once however many take them."""
        if self._blocks is None:
            self._blocks = {}
        if version not in self._blocks:
            self._blocks[version] = encode_headers(self.headers, version)
        return self._blocks[version]

    def expired(self, now: float) -> bool:
        return 0 < self.expires <= now * 1000

    def without_body(self) -> Message:
        """A stand-in for those who only need to remember it; they all share one."""
        if self._bodiless is None:
            self._bodiless = Message(
                self.destination, self.block, None, self.size, self.durability, self.enqueued, 0
            )
            self._bodiless.key = self.key
        return self._bodiless

    def sent_by(self, connection_id: str) -> bool:
        return self.id.partition("-")[0] == connection_id

    def redelivery_headers(self) -> dict[str, str]:
        count = int(self.headers.get("JMSXDeliveryCount", 1))
        return {"redelivered": "true", "JMSXDeliveryCount": str(count + 1)}

    def mark_redelivered(self) -> None:
        self._headers = {**self.headers, **self.redelivery_headers()}
        self.block = encode_headers(self._headers, "1.2")
        self._blocks = None

    def copy(
        self, destination: Destination, changes: Mapping[str, str | None], due: int = 0
    ) -> Message:
        """A copy with no place yet, and no failures counted. A change to None drops a header."""
        merged = {**self.headers, **changes}
        headers = {name: value for name, value in merged.items() if value is not None}
        expires = int(headers["expires"])
        copy = Message(
            destination,
            headers if changes else self.block,
            self.body,
            self.size,
            self.durability,
            self.enqueued,
            expires,
            due,
        )
        if self.body is None:
            copy.body_source = self.key
        return copy
