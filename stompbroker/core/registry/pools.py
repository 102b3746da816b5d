"""Puts each wildcard subscription to queues in the pool of those that want the same messages."""

from collections.abc import Collection, Hashable

from stompbroker.core.delivery.queue.pool import MergingPool, Pool, pool_key
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.headers.address import Address
from stompbroker.core.registry.directory import Directory
from stompbroker.core.registry.virtual_topics import topics_of


class Pools:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._pools: dict[Hashable, Pool] = {}
        self._by_wildcard: dict[str, dict[Pool, None]] = {}

    def of(self, wildcard: str) -> Collection[Pool]:
        return self._by_wildcard.get(wildcard, ())

    def add(self, consumer: QueueSubscription, wildcard: Address) -> Steps:
        virtual = not wildcard.keys and topics_of(wildcard) is not None
        if virtual:
            yield from self._directory.remember_pattern(wildcard, consumer.connection.user)
        pool = self._pools.get(pool_key(consumer, wildcard))
        if pool is None:
            pool = (MergingPool if virtual else Pool)(consumer, wildcard)
            self._pools[pool.key] = pool
            self._by_wildcard.setdefault(str(wildcard), {})[pool] = None
            pool.joining = self._join(pool, wildcard, virtual)
        pool.add(consumer)
        for _ in pool.joining or ():
            yield None

    def _join(self, pool: Pool, wildcard: Address, virtual: bool) -> Steps:
        if virtual:
            yield from self._directory.add_pattern(pool, wildcard, pool.may_read)
        yield from self._directory.joins.add_wildcards(pool)
        pool.joining = None

    def remove(self, consumer: QueueSubscription) -> Steps:
        for pool in list(consumer.pools):
            pool.remove(consumer)
            if not pool.consumers:
                self._forget(pool)
                self._directory.patterns.discard(pool)
                yield from self._directory.joins.remove_reader(pool)

    def _forget(self, pool: Pool) -> None:
        pool.source_closed(pool)
        wildcard = str(pool.addresses[0])
        del self._pools[pool.key], self._by_wildcard[wildcard][pool]
        if not self._by_wildcard[wildcard]:
            del self._by_wildcard[wildcard]
