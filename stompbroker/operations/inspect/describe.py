"""Snapshots of the live objects. None of them reads the store."""

from dataclasses import fields
from itertools import islice
from types import MappingProxyType
from typing import Literal

from stompbroker import __version__
from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import Connection, connections_of
from stompbroker.core.delivery.browser import Browser
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic import Topic
from stompbroker.core.delivery.topic_subscription import TopicSubscription
from stompbroker.core.ports import keys
from stompbroker.operations import names, wording
from stompbroker.operations.snapshots import (
    ConnectionInfo,
    ConsumerInfo,
    Overview,
    QueueDetail,
    QueueInfo,
    QueueKind,
    SelectorInfo,
    TopicInfo,
    Unmatched,
)
from stompbroker.operations.statistics.history import History
from stompbroker.operations.statistics.scan_scheduler import ScanScheduler
from stompbroker.operations.statistics.scans import SelectorScan, unfiltered
from stompbroker.operations.times import age, to_wall
from stompbroker.operations.warnings.active import ActiveWarnings
from stompbroker.operations.warnings.selector_checks import count_unmatched

SELECTORS_SHOWN = 100
VALUES_SHOWN = 5
# On a queue that keeps changing, a count is shown as complete for this many seconds.
FRESH_FOR = 5.0


def queue_kind(queue: Queue) -> QueueKind:
    return "virtual" if queue.record.kind == "queue" and queue.feed else queue.record.kind


def selector_text(subscription: Subscription) -> str | None:
    selector = subscription.options.selector
    return selector.text if selector else None


def user_name(connection: Peer) -> str | None:
    return connection.user.name if connection.user else None


def buffered(connection: Connection) -> int:
    return sum(len(each.window) for each in connection.subscriptions.values())


