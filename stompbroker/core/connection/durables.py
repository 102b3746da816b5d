"""Durable topic subscriptions. Each is a queue, keyed by a client-id and a name."""

from collections.abc import Generator
from dataclasses import replace

from stompbroker.core.broker import Broker
from stompbroker.core.connection.rights import Rights
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.engine.agenda import Wait
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.address import durable_address, parse_addresses, split_durable_address
from stompbroker.core.headers.routing_keys import encode_bindings
from stompbroker.core.headers.subscribe import Options
from stompbroker.core.ports.declaration import BINDINGS
from stompbroker.core.ports.store import QueueRecord


class Durables:
    """Those that one connection can name."""

    def __init__(self, broker: Broker, peer: Peer, rights: Rights) -> None:
        self._context = broker.context
        self._directory = broker.directory
        self._peer = peer
        self._rights = rights

    def resume(self, options: Options, name: str) -> Generator[Wait, None, Queue]:
        """The subscription's queue. Another topic or selector makes a new, empty one."""
        if any(address.temporary for address in options.addresses):
            raise Refused(f"durable subscription {quoted(name)} cannot be to a temporary topic")
        directory = self._directory
        address = durable_address("" if options.nobodys else self._peer.client_id or "", name)
        narrowed = any(topic.keys for topic in options.addresses)
        bindings = {BINDINGS: encode_bindings(options.addresses)} if narrowed else {}
        wanted = QueueRecord(
            id=next(self._context.sequence),
            kind="durable",
            address=address,
            topic=",".join(map(str, options.addresses)),
            selector=options.selector.text if options.selector else "",
            no_local=options.no_local,
            options={**(options.declaration or {}), **bindings},
        )
        queue = yield from self._unused(address, wanted if options.shared else None)
        for topic in options.addresses:
            if not topic.wildcard:
                directory.open(topic)
        if queue is None:
            directory.check_limit()
        elif _same_subscription(wanted, queue.record):
            directory.amend(queue, wanted.options)
            return queue
        else:
            directory.delete(queue)
        return directory.add_queue(wanted)

    def remove(self, address: str) -> Generator[Wait, None, bool]:
        """False if there is no such subscription."""
        queue = yield from self._unused(address)
        if queue is not None:
            self._directory.delete(queue)
        return queue is not None

    def _unused(
        self, address: str, shared: QueueRecord | None = None
    ) -> Generator[Wait, None, Queue | None]:
        """It may be in use if it is the same as `shared`."""
        while (queue := self._directory.queues.get(address)) is not None:
            # Anyone may claim a client-id, so that alone must not let one empty another's backlog.
            for topic in parse_addresses(queue.record.topic):
                self._rights.check_subscribe(topic)
            if (subscriber := next(iter(queue.consumers), None)) is None:
                break
            if shared is not None and _same_subscription(shared, queue.record):
                break
            holder = subscriber.connection
            if not holder.leaving or holder is self._peer or self._peer.closed:
                name = split_durable_address(address)[1]
                raise Refused(f"durable subscription {quoted(name)} is in use")
            yield holder.when_gone
        return queue


def _same_subscription(wanted: QueueRecord, stored: QueueRecord) -> bool:
    """What operators have set on the stored one makes no difference."""
    if wanted.options.get(BINDINGS) != stored.options.get(BINDINGS):
        return False
    return replace(wanted, id=stored.id, paused=stored.paused, options=stored.options) == stored
