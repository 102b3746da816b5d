"""Finds the wildcard whose consumers are behind a finding, since they trouble many queues alike."""

from collections.abc import Iterable
from itertools import islice

from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.headers.address import Address, parse_addresses
from stompbroker.core.registry.wildcard_index import WildcardIndex, prefix_of, prefixes_of
from stompbroker.operations.warnings.findings import Finding
from stompbroker.patterns import Pattern

REMEMBERED = 1000
MOST_TRIED = 20

# These blame no single consumer, and yet are the fault of a queue's consumers as a whole.
_OF_ALL_CONSUMERS = ("unmatched-messages", "unmatched", "busy")
_OF_NO_CONSUMER = "no-consumer"


class Wildcards:
    """Times are the numbers of rounds. A round notes its consumers before it asks anything."""

    def __init__(self, restored: Iterable[Queue]) -> None:
        self._round = 0
        self._seen: dict[Address, int] = {}  # the longest absent comes first
        self._index: WildcardIndex[tuple[Address, Pattern]] = WildcardIndex()
        # When a queue last had a consumer by its own name.
        self.named_at: dict[Destination, int] = {}
        for queue in restored:
            if queue.record.kind == "pattern":
                self._see(parse_addresses(queue.address)[0])

    def begin_round(self) -> None:
        self._round += 1

    def note(self, consumer: QueueSubscription) -> None:
        for pool in consumer.pools:
            self._see(pool.addresses[0])
        if self._seen:
            for queue in islice(consumer.joined, MOST_TRIED):
                self.named_at[queue] = self._round

    def _see(self, wildcard: Address) -> None:
        if self._seen.pop(wildcard, None) is None:
            self._index.add(*_filed(wildcard))
        self._seen[wildcard] = self._round
        if len(self._seen) > REMEMBERED:
            del self._seen[oldest := next(iter(self._seen))]
            self._index.remove(*_filed(oldest))

    def departed(self, queue: Queue) -> str | None:
        """The wildcard that was the last to read this queue, or would have if it had existed."""
        if not self._seen or queue.name is None or queue.name.temporary:
            return None
        name, named_at = queue.name.name, self.named_at.get(queue, -1)
        near = self._index.find(reversed(prefixes_of("queue", name)))[:MOST_TRIED]
        fitting = (
            wildcard
            for wildcard, pattern in near
            if named_at < self._seen[wildcard] < self._round and pattern.matches(name)
        )
        last = max(fitting, key=self._seen.__getitem__, default=None)
        return last and str(last)

    def behind(self, finding: Finding, queue: Queue) -> str | None:
        if not self._seen:
            return None
        if isinstance(finding.consumer, QueueSubscription):
            pools = (pool for pool in finding.consumer.pools if queue in pool.lanes)
            return next((str(pool.addresses[0]) for pool in pools), None)
        trouble = finding.cause or finding.kind
        if trouble == _OF_NO_CONSUMER:
            return self.departed(queue)
        if trouble in _OF_ALL_CONSUMERS and 0 < len(queue.consumers.lanes) <= MOST_TRIED:
            read_by = {
                None if pool is None else str(pool.addresses[0])
                for *_, pool in queue.consumers.lanes
            }
            return read_by.pop() if len(read_by) == 1 else None
        return None


def _filed(wildcard: Address) -> tuple[tuple[Address, Pattern], list[tuple[str, ...]]]:
    return (wildcard, Pattern(wildcard.name)), [prefix_of("queue", wildcard.name)]
