"""Builds the core's parts, and connects them."""

from stompbroker.config import Settings
from stompbroker.core.delivery.destination import Services
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.delivery.queue.unique_keys import UniqueKeys
from stompbroker.core.engine.agenda import Budget, Steps
from stompbroker.core.engine.context import Context
from stompbroker.core.ports.clock import Clock
from stompbroker.core.ports.store import Opening, Store
from stompbroker.core.registry.admission import Admission
from stompbroker.core.registry.dead_letter_routes import dead_letter_for
from stompbroker.core.registry.dedup import DedupIds
from stompbroker.core.registry.directory import Directory
from stompbroker.core.registry.foreign_forms import Sighting
from stompbroker.core.registry.memory_relief import MemoryRelief
from stompbroker.core.registry.pools import Pools
from stompbroker.core.registry.reaper import Reaper
from stompbroker.core.registry.retention import Retention
from stompbroker.core.registry.sweeper import Sweeper

HOUSEKEEPING_INTERVAL = 1.0


class Broker:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        opening: Opening,
        clock: Clock,
        budget: Budget | None = None,
    ) -> None:
        context = self.context = Context(settings, store, opening, clock, budget)
        self.store, self.clock = store, clock
        self.agenda, self.journal, self.memory = context.agenda, context.journal, context.memory
        self.started_at = clock.wall()
        self.peers: dict[str, Peer] = {}  # by connection id
        self.client_ids: dict[str, Peer] = {}
        self.foreign_forms: dict[str, Sighting] = {}  # the latest of each

        self.dedup = DedupIds(context, opening.id_generations)
        self.unique_keys = UniqueKeys(context)
        services = Services(
            queue_named=lambda name: self.directory.queue(name),
            schedule_for=lambda topic: self.directory.schedule_for(topic),
            peer_with_client_id=self.client_ids.get,
            watch_due=lambda message: sweeper.watch_due(message),
            watch_expiry=lambda message: sweeper.watch_expiry(message),
            unique_keys=self.unique_keys,
            dead_letter_for=lambda message, death: dead_letter_for(self.directory, message, death),
        )
        self.directory: Directory = Directory(context, services)
        self.pools = Pools(self.directory)
        self.admission = Admission(context, self.dedup)
        sweeper: Sweeper = Sweeper(context, self.directory, self.admission)
        self._retention = Retention(context, self.directory, opening.has_archive)
        relief = MemoryRelief(context, self.directory)

        self.journal.on_failure = self.admission.withdraw_sends
        self.agenda.at_end_of_turn(relief.check)
        self.agenda.at_end_of_turn(self.journal.submit)
        for chore in (
            sweeper.tick,
            relief.try_again,
            context.keep_epoch_ahead,
            context.latencies.begin_second,
            self.dedup.drop_expired,
            self._retention.tick,
            Reaper(context, self.directory).tick,
        ):
            self.agenda.every(HOUSEKEEPING_INTERVAL, chore)
        self.directory.restore(opening)
        self._retention.tick()
        self._forget_idle_later()

    @property
    def settings(self) -> Settings:
        return self.context.settings

    def reconfigure(self, settings: Settings, then: Steps | None = None) -> None:
        """Whoever keeps a copy of a setting is told here. All others read it when they need it.

        The steps `then` follow once all have been told.
        """
        self.context.settings = settings
        self.memory.limit = settings.broker.memory_limit
        self._idle_timer.cancel()
        self._forget_idle_later()
        self.agenda.spawn(self._spread_settings(then))

    def _spread_settings(self, then: Steps | None) -> Steps:
        """Destinations come first, because subscriptions read their policies."""
        yield from self.directory.reconfigure()
        self.agenda.spawn(self._retention.reconfigure())
        for peer in list(self.peers.values()):
            yield from peer.reconfigure()
        yield from then or ()

    def _forget_idle_later(self) -> None:
        timeout = self.settings.limits.idle_destination_timeout
        self._idle_timer = self.agenda.later(timeout, self._forget_idle)

    def _forget_idle(self) -> None:
        self._forget_idle_later()
        self.agenda.spawn(self.directory.forget_idle())
