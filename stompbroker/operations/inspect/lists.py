"""Each list: what is in it, and how it is searched and sorted."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from operator import attrgetter

from stompbroker.core.connection.connection import Connection, connections_of
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic import Topic
from stompbroker.core.delivery.window import Delivery
from stompbroker.operations import names
from stompbroker.operations.inspect import describe, leases, readers
from stompbroker.operations.inspect.consumer_state import ConsumerStates
from stompbroker.operations.inspect.describe import Describer
from stompbroker.operations.inspect.paging import Columns, Query, at_once, check_limit, page
from stompbroker.operations.inspect.search import alphabetical
from stompbroker.operations.snapshots import (
    ConnectionInfo,
    ConsumerInfo,
    HeldMessage,
    Listing,
    QueueInfo,
    TopicInfo,
    WarningInfo,
)
from stompbroker.operations.thread_call import Work, batches
from stompbroker.operations.times import age, to_wall

# This is later than any reading of either clock, so an entry without an age sorts as the youngest.
_NEVER = 1e12
# No queue is this deep, so depth only orders queues with equal trouble.
_DEEPEST = 2**40


def warnings(describer: Describer, query: Query, queue: str | None) -> Listing[WarningInfo]:
    check_limit(query.limit)
    only = None if queue is None else names.queue_named(describer.broker, queue)
    if queue is not None and only is None:
        return Listing((), None, 0)
    return describer.active_warnings.page(only, query.after, query.limit)


def causes(describer: Describer, query: Query) -> Listing[WarningInfo]:
    check_limit(query.limit)
    return describer.active_warnings.page_of_causes(query.after, query.limit)


def queues(describer: Describer, query: Query, topic: str | None) -> Work[Listing[QueueInfo]]:
    now, meter, oldest = (
        describer.broker.clock.monotonic(),
        describer.history.queues,
        describer.scans.oldest,
    )
    gravity = describer.active_warnings.gravity
    columns: Columns[Queue] = Columns(
        _destination_order,
        names.name_of,
        {
            "name": names.name_of,
            "kind": describe.queue_kind,
            "ready": attrgetter("ready"),
            "in_flight": attrgetter("in_flight"),
            "delayed": attrgetter("delayed"),
            "consumers": lambda queue: queue.consumer_count,
            "oldest_seconds": lambda queue: _age_order(oldest(queue)),
            "in_rate": lambda queue: queue.enqueued and meter.recent(queue, now).rate(0),
            "out_rate": lambda queue: queue.acknowledged and meter.recent(queue, now).rate(1),
            "warnings": describer.active_warnings.count_for,
            "trouble": lambda queue: gravity(queue) * _DEEPEST + queue.ready,
        },
        _queue_addresses,
    )

    def view(queue: Queue) -> QueueInfo:
        describer.scans.schedule_head(queue, viewed=True)
        return describer.queue(queue)

    entries: Collection[Queue] = describer.broker.directory.queues.values()
    if topic is not None:
        entries = [feed.queue for feed in names.find_topic(describer.broker, topic).feeds]
    return page(entries, columns, query, at_once(view))


def _destination_order(destination: Destination) -> str:
    """Entries with equal values are in alphabetical order too."""
    return f"{alphabetical(destination.address)}\0{destination.address}"


def _queue_addresses(queue: Queue) -> Iterator[str]:
    yield from (queue.address, queue.label)
    if queue.feed is not None:
        yield from map(str, queue.feed.addresses)
    if queue.record.topic:
        yield queue.record.topic


def topics(describer: Describer, query: Query) -> Work[Listing[TopicInfo]]:
    now, meter = describer.broker.clock.monotonic(), describer.history.topics
    columns: Columns[Topic] = Columns(
        _destination_order,
        names.name_of,
        {
            "name": names.name_of,
            "subscribers": lambda topic: len(topic.subscribers),
            "queues": lambda topic: len(topic.feeds),
            "in_rate": lambda topic: meter.recent(topic, now).rate(0),
            "enqueued": attrgetter("enqueued"),
            "dropped": attrgetter("dropped"),
            "warnings": describer.active_warnings.count_for,
        },
        attrgetter("address", "label"),
    )
    entries = describer.broker.directory.topics.values()
    return page(entries, columns, query, at_once(describer.topic))


def consumers(
    describer: Describer,
    query: Query,
    queue: str | None,
    topic: str | None,
    connection_id: str | None,
) -> Work[Listing[ConsumerInfo]]:
    columns: Columns[Subscription] = Columns(
        _consumer_order,
        _consumer_text,
        {
            "id": _consumer_order,
            "destination": describe.destination_of,
            "buffered": lambda each: len(each.window),
            "buffered_bytes": attrgetter("held_bytes"),
            "oldest_unacked_seconds": lambda each: _age_order(describe.oldest_delivery(each)),
            "rate": describer.delivery_rate,
            "time_to_ack_seconds": lambda each: each.time_to_ack or 0,
            "empty_pulls": attrgetter("empty_pulls"),
        },
        _consumer_addresses,
    )
    broker = describer.broker
    scopes: list[dict[Subscription, None]] = []
    if queue is not None:
        scopes.append((yield from readers.of_queue(broker, names.find_queue(broker, queue))))
    if topic is not None:
        scopes.append((yield from readers.of_topic(names.find_topic(broker, topic))))
    if connection_id is not None:
        connection = names.find_connection(broker, connection_id)
        scopes.append(dict.fromkeys(connection.subscriptions.values()))
    entries: list[Subscription] = []
    if scopes:
        for batch in batches(scopes[0]):
            entries += (each for each in batch if all(each in scope for scope in scopes))
            yield None
    else:
        entries = yield from readers.everyone(broker)
    view = partial(describer.consumer, states=ConsumerStates(describer.scans))
    return (yield from page(entries, columns, query, view))


def _age_order(since: float | None) -> float:
    return -(_NEVER if since is None else since)


def _consumer_order(each: Subscription) -> str:
    return f"{each.connection.id}.{each.number:0>9}"


def _consumer_text(each: Subscription) -> str:
    own = names.consumer_id(each), describe.destination_of(each), describe.selector_text(each)
    queue = names.queue_name_of(describe.only_destination(each))
    return _joined((*own, queue, _connection_text(each.connection)))


def _consumer_addresses(each: Subscription) -> Iterator[str]:
    yield from map(str, each.options.addresses)
    if (only := describe.only_destination(each)) is not None:
        yield only.address


def _connection_text(connection: Peer) -> str:
    return _joined(
        (
            connection.id,
            connection.details.get("peer"),
            connection.client_id,
            describe.user_name(connection),
        )
    )


def _joined(parts: Iterable[str | None]) -> str:
    return " | ".join(filter(None, parts))


def held(describer: Describer, query: Query, consumer: str) -> Work[Listing[HeldMessage]]:
    now = describer.broker.clock.monotonic()
    holder = names.find_consumer(describer.broker, consumer)
    window = holder.window
    unanswered, answered = list(window.held.values()), list(window.uncommitted.values())
    in_transaction: set[int] = set()
    for batch in batches(answered):
        in_transaction.update(number for _, _, number in batch)
        yield None

    def view(delivery: Delivery) -> HeldMessage:
        message, delivered_at, number = delivery
        return HeldMessage(
            id=message.id,
            key=names.key_text(message.key),
            destination=message.destination.address,
            queue=names.queue_name_of(message.destination),
            size=message.size,
            delivered_at=to_wall(describer.broker.clock, delivered_at),
            held_seconds=age(now, delivered_at) or 0,
            uncommitted=number in in_transaction,
            lease_ends_at=leases.ends_at(holder, delivery),
            lease_expired=leases.has_expired(holder, delivery),
        )

    columns: Columns[Delivery] = Columns(
        lambda delivery: "", lambda delivery: "", {"delivered_at": lambda delivery: delivery[2]}
    )
    return (yield from page(unanswered + answered, columns, query, at_once(view)))


def connections(describer: Describer, query: Query) -> Work[Listing[ConnectionInfo]]:
    entries = list(connections_of(describer.broker).values())
    buffered: dict[Connection, int] = {}
    if query.sort.removeprefix("-") == "buffered":
        for connection in entries:
            buffered[connection] = yield from describe.count_held(connection)
            yield None
    columns: Columns[Connection] = Columns(
        attrgetter("id"),
        _connection_text,
        {
            "id": attrgetter("id"),
            "peer": lambda connection: connection.details.get("peer", ""),
            "connected_at": attrgetter("connected_at"),
            "subscriptions": lambda connection: len(connection.subscriptions),
            "buffered": buffered.__getitem__,
            "sent": attrgetter("sent"),
            "in_rate": describer.sending_rate,
        },
    )
    return (yield from page(entries, columns, query, describer.connection))
