"""What hosts cost the process that they share, and each other."""

import time
from functools import partial
from statistics import median
from typing import NamedTuple

from benchmarks.bench import Bench, megabytes
from benchmarks.load import in_background, stompload
from benchmarks.report import Table, at_most
from benchmarks.usage import cpu_seconds
from stompbroker._process import BrokerProcess
from tests.cluster.support import declare

IDLE_SECONDS = 4.0
QUIET, QUIET_MESSAGES = "-Hquiet -D -r100", 300
FLOODS = {"-N -w1000 -f1000": 50_000, "-D -P8 -C8": 30_000}


class Start(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    idle_share: float


def idle(bench: Bench, table: Table) -> None:
    count = bench.scaled(100)
    settings = declare(*(f"team_{number}" for number in range(1, count)))
    rounds = [_start_twice(bench, settings, count) for _ in range(bench.rounds)]
    for name, starts in zip(("a first start", "a restart"), zip(*rounds, strict=True), strict=True):
        start, work = Start(*map(median, zip(*starts, strict=True))), f"{count} hosts, {name}"
        table.add(f"{work}: until ready", start.seconds, " s", at_most(5))
        table.add(f"{work}: CPU time until then", start.cpu_seconds, " s")
        table.add(f"{work}: memory when idle", start.megabytes, " MB", at_most(250))
        table.add(f"{work}: share of a core when idle", 100 * start.idle_share, "%")


def _start_twice(bench: Bench, settings: str, count: int) -> tuple[Start, Start]:
    broker = BrokerProcess(bench.folder / bench.unique("hosts"), settings)
    return _start(broker, count), _start(broker, count)


def _start(broker: BrokerProcess, count: int) -> Start:
    began = time.monotonic()
    with broker:
        ready, used = time.monotonic(), cpu_seconds(broker.pid)
        if 1 + sum(label.startswith("host:") for label in broker.banner) != count:
            raise RuntimeError(f"not every host is served:\n{broker.log()}")
        time.sleep(IDLE_SECONDS)
        share = (cpu_seconds(broker.pid) - used) / (time.monotonic() - ready)
        return Start(ready - began, used, megabytes(broker), share)


def flooded(bench: Bench, table: Table) -> None:
    with bench.broker(declare("quiet", "loud")) as broker:

        def run(count: int, flags: str) -> dict[str, float]:
            return stompload(broker.port, bench.unique("/queue/load"), bench.scaled(count), flags)

        def flood(flags: str) -> float:
            return run(FLOODS[flags], f"-Hloud {flags}")["per_second"]

        def add_latency(work: str) -> None:
            runs = [run(QUIET_MESSAGES, QUIET) for _ in range(bench.rounds)]
            for name in ("p50", "p99"):
                latency = median(each[f"{name}_ms"] for each in runs)
                table.add(f"A quiet host's latency, {name}, {work}", latency, " ms")

        add_latency("alone")
        for flags in FLOODS:
            with in_background(partial(flood, flags)) as rates:
                add_latency(f"while another is flooded (`{flags}`)")
            table.add("That flood", median(rates), "/s")
