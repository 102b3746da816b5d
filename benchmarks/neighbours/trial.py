"""One row of the suite: its broker, its bystander, its bounds and its results."""

import shutil
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.bench import Bench, megabytes
from benchmarks.bulk import dial
from benchmarks.neighbours.bystander import Bystander
from benchmarks.report import Table, Target, at_most
from benchmarks.usage import cpu_seconds
from stompbroker._process import BrokerProcess
from tests.faults.support import MB, memory
from tests.support.peer import Peer

STALL_MS = at_most(100)

# A row is abandoned past either bound. The time grows with a scale above 1.
ROW_SECONDS = 90
MOST_MEGABYTES = 6000

_CHECK_SECONDS = 0.25
_QUIET_TRIPS = 10


class Abandoned(Exception):
    """The row cannot be finished. The message says why."""


class Trial:
    def __init__(self, bench: Bench) -> None:
        self.scale, self.scaled = bench.scale, bench.scaled
        self.results = Table("")
        self.cleanup = ExitStack()
        self._folder = bench.folder / bench.unique("neighbours")
        self._broker: BrokerProcess | None = None
        self._bystanders: list[Bystander] = []
        self._idle_cost = 0.0

    def run(self, row: Callable[["Trial"], None]) -> None:
        try:
            with self.cleanup, self._bounded():
                row(self)
        except (Abandoned, AssertionError, OSError, RuntimeError) as error:
            self.results.rows.append(["The row did not finish; see below", "", "", "**no**"])
            self.results.failures.append(" ".join(str(error).split())[:400] or repr(error))
        finally:
            if self._broker and self._broker.running:
                self._broker.kill()
            shutil.rmtree(self._folder, ignore_errors=True)

    @contextmanager
    def _bounded(self) -> Iterator[None]:
        """A timer signal interrupts the row, whichever call it is blocked in."""
        seconds = ROW_SECONDS * max(1, self.scale)
        deadline = time.monotonic() + seconds

        def check(*_: object) -> None:
            if time.monotonic() > deadline:
                raise Abandoned(f"it took more than {seconds:g} s")
            if self._bystanders and self.broker.running and self.megabytes() > MOST_MEGABYTES:
                raise Abandoned(f"the broker grew past {MOST_MEGABYTES:,} MB")
            signal.setitimer(signal.ITIMER_REAL, _CHECK_SECONDS)

        previous = signal.signal(signal.SIGALRM, check)
        signal.setitimer(signal.ITIMER_REAL, _CHECK_SECONDS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)

    @property
    def broker(self) -> BrokerProcess:
        assert self._broker is not None, "the row has not started its broker"
        return self._broker

    def start(self, settings: str = "") -> None:
        self._broker = BrokerProcess(self._folder, settings)
        try:
            self._broker.start()
        except RuntimeError:
            if not settings:
                raise
            log = self._broker.log().replace(f"{self._folder}/", "")
            raise Abandoned(f"the broker refused the setting `{settings}`: {log}") from None

    def dial(self) -> Peer:
        """A connection that lasts until the row ends. The row's bound is its only timeout."""
        peer: Peer = self.cleanup.enter_context(dial(self.broker.port))
        peer.link.settimeout(None)
        return peer

    def cpu(self) -> float:
        return cpu_seconds(self.broker.pid)

    def megabytes(self) -> float:
        try:
            return megabytes(self.broker)
        except TypeError:  # A process that is exiting has no resident size.
            return 0

    def report_peak_memory(self, work: str, target: Target | None = None) -> None:
        self.results.add(f"{work}: peak memory", memory(self.broker) / MB, " MB", target)

    def check(self, work: str, result: str, wanted: str, met: bool) -> None:
        """Report a result that is not a number."""
        self.results.rows.append([work, result, wanted, "yes" if met else "**no**"])

    @contextmanager
    def beside_bystander(self, work: str, *, atomic: bool = False) -> Iterator[None]:
        """Report the stall during the block, and during the work that it leaves the broker.

        An atomic commit may hold up persistent traffic. So with `atomic`, the target applies to a
        second bystander, whose messages are not persistent.
        """
        kinds = [(f"{work}: stall", True, None if atomic else STALL_MS)]
        if atomic:
            kinds.append((f"{work}: stall of non-persistent traffic", False, STALL_MS))
        port, pid = self.broker.port, self.broker.pid
        self._bystanders = [Bystander(port, pid, persistent) for _, persistent, _ in kinds]
        try:
            for bystander in self._bystanders:
                bystander.wait(3)
            self._idle_cost = min(self._cost_of_trips(), self._cost_of_trips())
            for bystander in self._bystanders:
                bystander.reset()
            yield
            if self.broker.running:
                self.settle()
        finally:
            stalls = [bystander.stall for bystander in self._bystanders]
            while self._bystanders:
                self._bystanders.pop().stop()
            for (label, _, target), stall in zip(kinds, stalls, strict=True):
                self.results.add(label, stall * 1000, " ms", target)

    def settle(self) -> float:
        """Wait until the broker serves only the bystander. Returns its CPU time at that point."""
        while True:
            began = self.cpu()
            if self._cost_of_trips() < 2 * self._idle_cost + 0.005:
                return began

    def _cost_of_trips(self) -> float:
        began = self.cpu()
        self._bystanders[0].wait(_QUIET_TRIPS)
        return self.cpu() - began
