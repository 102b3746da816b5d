"""Answers a SEND to `ActiveMQ.Statistics.Destination.NAME`, in the form of ActiveMQ's plugin."""

import json
from collections.abc import Iterable, Iterator
from typing import Final
from xml.etree.ElementTree import Element, SubElement, tostring

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.headers.address import Address, parse_addresses

NAME: Final = "ActiveMQ.Statistics.Destination."
DESTINATION: Final = f"/queue/{NAME}"

Figures = dict[str, str | int]


def is_request(broker: Broker, destination: str, headers: dict[str, str]) -> bool:
    if not destination.startswith(DESTINATION) or not headers.get("reply-to", "").strip():
        return False
    names = parse_addresses(destination)
    return len(names) == 1 and broker.directory.find(names[0]) is None


def figures_for(broker: Broker, peer: Peer, destination: str) -> Iterator[Figures | None]:
    """One item for each queue that is looked at, which is None if it gets no answer."""
    wanted = Address("queue", parse_addresses(destination)[0].name.removeprefix(NAME))
    directory, pattern = broker.directory, wanted.pattern
    for queue in directory.joins.near(wanted) if wanted.wildcard else [directory.find(wanted)]:
        if isinstance(queue, Queue) and (name := queue.name) and not queue.gone:
            readable = pattern.matches(name.name) and peer.may_read(name)
            yield _figures(broker, queue, name) if readable else None


def _figures(broker: Broker, queue: Queue, name: Address) -> Figures:
    settled = queue.acknowledged + queue.dead_lettered
    return {
        "brokerName": broker.settings.host,
        "destinationName": f"queue://{name.name}",
        "size": queue.depth,
        "enqueueCount": queue.enqueued,
        "dequeueCount": settled,
        "dispatchCount": settled + queue.in_flight,
        "inflightCount": queue.in_flight,
        "expiredCount": queue.expired,
        "consumerCount": queue.consumer_count,
    }


def wants_json(reply_to: Iterable[Destination]) -> bool:
    """Whether the first subscriber there has asked for it."""
    for destination in reply_to:
        for reader in destination.readers:
            if isinstance(reader, Subscription):
                return reader.options.wants_json
    return False


def as_json(figures: Figures) -> bytes:
    entries = [
        {"string": [name, value]} if isinstance(value, str) else {"string": name, "long": value}
        for name, value in figures.items()
    ]
    return json.dumps({"map": {"entry": entries}}).encode()


def as_xml(figures: Figures) -> bytes:
    root = Element("map")
    for name, value in figures.items():
        entry = SubElement(root, "entry")
        SubElement(entry, "string").text = name
        SubElement(entry, "string" if isinstance(value, str) else "long").text = str(value)
    return tostring(root, encoding="unicode").encode()
