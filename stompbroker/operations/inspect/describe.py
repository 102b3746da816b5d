"""Snapshots of the live objects. None of them reads the store."""

from dataclasses import fields, replace
from itertools import chain, islice
from operator import attrgetter, itemgetter
from types import MappingProxyType
from typing import Literal

from stompbroker import __version__
from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import Connection, connections_of
from stompbroker.core.delivery.browser import Browser
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic import Topic
from stompbroker.core.delivery.topic_subscription import TopicSubscription
from stompbroker.core.headers.address import split_durable_address
from stompbroker.extensions import BUILD
from stompbroker.operations import names
from stompbroker.operations.inspect import leases, readers
from stompbroker.operations.inspect.consumer_state import ConsumerStates
from stompbroker.operations.inspect.lanes import describe_lane
from stompbroker.operations.snapshots import (
    ConnectionInfo,
    ConsumerInfo,
    Durable,
    Overview,
    QueueDetail,
    QueueInfo,
    QueueKind,
    TopicInfo,
    Unmatched,
)
from stompbroker.operations.statistics.history import History
from stompbroker.operations.statistics.rates import time_to_drain
from stompbroker.operations.statistics.scan_scheduler import ScanScheduler
from stompbroker.operations.statistics.scans import SelectorScan
from stompbroker.operations.thread_call import Work, batches, total
from stompbroker.operations.times import age, to_wall
from stompbroker.operations.warnings.active import ActiveWarnings
from stompbroker.operations.warnings.selector_checks import count_unmatched

SELECTORS_SHOWN = 100
VALUES_SHOWN = 5


def queue_kind(queue: Queue) -> QueueKind:
    return "virtual" if queue.feed and queue.feed.virtual_topic else queue.record.kind


def selector_text(subscription: Subscription) -> str | None:
    selector = subscription.options.selector
    return selector.text if selector else None


def user_name(connection: Peer) -> str | None:
    return connection.user.name if connection.user else None


def buffered(connection: Connection) -> int:
    """For an action, which needs the count at one moment. Views use `count_held`."""
    answered = sum(len(answer.taken) for each in connection.transactions for answer in each.answers)
    subscriptions = connection.subscriptions.values()
    owed = sum(
        leases.has_expired(each, delivery)
        for each in filter(leases.expired, subscriptions)
        for delivery in each.held.values()
    )
    return answered + sum(len(each.held) for each in subscriptions) - owed


def count_held(connection: Connection) -> Work[int]:
    """What it has answered in a transaction is held too, even if that subscription has ended."""
    unanswered = yield from total(connection.subscriptions.values(), lambda each: len(each.held))
    for batch in batches(connection.subscriptions.values()):
        for each in filter(leases.expired, batch):
            unanswered -= yield from leases.count_owed(each)
        yield None
    for transaction in list(connection.transactions):
        unanswered += yield from total(transaction.answers, lambda answer: len(answer.taken))
    return unanswered


def counted_bytes(queue: Queue) -> int | None:
    return queue.bounds.bytes if queue.bounds else None


def oldest_delivery(subscription: Subscription) -> float | None:
    window = subscription.window
    candidates = chain(islice(window.held.values(), 1), window.uncommitted.values())
    return min(map(itemgetter(1), candidates), default=None)


def only_destination(each: Subscription) -> Destination | None:
    """What it reads, if that is one destination, and not through a wildcard."""
    durable = isinstance(each, QueueSubscription) and each.durable
    first, *others = each.options.addresses
    return next(iter(each.joined), None) if durable or not (others or first.wildcard) else None


