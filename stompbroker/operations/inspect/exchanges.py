"""Exchanges, their bindings, and the queues that clients have named."""

from collections import Counter
from operator import attrgetter

from stompbroker.core.broker import Broker
from stompbroker.core.connection.dialects.rabbitmq_arguments import as_headers
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.topic_subscription import TopicSubscription
from stompbroker.core.errors import quoted
from stompbroker.core.headers.address import Address
from stompbroker.core.headers.routing_keys import split_topic
from stompbroker.core.ports import declaration
from stompbroker.operations import names
from stompbroker.operations.background import all_subscriptions
from stompbroker.operations.errors import NotFound
from stompbroker.operations.inspect.paging import Columns, Query, at_once, page
from stompbroker.operations.snapshots import BindingInfo, ExchangeInfo, Listing, NamedQueueInfo
from stompbroker.operations.thread_call import Work

_NAMING = (declaration.DECLARED, declaration.BINDINGS, declaration.SHARES)


def exchanges(broker: Broker, query: Query) -> Work[Listing[ExchangeInfo]]:
    counts = Counter(map(attrgetter("exchange"), (yield from _all_bindings(broker))))
    unrouted = broker.context.unrouted
    entries = [ExchangeInfo("", "direct", 0, unrouted[""])]
    for name, exchange in broker.settings.exchanges.items():
        entries.append(ExchangeInfo(name, exchange.type, counts[name], unrouted[name]))
    sorts = {name: attrgetter(name) for name in ("name", "type", "bindings", "unrouted")}
    columns: Columns[ExchangeInfo] = Columns(attrgetter("name"), attrgetter("name"), sorts)
    return (yield from page(entries, columns, query, at_once(lambda entry: entry)))


def bindings(
    broker: Broker, query: Query, exchange: str | None, queue: str | None
) -> Work[Listing[BindingInfo]]:
    if queue is None:
        entries = yield from _all_bindings(broker)
    else:
        entries = yield from _bindings_of(broker, names.find_queue(broker, queue))
    if exchange is not None:
        entries = [each for each in entries if each.exchange == exchange]
    # Clients' bindings outlast an exchange that a reload has removed.
    if exchange and not entries and exchange not in broker.settings.exchanges:
        raise NotFound(f"there is no exchange {quoted(exchange)}")
    columns: Columns[BindingInfo] = Columns(
        _binding_text,
        _binding_text,
        {
            "exchange": attrgetter("exchange"),
            "key": attrgetter("key"),
            "queue": lambda each: each.queue or "",
        },
    )
    return (yield from page(entries, columns, query, at_once(lambda entry: entry)))


def _binding_text(each: BindingInfo) -> str:
    return f"{each.exchange} {each.key} {each.queue or each.consumer}"


def _all_bindings(broker: Broker) -> Work[list[BindingInfo]]:
    found = []
    for queue in list(broker.directory.queues.values()):
        found += yield from _bindings_of(broker, queue)
        yield None
    for each in all_subscriptions(broker):
        if isinstance(each, TopicSubscription) and each.connection.dialect == "rabbitmq":
            exchange, key = _exchange_and_key(broker, each.addresses[0])
            found.append(BindingInfo(exchange, key, "client", None, each.name))
        yield None
    return found


def _bindings_of(broker: Broker, queue: Queue) -> Work[list[BindingInfo]]:
    found, name = [], names.name_of(queue)
    configured = broker.directory.feeds.configured.of_queue.get(name, {})
    for topics in queue.feed.addresses if queue.feed else ():
        exchange, key = _exchange_and_key(broker, topics)
        found.append(
            BindingInfo(exchange, key, "settings" if topics in configured else "client", name, None)
        )
        yield None
    return found


def _exchange_and_key(broker: Broker, topics: Address) -> tuple[str, str]:
    name, key = split_topic(topics.keys or topics.name)
    exchange = broker.settings.exchanges.get(name)
    return name, "" if exchange and exchange.type == "fanout" and key == "#" else key


def named_queues(broker: Broker, query: Query) -> Work[Listing[NamedQueueInfo]]:
    entries, configured = [], broker.directory.feeds.configured.of_queue
    for queue in list(broker.directory.queues.values()):
        declared = any(option in queue.record.options for option in _NAMING)
        if not queue.temporary and (declared or names.name_of(queue) in configured):
            entries.append(queue)
        yield None
    columns: Columns[Queue] = Columns(
        attrgetter("address"),
        names.name_of,
        {
            "name": names.name_of,
            "bindings": _count_bindings,
            "ready": attrgetter("ready"),
            "consumers": attrgetter("consumer_count"),
        },
    )
    return (yield from page(entries, columns, query, at_once(_named_queue)))


def _count_bindings(queue: Queue) -> int:
    return len(queue.feed.addresses) if queue.feed else 0


def _named_queue(queue: Queue) -> NamedQueueInfo:
    options = queue.record.options
    return NamedQueueInfo(
        name=names.name_of(queue),
        bindings=_count_bindings(queue),
        arguments=as_headers(options),
        auto_delete=declaration.AUTO_DELETE in options,
        exclusive=declaration.EXCLUSIVE in options,
        address=options.get(declaration.SHARES),
        ready=queue.ready,
        consumers=queue.consumer_count,
    )
