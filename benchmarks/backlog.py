"""Whether a deep backlog, or a flood beside it, slows a queue down."""

from statistics import median

from benchmarks.bench import DEEP_QUEUE, Bench
from benchmarks.bulk import fill
from benchmarks.load import in_background, stompload
from benchmarks.report import Table, at_least

# The windows are so wide that the broker always has more of the flood to read.
FLOOD = "-N -w1000 -f1000"


def run(bench: Bench) -> Table:
    fills: list[float] = []
    floods: list[float] = []

    def fill_and_drain(flooded: bool) -> float:
        with bench.broker() as broker:
            fills.append(bench.shallow / fill(broker.port, DEEP_QUEUE, range(bench.shallow)))
            if not flooded:
                return _drain(broker.port, bench.shallow)
            with in_background(lambda: _flood(bench, broker.port)) as rates:
                drained = _drain(broker.port, bench.shallow)
            floods.append(median(rates))
            return drained

    drains = bench.interleaved(
        {"alone": lambda: fill_and_drain(False), "flooded": lambda: fill_and_drain(True)}
    )
    with bench.broker(deep=True) as broker:
        deep_drain = _drain(broker.port, bench.deep)

    table = Table("Backlogs")
    sizes = f"{bench.deep:,} messages (one run), against {bench.shallow:,}"
    table.compare(f"Filling {sizes}", bench.backlog.rate, median(fills), "/s", at_least(0.8))
    table.compare(f"Draining {sizes}", deep_drain, drains["alone"], "/s", at_least(0.8))
    work = f"Draining {bench.shallow:,} beside a flood (`{FLOOD}`), against alone"
    table.compare(work, drains["flooded"], drains["alone"], "/s", at_least(0.25))
    table.add("The flood meanwhile", median(floods), "/s")
    return table


def _drain(port: int, count: int) -> float:
    return stompload(port, DEEP_QUEUE, count, "-P0", timeout=300)["per_second"]


def _flood(bench: Bench, port: int) -> float:
    return stompload(port, "/queue/flood", bench.shallow // 2 + 1, FLOOD)["per_second"]
