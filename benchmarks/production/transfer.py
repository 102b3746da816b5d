"""`stompbroker export` and `stompbroker import` of the deep backlog, through a file."""

import json
import os
import subprocess
import sys
import time
from itertools import zip_longest
from pathlib import Path
from statistics import median
from typing import IO, NamedTuple

from benchmarks.bench import DEEP_QUEUE, Bench
from benchmarks.report import Table, at_least
from stompbroker._process import BrokerProcess
from tests.faults.support import MB, memory

WATCH_SECONDS = 0.05


class Run(NamedTuple):
    seconds: float
    command_megabytes: float
    broker_megabytes: float


def run(bench: Bench) -> Table:
    table = Table(f"Export and import of {bench.deep:,} messages")
    rounds = [_round_trip(bench) for _ in range(bench.rounds)]
    for name, runs in zip(("Export", "Import"), zip(*rounds, strict=True), strict=True):
        middle = Run(*map(median, zip(*runs, strict=True)))
        table.add(name, bench.deep / middle.seconds, "/s", at_least(10_000))
        table.add(f"{name}: the command's peak memory", middle.command_megabytes, " MB")
        table.add(f"{name}: the broker's peak memory", middle.broker_megabytes, " MB")
    return table


def _round_trip(bench: Bench) -> tuple[Run, Run]:
    first, second = bench.folder / "exported.jsonl", bench.folder / "exported-again.jsonl"
    with bench.broker(deep=True) as broker, first.open("wb") as output:
        exporting = _time(broker, output, "export", DEEP_QUEUE)
    os.sync()  # Otherwise the import's first commit would wait for the file.
    with bench.broker() as broker, second.open("wb") as output:
        importing = _time(broker, subprocess.DEVNULL, "import", DEEP_QUEUE, str(first))
        _time(broker, output, "export", DEEP_QUEUE)
    _check(first, second, bench.deep)
    first.unlink()
    second.unlink()
    return exporting, importing


def _time(broker: BrokerProcess, output: IO[bytes] | int, *words: str) -> Run:
    command = [sys.executable, "-m", "stompbroker", *words, "--url", broker.console_url]
    began, peak = time.monotonic(), 0
    with subprocess.Popen(command, stdout=output) as process:
        # The peak that wait4 gives would include this process's own, from before the exec.
        while process.poll() is None:
            time.sleep(WATCH_SECONDS)
            peak = _peak(process.pid) or peak
    if process.returncode:
        raise RuntimeError(f"{words[0]} ended with status {process.returncode}")
    return Run(time.monotonic() - began, peak / MB, memory(broker) / MB)


def _peak(pid: int) -> int:
    """In bytes, or 0 once the process has ended."""
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith("VmHWM:"):
            return int(line.split()[1]) * 1024
    return 0


def _check(first: Path, second: Path, count: int) -> None:
    """Both files must have every message, in order, and differ only in the messages' ids."""
    with first.open() as before, second.open() as after:
        for number, *lines in zip_longest(range(count), before, after):
            if None in lines:
                raise RuntimeError("a message was lost")
            original, copy = map(json.loads, lines)
            del original["headers"]["message-id"], copy["headers"]["message-id"]
            if original != copy or int(copy["body"]) != number:
                raise RuntimeError(f"message {number} was changed, repeated or out of order")
