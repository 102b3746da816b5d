"""Deletes the queues that have had no consumer for their `delete_after`."""

import logging

from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.engine.context import Context
from stompbroker.core.errors import quoted
from stompbroker.core.registry.directory import Directory

log = logging.getLogger("stompbroker.core")


class Reaper:
    def __init__(self, context: Context, directory: Directory) -> None:
        self._context = context
        self._directory = directory
        # For each that was unused at the last look: how many consumers it had ever had, and when.
        self._unused: dict[Queue, tuple[int, float]] = {}
        self._running = False

    def tick(self) -> None:
        """Called every second."""
        if (self._directory.perishable or self._unused) and not self._running:
            self._running = True
            self._context.agenda.spawn(self._look())

    def _look(self) -> Steps:
        before, self._unused = self._unused, {}
        try:
            for queue in list(self._directory.perishable):
                if not (queue.gone or queue.consumer_count or queue.in_flight):
                    self._look_at(queue, before.get(queue))
                yield None
        finally:
            self._running = False

    def _look_at(self, queue: Queue, before: tuple[int, float] | None) -> None:
        now, limit = self._context.clock.monotonic(), queue.policy.delete_after
        since = before[1] if before and before[0] == queue.consumers.subscribed else now
        # A send that is under way would be confirmed for a queue that has gone.
        if limit is None or now < since + limit or queue.pending or queue.reserved:
            self._unused[queue] = queue.consumers.subscribed, since
            return
        log.info(
            "deleted %s with its %d messages: it had no consumer for delete_after (%g s)",
            quoted(queue.address),
            queue.length,
            limit,
        )
        self._directory.delete(queue)
