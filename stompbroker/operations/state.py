"""The state that operations keep for a serving broker. Only the broker's thread uses it."""

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.operations import names
from stompbroker.operations.actions.jobs import Jobs
from stompbroker.operations.archive.jobs import ArchiveJobs
from stompbroker.operations.archive.reach import Reach
from stompbroker.operations.background import Timers
from stompbroker.operations.inspect.describe import Describer
from stompbroker.operations.inspect.schedules import Schedules
from stompbroker.operations.statistics.history import History
from stompbroker.operations.statistics.scan_scheduler import ScanScheduler
from stompbroker.operations.transfer.exporting import Exports
from stompbroker.operations.warnings.monitor import Monitor


class OperationsState:
    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self.timers = Timers(broker)
        self.history = History(broker, self.timers)
        self.scans = ScanScheduler(broker, self.timers)
        self.active_warnings = Monitor(
            broker, self.timers, self.history, self.scans
        ).active_warnings
        self.describer = Describer(broker, self.history, self.scans, self.active_warnings)
        self.schedules = Schedules(broker, self.timers)
        self.jobs = Jobs(broker, self.timers, self.scans)
        self.archive_jobs = ArchiveJobs(broker, self.jobs)
        self.exports = Exports(self.timers)
        self.reach = Reach(broker, self.timers)

    def queue(self, name: str) -> Queue:
        return names.find_queue(self.broker, name)

    def close(self) -> None:
        self.timers.closed = True
        self.jobs.abandon()