class Describer:
    """Makes snapshots from the broker, its statistics and its active warnings."""

    def __init__(
        self,
        broker: Broker,
        history: History,
        scans: ScanScheduler,
        active_warnings: ActiveWarnings,
    ) -> None:
        self.broker = broker
        self._clock = broker.clock
        self._now = broker.clock.monotonic
        self.history = history
        self.scans = scans
        self.active_warnings = active_warnings

    def overview(self) -> Work[Overview]:
        broker = self.broker
        ready = in_flight = delayed = dead_letters = 0
        for batch in batches(broker.directory.queues.values()):
            for queue in batch:
                if queue.depth or queue.delayed:
                    ready += queue.ready
                    in_flight += queue.in_flight
                    delayed += queue.delayed
                    dead_letters += queue.ready + queue.delayed if queue.holds_dead_letters else 0
            yield None
        consumers = yield from total(
            connections_of(broker).values(), lambda connection: len(connection.subscriptions)
        )
        now = self._now()
        traffic = self.history.traffic.recent(broker, now)
        return Overview(
            version=__version__,
            build=BUILD,
            now=self._clock.wall(),
            started_at=broker.started_at,
            queues=len(broker.directory.queues),
            topics=len(broker.directory.topics),
            connections=len(connections_of(broker)),
            consumers=consumers,
            ready=ready,
            in_flight=in_flight,
            delayed=delayed,
            dead_letters=dead_letters,
            received=broker.context.received,
            unrouted=broker.context.unrouted.total(),
            delivered=broker.context.delivered,
            forgiven=broker.context.forgiven,
            commits=broker.journal.commits,
            in_rate=traffic.rate(0),
            out_rate=traffic.rate(1),
            memory_used=broker.memory.total,
            memory_limit=broker.memory.limit,
            store_size=broker.store.size,
            store_capacity=broker.store.capacity,
            warnings=len(self.active_warnings),
            causes=self.active_warnings.causes,
            uses_exchanges=broker.settings.dialects != {"activemq"}
            or bool(broker.directory.feeds.configured.of_queue),
        )

    def queue(self, queue: Queue) -> QueueInfo:
        now = self._now()
        recent = self.history.queues.recent(queue, now)
        fed_by = ",".join(map(str, queue.feed.addresses)) if queue.feed else queue.record.topic
        return QueueInfo(
            name=names.name_of(queue),
            destination=queue.address,
            kind=queue_kind(queue),
            topic=fed_by or None,
            ready=queue.ready,
            in_flight=queue.in_flight,
            delayed=queue.delayed,
            consumers=readers.count(self.broker, queue),
            paused=queue.paused,
            max_prefetch=queue.max_prefetch,
            limited="max_prefetch" in queue.record.options,
            holds_dead_letters=queue.holds_dead_letters,
            oldest_seconds=age(self._clock.wall(), self.scans.oldest(queue)),
            in_rate=recent.rate(0),
            out_rate=recent.rate(1),
            drain_seconds=time_to_drain(queue.ready, recent.rate(0), recent.rate(1)),
            bytes=counted_bytes(queue),
            enqueued=queue.enqueued,
            acknowledged=queue.acknowledged,
            expired=queue.expired,
            dead_lettered=queue.dead_lettered,
            refused=queue.refused,
            duplicates=queue.duplicates,
            replaced=queue.replaced,
            dropped=queue.dropped,
            leases_expired=queue.leases_expired,
            warnings=self.active_warnings.count_for(queue),
        )

    def queue_detail(self, queue: Queue) -> Work[QueueDetail]:
        self.scans.schedule(queue, viewed=True)
        yield None
        selectors = []
        for lane in list(islice(queue.consumers.lanes.values(), SELECTORS_SHOWN)):
            selectors.append((yield from describe_lane(lane, self.scans)))
            yield None
        scan = self.scans.selector_scan(queue)
        policy = replace(queue.policy, max_prefetch=queue.max_prefetch)
        durable = queue.record.kind == "durable"
        return QueueDetail(
            queue=self.queue(queue),
            policy=MappingProxyType(
                {key.name: getattr(policy, key.name) for key in fields(policy)}
            ),
            feed_selector=queue.record.selector or None,
            durable=Durable(*split_durable_address(queue.address), queue.record.no_local)
            if durable
            else None,
            selectors=tuple(selectors),
            selector_count=len(queue.consumers.lanes),
            unmatched=self._unmatched(queue, scan) if queue.consumers.lanes else None,
            groups=len(queue.groups.bindings),
            groups_waiting=len(queue.groups.holds),
            set_aside=len(queue.set_aside),
            exclusive=names.consumer_id(queue.consumers.exclusive)
            if queue.consumers.exclusive
            else None,
        )

    def _unmatched(self, queue: Queue, scan: SelectorScan | None) -> Unmatched:
        count, complete = count_unmatched(queue, scan)
        if not count or scan is None:
            return Unmatched(count, complete, None, ())
        oldest = age(self._clock.wall(), scan.unmatched_since)
        return Unmatched(count, complete, oldest, scan.commonest(VALUES_SHOWN))

    def topic(self, topic: Topic) -> TopicInfo:
        schedule = self.broker.directory.queues.get(f"/scheduled{topic.address}")
        return TopicInfo(
            name=names.name_of(topic),
            destination=topic.address,
            temporary=topic.temporary,
            subscribers=len(topic.subscribers),
            queues=len(topic.feeds),
            scheduled=schedule.delayed if schedule else 0,
            in_rate=self.history.topics.recent(topic, self._now()).rate(0),
            enqueued=topic.enqueued,
            dropped=topic.dropped,
            expired=topic.expired,
            duplicates=topic.duplicates,
            warnings=self.active_warnings.count_for(topic),
        )

    def delivery_rate(self, each: Subscription) -> float:
        return self.history.subscriptions.recent(each, self._now(), each.created_at).rate(0)

    def sending_rate(self, connection: Connection) -> float:
        # `connected_at` is a wall time, so a step of the clock can put it in the future.
        now, connected_for = self._now(), self._clock.wall() - connection.connected_at
        created_at = now - connected_for if connected_for >= 0 else None
        return self.history.connections.recent(connection, now, created_at).rate(0)

    def consumer(
        self, each: Subscription, states: ConsumerStates | None = None
    ) -> Work[ConsumerInfo]:
        """Consumers that are described together share `states`."""
        connection, options = each.connection, each.options
        kind, only = _consumer_kind(each), only_destination(each)
        answered_bytes = yield from total(
            each.window.uncommitted.values(), lambda delivery: delivery[0].size
        )
        owed = yield from leases.count_owed(each)
        state, detail = yield from (states or ConsumerStates(self.scans, viewed=True)).of(each)
        prefetch = each.prefetch if each.acknowledges else None
        return ConsumerInfo(
            id=names.consumer_id(each),
            connection=connection.id,
            peer=connection.details.get("peer", ""),
            client_id=connection.client_id,
            user=user_name(connection),
            subscription=options.id,
            kind=kind,
            destination=destination_of(each),
            queue=names.queue_name_of(only),
            selector=selector_text(each),
            ack=options.ack,
            prefetch=0 if each.pulls_only else prefetch,
            auto_prefetch=each.auto is not None,
            window_size=each.window_size if each.acknowledges else None,
            max_rate=each.max_rate,
            exclusive=options.exclusive,
            no_local=options.no_local,
            priority=each.priority,
            buffered=len(each.window),
            buffered_bytes=each.held_bytes + answered_bytes,
            uncommitted=len(each.window.uncommitted),
            owed=owed,
            lease_seconds=leases.length(each),
            leases_expired=leases.expired(each),
            oldest_unacked_seconds=age(self._now(), oldest_delivery(each)),
            rate=self.delivery_rate(each),
            time_to_ack_seconds=each.time_to_ack and round(each.time_to_ack, 6),
            delivered=each.delivered,
            acknowledged=each.acknowledged,
            rejected=each.rejected,
            pulls=each.pulls,
            empty_pulls=each.empty_pulls,
            pulling=each.pull is not None,
            lag=len(each.backlog) if isinstance(each, TopicSubscription) else 0,
            dropped=each.dropped if isinstance(each, TopicSubscription) else 0,
            state=state,
            detail=detail,
            created_at=to_wall(self._clock, each.created_at),
        )

    def connection(self, connection: Connection) -> Work[ConnectionInfo]:
        subscriptions, details = connection.subscriptions.values(), connection.details
        held = yield from count_held(connection)
        held_bytes = yield from _buffered_bytes(connection)
        out_rate = 0.0
        for batch in batches(subscriptions):
            out_rate += sum(self.delivery_rate(each) for each in batch if each.delivered)
            yield None
        return ConnectionInfo(
            id=connection.id,
            peer=details.get("peer", ""),
            transport=details.get("transport", ""),
            version=details.get("version", ""),
            heart_beat=details.get("heart_beat", ""),
            client_id=connection.client_id,
            user=user_name(connection),
            connected_at=connection.connected_at,
            subscriptions=len(subscriptions),
            transactions=len(connection.transactions),
            buffered=held,
            buffered_bytes=held_bytes,
            sent=connection.sent,
            in_rate=self.sending_rate(connection),
            out_rate=round(out_rate, 2),
            forgiven=connection.forgiven,
            backed_up=connection.backed_up,
        )


def destination_of(subscription: Subscription) -> str:
    return ",".join(address.label for address in subscription.options.addresses)


def _buffered_bytes(connection: Connection) -> Work[int]:
    size = yield from total(connection.subscriptions.values(), attrgetter("held_bytes"))
    for transaction in list(connection.transactions):
        for answer in list(transaction.answers):
            size += yield from total(answer.taken, lambda taken: taken[1][0].size)
    return size


def _consumer_kind(each: Subscription) -> Literal["queue", "durable", "topic", "browser"]:
    if isinstance(each, QueueSubscription):
        return "durable" if each.durable else "queue"
    return "browser" if isinstance(each, Browser) else "topic"