def oldest_delivery(subscription: Subscription) -> float | None:
    return next((delivery[1] for delivery in subscription.window), None)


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

    def overview(self) -> Overview:
        broker, now = self.broker, self._now()
        queues = [each for each in broker.directory.queues.values() if each.depth or each.delayed]
        traffic = self.history.traffic.recent(broker, now)
        return Overview(
            version=__version__,
            now=self._clock.wall(),
            started_at=broker.started_at,
            queues=len(broker.directory.queues),
            topics=len(broker.directory.topics),
            connections=len(connections_of(broker)),
            consumers=sum(
                len(connection.subscriptions) for connection in connections_of(broker).values()
            ),
            ready=sum(queue.ready for queue in queues),
            in_flight=sum(queue.in_flight for queue in queues),
            delayed=sum(queue.delayed for queue in queues),
            dead_letters=sum(q.ready + q.delayed for q in queues if q.holds_dead_letters),
            received=broker.context.received,
            delivered=broker.context.delivered,
            forgiven=broker.context.forgiven,
            commits=broker.journal.commits,
            in_rate=traffic.rate(0),
            out_rate=traffic.rate(1),
            memory_used=broker.memory.used + broker.memory.buffered,
            memory_limit=broker.memory.limit,
            store_size=broker.store.size,
            store_capacity=broker.store.capacity,
            warnings=len(self.active_warnings.warnings),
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
            consumers=queue.consumer_count,
            paused=queue.paused,
            holds_dead_letters=queue.holds_dead_letters,
            oldest_seconds=age(self._clock.wall(), self.scans.oldest(queue)),
            in_rate=recent.rate(0),
            out_rate=recent.rate(1),
            enqueued=queue.enqueued,
            acknowledged=queue.acknowledged,
            expired=queue.expired,
            dead_lettered=queue.dead_lettered,
            warnings=self.active_warnings.count_for(queue),
        )

    def queue_detail(self, queue: Queue) -> QueueDetail:
        self.scans.schedule(queue, viewed=True)
        scan, policy = self.scans.selector_scan(queue), queue.policy
        lanes = islice(queue.lanes.values(), SELECTORS_SHOWN)
        return QueueDetail(
            queue=self.queue(queue),
            policy=MappingProxyType(
                {key.name: getattr(policy, key.name) for key in fields(policy)}
            ),
            feed_selector=queue.record.selector or None,
            selectors=tuple(self._selector(lane, scan) for lane in lanes),
            selector_count=len(queue.lanes),
            unmatched=self._unmatched(queue, scan) if queue.lanes else None,
            groups=len(queue.groups.bindings),
        )

    def _fresh(self, scan: SelectorScan) -> bool:
        return scan.finished and (scan.current or self._now() - scan.began_at <= FRESH_FOR)

    def _selector(self, lane: Lane, scan: SelectorScan | None) -> SelectorInfo:
        queue, waiting = lane.queue, len(lane.buffer)
        caught_up = lane.position == keys.END or not queue.ready
        share = 1.0 if caught_up else None
        if unfiltered(lane):
            matches, complete = queue.ready, True
            share = share or waiting / queue.ready
        elif caught_up and not queue.groups.lanes:
            matches, complete = waiting, True
        elif scan is not None and lane in scan.lanes:
            matches = min(queue.ready, max(waiting, scan.matches[lane]))
            complete = self._fresh(scan)
            if share is None and scan.finished:
                share = max(waiting / queue.ready, scan.share_before(lane.position))
        else:
            matches, complete = waiting, not queue.ready
        return SelectorInfo(
            selector=lane.selector.text if lane.selector else None,
            no_local=lane.not_from is not None,
            consumers=len(lane.round_robin.consumers),
            matches=matches,
            complete=complete,
            buffered=waiting,
            delivered=lane.delivered,
            ever_matched=lane.ever_matched,
            paging="caught-up" if caught_up else _paging(lane),
            paged_share=share and round(share, 4),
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
            warnings=self.active_warnings.count_for(topic),
        )

    def delivery_rate(self, each: Subscription) -> float:
        return self.history.subscriptions.recent(each, self._now(), each.created_at).rate(0)

    def sending_rate(self, connection: Connection) -> float:
        # `connected_at` is a wall time, so a step of the clock can put it in the future.
        now, connected_for = self._now(), self._clock.wall() - connection.connected_at
        created_at = now - connected_for if connected_for >= 0 else None
        return self.history.connections.recent(connection, now, created_at).rate(0)

    def consumer(self, each: Subscription) -> ConsumerInfo:
        connection, options = each.connection, each.options
        kind = _consumer_kind(each)
        wild = kind != "durable" and any(address.wildcard for address in options.addresses)
        only = next(iter(each.destinations)) if len(each.destinations) == 1 and not wild else None
        state, detail = _state(each)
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
            buffered_bytes=each.held_bytes,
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

    def connection(self, connection: Connection) -> ConnectionInfo:
        subscriptions, details = connection.subscriptions.values(), connection.details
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
            buffered=buffered(connection),
            buffered_bytes=sum(each.held_bytes for each in subscriptions),
            sent=connection.sent,
            in_rate=self.sending_rate(connection),
            out_rate=round(sum(map(self.delivery_rate, subscriptions)), 2),
            forgiven=connection.forgiven,
            backed_up=connection.backed_up,
        )


def destination_of(subscription: Subscription) -> str:
    return ",".join(address.label for address in subscription.options.addresses)


def _paging(lane: Lane) -> Literal["reading", "page-full", "behind-page"]:
    if lane.position >= lane.ceiling:
        return "behind-page"
    return "reading" if lane.has_room() else "page-full"


def _consumer_kind(each: Subscription) -> Literal["queue", "durable", "topic", "browser"]:
    if isinstance(each, QueueSubscription):
        return "durable" if each.durable else "queue"
    return "browser" if isinstance(each, Browser) else "topic"


def _state(each: Subscription) -> tuple[str, str]:
    """Report why it refuses its next message or, if none is waiting, would refuse any."""
    queue = (
        each.queues[0]
        if isinstance(each, QueueSubscription) and len(each.destinations) == 1
        else None
    )
    refusal = next(each.upcoming(), None) or each.refusal(0, queue)
    if refusal is not None:
        return refusal.value, wording.refusal(refusal, each)
    if each.window.uncommitted and not each.held:
        return "working", "It has answered all that it holds, in a transaction that is still open."
    if each.held:
        return "working", "It has room for more, but nothing that it selects is waiting."
    return "idle", "Nothing that it selects is waiting."
