"""How large the archive is, and how far back it reaches."""

from stompbroker.core.broker import Broker
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.ports.archive import ArchiveScan
from stompbroker.operations.archive.snapshots import ArchiveInfo
from stompbroker.operations.background import Timers

INTERVAL = 2.0


class Reach:
    """It is read in the background, so that the metrics never wait for the store."""

    def __init__(self, broker: Broker, timers: Timers) -> None:
        self._broker = broker
        self._timers = timers
        self._oldest_at: float | None = None
        self._begin()

    def info(self) -> ArchiveInfo:
        size = self._broker.store.archive_size
        capacity = self._broker.settings.store.archive_size
        return ArchiveInfo(size, capacity, self._oldest_at if size else None)

    def _begin(self) -> None:
        if self._broker.store.archive_size:
            self._timers.spawn(self._read())
        else:
            self._oldest_at = None
            self._timers.later(INTERVAL, self._begin)

    def _read(self) -> Steps:
        page = yield from self._broker.context.archive.read(ArchiveScan("oldest", limit=1))
        self._oldest_at = page.rows[0].settled / 1000 if page.rows else None
        self._timers.later(INTERVAL, self._begin)
