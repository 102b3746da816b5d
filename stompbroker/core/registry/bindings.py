"""The bindings that the settings declare: which topics feed which queues."""

from stompbroker.config import Settings
from stompbroker.core.headers.address import Address
from stompbroker.core.headers.routing_keys import bound_by
from stompbroker.core.registry.wildcard_index import PatternIndex


class ConfiguredBindings:
    def __init__(self, settings: Settings) -> None:
        self.of_queue: dict[str, dict[Address, None]] = {}  # by the queue's name
        self._queues: dict[Address, list[str]] = {}
        self._wildcards: PatternIndex[Address] = PatternIndex()
        for name, exchange in settings.exchanges.items():
            for key, queue in exchange.bindings:
                topics = bound_by(name, exchange.type, key)
                self.of_queue.setdefault(queue, {})[topics] = None
                if topics.wildcard and topics not in self._queues:
                    self._wildcards.add(topics, topics)
                self._queues.setdefault(topics, []).append(queue)

    def queues_for(self, topic: Address) -> list[str]:
        near = self._wildcards.near(topic) if self._queues else []
        matching = [topic, *(each for each in near if each.pattern.matches(topic.name))]
        return [queue for each in matching for queue in self._queues.get(each, ())]
