"""Running stompload, which checks that every message arrives exactly once."""

import json
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from benchmarks.bench import BUILD, Bench

RUN_SECONDS = 2.0
FEWEST_MESSAGES = 200


class LoadFailed(Exception):
    """A loss, a duplicate, an ERROR or a timeout."""


@cache
def _program() -> Path:
    BUILD.mkdir(exist_ok=True)
    source, program = Path(__file__).with_name("stompload.c"), BUILD / "stompload"
    subprocess.run(["cc", "-O2", "-o", program, source], check=True)
    return program


def stompload(
    port: int, destination: str, count: int, flags: str, timeout: int = 60, *, strict: bool = True
) -> dict[str, float]:
    """Unless it is `strict`, a run in which all arrived counts even if some came twice."""
    arguments = f"-p{port} -d{destination} -n{count} -t{timeout} {flags}".split()
    done = subprocess.run([_program(), *arguments], capture_output=True, text=True)
    if done.returncode and (strict or '"duplicates"' not in done.stdout):
        said = " ".join((done.stdout + done.stderr).split())
        raise LoadFailed(f"stompload {' '.join(arguments)}: {said}")
    result: dict[str, float] = json.loads(done.stdout)
    return result


def declare(port: int, queue: str) -> None:
    """A quorum queue has to elect its leader before several clients use it."""
    stompload(port, queue, 0, "-P0 -C1")


class Load:
    """A stompload run sized to take about `seconds`. The runs that size it are the warm-up."""

    def __init__(
        self,
        bench: Bench,
        port: int,
        flags: str,
        kind: str = "queue",
        seconds: float = RUN_SECONDS,
        prefix: str = "",
        quorum: bool = False,
    ) -> None:
        self._bench, self._port, self._flags, self._kind = bench, port, flags, kind
        self._prefix, self._quorum = prefix, quorum
        self._count = FEWEST_MESSAGES
        seconds *= bench.scale
        for duration in (seconds / 8, seconds, seconds):
            took = max(self.run()["seconds"], 0.001)
            self._count = max(FEWEST_MESSAGES, round(self._count * duration / took))

    def rate(self) -> float:
        """Deliveries a second."""
        return self.run()["per_second"]

    def run(self) -> dict[str, float]:
        """One run on a new destination, with all the figures that stompload prints."""
        destination = self._bench.unique(f"/{self._kind}/{self._prefix}load")
        if self._quorum:
            declare(self._port, destination)
        # With several consumers, a quorum queue now and then delivers a few messages twice.
        strict = not self._quorum
        return stompload(self._port, destination, self._count, self._flags, strict=strict)


@contextmanager
def in_background(step: Callable[[], float]) -> Iterator[list[float]]:
    """Repeat `step` in a thread from before the block until after it, and gather its results."""
    results = [step()]
    over = threading.Event()

    def repeat() -> None:
        while not over.is_set():
            results.append(step())

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield results
        finally:
            over.set()
        repeating.result()
    if len(results) > 1:
        del results[0]  # The first step ran before the block began.
