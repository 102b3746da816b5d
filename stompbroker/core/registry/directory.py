"""All destinations: made on first use, and forgotten when idle."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from stompbroker.config import Policy, User
from stompbroker.core.delivery.destination import Destination, Services
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.topic import Feed, Topic
from stompbroker.core.engine.agenda import Steps, run_at_once
from stompbroker.core.engine.context import Context
from stompbroker.core.errors import Refused
from stompbroker.core.headers.address import (
    Address,
    parse_addresses,
)
from stompbroker.core.ports import declaration
from stompbroker.core.ports.declaration import SHARES, Declaration
from stompbroker.core.ports.store import Opening, QueueKind, QueueRecord
from stompbroker.core.registry.anycast import Anycast
from stompbroker.core.registry.feeds import Feeds
from stompbroker.core.registry.joins import Joins
from stompbroker.core.registry.virtual_topics import ConsumerPattern, ConsumerPatterns, topics_of


class Directory:
    def __init__(self, context: Context, services: Services) -> None:
        self._context = context
        self._services = services
        self.queues: dict[str, Queue] = {}  # by address; durables, schedules and patterns too
        self.topics: dict[str, Topic] = {}
        self.by_id: dict[int, Queue] = {}
        self.perishable: dict[Queue, None] = {}  # those with a `delete_after`
        self.joins = Joins()
        self.patterns = ConsumerPatterns()
        self.feeds = Feeds(context, self.joins, self.topic)
        # By the name of a queue, those that take turns at what is sent to that name.
        self.sharing: dict[str, Anycast] = {}
        self._idle: dict[Destination, int] = {}  # at the last look, with its count of messages
        self._pins = 0
        self._tombstone = Queue(context, services, QueueRecord(0, "temporary", ""), None, Policy())
        self._tombstone.gone = True

    def restore(self, opening: Opening) -> None:
        """Patterns come last, or they would make queues that are still to be restored."""
        for stored in sorted(opening.queues, key=lambda each: each.record.kind == "pattern"):
            queue = self._register(stored.record)
            queue.depth, queue.delayed = stored.depth, stored.delayed
            queue.groups.restore_holds()
            run_at_once(joined(queue))
        # What was in flight comes back at a start, unless it was replaced meanwhile.
        for row in opening.superseded:
            if (home := self.by_id.get(row.queue)) is not None:
                home.remove(home.backlog.message_of(row), "replaced")
        for queue in list(self.queues.values()):
            if queue.record.options.get(declaration.AUTO_DELETE) == declaration.TRANSIENT:
                self.delete(queue)
        for name in self.feeds.configured.of_queue:
            self.queue(name)

    def find(self, name: Address) -> Queue | Topic | None:
        return (self.queues if name.kind == "queue" else self.topics).get(str(name))

    def open(self, name: Address) -> Destination:
        """For a client, so within `max_destinations`. Wait for `joined` before sending to it."""
        if (destination := self.find(name)) is not None:
            return destination
        self.check_limit()
        return self._make_queue(name) if name.kind == "queue" else self._make_topic(name)

    def check_limit(self) -> None:
        most = self._context.settings.limits.max_destinations
        if len(self.queues) + len(self.topics) >= most:
            raise Refused(f"there are already max_destinations ({most}) queues and topics")

    def queue(self, name: str) -> Queue:
        """For the broker's own needs, which no limit may stop."""
        address = Address("queue", name)
        if (queue := self.queues.get(str(address))) is None:
            run_at_once(joined(queue := self._make_queue(address)))
        return queue

    def topic(self, name: Address) -> Topic:
        """Likewise."""
        return self.topics.get(str(name)) or self._make_topic(name)

    def schedule_for(self, topic: Topic) -> Queue:
        """Where a topic's scheduled messages wait."""
        address = f"/scheduled{topic.address}"
        return self.schedule_of(topic) or self.add_queue(
            QueueRecord(next(self._context.sequence), "schedule", address, topic=topic.address)
        )

    def topic_or_stand_in(self, name: Address) -> Topic:
        """For messages from the archive, which must not bring their topic back."""
        policy = self._context.settings.policy("topic", name.name)
        return self.topics.get(str(name)) or Topic(self._context, self._services, name, policy)

    def schedule_of(self, destination: Destination) -> Queue | None:
        return self.queues.get(f"/scheduled{destination.address}")

    def scheduled_target(self, queue: Queue) -> Destination | None:
        if queue.record.kind != "schedule":
            return queue
        (name,) = parse_addresses(queue.record.topic)
        topic = self.find(name) or (None if name.temporary else self._make_topic(name))
        if topic is not None:
            run_at_once(joined(topic))
        return topic

    # Making

    def add_queue(self, record: QueueRecord) -> Queue:
        queue = self._register(record)
        queue.save(record)
        return queue

    def _make_queue(self, name: Address, options: Declaration | None = None) -> Queue:
        kind: QueueKind = "temporary" if name.temporary else "queue"
        number = next(self._context.sequence)
        return self.add_queue(QueueRecord(number, kind, str(name), options=options or {}))

    def _register(self, record: QueueRecord) -> Queue:
        named = record.kind in ("queue", "temporary")
        name = parse_addresses(record.address)[0] if named else None
        queue = Queue(self._context, self._services, record, name, self._policy_for(record))
        self.queues[queue.address] = self.by_id[queue.id] = queue
        self._note_lifetime(queue)
        work = [self.joins.add_destination(queue)]
        self._note_sharing(queue)
        if (feeding := self.feeds.attach(queue)) is not None:
            work.append(feeding)
        if record.kind == "pattern":
            work.append(self._apply_pattern(queue))
        self._start_joining(queue, work)
        return queue

    def _note_lifetime(self, queue: Queue) -> None:
        mortal = queue.record.kind in ("queue", "durable") and not queue.gone
        if mortal and queue.policy.delete_after is not None:
            self.perishable[queue] = None
        else:
            self.perishable.pop(queue, None)

    def _policy_for(self, record: QueueRecord) -> Policy:
        own = record.kind in ("queue", "temporary", "pattern")
        name = parse_addresses(record.address if own else record.topic)[0]
        policy = self._context.settings.policy(name.kind, name.name)
        return declaration.applied(policy, record.options) if record.options else policy

    def _make_topic(self, name: Address) -> Topic:
        policy = self._context.settings.policy("topic", name.name)
        topic = self.topics[str(name)] = Topic(self._context, self._services, name, policy)
        self._start_joining(topic, [self.joins.add_destination(topic), self._make_consumers(name)])
        return topic

    def _start_joining(self, destination: Destination, work: list[Steps]) -> None:
        destination.joining = _join(destination, work)
        self._context.agenda.spawn(joined(destination))

    # Declarations

    def declare(self, name: Address, options: Declaration) -> Queue:
        """Makes the queue for a client, or adds these options to those that it has."""
        if (queue := self.queues.get(str(name))) is None:
            self.check_limit()
            return self._make_queue(name, options)
        self.amend(queue, options)
        return queue

    def amend(self, queue: Queue, options: Declaration) -> None:
        if not options.items() <= queue.record.options.items():
            shared = SHARES in queue.record.options
            queue.save(replace(queue.record, options={**queue.record.options, **options}))
            queue.reconfigure(self._policy_for(queue.record))
            self._note_lifetime(queue)
            if not shared:
                self._note_sharing(queue)

    def _note_sharing(self, queue: Queue) -> None:
        if (name := queue.record.options.get(SHARES)) is None:
            return
        if not queue.gone:
            self.sharing.setdefault(name, Anycast()).queues.append(queue)
            return
        self.sharing[name].queues.remove(queue)
        if not self.sharing[name].queues:
            del self.sharing[name]

    # Wildcard consumers of virtual topics

    def remember_pattern(self, wildcard: Address, user: User | None) -> Steps:
        """From now on its queues are made while it is away too, for topics that this user reads."""
        name, queue = user.name if user else "", self.queues.get(str(wildcard))
        if queue is None:
            self.check_limit()
            number, topics = next(self._context.sequence), str(topics_of(wildcard))
            record = QueueRecord(number, "pattern", str(wildcard), topic=topics)
            queue = self.add_queue(replace(record, options={"users": name}))
        elif name not in (users := queue.record.options["users"].split("\n")):
            queue.save(replace(queue.record, options={"users": "\n".join([*users, name])}))
        yield from joined(queue)

    def _apply_pattern(self, queue: Queue) -> Steps:
        def may_read(topic: Address) -> bool:
            # With a user who has since been removed, it is safer to collect than to lose.
            names = queue.record.options["users"].split("\n")
            users = map(self._context.settings.users.get, names)
            return any(user is None or user.may_subscribe("topic", topic.name) for user in users)

        return self.add_pattern(queue, parse_addresses(queue.address)[0], may_read)

    def add_pattern(
        self, owner: Hashable, wildcard: Address, may_read: Callable[[Address], bool]
    ) -> Steps:
        pattern = self.patterns.add(owner, wildcard, may_read)
        topics = self.joins.near(Address("topic", pattern.topics.text))
        return self._make_queues(pattern, topics)

    def _make_queues(self, pattern: ConsumerPattern, topics: Iterable[Destination]) -> Steps:
        for topic in topics:
            if topic.name and not topic.gone and (name := pattern.queue_for(topic.name)):
                self.queue(name)
            yield None

    def _make_consumers(self, topic: Address) -> Steps:
        if not topic.temporary:
            for name in self.patterns.queues_for(topic):
                self.queue(name)
                yield None

    def _wanted_by_pattern(self, queue: str, topic: Address) -> bool:
        return queue in self.patterns.queues_for(topic)

    # Changing and removing

    def reconfigure(self) -> Steps:
        for name in self.feeds.reconfigure():
            yield from joined(queue := self.queue(name))
            yield from self.feeds.rebind(queue)
            yield None
        for queue in list(self.queues.values()):
            queue.reconfigure(self._policy_for(queue.record))
            self._note_lifetime(queue)
            yield None
        for topic in list(self.topics.values()):
            assert topic.name is not None
            topic.reconfigure(self._context.settings.policy("topic", topic.name.name))
            yield None

    def delete(self, destination: Destination) -> None:
        """With all its messages. Consumers that name a queue go on with a new, empty one.

        So do the bindings of the settings.
        """
        staying = [reader for reader, named in destination.readers.items() if named]
        destination.gone = True
        self._context.memory.departed.add(destination)
        self.joins.remove_destination(destination)
        if not isinstance(destination, Queue):
            del self.topics[destination.address]
            return
        del self.queues[destination.address], self.by_id[destination.id]
        self._note_lifetime(destination)
        self._note_sharing(destination)
        self.patterns.discard(destination)
        if destination.feed is not None:
            self._stop_feeding(destination, destination.feed)
        destination.clear(self._tombstone)
        self._context.journal.drop_queue(destination.id)
        name, options = destination.name, dict(destination.record.options if staying else {})
        options.pop("max_prefetch", None)
        if name is not None and (staying or name.name in self.feeds.configured.of_queue):
            successor = self._make_queue(name, options)
            if name.name in self.feeds.configured.of_queue:
                run_at_once(joined(successor))
            for reader in staying:
                self.joins.join(reader, successor)

    def _stop_feeding(self, queue: Queue, feed: Feed) -> None:
        for topic in feed.joined:
            if queue.name and topic.name and isinstance(topic, Topic):
                name = queue.name.name
                topic.deleted_queues[name] = partial(self._wanted_by_pattern, name, topic.name)
        # Until the steps end, whatever it still copies is dropped, as the queue has gone.
        count = max(len(feed.joined), len(feed.addresses))
        self._context.agenda.run_or_spawn(self.joins.remove_reader(feed), count)

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """Nothing is forgotten meanwhile, for a send that takes more than one turn."""
        self._pins += 1
        try:
            yield
        finally:
            self._pins -= 1

    def forget_idle(self) -> Steps:
        """Drop what was empty and unused at the last look, and has stayed so."""
        before, self._idle = self._idle, {}
        waiting = deque([*self.queues.values(), *self.topics.values()])
        while waiting:
            # Each is let go of in its own step, or all would be freed in the last.
            enqueued_before = before.pop(destination := waiting.popleft(), None)
            if destination.idle and not destination.temporary and not destination.gone:
                if enqueued_before == destination.enqueued and not self._pins:
                    self.delete(destination)
                else:
                    self._idle[destination] = destination.enqueued
            yield None


def _join(destination: Destination, work: list[Steps]) -> Steps:
    for each in work:
        yield from each
    destination.joining = None


def joined(destination: Destination) -> Steps:
    """Ends once a new destination has all its readers. Every caller advances the same steps."""
    for _ in destination.joining or ():
        yield None
