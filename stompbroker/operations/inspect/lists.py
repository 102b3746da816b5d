"""Each list: what is in it, and how it is searched and sorted."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from operator import attrgetter
from typing import TypeVar

from stompbroker.core.connection.connection import Connection
from stompbroker.core.delivery.destination import Destination, Reader
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.subscription import Delivery, Subscription
from stompbroker.core.delivery.topic import Topic
from stompbroker.operations import names
from stompbroker.operations.background import all_subscriptions
from stompbroker.operations.inspect import describe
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
from stompbroker.operations.state import Desk
from stompbroker.operations.warnings.active import KINDS

Info = TypeVar("Info")
Place = TypeVar("Place", bound=Destination)
Part = Callable[[Desk], list[Info]]

CENSUS_SLICE = 500

_ADDRESS = attrgetter("address")
_NEVER = 1e12  # later than any time, so that no age sorts as the least


def warnings(desk: Desk, query: Query, queue: str | None) -> Listing[WarningInfo]:
    columns: Columns[tuple[int, WarningInfo]] = Columns(
        lambda entry: f"{entry[1].destination or ''}\0{entry[0]:09}",
        lambda entry: entry[1].summary,
        {"kind": lambda entry: KINDS.index(entry[1].kind)},
    )
    standing = [each for each in enumerate(desk.board.warnings) if queue in (None, each[1].queue)]
    return page(standing, columns, query, lambda entry: entry[1])


def queues(desk: Desk, query: Query, topic: str | None) -> Listing[QueueInfo]:
    now, meters, oldest = desk.timers.now(), desk.recorder.queues, desk.surveyor.oldest
    columns: Columns[Queue] = Columns(
        _ADDRESS,
        names.name_of,
        {
            "name": names.name_of,
            "kind": describe.queue_kind,
            "ready": attrgetter("ready"),
            "in_flight": attrgetter("in_flight"),
            "delayed": attrgetter("delayed"),
            "consumers": lambda queue: len(queue.consumers),
            "oldest_seconds": lambda queue: -(oldest(queue) or _NEVER),
            "in_rate": lambda queue: queue.enqueued and meters.recent(queue, now).rate(0),
            "out_rate": lambda queue: queue.acknowledged and meters.recent(queue, now).rate(1),
            "warnings": desk.board.count_for,
        },
    )

    def view(queue: Queue) -> QueueInfo:
        desk.surveyor.review_head(queue, watched=True)
        return desk.views.queue(queue)

    entries: Collection[Queue] = desk.broker.directory.queues.values()
    if topic is not None:
        entries = [feed.queue for feed in names.find_topic(desk.broker, topic).feeds]
    return page(entries, columns, query, view)


def topics(desk: Desk, query: Query) -> Listing[TopicInfo]:
    now, meters = desk.timers.now(), desk.recorder.topics
    columns: Columns[Topic] = Columns(
        _ADDRESS,
        names.name_of,
        {
            "name": names.name_of,
            "subscribers": lambda topic: len(topic.subscribers),
            "queues": lambda topic: len(topic.feeds),
            "in_rate": lambda topic: meters.recent(topic, now).rate(0),
            "enqueued": attrgetter("enqueued"),
            "dropped": attrgetter("dropped"),
            "warnings": desk.board.count_for,
        },
    )
    return page(desk.broker.directory.topics.values(), columns, query, desk.views.topic)


def consumers(
    desk: Desk, query: Query, queue: str | None, topic: str | None, connection: str | None
) -> Listing[ConsumerInfo]:
    columns: Columns[Subscription] = Columns(
        _consumer_order,
        _consumer_text,
        {
            "id": _consumer_order,
            "destination": describe.destination_of,
            "buffered": lambda each: len(each.held),
            "buffered_bytes": attrgetter("held_bytes"),
            "oldest_unacked_seconds": lambda each: -(describe.oldest_delivery(each) or _NEVER),
            "rate": desk.views.delivery_rate,
            "time_to_ack_seconds": lambda each: each.time_to_ack or 0,
            "empty_pulls": attrgetter("empty_pulls"),
        },
    )
    scopes: list[Collection[Reader]] = []
    if queue is not None:
        scopes.append(desk.queue(queue).readers)
    if topic is not None:
        scopes.append(names.find_topic(desk.broker, topic).readers)
    if connection is not None:
        scopes.append(set(names.find_client(desk.broker, connection).subscriptions.values()))
    entries = [
        each
        for each in (scopes[0] if scopes else all_subscriptions(desk.broker))
        if isinstance(each, Subscription) and all(each in scope for scope in scopes)
    ]
    return page(entries, columns, query, desk.views.consumer)


def _consumer_order(each: Subscription) -> str:
    return f"{each.connection.id}.{each.number:0>9}"


def _consumer_text(each: Subscription) -> str:
    own = names.consumer_id(each), describe.destination_of(each), describe.selector_text(each)
    return _lines((*own, _client_text(each.connection)))


def _client_text(client: Connection) -> str:
    return _lines(
        (client.id, client.details.get("peer"), client.client_id, describe.user_name(client))
    )


def _lines(parts: Iterable[str | None]) -> str:
    return "\n".join(filter(None, parts))


def held(desk: Desk, query: Query, consumer: str) -> Listing[HeldMessage]:
    now = desk.timers.now()

    def view(delivery: Delivery) -> HeldMessage:
        message, delivered_at, _ = delivery
        return HeldMessage(
            id=message.id,
            key=names.key_text(message.key),
            destination=message.destination.address,
            queue=names.queue_name_of(message.destination),
            size=message.size,
            delivered_at=delivered_at,
            held_seconds=describe.age(now, delivered_at) or 0,
        )

    columns: Columns[Delivery] = Columns(
        lambda delivery: "", lambda delivery: "", {"delivered_at": lambda delivery: delivery[2]}
    )
    return page(names.find_consumer(desk.broker, consumer).held.values(), columns, query, view)


def connections(desk: Desk, query: Query) -> Listing[ConnectionInfo]:
    columns: Columns[Connection] = Columns(
        attrgetter("id"),
        _client_text,
        {
            "id": attrgetter("id"),
            "peer": lambda client: client.details.get("peer", ""),
            "connected_at": attrgetter("connected_at"),
            "subscriptions": lambda client: len(client.subscriptions),
            "buffered": describe.buffered,
            "sent": attrgetter("sent"),
            "in_rate": desk.views.sending_rate,
        },
    )
    return page(desk.broker.connections.values(), columns, query, desk.views.connection)


def roll(
    desk: Desk,
) -> tuple[Overview, list[Part[QueueInfo]], list[Part[TopicInfo]], tuple[WarningInfo, ...]]:
    """The start of a census, and the steps that fetch its destinations."""
    directory = desk.broker.directory
    return (
        desk.views.overview(),
        _parts(list(directory.queues.values()), desk.views.queue),
        _parts(list(directory.topics.values()), desk.views.topic),
        desk.board.warnings,
    )


def _parts(places: list[Place], view: Callable[[Place], Info]) -> list[Part[Info]]:
    def part(start: int, desk: Desk) -> list[Info]:
        return [view(place) for place in places[start : start + CENSUS_SLICE] if not place.gone]

    return [partial(part, start) for start in range(0, len(places), CENSUS_SLICE)]
