"""Whether `stompbroker shovel` keeps up with ActiveMQ, out of which it moves a backlog."""

import subprocess
import sys
import time

from benchmarks.bench import Bench
from benchmarks.bulk import fill
from benchmarks.load import stompload
from benchmarks.report import Table, at_least
from benchmarks.servers import peer_broker

IDLE_SECONDS = 1.0
# The shovel's default window.
PREFETCH = 1000


def run(bench: Bench) -> Table:
    count = bench.scaled(50_000)
    with peer_broker("activemq", bench.folder) as activemq, bench.broker() as ours:

        def backlog() -> str:
            queue = bench.unique("/queue/backlog")
            fill(activemq, queue, range(count))
            return queue

        measures = {
            "shovel": lambda: _shovel(activemq, ours.port, backlog(), count),
            "stompload": lambda: _drain(activemq, backlog(), count),
        }
        measures["stompload"]()  # This warms up ActiveMQ's just-in-time compiler.
        rates = bench.interleaved(measures)
    table = Table("The shovel")
    work = f"Moving {count:,} messages from ActiveMQ, against draining them (`-P0 -f{PREFETCH}`)"
    table.compare(work, rates["shovel"], rates["stompload"], "/s", at_least(0.5))
    return table


def _shovel(source: int, target: int, queue: str, count: int) -> float:
    """The time includes the command's start, but not its final wait for more."""
    # Without -P, the checkout's source would hide the compiled build.
    command = [sys.executable, "-P", "-m", "stompbroker", "shovel", queue, "--until-empty"]
    command += [f"--from=127.0.0.1:{source}", f"--to=127.0.0.1:{target}", f"--idle={IDLE_SECONDS}"]
    began = time.monotonic()
    said = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds = time.monotonic() - began - IDLE_SECONDS
    if said.split()[1] != f"{count:,}":
        raise RuntimeError(f"of {count:,} messages, the shovel {said}")
    _drain(target, queue, count)  # This fails unless each has arrived once.
    return count / seconds


def _drain(port: int, queue: str, count: int) -> float:
    """The time includes the wait for the broker to finish with the ACKs, as the shovel's does."""
    began = time.monotonic()
    stompload(port, queue, count, f"-P0 -f{PREFETCH}", timeout=600)
    return count / (time.monotonic() - began)
