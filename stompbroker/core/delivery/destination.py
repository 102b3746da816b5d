"""What queues and topics have in common, and what reads from them."""

from __future__ import annotations

from abc import abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil
from typing import TYPE_CHECKING

from mypy_extensions import mypyc_attr, trait

from stompbroker.config import Policy
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.engine.context import Context
from stompbroker.core.headers.address import Address
from stompbroker.wire import escape

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.peer import Peer
    from stompbroker.core.delivery.queue.queue import Queue
    from stompbroker.core.delivery.queue.retries import Death
    from stompbroker.core.delivery.queue.unique_keys import UniqueKeys
    from stompbroker.core.delivery.topic import Topic


@dataclass(frozen=True)
class Services:
    """All that a destination needs from the floors above it."""

    queue_named: Callable[[str], Queue]  # made if need be
    schedule_for: Callable[[Topic], Queue]
    peer_with_client_id: Callable[[str], Peer | None]
    watch_due: Callable[[Message], None]
    watch_expiry: Callable[[Message], None]
    unique_keys: UniqueKeys
    dead_letter_for: Callable[[Message, Death], Message | None]  # by its queue's declaration
    # What topics with `retain` have accepted and not released, in the order of the archive.
    published: deque[Message] = field(default_factory=deque)


def milliseconds_kept(policy: Policy) -> int:
    return ceil((policy.retain or 0) * 1000)


@mypyc_attr(weakrefs=True)
class Destination:
    """A message is first accepted, and released once the commit that it needs is done.

    Release keeps the order of acceptance, so nothing overtakes an uncommitted message.
    """

    spills = False  # whether its messages go to the store when memory is short

    def __init__(
        self,
        context: Context,
        services: Services,
        address: str,
        name: Address | None,
        policy: Policy,
    ) -> None:
        self.context = context
        self.services = services
        self.address = address  # unique among destinations
        self.name = name  # None for one that clients cannot name
        self.label = name.label if name else address
        self.escaped_label = escape(self.label, "1.2")
        self.temporary = bool(name and name.temporary)
        self.policy = policy
        # For how many milliseconds the archive keeps its messages, or 0.
        self.retains = 0 if self.temporary else milliseconds_kept(policy)
        self.limited = False  # whether it may refuse a send
        self.pending: deque[Message] = deque()  # accepted, and not yet released
        self.reserved = self.reserved_bytes = 0  # admitted within its limits, not yet accepted
        self.ticket = 0  # the last commit that a pending message waits for
        self._awaited_ticket = 0
        # While a release is interrupted: the senders that wait for it to end.
        self.release_waiters: list[Callable[[], None]] | None = None
        self.readers: dict[Reader, bool] = {}  # True for one that names it without a wildcard
        self.joining: Steps | None = None  # while wildcard readers are still being joined to it
        self.gone = False
        self.enqueued = 0
        self.expired = 0
        self.refused = 0  # sends that its limits had no room for
        self.duplicates = 0  # sends dropped for their dedup id, or to keep an older message

    def reconfigure(self, policy: Policy) -> None:
        self.policy = policy
        self.retains = 0 if self.temporary else milliseconds_kept(policy)

    @property
    def length(self) -> int:
        return len(self.pending) + self.reserved

    def shortage(self, count: int, size: int) -> str | None:
        """The limit that leaves no room for so many more messages and bytes, in words."""
        return None

    def measured(self) -> Steps:
        """Ends once `shortage` knows what is here."""
        yield from ()

    @property
    def idle(self) -> bool:
        """Whether forgetting it would lose nothing."""
        return not self.length and not any(self.readers.values())

    @property
    def releasing(self) -> bool:
        """Whether it has messages that wait only for the agenda."""
        return bool(self.pending) and self.pending[0].ticket <= self.context.journal.committed

    def copies_into(self, copies: list[Message], message: Message) -> Steps | None:
        """Add what sending `message` here amounts to, each copy with its own destination.

        If that is much work, it is done by the steps that are returned.
        """
        copies.append(message)
        return None

    @abstractmethod
    def accept(self, message: Message) -> None:
        """Give the message its key, and add it to `pending`."""

    @abstractmethod
    def _release(self) -> bool:
        """Release what is committed. False if the time ran out first."""

    def serve(self) -> None:
        if not self.gone and not self._release():
            self.release_waiters = self.release_waiters or []
            self.context.agenda.resume_later(self)
            return
        if self.release_waiters is not None:
            callbacks, self.release_waiters = self.release_waiters, None
            for callback in callbacks:
                callback()
        if self.pending and not self.gone:
            self._wake_after(self.pending[0].ticket)

    def _wake_after(self, ticket: int) -> None:
        if ticket != self._awaited_ticket:
            self._awaited_ticket = ticket
            self.context.journal.when_committed(ticket, self.wake)

    def wake(self) -> None:
        self.context.agenda.schedule(self)

    def when_released(self, callback: Callable[[], None]) -> None:
        if self.release_waiters is None:
            callback()
        else:
            self.release_waiters.append(callback)

    def withdraw_sends(self) -> list[Message]:
        """Take back what clients have sent and is not committed."""
        committed = self.context.journal.committed
        pending, withdrawn = list(self.pending), []
        self.pending.clear()
        for message in pending:
            if message.sender is not None and message.ticket > committed:
                withdrawn.append(message)
            else:
                self.pending.append(message)
        self.wake()
        return withdrawn


@trait
class Reader:
    """Joined to every destination that its addresses name or match, now or later."""

    addresses: tuple[Address, ...]
    joined: dict[Destination, None]

    def may_read(self, name: Address) -> bool:
        return True

    @abstractmethod
    def join(self, destination: Destination) -> None: ...

    @abstractmethod
    def leave(self, destination: Destination) -> None: ...
