"""A subscription's window: what it holds, and whether it may take more."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from itertools import takewhile
from typing import TYPE_CHECKING

from stompbroker.config import Policy
from stompbroker.core.delivery.destination import Destination, Reader
from stompbroker.core.headers.flow import AutoPrefetch, Refusal, flow_from_policy
from stompbroker.core.headers.subscribe import Options

if TYPE_CHECKING:
    from stompbroker.core.connection.connection import Connection
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.pull import Pull
    from stompbroker.core.delivery.queue.queue import Queue
    from stompbroker.core.ports.clock import Timer

# A message in flight: the message, when it was delivered, and its turn among all deliveries.
Delivery = tuple["Message", float, int]
Taken = tuple[str, Delivery]  # with its token

# A timer that fires this late still keeps the rate's rhythm; a longer gap starts it afresh.
RATE_SLACK = 0.005


class Subscription(Reader):
    # What every delivery reads. CPython slows down past 30 attributes that are not slots.
    __slots__ = (
        "_write",
        "acknowledges",
        "broker",
        "connection",
        "cumulative",
        "held",
        "held_bytes",
        "max_rate",
        "prefetch",
        "pull",
        "pulls_only",
        "started",
        "turn",
        "window_size",
    )

    def __init__(
        self, client: Connection, options: Options, policy: Policy, default_prefetch: int
    ) -> None:
        self.connection = client
        self.broker = client.broker
        self.options = options
        self.policy = policy
        self.number = client.next_subscription_number()
        self.addresses = options.addresses
        self.destinations = {}
        self.selector = options.selector
        self.not_from = client.id if options.no_local else None
        self.priority = options.priority
        self.acknowledges = options.ack != "auto"
        self.cumulative = options.ack == "client"

        flow = flow_from_policy(policy, default_prefetch) | client.flow | options.flow
        prefetch = flow["prefetch"]
        self.pulls_only: bool = prefetch == 0
        self.auto = AutoPrefetch() if prefetch == "auto" else None
        # Neither window applies with ack:auto, since nothing is ever held.
        self.prefetch = 1 if prefetch == "auto" else prefetch or None
        self.window_size = flow["window_size"]
        self.max_rate = flow["max_rate"]

        self.held: dict[str, Delivery] = {}  # by token, oldest first
        self.held_bytes = 0
        self.pull: Pull | None = None
        self.turn = 0
        self.started = False
        self.closed = False
        self._has_twins = False
        self._next_allowed = 0.0
        self._rate_timer: Timer | None = None
        self._ack_timer: Timer | None = None
        self._write = client.outlet.writer(self)

        self.created_at = self.last_ack_at = self.broker.clock.wall()
        self.delivered = self.acknowledged = self.rejected = self.pulls = self.empty_pulls = 0
        self.time_to_ack: float | None = None  # a moving average

    def refusal(self, size: int = 0, queue: Queue | None = None) -> Refusal | None:
        """Why it may not take a message of this size from this queue now, or None if it may.

        The dispatcher and the console both ask here, so this changes nothing.
        """
        if not self.started:
            return Refusal.STARTING
        if queue is not None:
            if queue.paused:
                return Refusal.PAUSED
            if queue.exclusive is not None and queue.exclusive is not self:
                return Refusal.EXCLUSIVE
        if self.pulls_only and (self.pull is None or not self.pull.remaining):
            return Refusal.NOT_PULLING
        if self.held:
            if self.prefetch is not None and len(self.held) >= self.prefetch:
                return Refusal.WINDOW
            window = self.window_size
            if window is not None and (not window or self.held_bytes + size > window):
                return Refusal.BYTE_WINDOW
        if self.max_rate and self.broker.clock.wall() < self._next_allowed:
            return Refusal.RATE
        if self.connection.backed_up:
            return Refusal.SOCKET
        return None

    def may_read(self, destination: Destination) -> bool:
        return self.connection.rights.may_read(destination)

    def selects(self, message: Message) -> bool:
        if self.not_from is not None and message.sent_by(self.not_from):
            return False
        return self.selector is None or message.matches(self.selector)

    def start(self) -> None:
        """The SUBSCRIBE is confirmed, so messages may follow."""
        self.started = not self.closed
        self.wake()

    def wait_out(self, refusal: Refusal | None) -> None:
        """Every other refusal ends with an event that wakes the subscription."""
        if refusal is Refusal.RATE and self._rate_timer is None:
            delay = self._next_allowed - self.broker.clock.wall()
            self._rate_timer = self.broker.later(max(0, delay), self._rate_allows)

    def _rate_allows(self) -> None:
        self._rate_timer = None
        self.wake()

    def deliver(self, message: Message, now: float) -> None:
        broker = self.broker
        self.turn = broker.delivered = broker.delivered + 1
        self.delivered += 1
        token = self._hold((message, now, self.turn)) if self.acknowledges else message.id
        self._write(message, token)
        if self.pull is not None:
            self.pull.count_one()
        if self.max_rate:
            on_time = now - self._next_allowed < RATE_SLACK
            self._next_allowed = (self._next_allowed if on_time else now) + 1 / self.max_rate

    def _hold(self, delivery: Delivery) -> str:
        message = delivery[0]
        token = message.id
        if token in self.held:
            # Copies share a message-id, and one subscription can hold two of them.
            token = f"{token}~{delivery[2]}"
            self._has_twins = True
        self.held[token] = delivery
        self.held_bytes += message.size
        if self.policy.ack_timeout and self._ack_timer is None:
            self._ack_timer = self.broker.later(self.policy.ack_timeout, self._check_ack_timeout)
        return token

    def token_for(self, message_id: str) -> str | None:
        if message_id in self.held:
            return message_id
        if self._has_twins:
            return next((token for token, d in self.held.items() if d[0].id == message_id), None)
        return None

    def take(self, token: str) -> list[Taken]:
        """Free the window of what an ACK or NACK with this token covers."""
        held, taken = self.held, []
        for covered in self._tokens_upto(token) if self.cumulative else (token,):
            delivery = held.pop(covered)
            self.held_bytes -= delivery[0].size
            taken.append((covered, delivery))
        now = self.broker.clock.wall()
        _, (_, delivered_at, _) = taken[0]
        took, average = now - delivered_at, self.time_to_ack
        self.time_to_ack = took if average is None else average + (took - average) / 8
        if self.auto is not None:
            busy_for = now - max(delivered_at, self.last_ack_at)
            self.prefetch = self.auto.observe(max(0, busy_for), len(taken))
        self.last_ack_at = now
        self.wake()
        return taken

    def covered_by(self, token: str) -> list[Message]:
        tokens = self._tokens_upto(token) if self.cumulative else [token]
        return [self.held[each][0] for each in tokens]

    def _tokens_upto(self, token: str) -> list[str]:
        return [*takewhile(token.__ne__, self.held), token]

    def hold_again(self, taken: list[Taken]) -> None:
        """A transaction was aborted: these are unacknowledged again, window or no window."""
        if self.closed:
            self.give_back([message for _, (message, _, _) in taken])
            return
        for token, delivery in taken:
            if token == delivery[0].id or token in self.held:
                self._hold(delivery)
            else:
                self.held[token] = delivery
                self.held_bytes += delivery[0].size
        self.held = dict(sorted(self.held.items(), key=lambda entry: entry[1][2]))

    @property
    def waiting_for_ack_since(self) -> float | None:
        """When it last answered, or was given something to answer, whichever is later."""
        oldest = next(iter(self.held.values()), None)
        return None if oldest is None else max(oldest[1], self.last_ack_at)

    def _check_ack_timeout(self) -> None:
        self._ack_timer = None
        since, timeout = self.waiting_for_ack_since, self.policy.ack_timeout
        if since is None or timeout is None:
            return
        left = since + timeout - self.broker.clock.wall()
        if left > 0:
            self._ack_timer = self.broker.later(left, self._check_ack_timeout)
        else:
            self.connection.outlet.fail(f"no ACK within ack_timeout ({timeout:g} s)", crashed=True)

    def close(self) -> None:
        self.closed = True
        self.started = False
        for timer in (self._rate_timer, self._ack_timer):
            if timer is not None:
                timer.cancel()
        if self.pull is not None:
            self.pull.cancel()
        self.broker.directory.disconnect(self)
        held, self.held, self.held_bytes = self.held, {}, 0
        self.give_back([message for message, _, _ in held.values()])

    @abstractmethod
    def wake(self) -> None:
        """Something that made it refuse may have changed."""

    @abstractmethod
    def upcoming(self) -> Iterator[Refusal | None]:
        """For each source that has a message for it, or is still looking: its refusal of that."""

    def settle(self, message: Message) -> None:
        """An ACK takes effect."""
        self.acknowledged += 1

    def reject(self, message: Message, requeue: bool) -> Message | None:
        """A NACK takes effect. Returns the copy that it was replaced with, if any."""
        self.rejected += 1
        return None

    def give_back(self, messages: list[Message]) -> None:
        """These will not be acknowledged. Only a queue keeps them."""

    def restore(self, message: Message) -> None:
        """Undo `settle` or `reject`: their transaction was not committed."""
