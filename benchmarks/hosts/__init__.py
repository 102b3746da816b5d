"""Virtual hosts in one process, and nodes that share them."""

from benchmarks.bench import Bench
from benchmarks.hosts import outages, relaying, sharing
from benchmarks.report import Table
from benchmarks.servers import postgres


def on_sqlite(bench: Bench) -> Table:
    table = Table("Hosts in one process")
    sharing.idle(bench, table)
    sharing.flooded(bench, table)
    return table


def on_nodes(bench: Bench) -> Table:
    table = Table("Nodes on one PostgreSQL")
    with postgres() as server:
        outages.run(bench, server, table)
        relaying.run(bench, server, table)
    return table
