"""What every subscription has: a window of deliveries, and one answer to "may it take more?"."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Literal

from stompbroker.core.delivery.destination import Destination, Reader
from stompbroker.core.delivery.pacing import AckTimeout, Pacer
from stompbroker.core.delivery.window import Delivery, Taken, Window
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.engine.context import Context
from stompbroker.core.headers.address import Address
from stompbroker.core.headers.flow import AutoPrefetch, Flow, Refusal, flow_from_policy
from stompbroker.core.headers.job import Rejection
from stompbroker.core.headers.subscribe import Options
from stompbroker.core.ports import trailer

if TYPE_CHECKING:
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.peer import Peer
    from stompbroker.core.delivery.pull import Pull
    from stompbroker.core.delivery.queue.queue import Queue

PrefetchCap = int | Literal["auto"] | None


class Subscription(Reader):
    # Every delivery reads these, and CPython slows down past 30 attributes that are not slots.
    __slots__ = (
        "_write",
        "acknowledged",
        "acknowledges",
        "auto",
        "connection",
        "context",
        "cumulative",
        "delivered",
        "held",
        "last_ack_at",
        "last_delivery",
        "max_rate",
        "prefetch",
        "pull",
        "pulls_only",
        "started",
        "time_to_ack",
        "window",
        "window_size",
    )

    _limits_each_queue = False  # whether a policy's limits can hold for one destination alone

    def __init__(
        self, context: Context, peer: Peer, number: str, options: Options, default_prefetch: int
    ) -> None:
        self.context = context
        self.connection = peer
        self.number = number  # unique on its connection
        self.options = options
        self.addresses = options.addresses
        self.joined = {}
        self.selector = options.selector
        self.not_from = peer.id if options.no_local else None
        self.priority = options.priority
        self.acknowledges = options.ack != "auto"
        self.cumulative = options.ack == "client"

        first, *others = options.addresses
        self.window = Window(spans_destinations=bool(others) or first.wildcard)
        self.held = self.window.held
        self.pull: Pull | None = None
        self.last_delivery = 0  # its number among all the broker's deliveries
        self.started = False
        self.closed = False
        self.auto: AutoPrefetch | None = None
        self._usual_prefetch = default_prefetch
        self._signature = b""
        self._pacer: Pacer | None = None
        self._ack_timeout: AckTimeout | None = None
        self._write = peer.outlet.writer(self)
        self.configure()

        self.created_at = self.last_ack_at = context.clock.monotonic()
        self.delivered = self.acknowledged = self.rejected = self.pulls = self.empty_pulls = 0
        self.time_to_ack: float | None = None  # a moving average

    def configure(self) -> None:
        """Work out its limits from the settings and its headers. Called again when they change."""
        settings = self.context.settings
        policies = [settings.policy(name.kind, name.name) for name in self.options.addresses]
        self.policy = policies[0]
        self.asked: Flow = self.connection.flow | self.options.flow
        flow = flow_from_policy(self.policy, self._default_prefetch())
        if self._limits_each_queue and len({policy.max_rate for policy in policies}) > 1:
            flow["max_rate"] = None
        flow |= self.asked
        self.pulls_only: bool = flow["prefetch"] == 0
        # Neither window applies with ack:auto, since nothing is ever held.
        self.window_size = flow["window_size"]
        self.max_rate = flow["max_rate"]
        caps = {policy.max_prefetch for policy in policies}
        limits = flow["prefetch"], self._prefetch_cap(caps.pop() if len(caps) == 1 else None)
        self.adapts = "auto" in limits
        self._fixed_prefetch = min(
            (each for each in limits if isinstance(each, int) and each), default=None
        )
        if self.adapts and self.auto is None:
            self.auto = AutoPrefetch()
        self._set_prefetch()

    def reconfigure(self) -> None:
        """The settings have changed, also for what it already holds or waits for."""
        self.configure()
        if self._pacer is not None:
            self._pacer.follow_rates(self.max_rate)
        if self.window:
            self.watch_acks(0, self.context.clock.monotonic())
        self.wake()

    def _default_prefetch(self) -> int:
        return self._usual_prefetch

    def _prefetch_cap(self, by_policy: PrefetchCap) -> PrefetchCap:
        return by_policy

    def _set_prefetch(self) -> None:
        self.prefetch = self._fixed_prefetch
        if self.adapts and self.auto is not None:
            self.prefetch = min(self.auto.prefetch, self._fixed_prefetch or self.auto.prefetch)

    @property
    def name(self) -> str:
        """The id by which operators know it."""
        return f"{self.connection.id}.{self.number}"

    @property
    def signature(self) -> bytes:
        """Who it is, as an event's record has it."""
        if not self._signature:
            self._signature = trailer.encode([self.connection.known_as, self.name])[1:-1]
        return self._signature

    @property
    def destinations(self) -> Collection[Destination]:
        return self.joined

    @property
    def held_bytes(self) -> int:
        return self.window.held_bytes

    @property
    def pacer(self) -> Pacer:
        if self._pacer is None:
            self._pacer = Pacer(self.context, self.wake)
        return self._pacer

    def may_read(self, name: Address) -> bool:
        return self.connection.may_read(name)

    def selects(self, message: Message) -> bool:
        if self.not_from is not None and message.sent_by(self.not_from):
            return False
        return self.selector is None or message.matches(self.selector)

    # Delivering

    def refusal(self, size: int = 0, queue: Queue | None = None) -> Refusal | None:
        """Why it may not take a message of this size from this queue now, or None if it may.

        The dispatcher and the console both ask here, so this changes nothing.
        """
        if not self.started:
            return Refusal.STARTING
        if queue is not None and queue.restricted and (refusal := self._refusal_for(queue)):
            return refusal
        if self.pulls_only and (self.pull is None or not self.pull.remaining):
            return Refusal.NOT_PULLING
        if self.held:
            if self.prefetch is not None and len(self.held) >= self.prefetch:
                return Refusal.WINDOW
            most = self.window_size
            if most is not None and (not most or self.window.held_bytes + size > most):
                return Refusal.BYTE_WINDOW
        if self.max_rate and self.pacer.too_soon(None):
            return Refusal.RATE
        if self.connection.backed_up:
            return Refusal.SOCKET
        return None

    def _refusal_for(self, queue: Queue) -> Refusal | None:
        """The reasons that hold for one queue only."""
        return None

    def start(self) -> None:
        """The SUBSCRIBE is confirmed, so messages may follow."""
        self.started = not self.closed
        self.wake()

    def socket_drained(self) -> None:
        self.wake()
        if self.pull is not None:
            self.pull.socket_drained()

    def wait_out(self, refusal: Refusal | None, queue: Queue | None = None) -> None:
        """Every other refusal ends with an event that wakes the subscription."""
        if refusal is Refusal.RATE:
            self.pacer.wait(queue)

    def deliver(self, message: Message, now: float) -> None:
        context = self.context
        self.last_delivery = context.delivered = context.delivered + 1
        self.delivered += 1
        if message.reply_to is not None:
            self.connection.expect_reply(message.reply_to)
        if self.acknowledges:
            # Only a queue delivers again, so other subscriptions need not keep the body.
            held = message if message.holder is self else message.without_body()
            self._write(message, self.window.hold((held, now, self.last_delivery)))
            if timeout := message.destination.policy.ack_timeout:
                self.watch_acks(timeout, now)
        else:
            self._write(message, message.id)
        if self.pull is not None:
            self.pull.count_one()
        if self.max_rate:
            self.pacer.count(None, self.max_rate, now)

    def watch_acks(self, timeout: float, now: float) -> None:
        if self._ack_timeout is None:
            self._ack_timeout = AckTimeout(self)
        self._ack_timeout.watch(timeout, now)

    # Answers

    def covered_by(self, token: str) -> list[str]:
        """The tokens that an ACK or NACK with this one answers."""
        return self.window.tokens_upto(token) if self.cumulative else [token]

    def take(self, tokens: list[str]) -> list[Taken]:
        """Free the window of these deliveries, which were answered just now."""
        take = self.window.take
        taken = [(token, take(token)) for token in tokens]
        self.note_answer(taken[0][1], len(taken))
        return taken

    def note_answer(self, oldest: Delivery, count: int) -> None:
        now, delivered_at = self.context.clock.monotonic(), oldest[1]
        took, average = now - delivered_at, self.time_to_ack
        self.time_to_ack = took if average is None else average + (took - average) / 8
        times = self.context.latencies.time_to_ack
        times.countdown -= 1
        if not times.countdown:
            times.sample(took)
        if self.auto is not None:
            self.auto.observe(max(0, now - max(delivered_at, self.last_ack_at)), count)
            self._set_prefetch()
        self.last_ack_at = now
        self.wake()

    @property
    def waiting_for_ack_since(self) -> float | None:
        """When it last answered, or was given something to answer, whichever is later."""
        oldest = next(iter(self.window), None)
        return None if oldest is None else max(oldest[1], self.last_ack_at)

    def settle(self, message: Message) -> None:
        """An ACK takes effect."""
        self.acknowledged += 1

    def reject(self, message: Message, rejection: Rejection) -> Message | None:
        """A NACK takes effect. Returns the copy that it was replaced with, if any."""
        self.rejected += 1
        return None

    def holds(self, message: Message) -> bool:
        """Whether answering this delivery does anything to a queue."""
        return False

    # Ending

    def stop(self) -> None:
        """It takes nothing more. What it answered in an open transaction can still time out."""
        self.closed = True
        self.started = False
        if self._pacer is not None:
            self._pacer.alarm.cancel()
        if self._ack_timeout is not None and not self.window.uncommitted:
            self._ack_timeout.alarm.cancel()
        if self.pull is not None:
            self.pull.cancel()

    def take_unanswered(self) -> list[Message]:
        """Empty its window. Returns the messages that must go back to their queues."""
        self.window.take_all()
        return []

    def clean_up(self) -> Steps:
        """Let go of whatever else it has, once it has stopped."""
        yield from ()

    @abstractmethod
    def wake(self) -> None:
        """Something that made it refuse may have changed."""

    @abstractmethod
    def upcoming(self) -> Iterator[Refusal | None]:
        """For each source that has a message for it, or is still looking: its refusal of that."""
