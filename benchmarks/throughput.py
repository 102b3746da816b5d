"""Messages a second and latency, beside ActiveMQ and RabbitMQ, and on either store."""

from collections.abc import Callable, Mapping
from functools import partial
from statistics import median
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.load import Load, LoadFailed, stompload
from benchmarks.report import Table, Target, at_least, at_most, figure
from benchmarks.servers import peer_broker, postgres

OURS, ACTIVEMQ, RABBITMQ = BROKERS = ("stompbroker", "ActiveMQ", "RabbitMQ")
LATENCY = "p99 latency in ms at 1,000 persistent messages a second (`-D -r1000`)"

Measure = Callable[[], float]


class Work(NamedTuple):
    name: str
    flags: str
    target: Target | None
    kind: str = "queue"

    def __str__(self) -> str:
        return f"{self.name} (`{self.flags}`)"


WORK = (
    Work("Persistent, receipts pipelined", "-D", at_least(2)),
    Work("Persistent, 8 producers and 8 consumers", "-D -P8 -C8", at_least(2.5)),
    Work("Non-persistent", "-N", at_least(1.5)),
    Work("Topic, 20 subscribers", "-N -C20 -a auto", at_least(2.5), "topic"),
    Work("1,000 selectors on a queue", "-N -C10 -k1000", at_least(2)),
    Work("One receipted send at a time", "-D -w1", at_least(0.5)),
    # Not pipelined: at this size RabbitMQ's receipts come out of order, which stompload refuses.
    Work("Persistent, 64 KB bodies, 16 producers", "-D -s65536 -P16 -w1", None),
)


def against_peers(bench: Bench) -> Table:
    columns = ("Work", *BROKERS, "Against the faster peer", "Target", "Met")
    table = Table("Messages a second, against ActiveMQ and RabbitMQ", columns)
    with (
        bench.broker() as ours,
        peer_broker("activemq", bench.folder) as activemq,
        peer_broker("rabbitmq", bench.folder) as rabbitmq,
    ):
        ports = {OURS: ours.port, ACTIVEMQ: activemq, RABBITMQ: rabbitmq}
        # The warm-up is long enough for the peers' just-in-time compilers to finish.
        for port in ports.values():
            stompload(port, "/queue/warm-up", bench.scaled(40_000), "-D -P8 -C8", timeout=300)
        for work in WORK:
            setups = {
                name: partial(_warmed_up, bench, port, work, name)
                for name, port in ports.items()
                if name != RABBITMQ or "-k" not in work.flags  # RabbitMQ has no selectors.
            }
            rates = _interleaved_medians(bench, table, setups)
            ratio = None
            if rates.keys() == setups.keys():
                ratio = rates[OURS] / max(rates[name] for name in rates if name != OURS)
            verdict = work.target.cells(ratio, "x") if work.target else ["", ""]
            cells = [_cell(rates, name) if name in setups else "none" for name in BROKERS]
            table.rows.append([str(work), *cells, f"{ratio:.2f}x" if ratio else "", *verdict])
        p99 = _interleaved_medians(
            bench, table, {n: partial(_latency, bench, p) for n, p in ports.items()}
        )
        cells = [_cell(p99, name) for name in BROKERS]
        table.rows.append([LATENCY, *cells, "", *at_most(5).cells(p99.get(OURS), " ms")])
    return table


def on_postgres(bench: Bench) -> Table:
    table = Table("Messages a second, with the store on PostgreSQL")
    with postgres() as server, bench.broker(f"[store]\nurl = {server.new_database()}") as broker:
        for work in WORK:
            if "-D" in work.flags:
                table.add(str(work), bench.median(Load(bench, broker.port, work.flags).rate), "")
        table.add(LATENCY, bench.median(_latency(bench, broker.port)), "")
    return table


def _warmed_up(bench: Bench, port: int, work: Work, broker: str) -> Measure:
    # RabbitMQ does not store by default, and reads persistent:false as "an exclusive queue".
    flags = work.flags.replace("-N", "") if broker == RABBITMQ else work.flags
    return Load(bench, port, flags, work.kind).rate


def _latency(bench: Bench, port: int) -> Measure:
    count = bench.scaled(3000)
    return lambda: stompload(port, bench.unique("/queue/paced"), count, "-D -r1000")["p99_ms"]


def _interleaved_medians(
    bench: Bench, table: Table, setups: Mapping[str, Callable[[], Measure]]
) -> dict[str, float]:
    """Each broker's median. One that fails a run has no result, and a note says why."""
    measures: dict[str, Measure] = {}
    results: dict[str, list[float]] = {name: [] for name in setups}
    for turn in range(1 + bench.rounds):
        for name in list(results):
            try:
                if turn == 0:
                    measures[name] = setups[name]()
                else:
                    results[name].append(measures[name]())
            except LoadFailed as failure:
                table.failures.append(f"{name} failed: `{failure}`")
                del results[name]
    return {name: median(values) for name, values in results.items()}


def _cell(results: Mapping[str, float], name: str) -> str:
    return figure(results[name]) if name in results else "failed"
