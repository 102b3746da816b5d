"""All that operations keep for one broker, while it serves. It lives on the broker's thread."""

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.operations import names
from stompbroker.operations.actions.jobs import Jobs
from stompbroker.operations.background import Timers
from stompbroker.operations.inspect.describe import Views
from stompbroker.operations.statistics.history import Recorder
from stompbroker.operations.statistics.scan_scheduler import Surveyor
from stompbroker.operations.warnings.monitor import Watch


class Desk:
    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self.timers = Timers(broker)
        self.recorder = Recorder(broker, self.timers)
        self.surveyor = Surveyor(broker, self.timers)
        self.board = Watch(broker, self.timers, self.recorder, self.surveyor).board
        self.views = Views(broker, self.recorder, self.surveyor, self.board)
        self.jobs = Jobs(broker, self.timers, self.surveyor)

    def queue(self, name: str) -> Queue:
        return names.find_queue(self.broker, name)

    def close(self) -> None:
        self.timers.closed = True
        self.jobs.abandon()
