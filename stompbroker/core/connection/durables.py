"""Durable topic subscriptions. Each is a queue, keyed by a client-id and a name."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from stompbroker.core.delivery.topic import Feed
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.address import parse_addresses
from stompbroker.core.headers.subscribe import Options
from stompbroker.core.ports.store import QueueRecord
from stompbroker.selector import parse

if TYPE_CHECKING:
    from stompbroker.core.connection.connection import Connection
    from stompbroker.core.delivery.queue.queue import Queue

_DEEPEST_SELECTOR = 100


def address_of(client_id: str, name: str) -> str:
    return f"/durable/{quote(client_id, safe='')}/{name}"


def names_of(queue: Queue) -> tuple[str, str]:
    """Its client-id, which may be empty, and its name."""
    client_id, _, name = queue.address.removeprefix("/durable/").partition("/")
    return unquote(client_id), name


def feed_for(queue: Queue) -> Feed:
    record, text = queue.record, queue.record.selector
    # It was accepted once, so limits that have been lowered since do not apply.
    selector = parse(text, max_length=len(text), max_depth=_DEEPEST_SELECTOR) if text else None
    owner = names_of(queue)[0] if record.no_local else None
    return Feed(queue, parse_addresses(record.topic), selector, owner)


def resume(client: Connection, options: Options, name: str) -> Queue:
    """The subscription's queue. Another topic or selector makes a new, empty one."""
    if any(address.temporary for address in options.addresses):
        raise Refused(f"durable subscription {quoted(name)} cannot be to a temporary topic")
    directory = client.broker.directory
    wanted = QueueRecord(
        id=next(client.broker.sequence),
        kind="durable",
        address=address_of(client.client_id or "", name),
        topic=",".join(map(str, options.addresses)),
        selector=options.selector.text if options.selector else "",
        no_local=options.no_local,
    )
    queue = _unused(client, name)
    for topic in options.addresses:
        if not topic.wildcard:
            directory.open(topic)
    if queue is None:
        directory.check_limit()
    elif replace(wanted, id=queue.id, paused=queue.paused) == queue.record:
        return queue
    else:
        directory.delete(queue)
    return directory.add_queue(wanted)


def remove(client: Connection, name: str) -> bool:
    """False if there is no such subscription."""
    queue = _unused(client, name)
    if queue is not None:
        client.broker.directory.delete(queue)
    return queue is not None


def _unused(client: Connection, name: str) -> Queue | None:
    queue = client.broker.directory.queues.get(address_of(client.client_id or "", name))
    if queue is None:
        return None
    # Anyone may claim a client-id, so that alone must not let one user empty another's backlog.
    for topic in parse_addresses(queue.record.topic):
        client.rights.check_subscribe(topic)
    if queue.consumers:
        raise Refused(f"durable subscription {quoted(name)} is in use")
    return queue
