"""The core's clock port, moved by the test."""

from twisted.internet.task import Clock


class ManualClock(Clock):
    """`advance` moves both readings. `step` moves the wall clock alone, as an operator can."""

    def __init__(self, wall=0, monotonic=0):
        super().__init__()
        self.rightNow = monotonic
        self._offset = wall - monotonic
        self.cpu_used = 0

    monotonic = Clock.seconds
    call_later = Clock.callLater

    def between_steps(self):
        return self.monotonic()

    def wall(self):
        return self.rightNow + self._offset

    def cpu(self):
        return self.cpu_used

    def step(self, seconds):
        self._offset += seconds
