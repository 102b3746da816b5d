"""The names and ids by which operators know things.

A plain queue's name is its address without `/queue/`. It can hold any character but a comma, which
separates the parts of a composite destination. So the name of every other kind has a comma:
`/durable/app/prices` is named `durable,app/prices`. Topics are named likewise.
"""

import re
import unicodedata

from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import Connection, connections_of
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic import Topic
from stompbroker.core.errors import quoted
from stompbroker.core.ports import keys
from stompbroker.operations.errors import Invalid, NotFound

# How pages write a character that would be invisible.
_ESCAPE = re.compile(r"\\(?:[nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})")


def name_of(destination: Destination) -> str:
    _, prefix, rest = destination.address.split("/", 2)
    return rest if prefix in ("queue", "topic") else f"{prefix},{rest}"


def queue_name_of(destination: Destination | None) -> str | None:
    return name_of(destination) if isinstance(destination, Queue) else None


def queue_name_at(address: str) -> str:
    """The name for an address where messages are kept. A topic's is `topic,NAME` there."""
    _, prefix, rest = address.split("/", 2)
    return rest if prefix == "queue" else f"{prefix},{rest}"


def queue_address(text: str) -> str:
    """The inverse of `queue_name_at`, which also takes an address."""
    return text if text.startswith("/") and text.count("/") > 1 else _address(text, "queue")


def _address(name: str, kind: str) -> str:
    prefix, comma, rest = name.partition(",")
    return f"/{prefix}/{rest}" if comma else f"/{kind}/{name}"


def queue_named(broker: Broker, name: str) -> Queue | None:
    queue = broker.directory.queues.get(_address(name, "queue"))
    return queue if queue is not None and name_of(queue) == name else None


def pasted(broker: Broker, text: str) -> Queue | Topic | None:
    """Find what a page has shown in this way, as a name or an address.

    A bare name is a queue's. White space around it, escapes, and accents that were composed or
    decomposed on the way are forgiven, but only if nothing has the exact spelling.
    """
    directory = broker.directory
    plain = _ESCAPE.sub(lambda found: found[0].encode().decode("unicode_escape"), text.strip())
    forms = (unicodedata.normalize("NFC", plain), unicodedata.normalize("NFD", plain))
    for spelling in dict.fromkeys((text, text.strip(), plain, *forms)):
        for address in spelling, _address(spelling, "queue"):
            found = directory.queues.get(address) or directory.topics.get(address)
            # Only a name that a page could show counts: "queue,a" is a composite of two.
            if found and spelling in (address, name_of(found)):
                return found
    return None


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
    return subscription.name


def find_consumer(broker: Broker, identifier: str) -> Subscription:
    connection_id, _, number = identifier.partition(".")
    connection = connections_of(broker).get(connection_id)
    if connection is None or number not in connection.subscriptions:
        raise NotFound(f"there is no consumer {quoted(identifier)}")
    return connection.subscriptions[number]


def key_text(key: int) -> str:
    """Keys are shown in hexadecimal, because they are too large for a JSON number."""
    return f"{key:x}"


def is_key(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{1,16}", text)) and int(text, 16) <= keys.LAST


def parse_key(text: str, parameter: str) -> int:
    if not is_key(text):
        raise Invalid(f"{parameter} is not one that the broker gave out: {quoted(text)}")
    return int(text, 16)
