"""The names and ids by which operators know things.

A plain queue's name is its address without `/queue/`. It can hold any character but a comma, which
separates the parts of a composite destination. So the name of every other kind has a comma:
`/durable/app/prices` is named `durable,app/prices`. Topics are named likewise.
"""

from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import Connection, connections_of
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic import Topic
from stompbroker.core.errors import quoted
from stompbroker.core.ports import keys
from stompbroker.operations.errors import Invalid, NotFound


def name_of(destination: Destination) -> str:
    _, prefix, rest = destination.address.split("/", 2)
    return rest if prefix in ("queue", "topic") else f"{prefix},{rest}"


def queue_name_of(destination: Destination | None) -> str | None:
    return name_of(destination) if isinstance(destination, Queue) else None


def _address(name: str, kind: str) -> str:
    prefix, comma, rest = name.partition(",")
    return f"/{prefix}/{rest}" if comma else f"/{kind}/{name}"


def queue_named(broker: Broker, name: str) -> Queue | None:
    queue = broker.directory.queues.get(_address(name, "queue"))
    return queue if queue is not None and name_of(queue) == name else None


def find_queue(broker: Broker, name: str) -> Queue:
    if (queue := queue_named(broker, name)) is None:
        raise NotFound(f"there is no queue {quoted(name)}")
    return queue


def find_topic(broker: Broker, name: str) -> Topic:
    topic = broker.directory.topics.get(_address(name, "topic"))
    if topic is None or name_of(topic) != name:
        raise NotFound(f"there is no topic {quoted(name)}")
    return topic


def find_connection(broker: Broker, connection_id: str) -> Connection:
    if connection_id not in connections_of(broker):
        raise NotFound(f"there is no connection {quoted(connection_id)}")
    return connections_of(broker)[connection_id]


def consumer_id(subscription: Subscription) -> str:
    return f"{subscription.connection.id}.{subscription.number}"


def find_consumer(broker: Broker, identifier: str) -> Subscription:
    connection_id, _, number = identifier.partition(".")
    connection = connections_of(broker).get(connection_id)
    if connection is None or number not in connection.subscriptions:
        raise NotFound(f"there is no consumer {quoted(identifier)}")
    return connection.subscriptions[number]


def key_text(key: int) -> str:
    """Keys are shown in hexadecimal, because they are too large for a JSON number."""
    return f"{key:x}"


def parse_key(text: str, parameter: str) -> int:
    if not 0 < len(text) <= 16 or text.strip("0123456789abcdef") or int(text, 16) > keys.LAST:
        raise Invalid(f"{parameter} is not one that the broker gave out: {quoted(text)}")
    return int(text, 16)
