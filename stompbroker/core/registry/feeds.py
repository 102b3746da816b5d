"""Gives each queue its feed: from its name, its record and the bindings of the settings."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.topic import Feed, Topic
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.engine.context import Context
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.address import (
    Address,
    parse_addresses,
    split_consumer_queue,
    split_durable_address,
)
from stompbroker.core.headers.routing_keys import decode_bindings, encode_bindings
from stompbroker.core.ports.declaration import BINDINGS
from stompbroker.core.registry.bindings import ConfiguredBindings
from stompbroker.core.registry.joins import Joins
from stompbroker.selector import parse

_DEEPEST_SELECTOR = 100


class Feeds:
    """`topic` makes one if need be."""

    def __init__(self, context: Context, joins: Joins, topic: Callable[[Address], Topic]) -> None:
        self._context = context
        self._joins = joins
        self._topic = topic
        self.configured = ConfiguredBindings(context.settings)

    def attach(self, queue: Queue) -> Steps | None:
        """For a new queue. The usual feed has one topic, and misses nothing from this call on."""
        if not (topics := self._topics_for(queue)):
            return None
        feed = queue.feed = _feed_for(queue, topics)
        if not topics[0].wildcard:
            self._joins.join(feed, self._topic(topics[0]))
        return self._join(feed, topics)

    def reconfigure(self) -> list[str]:
        """Returns the names of the queues that are now to be bound anew."""
        before, self.configured = self.configured, ConfiguredBindings(self._context.settings)
        old, new = before.of_queue, self.configured.of_queue
        return [name for name in old | new if old.get(name) != new.get(name)]

    def bind(self, queue: Queue, topics: Address) -> Steps:
        """The binding lasts as long as the queue."""
        stored, added = queue.record.options.get(BINDINGS, ""), encode_bindings([topics])
        feed = queue.feed = queue.feed or _feed_for(queue, ())
        if f",{added}," not in f",{stored},":
            most = self._context.settings.limits.max_subscriptions
            if stored.count(",") + bool(stored) >= most:
                name = quoted(queue.address)
                raise Refused(f"{name} would have more bindings than max_subscriptions ({most})")
            options = {**queue.record.options, BINDINGS: f"{stored},{added}".lstrip(",")}
            queue.save(replace(queue.record, options=options))
            feed.addresses += () if topics in feed.addresses else (topics,)
        return self._join(feed, [topics])

    def _topics_for(self, queue: Queue) -> tuple[Address, ...]:
        record = queue.record
        topics = decode_bindings(record.options.get(BINDINGS, ""))
        if record.kind == "durable":
            return tuple(topics) or parse_addresses(record.topic)
        if record.kind == "queue" and queue.name is not None:
            virtual = _virtual_topic(queue)
            configured = self.configured.of_queue.get(queue.name.name, ())
            topics = [*([virtual] if virtual else []), *configured, *topics]
        return tuple(dict.fromkeys(topics))

    def _join(self, feed: Feed, topics: Iterable[Address]) -> Steps:
        for topic in topics:
            if feed.queue.gone:
                return
            if topic.wildcard:
                yield from self._joins.add_wildcard(feed, topic)
            else:
                self._joins.join(feed, self._topic(topic))
            yield None

    def rebind(self, queue: Queue) -> Steps:
        """What both the old and the new bindings lead to it has no gap."""
        if queue.gone:
            return
        feed = queue.feed = queue.feed or _feed_for(queue, ())
        before, feed.addresses = set(feed.addresses), self._topics_for(queue)
        yield from self._join(feed, [each for each in feed.addresses if each not in before])
        yield from self._joins.narrow(feed)
        if not feed.addresses:
            queue.feed = None
            yield from self._joins.remove_reader(feed)


def _virtual_topic(queue: Queue) -> Address | None:
    named = queue.name if queue.record.kind == "queue" else None
    parts = split_consumer_queue(named.name) if named else None
    return Address("topic", parts[1]) if parts else None


def _feed_for(queue: Queue, topics: tuple[Address, ...]) -> Feed:
    record, text = queue.record, queue.record.selector
    # It was accepted once, so limits that have been lowered since do not apply.
    selector = parse(text, max_length=len(text), max_depth=_DEEPEST_SELECTOR) if text else None
    owner = split_durable_address(queue.address)[0] if record.no_local else None
    return Feed(queue, topics, selector, owner, _virtual_topic(queue))
