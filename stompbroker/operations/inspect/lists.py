"""Each list: what is in it, and how it is searched and sorted."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from operator import attrgetter
from typing import TypeVar

from stompbroker.core.connection.connection import Connection, connections_of
from stompbroker.core.delivery.destination import Destination, Reader
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic import Topic
from stompbroker.core.delivery.window import Delivery
from stompbroker.operations import names
from stompbroker.operations.background import all_subscriptions
from stompbroker.operations.inspect import describe
from stompbroker.operations.inspect.describe import Describer
from stompbroker.operations.inspect.paging import Columns, Query, page
from stompbroker.operations.snapshots import (
    ConnectionInfo,
    ConsumerInfo,
    HeldMessage,
    Listing,
    Overview,
    QueueInfo,
    TopicInfo,
    WarningInfo,
)
from stompbroker.operations.times import age, to_wall
from stompbroker.operations.warnings.active import KINDS

Info = TypeVar("Info")
AnyDestination = TypeVar("AnyDestination", bound=Destination)
Part = Callable[[], list[Info]]

CENSUS_SLICE = 500

_ADDRESS = attrgetter("address")
# This is later than any reading of either clock, so an entry without an age sorts as the youngest.
_NEVER = 1e12


def warnings(describer: Describer, query: Query, queue: str | None) -> Listing[WarningInfo]:
    columns: Columns[tuple[int, WarningInfo]] = Columns(
        lambda entry: f"{entry[1].destination or ''}\0{entry[0]:09}",
        lambda entry: entry[1].summary,
        {"kind": lambda entry: KINDS.index(entry[1].kind)},
    )
    active = [
        each
        for each in enumerate(describer.active_warnings.warnings)
        if queue in (None, each[1].queue)
    ]
    return page(active, columns, query, lambda entry: entry[1])


def queues(describer: Describer, query: Query, topic: str | None) -> Listing[QueueInfo]:
    now, meter, oldest = (
        describer.broker.clock.monotonic(),
        describer.history.queues,
        describer.scans.oldest,
    )
    columns: Columns[Queue] = Columns(
        _ADDRESS,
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
        },
    )

    def view(queue: Queue) -> QueueInfo:
        describer.scans.schedule_head(queue, viewed=True)
        return describer.queue(queue)

    entries: Collection[Queue] = describer.broker.directory.queues.values()
    if topic is not None:
        entries = [feed.queue for feed in names.find_topic(describer.broker, topic).feeds]
    return page(entries, columns, query, view)


def topics(describer: Describer, query: Query) -> Listing[TopicInfo]:
    now, meter = describer.broker.clock.monotonic(), describer.history.topics
    columns: Columns[Topic] = Columns(
        _ADDRESS,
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
    )
    return page(describer.broker.directory.topics.values(), columns, query, describer.topic)


def consumers(
    describer: Describer,
    query: Query,
    queue: str | None,
    topic: str | None,
    connection_id: str | None,
) -> Listing[ConsumerInfo]:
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
    )
    scopes: list[Collection[Reader]] = []
    if queue is not None:
        scopes.append(names.find_queue(describer.broker, queue).consumers)
    if topic is not None:
        scopes.append(names.find_topic(describer.broker, topic).readers)
    if connection_id is not None:
        scopes.append(
            set(names.find_connection(describer.broker, connection_id).subscriptions.values())
        )
    entries = [
        each
        for each in (scopes[0] if scopes else all_subscriptions(describer.broker))
        if isinstance(each, Subscription) and all(each in scope for scope in scopes)
    ]
    return page(entries, columns, query, describer.consumer)


def _age_order(since: float | None) -> float:
    return -(_NEVER if since is None else since)


def _consumer_order(each: Subscription) -> str:
    return f"{each.connection.id}.{each.number:0>9}"


def _consumer_text(each: Subscription) -> str:
    own = names.consumer_id(each), describe.destination_of(each), describe.selector_text(each)
    return _lines((*own, _connection_text(each.connection)))


def _connection_text(connection: Peer) -> str:
    return _lines(
        (
            connection.id,
            connection.details.get("peer"),
            connection.client_id,
            describe.user_name(connection),
        )
    )


def _lines(parts: Iterable[str | None]) -> str:
    return "\n".join(filter(None, parts))


def held(describer: Describer, query: Query, consumer: str) -> Listing[HeldMessage]:
    now = describer.broker.clock.monotonic()

    def view(delivery: Delivery) -> HeldMessage:
        message, delivered_at, _ = delivery
        return HeldMessage(
            id=message.id,
            key=names.key_text(message.key),
            destination=message.destination.address,
            queue=names.queue_name_of(message.destination),
            size=message.size,
            delivered_at=to_wall(describer.broker.clock, delivered_at),
            held_seconds=age(now, delivered_at) or 0,
        )

    columns: Columns[Delivery] = Columns(
        lambda delivery: "", lambda delivery: "", {"delivered_at": lambda delivery: delivery[2]}
    )
    return page(list(names.find_consumer(describer.broker, consumer).window), columns, query, view)


def connections(describer: Describer, query: Query) -> Listing[ConnectionInfo]:
    columns: Columns[Connection] = Columns(
        attrgetter("id"),
        _connection_text,
        {
            "id": attrgetter("id"),
            "peer": lambda connection: connection.details.get("peer", ""),
            "connected_at": attrgetter("connected_at"),
            "subscriptions": lambda connection: len(connection.subscriptions),
            "buffered": describe.buffered,
            "sent": attrgetter("sent"),
            "in_rate": describer.sending_rate,
        },
    )
    return page(connections_of(describer.broker).values(), columns, query, describer.connection)


def start_census(
    describer: Describer,
) -> tuple[Overview, list[Part[QueueInfo]], list[Part[TopicInfo]], tuple[WarningInfo, ...]]:
    """Return the overview, the warnings, and functions that each describe some destinations."""
    directory = describer.broker.directory
    return (
        describer.overview(),
        _parts(list(directory.queues.values()), describer.queue),
        _parts(list(directory.topics.values()), describer.topic),
        describer.active_warnings.warnings,
    )


def _parts(
    destinations: list[AnyDestination], view: Callable[[AnyDestination], Info]
) -> list[Part[Info]]:
    def part(start: int) -> list[Info]:
        return [
            view(destination)
            for destination in destinations[start : start + CENSUS_SLICE]
            if not destination.gone
        ]

    return [partial(part, start) for start in range(0, len(destinations), CENSUS_SLICE)]
