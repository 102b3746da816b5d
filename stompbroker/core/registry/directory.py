"""All destinations: made on first use, joined to their readers, forgotten when idle."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stompbroker.core.connection import durables
from stompbroker.core.delivery.destination import Destination, Reader
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.topic import Feed, Topic
from stompbroker.core.errors import Refused
from stompbroker.core.headers.address import Address, parse_addresses, split_consumer_queue
from stompbroker.core.ports.store import QueueRecord, StoredQueue
from stompbroker.core.registry.wildcard_index import ByStem, Stem, stem_of, stems_of
from stompbroker.patterns import Pattern, is_wildcard

if TYPE_CHECKING:
    from stompbroker.core.broker import Broker


class Directory:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self.queues: dict[str, Queue] = {}  # by address; durable subscriptions and schedules too
        self.topics: dict[str, Topic] = {}
        self.by_id: dict[int, Queue] = {}
        self._wildcards: dict[Reader, list[Pattern]] = {}
        self._readers_by_stem: ByStem[Reader] = ByStem()
        self._by_stem: ByStem[Destination] = ByStem()
        self._idle: dict[Destination, int] = {}  # at the last look, with its count of messages

    def find(self, name: Address) -> Queue | Topic | None:
        return (self.queues if name.kind == "queue" else self.topics).get(str(name))

    def open(self, name: Address) -> Destination:
        """For a client, so within `max_destinations`."""
        if (destination := self.find(name)) is not None:
            return destination
        self.check_limit()
        return self._make_queue(name) if name.kind == "queue" else self._make_topic(name)

    def check_limit(self) -> None:
        most = self._broker.settings.limits.max_destinations
        if len(self.queues) + len(self.topics) >= most:
            raise Refused(f"there are already max_destinations ({most}) queues and topics")

    def queue(self, name: str) -> Queue:
        """For the broker's own needs, which no limit may stop."""
        address = Address("queue", name)
        return self.queues.get(str(address)) or self._make_queue(address)

    def schedule_for(self, topic: Topic) -> Queue:
        """Where a topic's scheduled messages wait."""
        address = f"/scheduled{topic.address}"
        return self.queues.get(address) or self.add_queue(
            QueueRecord(next(self._broker.sequence), "schedule", address, topic=topic.address)
        )

    def scheduled_target(self, queue: Queue) -> Destination | None:
        if queue.record.kind != "schedule":
            return queue
        (name,) = parse_addresses(queue.record.topic)
        return self.find(name) or (None if name.temporary else self._make_topic(name))

    def restore(self, stored: StoredQueue) -> None:
        queue = self._register(stored.record)
        queue.depth, queue.delayed = stored.depth, stored.delayed

    def add_queue(self, record: QueueRecord) -> Queue:
        queue = self._register(record)
        queue.save(record)
        return queue

    def _make_queue(self, name: Address) -> Queue:
        number = next(self._broker.sequence)
        return self.add_queue(
            QueueRecord(number, "temporary" if name.temporary else "queue", str(name))
        )

    def _register(self, record: QueueRecord) -> Queue:
        named = record.kind in ("queue", "temporary")
        name = parse_addresses(record.address if named else record.topic)[0]
        policy = self._broker.settings.policy(name.kind, name.name)
        queue = Queue(self._broker, record, name if named else None, policy)
        self.queues[queue.address] = self.by_id[queue.id] = queue
        if record.kind == "durable":
            queue.feed = durables.feed_for(queue)
        elif record.kind == "queue" and (virtual := split_consumer_queue(name.name)):
            queue.feed = Feed(queue, (Address("topic", virtual[1]),))
        if queue.feed is not None:
            self.connect(queue.feed, self._topics_for(queue.feed))
        self._announce(queue)
        return queue

    def _topics_for(self, feed: Feed) -> list[Destination]:
        names = [name for name in feed.addresses if not name.wildcard]
        return [self.find(name) or self._make_topic(name) for name in names]

    def _make_topic(self, name: Address) -> Topic:
        topic = Topic(self._broker, name, self._broker.settings.policy("topic", name.name))
        self.topics[topic.address] = topic
        self._announce(topic)
        return topic

    def _announce(self, destination: Destination) -> None:
        self._by_stem.add(destination, _stems(destination))
        for reader in self._readers_by_stem.find(_stems(destination)):
            self._match(reader, destination)

    def connect(self, reader: Reader, named: list[Destination]) -> None:
        """Join a reader to the destinations that it names, and to all that it matches."""
        for destination in named:
            self._join(reader, destination, named=True)
        if patterns := [Pattern(name.name) for name in reader.addresses if name.wildcard]:
            self._wildcards[reader] = patterns
            self._readers_by_stem.add(reader, _wanted_stems(reader))
            for destination in self._by_stem.find(_wanted_stems(reader)):
                self._match(reader, destination)

    def _match(self, reader: Reader, destination: Destination) -> None:
        name = destination.name
        assert name is not None
        for pattern in self._wildcards[reader]:
            if name.kind == reader.addresses[0].kind:
                if pattern.matches(name.name) and reader.may_read(destination):
                    self._join(reader, destination, named=False)
            elif name.kind == "topic" and (virtual := split_consumer_queue(pattern.text)):
                # `Consumer.A.VirtualTopic.>` gets a queue for each virtual topic that it matches.
                prefix, topics = virtual
                plain = not is_wildcard(prefix) and Pattern(topics).matches(name.name)
                if plain and reader.may_read(destination):
                    self.queue(prefix + name.name)

    def _join(self, reader: Reader, destination: Destination, named: bool) -> None:
        if reader not in destination.readers:
            destination.readers[reader] = named
            reader.destinations[destination] = None
            reader.join(destination)

    def disconnect(self, reader: Reader) -> None:
        if self._wildcards.pop(reader, None):
            self._readers_by_stem.remove(reader, _wanted_stems(reader))
        for destination in list(reader.destinations):
            self._part(reader, destination)

    def _part(self, reader: Reader, destination: Destination) -> None:
        reader.leave(destination)
        del destination.readers[reader], reader.destinations[destination]

    def delete(self, destination: Destination) -> None:
        """With all its messages. Consumers that name a queue go on with a new, empty one."""
        staying = [reader for reader, named in destination.readers.items() if named]
        for reader in list(destination.readers):
            self._part(reader, destination)
        destination.gone = True
        self._by_stem.remove(destination, _stems(destination))
        if not isinstance(destination, Queue):
            del self.topics[destination.address]
            return
        del self.queues[destination.address], self.by_id[destination.id]
        if destination.feed is not None:
            self.disconnect(destination.feed)
        destination.backlog.clear()
        self._broker.timekeeper.forget(destination)
        destination.depth = destination.in_flight = destination.delayed = 0
        self._broker.journal.drop_queue(destination.id)
        if staying and destination.name is not None:
            successor = self._make_queue(destination.name)
            for reader in staying:
                self._join(reader, successor, named=True)

    def forget_idle(self) -> None:
        """Drop what was empty and unused at the last look, and has stayed so."""
        before, self._idle = self._idle, {}
        for destination in [*self.queues.values(), *self.topics.values()]:
            if destination.idle and not destination.temporary:
                if before.get(destination) == destination.enqueued:
                    self.delete(destination)
                else:
                    self._idle[destination] = destination.enqueued


def _stems(destination: Destination) -> list[Stem]:
    """None for a destination that no wildcard may match."""
    name = destination.name
    return [] if name is None or name.temporary else stems_of(name.kind, name.name)


def _wanted_stems(reader: Reader) -> list[Stem]:
    wildcards = [name for name in reader.addresses if name.wildcard]
    virtual = (split_consumer_queue(name.name) for name in wildcards if name.kind == "queue")
    return [
        *(stem_of(name.kind, name.name) for name in wildcards),
        *(stem_of("topic", parts[1]) for parts in virtual if parts),
    ]
