"""Wildcard consumers of virtual topics, such as `Consumer.A.VirtualTopic.orders.>`.

Each wants a queue of its own for every topic that it matches.
"""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from stompbroker.core.headers.address import Address, split_consumer_queue
from stompbroker.core.registry.wildcard_index import WildcardIndex, prefix_of, prefixes_of
from stompbroker.patterns import Pattern, is_wildcard


class ConsumerPattern(NamedTuple):
    consumer: str  # `Consumer.A.`
    topics: Pattern
    may_read: Callable[[Address], bool]

    def queue_for(self, topic: Address) -> str | None:
        wanted = self.topics.matches(topic.name) and self.may_read(topic)
        return self.consumer + topic.name if wanted else None


def topics_of(wildcard: Address) -> Address | None:
    """The virtual topics that this wildcard consumes, if it names one application's queues."""
    parts = split_consumer_queue(wildcard.name) if wildcard.kind == "queue" else None
    return None if parts is None or is_wildcard(parts[0]) else Address("topic", parts[1])


class ConsumerPatterns:
    """Each has an owner: its record in the store, or the pool of its connected consumers."""

    def __init__(self) -> None:
        self._patterns: dict[Hashable, ConsumerPattern] = {}
        self._index: WildcardIndex[Hashable] = WildcardIndex()

    def add(
        self, owner: Hashable, wildcard: Address, may_read: Callable[[Address], bool]
    ) -> ConsumerPattern:
        parts = split_consumer_queue(wildcard.name)
        assert parts is not None
        pattern = self._patterns[owner] = ConsumerPattern(parts[0], Pattern(parts[1]), may_read)
        self._index.add(owner, [prefix_of("topic", parts[1])])
        return pattern

    def discard(self, owner: Hashable) -> None:
        if (pattern := self._patterns.pop(owner, None)) is not None:
            self._index.remove(owner, [prefix_of("topic", pattern.topics.text)])

    def queues_for(self, topic: Address) -> list[str]:
        owners = self._index.find(prefixes_of("topic", topic.name))
        names = (self._patterns[owner].queue_for(topic) for owner in owners)
        return list(dict.fromkeys(filter(None, names)))
