"""What queues and topics have in common, and what reads from them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from typing import TYPE_CHECKING

from stompbroker.config import Policy
from stompbroker.core.headers.address import Address
from stompbroker.wire import escape

if TYPE_CHECKING:
    from stompbroker.core.broker import Broker
    from stompbroker.core.delivery.message import Message


class Destination(ABC):
    """A message is first accepted, and released once the commit that it needs is done.

    Release keeps the order of acceptance, so nothing overtakes an uncommitted message.
    """

    spills = False  # whether its messages go to the store when memory is short

    def __init__(self, broker: Broker, address: str, name: Address | None, policy: Policy) -> None:
        self.broker = broker
        self.address = address  # unique among destinations
        self.name = name  # None for one that clients cannot name
        self.label = name.label if name else address
        self.escaped_label = escape(self.label, "1.2")
        self.temporary = bool(name and name.temporary)
        self.policy = policy
        self.max_length: int | None = None
        self.pending: deque[Message] = deque()
        self.readers: dict[Reader, bool] = {}  # True if it names this one, not a wildcard
        self.gone = False
        self.enqueued = 0
        self.expired = 0

    def copies(self, message: Message) -> list[Message]:
        """What sending `message` here amounts to, each copy with its own destination."""
        return [message]

    @abstractmethod
    def accept(self, message: Message) -> None:
        """Give the message its key, and queue it for release."""

    @abstractmethod
    def _release(self, messages: list[Message]) -> None: ...

    @property
    def length(self) -> int:
        return len(self.pending)

    @property
    def idle(self) -> bool:
        """Whether forgetting it would lose nothing."""
        return not self.length and not any(self.readers.values())

    def release(self, committed: int) -> None:
        pending = self.pending
        messages = []
        while pending and pending[0].ticket <= committed:
            message = pending.popleft()
            message.sender = None
            messages.append(message)
        if messages and not self.gone:
            self._release(messages)


class Reader(ABC):
    """Joined to every destination that its addresses name or match, now or later."""

    addresses: tuple[Address, ...]
    destinations: dict[Destination, None]

    def may_read(self, destination: Destination) -> bool:
        return True

    @abstractmethod
    def join(self, destination: Destination) -> None: ...

    @abstractmethod
    def leave(self, destination: Destination) -> None: ...
