"""What the suites share: the size of the run, brokers to measure, and one deep backlog."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

from benchmarks.bulk import fill
from stompbroker._process import BrokerProcess
from tests.faults.support import MB, memory

Name = TypeVar("Name")

# `make bench` puts the compiled build on the path, where it would hide another commit's broker.
OWN_PACKAGES = {"PYTHONPATH": ""}
BUILD = Path(__file__).parent.parent / "build"
DEEP_QUEUE = "/queue/deep"
STORE_FILE = "stompbroker.db"


class Backlog(NamedTuple):
    """A store with DEEP_QUEUE filled, and what was measured while it filled."""

    file: Path
    rate: float
    megabytes_at_a_tenth: float
    megabytes: float


def megabytes(broker: BrokerProcess) -> float:
    return float(memory(broker, "VmRSS") / MB)


class Bench:
    def __init__(self, folder: Path, rounds: int, scale: float) -> None:
        self.folder = folder
        self.rounds = rounds
        self.scale = scale
        self.shallow = self.scaled(100_000)
        self.deep = 10 * self.shallow
        self._numbers = count()

    def scaled(self, number: int) -> int:
        return max(1, round(number * self.scale))

    def unique(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def median(self, measure: Callable[[], float]) -> float:
        return median(measure() for _ in range(self.rounds))

    def interleaved(self, measures: Mapping[Name, Callable[[], float]]) -> dict[Name, float]:
        """The median of each measure. They take turns, so that machine noise affects all alike."""
        rounds = [{name: run() for name, run in measures.items()} for _ in range(self.rounds)]
        return {name: median(each[name] for each in rounds) for name in measures}

    @contextmanager
    def broker(
        self, settings: str = "", *, deep: bool = False, python: str | Path = sys.executable
    ) -> Iterator[BrokerProcess]:
        """A running broker. With `deep`, its store starts as a copy of the deep backlog."""
        folder = self.folder / self.unique("broker")
        environment = {} if python == sys.executable else OWN_PACKAGES
        process = BrokerProcess(folder, settings, environment=environment, python=python)
        if deep:
            shutil.copy(self.backlog.file, process.folder)
            os.sync()  # Otherwise the broker's first commit would wait for the copy.
        with process:
            yield process
        shutil.rmtree(process.folder)

    @cached_property
    def backlog(self) -> Backlog:
        with BrokerProcess(self.folder / "backlog") as broker:
            seconds = fill(broker.port, DEEP_QUEUE, range(self.shallow))
            early = megabytes(broker)
            seconds += fill(broker.port, DEEP_QUEUE, range(self.shallow, self.deep))
            return Backlog(
                broker.folder / STORE_FILE, self.deep / seconds, early, megabytes(broker)
            )
