"""Resident memory, and the time back to work after a crash."""

import time
from contextlib import ExitStack

from benchmarks.bench import DEEP_QUEUE, Bench, megabytes
from benchmarks.bulk import dial, fill
from benchmarks.report import Table, at_most
from stompbroker._process import BrokerProcess


def run(bench: Bench) -> Table:
    table = Table("Memory and restart")
    connections = bench.scaled(5000)
    with bench.broker() as broker, ExitStack() as stack:
        table.add("Memory, idle (one run)", megabytes(broker), " MB", at_most(90))
        for number in range(connections):
            stack.enter_context(dial(broker.port)).subscribe(f"/queue/own{number}")
        work = f"Memory, {connections:,} connections, each subscribed to its own queue (one run)"
        table.add(work, megabytes(broker), " MB", at_most(200))

    backlog = bench.backlog
    work = f"Memory, {bench.deep:,} persistent messages waiting (one run)"
    table.add(work, backlog.megabytes, " MB", at_most(150))
    work = f"The same, against {bench.shallow:,}"
    table.compare(work, backlog.megabytes, backlog.megabytes_at_a_tenth, " MB", at_most(1.2))

    with bench.broker(deep=True) as broker:
        seconds = bench.median(lambda: _recover(bench, broker))
    table.add("`kill -9` with that backlog, to the first delivery", seconds, " s", at_most(2))
    return table


def _recover(bench: Bench, broker: BrokerProcess) -> float:
    fill(broker.port, "/queue/recent", range(bench.scaled(5000)))  # leaves a log to recover
    began = time.monotonic()
    broker.kill()
    with dial(broker.start().port) as peer:
        peer.subscribe(DEEP_QUEUE)
        first = int(peer.receive().body)
        seconds = time.monotonic() - began
    if first != 0:
        raise RuntimeError(f"after the restart, message {first} came first")
    return seconds
