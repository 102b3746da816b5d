"""What dedup ids and unique keys cost, also once there are very many."""

from benchmarks.bench import DEEP_QUEUE, Bench, megabytes
from benchmarks.load import LoadFailed, stompload
from benchmarks.report import Table, at_least, at_most
from benchmarks.usage import cpu_seconds
from stompbroker._process import BrokerProcess
from stompbroker.config import loads
from tests.api.support import Api, route

KEYS = 10_000

# Sends for each second on the clock, and for each second of the broker's CPU time.
Rates = tuple[float, float]


def run(bench: Bench) -> Table:
    table = Table("Jobs")
    _dedup_ids(bench, table)
    _unique_keys(bench, table)
    return table


def _dedup_ids(bench: Bench, table: Table) -> None:
    def compare(work: str) -> None:
        def send(flags: str) -> Rates:
            return _rates(broker, bench.unique("/queue/load"), bench.shallow // 2, flags)

        for flags in ("-D", "-D -C0"):
            pairs = [(send(f"{flags} -i"), send(flags)) for _ in range(bench.rounds)]
            _compare(table, f"{work} (`{flags} -i`), against none", pairs, 0.7)

    def remember(count: int) -> float:
        stompload(broker.port, "/queue/ids", count, "-D -i -w1000 -f1000", timeout=900)
        return megabytes(broker)

    # No id expires during the run, however slow the machine.
    usual = loads("", folder=bench.folder).limits.max_dedup_ids
    whole = f"[limits]\nmax_dedup_ids = {bench.scaled(usual)}\n"
    with bench.broker(whole + "[queue:>]\ndedup_window = 1d") as broker:
        stompload(broker.port, "/queue/warm", bench.shallow // 10 + 1, "-D -i")
        compare("Dedup ids")
        # The ids that are held whole have reached max_dedup_ids by then.
        early = remember(2 * bench.shallow)
        late = remember(more := bench.deep - 2 * bench.shallow)
        compare(f"Dedup ids with over {bench.deep:,} remembered")
    work = f"Memory after {more:,} more ids (one run), against before"
    table.compare(work, late, early, " MB", at_most(1.25))


def _unique_keys(bench: Bench, table: Table) -> None:
    keys, count = bench.scaled(KEYS), bench.scaled(3 * KEYS)
    flags = f"-D -C0 -u{keys}"
    with bench.broker(deep=True) as deep, bench.broker() as empty:
        for broker in (deep, empty):
            stompload(broker.port, DEEP_QUEUE, keys, flags)
        pairs = [
            (_rates(deep, DEEP_QUEUE, count, flags), _rates(empty, DEEP_QUEUE, count, flags))
            for _ in range(bench.rounds)
        ]
        for broker, backlog in ((deep, bench.deep), (empty, 0)):
            if (ready := Api(broker).get(route(DEEP_QUEUE))["ready"]) != backlog + keys:
                raise LoadFailed(f"{ready} messages wait, where {backlog + keys} should")
    work = f"Replacing (`{flags}`) behind {bench.deep:,} messages, against none"
    _compare(table, work, pairs, 0.5)


def _rates(broker: BrokerProcess, destination: str, count: int, flags: str) -> Rates:
    before = cpu_seconds(broker.pid)
    rate = stompload(broker.port, destination, count, flags, timeout=300)["per_second"]
    return rate, count / (cpu_seconds(broker.pid) - before)


def _compare(table: Table, work: str, pairs: list[tuple[Rates, Rates]], floor: float) -> None:
    for place, name in enumerate((work, "The same, by CPU time")):
        ratios = sorted(pairs, key=lambda pair: pair[0][place] / pair[1][place])
        value, base = ratios[len(ratios) // 2]
        table.compare(name, value[place], base[place], "/s", at_least(floor))
