"""What destinations and subscriptions work with. They never see the broker."""

from collections import Counter
from itertools import count

from stompbroker.config import Settings
from stompbroker.core.engine.agenda import Agenda, Budget
from stompbroker.core.engine.archive import Archive
from stompbroker.core.engine.journal import Journal
from stompbroker.core.engine.latencies import Latencies
from stompbroker.core.engine.memory import Memory
from stompbroker.core.engine.reads import Reads
from stompbroker.core.engine.timeline import Timeline
from stompbroker.core.ports import keys
from stompbroker.core.ports.clock import Clock
from stompbroker.core.ports.store import Opening, Store

# The next epoch is reserved while this many sequence numbers are left in the present one.
EPOCH_MARGIN = 1 << 32


class Context:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        opening: Opening,
        clock: Clock,
        budget: Budget | None,
    ) -> None:
        self.settings = settings  # replaced at a reload, so read it here and keep no copy
        self.store = store
        self.clock = clock
        self.timeline = Timeline(clock, opening.clock_skew)
        self.agenda = Agenda(clock, budget, settings.host_in_logs)
        self.latencies = Latencies(clock.monotonic)
        self.journal = Journal(store, self.agenda, self.latencies.commit)
        self.reads = Reads(store, self.agenda)
        self.archive = Archive(self.journal, self.reads)
        self.memory = Memory(settings.broker.memory_limit)
        self.sequence = count(keys.first_sequence(opening.epoch))  # for every key and id
        self._epoch = opening.epoch
        self.received = self.delivered = self.forgiven = 0
        # Sends that reached no queue and no subscriber, by exchange. The empty one has the queues.
        self.unrouted: Counter[str] = Counter()

    def count_unrouted(self, exchange: str) -> None:
        if not exchange or exchange in self.settings.exchanges:
            self.unrouted[exchange] += 1

    def keep_epoch_ahead(self) -> None:
        epoch = (next(self.sequence) + EPOCH_MARGIN) >> keys.COUNTER_BITS
        if epoch > self._epoch:
            self._epoch = epoch
            self.journal.reserve_epoch(epoch)
