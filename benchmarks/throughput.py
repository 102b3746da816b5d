"""Messages a second and latency, beside ActiveMQ and RabbitMQ, and on either store."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.bulk import dial
from benchmarks.load import Load, LoadFailed, declare, stompload
from benchmarks.report import Table, Target, at_least, at_most, figure
from benchmarks.servers import peer_broker, postgres

OURS, ACTIVEMQ, RABBITMQ3 = "stompbroker", "ActiveMQ", "RabbitMQ 3"
CLASSIC, QUORUM = "RabbitMQ 4, classic", "RabbitMQ 4, quorum"
# The names by which benchmarks/peer starts them.
PEERS = {ACTIVEMQ: "activemq", RABBITMQ3: "rabbitmq", CLASSIC: "rabbitmq4", QUORUM: "quorum"}
LATENCY = "Latency in ms, p99, at 1,000 a second (`-D -r1000`)"

Measure = Callable[[], float]


class Work(NamedTuple):
    """`peers` can do this work, and the ratio leaves out those of them that are only `shown`."""

    name: str
    flags: str
    target: Target
    kind: str = "queue"
    peers: tuple[str, ...] = tuple(PEERS)
    shown: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name} (`{self.flags}`)"


WORK = (
    Work("Persistent, pipelined", "-D", at_least(3.5)),
    Work("Persistent, 8 by 8", "-D -P8 -C8", at_least(4)),
    Work("Non-persistent", "-N", at_least(3.5)),
    # RabbitMQ gives a topic's subscriber a classic queue, whatever the default type is.
    Work(
        "Topic, 20 subscribers",
        "-N -C20 -a auto",
        at_least(6),
        "topic",
        peers=(ACTIVEMQ, RABBITMQ3, CLASSIC),
    ),
    Work("1,000 selectors", "-N -C10 -k1000", at_least(2), peers=(ACTIVEMQ,)),
    Work("One receipted send at a time", "-D -w1", at_least(1)),
    # Not pipelined: at this size RabbitMQ's receipts come out of order, which stompload refuses.
    Work("64 KB bodies", "-D -s65536 -P16 -w1", at_least(1.25), shown=(RABBITMQ3, CLASSIC)),
)


def against_peers(bench: Bench) -> Table:
    """The table is as docs/performance.md has it, so the targets are in a second one."""
    peers = [name for name in PEERS if "RABBITMQ4" in os.environ or name not in (CLASSIC, QUORUM)]
    table = Table("Against ActiveMQ and RabbitMQ", ("Work", OURS, *peers, "Ratio"), figures=True)
    targets = Table("Their targets")
    with ExitStack() as stack:
        ports = {OURS: stack.enter_context(bench.broker()).port}
        for name in peers:
            ports[name] = stack.enter_context(peer_broker(PEERS[name], bench.folder))
        versions = ", ".join(dict.fromkeys(_version(ports[name]) for name in peers))
        # The warm-up is long enough for the peers' just-in-time compilers to finish.
        for name, port in ports.items():
            if name == QUORUM:
                declare(port, "/queue/warm-up")
            count, strict = bench.scaled(40_000), name != QUORUM
            stompload(port, "/queue/warm-up", count, "-D -P8 -C8", timeout=300, strict=strict)
        for work in WORK:
            _add_rates(bench, ports, work, table, targets)
        _add_latencies(bench, ports, table, targets)
    table.notes.append(
        f"Messages delivered a second, on {versions}. The ratio is to the best peer, but for 64 KB"
        " bodies to ActiveMQ and quorum queues only. RabbitMQ 4's classic queues confirm without"
        " an fsync. RabbitMQ has no selectors, and no topics on quorum queues."
    )
    if QUORUM not in peers:
        table.notes.append("**RabbitMQ 4 was left out.** Set RABBITMQ4, as benchmarks/peer says.")
    table.notes.append(str(targets))
    return table


def on_postgres(bench: Bench) -> Table:
    table = Table("Messages a second, with the store on PostgreSQL")
    with postgres() as server, bench.broker(f"[store]\nurl = {server.new_database()}") as broker:
        for work in WORK:
            if "-D" in work.flags:
                table.add(str(work), bench.median(Load(bench, broker.port, work.flags).rate), "")
        table.add(LATENCY, bench.median(_latency(bench, broker.port)), "")
    return table


def _add_rates(
    bench: Bench, ports: Mapping[str, int], work: Work, table: Table, targets: Table
) -> None:
    print(f"Measuring {work}", file=sys.stderr)
    setups = {
        name: partial(_warmed_up, bench, port, work, name)
        for name, port in ports.items()
        if name == OURS or name in work.peers
    }
    rates = _interleaved_medians(bench, table, setups)
    rivals = [name for name in setups if name != OURS and name not in work.shown]
    ratio = _ratio(rates, rivals, max)
    cells = [_cell(rates, name) if name in setups else "n/a" for name in ports]
    table.rows.append([str(work), *cells, _times(ratio)])
    targets.rows.append([work.name, _times(ratio), *work.target.cells(ratio, "x")])


def _add_latencies(bench: Bench, ports: Mapping[str, int], table: Table, targets: Table) -> None:
    setups = {
        name: partial(_latency, bench, port, declared=name == QUORUM)
        for name, port in ports.items()
    }
    p99 = _interleaved_medians(bench, table, setups)
    ratio = _ratio(p99, [name for name in ports if name != OURS], min)
    table.rows.append([LATENCY, *(_cell(p99, name) for name in ports), _times(ratio)])
    targets.rows.append(["Latency", _times(ratio), *at_most(1).cells(ratio, "x")])


def _version(port: int) -> str:
    with dial(port) as peer:
        peer.disconnect()
    return str(peer.connected.headers["server"]).replace("/", " ")


def _warmed_up(bench: Bench, port: int, work: Work, broker: str) -> Measure:
    # RabbitMQ does not store by default, and reads persistent:false as "an exclusive queue".
    flags = work.flags if broker in (OURS, ACTIVEMQ) else work.flags.replace("-N", "")
    return Load(bench, port, flags, work.kind, quorum=broker == QUORUM).rate


def _latency(bench: Bench, port: int, *, declared: bool = False) -> Measure:
    def measure() -> float:
        queue = bench.unique("/queue/paced")
        if declared:
            declare(port, queue)
        return stompload(port, queue, bench.scaled(3000), "-D -r1000")["p99_ms"]

    return measure


def _interleaved_medians(
    bench: Bench, table: Table, setups: Mapping[str, Callable[[], Measure]]
) -> dict[str, float]:
    """Each broker's median. One that fails a run has no result, and a note says why."""
    measures: dict[str, Measure] = {}
    results: dict[str, list[float]] = {name: [] for name in setups}
    for turn in range(1 + bench.rounds):
        # The order alternates, so that no broker always runs in the wake of the same one.
        for name in list(results)[:: -1 if turn % 2 else 1]:
            os.sync()  # Otherwise this broker's fsync would wait for what the last left unwritten.
            try:
                if turn == 0:
                    measures[name] = setups[name]()
                else:
                    results[name].append(measures[name]())
            except LoadFailed as failure:
                table.failures.append(f"{name} failed: `{failure}`")
                del results[name]
    return {name: median(values) for name, values in results.items()}


def _ratio(
    results: Mapping[str, float], rivals: list[str], best: Callable[[list[float]], float]
) -> float | None:
    """There is none if a rival failed, since that may have been the best."""
    if not results.keys() >= {OURS, *rivals}:
        return None
    return results[OURS] / best([results[name] for name in rivals])


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def _cell(results: Mapping[str, float], name: str) -> str:
    return figure(results[name]) if name in results else "failed"
