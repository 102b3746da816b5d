"""Puts each wildcard subscription to queues in the pool of those that want the same messages."""

from collections.abc import Hashable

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

    def add(self, consumer: QueueSubscription, wildcard: Address) -> Steps:
        virtual = topics_of(wildcard) is not None
        if virtual:
            yield from self._directory.remember_pattern(wildcard, consumer.connection.user)
        pool = self._pools.get(pool_key(consumer, wildcard))
        if pool is None:
            pool = (MergingPool if virtual else Pool)(consumer, wildcard)
            self._pools[pool.key] = pool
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
                del self._pools[pool.key]
                self._directory.patterns.discard(pool)
                yield from self._directory.joins.remove_reader(pool)
