"""Which subscriptions get a destination's messages, by whatever way."""

from collections.abc import Iterable
from operator import attrgetter

from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import connections_of
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.queue.round_robin import RoundRobin
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic import Topic
from stompbroker.operations.thread_call import Work, batches

# A set that keeps its order.
Readers = dict[Subscription, None]


def everyone(broker: Broker) -> Work[list[Subscription]]:
    found: list[Subscription] = []
    for connection in list(connections_of(broker).values()):
        found += connection.subscriptions.values()
        yield None
    return found


def count(broker: Broker, queue: Queue) -> int:
    if queue.record.kind == "pattern":
        return sum(len(pool.consumers) for pool in broker.pools.of(queue.address))
    return queue.consumer_count


def of_queue(broker: Broker, queue: Queue) -> Work[Readers]:
    """A remembered pattern has no messages. Its consumers are those that subscribe to it."""
    found: Readers = {}
    if queue.record.kind == "pattern":
        yield from _add_members(found, broker.pools.of(queue.address))
    else:
        yield from _add_consumers(found, queue)
    return found


def of_topic(topic: Topic) -> Work[Readers]:
    """Its plain subscribers, and the consumers of the queues that it feeds."""
    found: Readers = {}
    for subscribers in batches(topic.subscribers):
        found.update(dict.fromkeys(subscribers))
        yield None
    for feed in list(topic.feeds):
        yield from _add_consumers(found, feed.queue)
        yield None
    return found


def _add_consumers(found: Readers, queue: Queue) -> Work[None]:
    return _add_members(found, map(attrgetter("round_robin"), queue.consumers.lanes.values()))


def _add_members(found: Readers, round_robins: Iterable[RoundRobin]) -> Work[None]:
    for round_robin in list(round_robins):
        for consumers in batches(round_robin.consumers):
            found.update(dict.fromkeys(consumers))
            yield None
