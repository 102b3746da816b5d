"""A subscription to queues. One window covers all of them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, cast

from stompbroker.core.delivery.leases import Leases
from stompbroker.core.delivery.queue import retries
from stompbroker.core.delivery.subscription import PrefetchCap, Subscription
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.engine.context import Context
from stompbroker.core.headers.flow import AutoPrefetch, Refusal
from stompbroker.core.headers.job import Rejection
from stompbroker.core.headers.subscribe import Options

if TYPE_CHECKING:
    from stompbroker.core.delivery.destination import Destination
    from stompbroker.core.delivery.message import Message
    from stompbroker.core.delivery.peer import Peer
    from stompbroker.core.delivery.queue.group_lane import GroupLane
    from stompbroker.core.delivery.queue.lane import Lane
    from stompbroker.core.delivery.queue.pool import Pool
    from stompbroker.core.delivery.queue.queue import Queue
    from stompbroker.core.delivery.queue.round_robin import RoundRobin
    from stompbroker.core.delivery.queue.side_lanes import Isolation

QUEUE_PREFETCH = 1000
DURABLE_PREFETCH = 100


class QueueSubscription(Subscription):
    """It joins the queues that it names itself, and those of a wildcard through a pool."""

    __slots__ = ("group_lanes", "lease", "parked", "pools")
    _limits_each_queue = True

    def __init__(
        self, context: Context, peer: Peer, number: str, options: Options, durable: bool = False
    ) -> None:
        self._lanes: dict[Queue, Lane] = {}  # in the queues that it names
        self.lease = options.lease
        self._leases: Leases | None = None
        super().__init__(
            context, peer, number, options, DURABLE_PREFETCH if durable else QUEUE_PREFETCH
        )
        self.durable = durable
        self.pools: list[Pool] = []
        self.group_lanes: dict[Queue, GroupLane] = {}
        self.isolations: dict[Queue, Isolation] = {}
        self.parked: dict[RoundRobin, None] = {}  # those that have something that it refused
        self.addresses = tuple(name for name in options.addresses if not name.wildcard)
        if durable:
            self._limits_each_queue = False
            self.configure()
            # Its queue has only what its selector let in.
            self.addresses, self.selector, self.not_from = (), None, None
            self.window.by_destination = None

    @property
    def destinations(self) -> Collection[Destination]:
        if len(self.pools) == 1 and not self.joined:
            return self.pools[0].joined
        return self.joined | {queue: None for pool in self.pools for queue in pool.joined}

    @property
    def queues(self) -> list[Queue]:
        return cast("list[Queue]", list(self.destinations))

    def join(self, destination: Destination) -> None:
        queue = cast("Queue", destination)
        self._lanes[queue] = queue.consumers.add(self)
        if queue.max_prefetch != self.policy.max_prefetch:
            self.configure()

    def leave(self, destination: Destination) -> None:
        queue = cast("Queue", destination)
        queue.consumers.remove(self, self._lanes.pop(queue))

    def lanes(self) -> Iterator[Lane]:
        yield from self._lanes.values()
        for pool in self.pools:
            yield from pool.lanes.values()
        yield from self.group_lanes.values()

    # Limits of single queues

    def _prefetch_cap(self, by_policy: PrefetchCap) -> PrefetchCap:
        if self.window.by_destination is None:
            return next((queue.max_prefetch for queue in self._lanes), by_policy)
        return by_policy

    def _refusal_for(self, queue: Queue) -> Refusal | None:
        if queue.paused:
            return Refusal.PAUSED
        if queue.consumers.exclusive is not None and queue.consumers.exclusive is not self:
            return Refusal.EXCLUSIVE
        isolation = queue.isolations.get(self.connection)
        if isolation is not None and not isolation.delivering:
            return Refusal.ISOLATING
        if (counts := self.window.by_destination) is not None:
            cap = queue.max_prefetch
            if cap == "auto":
                cap = self.auto.prefetch if self.auto else 1
            if (
                queue.policy.lease
                and queue.policy.prefetch is None
                and "prefetch" not in self.asked
            ):
                cap = 1
            if cap and counts.get(queue, 0) >= cap:
                return Refusal.WINDOW
            if self._pacer is not None and self._pacer.too_soon(queue):
                return Refusal.RATE
        return None

    def count_against(self, queue: Queue, now: float) -> None:
        """Apply the limits of a restricted queue, which is one of several that it reads."""
        if queue.policy.max_rate and "max_rate" not in self.asked:
            self.pacer.count(queue, queue.policy.max_rate, now)
        if queue.max_prefetch == "auto" and self.auto is None:
            self.auto = AutoPrefetch()

    def forget(self, queue: Queue) -> None:
        """It no longer reads this queue."""
        if queue in self.group_lanes:
            queue.groups.leave(self)
        if queue in self.isolations:
            self.isolations[queue].cancel()
        if self._pacer is not None:
            self._pacer.forget(queue)

    # Leases

    def _default_prefetch(self) -> int:
        """A prefetched message's lease would run while it waits behind others."""
        settings = self.context.settings
        policies = (settings.policy(name.kind, name.name) for name in self.options.addresses)
        leased = self.lease or any(policy.lease for policy in policies)
        return 1 if leased else super()._default_prefetch()

    def lease_for(self, queue: Destination) -> float | None:
        return (self.lease or queue.policy.lease) if self.acknowledges else None

    @property
    def leases(self) -> Leases:
        if self._leases is None:
            self._leases = Leases(self)
        return self._leases

    @property
    def leases_expired(self) -> int:
        return self._leases.expired if self._leases else 0

    def owes_answer_for(self, message: Message) -> bool:
        """Before STOMP 1.2 its late answer could not be told from one for a new delivery."""
        if self._leases is None or self.connection.version == "1.2":
            return False
        token = self.window.token_for(message.id)
        return token is not None and self.held[token][0].holder is not self

    def reconfigure(self) -> None:
        super().reconfigure()
        if self.window:
            self.leases.watch(self.context.clock.monotonic())

    def stop(self) -> None:
        super().stop()
        if self._leases is not None and not self.window.uncommitted:
            self._leases.alarm.cancel()

    # Waking

    def wake(self) -> None:
        if self.pools:
            for pool in self.pools:
                pool.retry_stalled()
        if not self.parked:
            return
        if len(self.parked) > 1:
            self.context.agenda.schedule(self)
        else:
            (round_robin,) = self.parked
            round_robin.unpark(self)
            self.context.agenda.schedule(round_robin.source)

    def serve(self) -> None:
        """While it has room, serve the lanes that it refused. One refused again goes last."""
        agenda = self.context.agenda
        out_of_time = False
        for _ in range(len(self.parked)):
            refusal = self.refusal()
            if refusal is not None or not self.parked:
                self.wait_out(refusal)
                return
            round_robin = next(iter(self.parked))
            round_robin.unpark(self)
            if out_of_time:
                agenda.schedule(round_robin.source)
            else:
                round_robin.source.serve()
                out_of_time = agenda.out_of_time()

    def upcoming(self) -> Iterator[Refusal | None]:
        for lane in self.lanes():
            if (
                lane.buffer
                or lane.paging
                or lane.queue.releasing
                or lane.queue.dispatch_suspensions
            ):
                yield self.refusal(lane.buffer[0].size if lane.buffer else 0, lane.queue)

    # Messages

    def holds(self, message: Message) -> bool:
        return message.holder is self

    def settle(self, message: Message) -> None:
        if message.holder is self:
            self.acknowledged += 1
            message.queue.remove(message, "acknowledged")
        else:
            self.connection.forgive()

    def reject(self, message: Message, rejection: Rejection) -> Message | None:
        if message.holder is not self:
            self.connection.forgive()
            return None
        self.rejected += 1
        if rejection.plain and rejection.requeue:
            self.window.requeues = True
        return retries.reject(message, rejection)

    def take_unanswered(self) -> list[Message]:
        return list(filter(self.holds, self.window.take_all()))

    def clean_up(self) -> Steps:
        for queue in [*self.isolations, *self.group_lanes]:
            self.forget(queue)
            yield None
