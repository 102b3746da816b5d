"""What a message costs its host's owner, a node that relays it, and PostgreSQL."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.load import stompload
from benchmarks.report import Table, at_least, at_most
from benchmarks.usage import cpu_seconds
from tests.cluster.support import Cluster, Node
from tests.postgres import PostgresServer, run_sql

LOADS = {"-D": 40_000, "-D -w1": 1_200}
_COUNTERS = """
    SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint,
        (pg_current_wal_insert_lsn() - '0/0')::bigint,
        (SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer')
"""


class Cost(NamedTuple):
    """All but the first three are PostgreSQL's. Times are in seconds."""

    elapsed: float
    owner: float
    others: float
    database: float
    commits: float
    wal_bytes: float


class Way(NamedTuple):
    """The first node owns the host. One load goes in by each of the doors."""

    url: str
    nodes: Sequence[Node]
    doors: Sequence[Node]


def run(bench: Bench, server: PostgresServer, table: Table) -> None:
    with (
        Cluster(bench.folder / bench.unique("nodes"), server.new_database()) as one,
        Cluster(bench.folder / bench.unique("nodes"), server.new_database()) as four,
    ):
        alone = one.add("a")
        owner, relay, *_ = nodes = [four.add("a"), *four.start("bcd")]
        owner.take("default")
        for flags in LOADS:
            ways = [Way(four.url, [owner, relay], [door]) for door in (owner, relay)]
            direct, relayed = _in_turns(bench, ways, flags)
            work = f"Relayed, against direct (`{flags}`)"
            table.compare(work, 1 / relayed.elapsed, 1 / direct.elapsed, "/s", at_least(0.7))
            _add_costs(table, f"A relayed message (`{flags}`)", relayed)
        ways = [Way(one.url, [alone], [alone] * 4), Way(four.url, nodes, nodes)]
        single, spread = _in_turns(bench, ways, "-D")
    work = "The owner's CPU time a message, with four loads (`-D`) on 4 nodes against on 1"
    table.compare(work, 1e6 * spread.owner, 1e6 * single.owner, " µs", at_most(1.2))
    _add_costs(table, "A message on those 4 nodes, of which three in four are relayed", spread)


def _add_costs(table: Table, work: str, cost: Cost) -> None:
    table.add(f"{work}: the owner's CPU time", 1e6 * cost.owner, " µs")
    table.add("The relaying nodes' CPU time", 1e6 * cost.others, " µs")
    table.add("PostgreSQL's CPU time", 1e6 * cost.database, " µs")
    table.add("Its WAL", cost.wal_bytes, " bytes")
    table.add("Its commits, for 1,000 messages", 1000 * cost.commits, "")


def _in_turns(bench: Bench, ways: Sequence[Way], flags: str) -> list[Cost]:
    """The median cost of a message, sent and consumed, each way."""
    count = bench.scaled(LOADS[flags])
    for way in ways:
        _measure(bench, way, flags, count // 4)
    rounds = [[_measure(bench, way, flags, count) for way in ways] for _ in range(bench.rounds)]
    return [Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def _measure(bench: Bench, way: Way, flags: str, count: int) -> Cost:
    share = max(count // len(way.doors), 1)
    queues = [bench.unique("/queue/load") for _ in way.doors]

    def load(door: Node, queue: str) -> float:
        return stompload(door.port, queue, share, flags)["seconds"]

    before = _totals(way)
    with ThreadPoolExecutor(len(queues)) as pool:
        seconds = max(pool.map(load, way.doors, queues))
    used = Cost(*(now - then for now, then in zip(_totals(way), before, strict=True)))
    return Cost(*(each / (share * len(queues)) for each in used._replace(elapsed=seconds)))


def _totals(way: Way) -> Cost:
    """Only a transaction that writes takes a number, so reads are not counted as commits."""
    [(commits, wal_bytes, checkpointer)] = run_sql(way.url, _COUNTERS)
    owner, *others = (cpu_seconds(node.pid) for node in way.nodes)
    database = _family_cpu_seconds(int(_stat(checkpointer)[1]))
    return Cost(0, owner, sum(others), database, commits, wal_bytes)


def _family_cpu_seconds(parent: int) -> float:
    """Of a process and its children, also those that have ended, as autovacuum's soon do."""
    own_and_ended = sum(map(int, _stat(parent)[11:15])) / os.sysconf("SC_CLK_TCK")
    living = 0.0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int(_stat(pid := int(process.name))[1]) == parent:
                living += cpu_seconds(pid)
    return own_and_ended + living


def _stat(pid: int) -> list[str]:
    """The fields after its name, from its state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
