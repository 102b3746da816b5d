"""What a subscription knows of its connection."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from mypy_extensions import mypyc_attr

from stompbroker.config import Dialect, User
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.headers.address import Address
from stompbroker.core.headers.flow import Flow
from stompbroker.core.ports import trailer

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.subscription import Subscription

# Of a name in an event. Every archived message has several.
LONGEST_NAME = 100

# Writes one message, given the token that acknowledges it.
Writer = Callable[["Message", str], None]


class MessageOutlet(Protocol):
    def writer(self, subscription: Subscription) -> Writer: ...

    def mark(self, subscription: Subscription, headers: dict[str, str]) -> None:
        """Write an empty MESSAGE that needs no ACK: the end of a pull or of browsing."""


@mypyc_attr(weakrefs=True)
class Peer:
    def __init__(
        self,
        connection_id: str,
        outlet: MessageOutlet,
        user: User | None,
        client_id: str | None,
        flow: Flow,
        version: str,
    ) -> None:
        self.id = connection_id
        self.outlet = outlet
        self.version = version  # of STOMP
        self.user = user
        self.dialect: Dialect = "activemq"
        self.client_id = client_id
        self.flow = flow  # from CONNECT, as defaults for its subscriptions
        self.details: dict[str, str] = {}  # from the server, for operators
        self.temporary: set[Address] = set()  # the temporary destinations that it owns
        self.backed_up = False  # nothing is delivered to it meanwhile
        self.leaving = False  # it will soon be closed, or is
        self.closed = False
        self.send_ticket = 0  # the commit after which all that it has sent is in its queues
        self._signature = b""

    @property
    def known_as(self) -> str:
        """Who it is, for a message's timeline."""
        name = self.user.name if self.user else self.client_id or self.details.get("peer", "")
        return name[:LONGEST_NAME]

    @property
    def signature(self) -> bytes:
        """That and its id, as an event's record has them."""
        if not self._signature:
            self._signature = trailer.encode([self.known_as, self.id])[1:-1]
        return self._signature

    @abstractmethod
    def may_read(self, name: Address) -> bool: ...

    @abstractmethod
    def forgive(self) -> None:
        """Count a frame that had nothing to act on, and gets no ERROR."""

    @abstractmethod
    def expect_reply(self, reply_to: str) -> None:
        """It is being given a message with this header."""

    @abstractmethod
    def unsettled(self) -> list[Message]:
        """The queues' messages that it holds, in open transactions too."""

    @abstractmethod
    def time_unheard(self) -> float:
        """For how many seconds in all the broker has kept its frames waiting."""

    @abstractmethod
    def reconfigure(self) -> Steps:
        """The settings have changed."""

    @abstractmethod
    def fail(self, reason: str, *, lost: bool = False) -> None:
        """Close it, with the receipts that are owed and an ERROR.

        A `lost` connection counts against the messages that it held.
        """

    @abstractmethod
    def sends_withdrawn(self, reason: str) -> None:
        """Like `fail`, but its uncommitted sends were taken back, so none may be confirmed."""

    @abstractmethod
    def when_gone(self, callback: Callable[[], None]) -> None:
        """Call back once it has closed and given back all that it held."""
