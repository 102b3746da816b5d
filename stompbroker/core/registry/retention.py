"""Tells the store how long and how much to keep. The store does the trimming, between commits."""

from stompbroker.core.delivery.destination import milliseconds_kept
from stompbroker.core.engine.agenda import Steps, reply_to
from stompbroker.core.engine.context import Context
from stompbroker.core.headers.address import parse_addresses
from stompbroker.core.ports.archive import ArchiveLimits
from stompbroker.core.ports.keys import STEADY
from stompbroker.core.registry.directory import Directory


class Retention:
    def __init__(self, context: Context, directory: Directory, has_archive: bool) -> None:
        self._context = context
        self._directory = directory
        self._had_archive = has_archive
        self._updates = 0  # under way
        self._current = False  # whether the store has the present settings

    def tick(self) -> None:
        """Nothing is trimmed for its age until the store knows the present `retain`."""
        context = self._context
        if not (self._had_archive or context.journal.archive_ticket) or self._updates:
            return
        if not self._current:
            self._updates += 1
            context.agenda.spawn(self._update())
        else:
            self._send_limits()

    def reconfigure(self) -> Steps:
        """Call it once the destinations have their new policies."""
        self._current = False
        if self._had_archive or self._context.journal.archive_ticket:
            self._updates += 1
            yield from self._update()

    def _update(self) -> Steps:
        context, journal = self._context, self._context.journal
        yield journal.when_all_committed
        kept = yield from reply_to(context.reads.archived_destinations)
        for address, before in kept.items():
            retain = self._retain_for(address)
            if retain is not None and retain != before:
                journal.change_archive().retention[address] = retain
            yield None
        yield journal.when_all_committed
        self._updates -= 1
        self._current = not self._updates
        if self._current:
            self._send_limits()

    def _send_limits(self) -> None:
        context = self._context
        now = int(context.timeline.steady()) - STEADY
        context.store.limit_archive(ArchiveLimits(now, context.settings.store.archive_size))

    def _retain_for(self, address: str) -> int | None:
        """None for a durable subscription that has gone, since no policy names it."""
        if (queue := self._directory.queues.get(address)) is not None:
            return queue.retains
        if not address.startswith(("/queue/", "/topic/")):
            return None
        name = parse_addresses(address)[0]
        return milliseconds_kept(self._context.settings.policy(name.kind, name.name))
