"""How long a host is without service when its node is killed, and when it is moved."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from statistics import median

from benchmarks.bench import Bench
from benchmarks.load import in_background
from benchmarks.report import Table, at_most
from stompbroker.client import Connection
from tests.cluster.support import Cluster, Node, all_served, declare
from tests.faults.support import drain, numbers
from tests.postgres import PostgresServer
from tests.support import wait_until
from tests.support.peer import Peer

HOSTS = ("default", "one", "two", "three", "four", "five")
QUEUE = "/queue/orders"
PAUSE = 0.01
# The clients send for this many seconds before the event, and after it.
MARGIN = 0.5


def run(bench: Bench, server: PostgresServer, table: Table) -> None:
    with Cluster(bench.folder / bench.unique("nodes"), server.new_database()) as cluster:
        nodes = cluster.start("abc", declare(*HOSTS[1:]))
        killed = bench.median(partial(_kill, nodes))
        moved, others = zip(*(_move(nodes) for _ in range(bench.rounds)), strict=True)
        calm = max(_longest_gaps(nodes, nodes[0], (), lambda: None).values())
    work = "From `kill -9` of a node to a confirmed send on each of its hosts"
    table.add(work, killed, " s", at_most(2))
    table.add("A move: the time without service", median(moved), " s", at_most(1))
    work = "The longest wait of the other hosts' clients meanwhile, all of which stay connected"
    table.add(work, 1000 * median(others), " ms")
    table.add("The same with no move (one run)", 1000 * calm, " ms")


def _owner(nodes: Sequence[Node], host: str) -> Node:
    name = all_served(nodes[0])[host]
    return next(node for node in nodes if node.name == name)


def _kill(nodes: Sequence[Node]) -> float:
    victim = _owner(nodes, "one")
    lost = [host for host, name in victim.owners().items() if name == victim.name]
    gaps = _longest_gaps(nodes, _other(nodes, victim), lost, victim.kill, first=victim)
    victim.start()
    return max(gaps[host] for host in lost)


def _move(nodes: Sequence[Node]) -> tuple[float, float]:
    source = _owner(nodes, "one")
    move = partial(_other(nodes, source).take, "one")
    gaps = _longest_gaps(nodes, source, ["one"], move, first=source)
    return gaps.pop("one"), max(gaps.values())


def _other(nodes: Sequence[Node], node: Node) -> Node:
    return nodes[nodes.index(node) - 1]


def _longest_gaps(
    nodes: Sequence[Node],
    door: Node,
    disturbed: Collection[str],
    event: Callable[[], object],
    first: Node | None = None,
) -> dict[str, float]:
    """Each host's longest time between two confirmed sends, around the event.

    The clients of the disturbed hosts know every node, and begin at `first`. The others connect
    to `door`, and fail the run if they lose their connection.
    """
    addresses = [node.address for node in sorted(nodes, key=lambda node: node is not first)]
    times: dict[str, list[float]] = {host: [] for host in HOSTS}
    with ExitStack() as stack:
        for host in HOSTS:
            if host in disturbed:
                connection = Connection(addresses, vhost=host, resend=True)
            else:
                connection = Connection(door.address, vhost=host, reconnect_timeout=0)
            stack.enter_context(connection)
            stack.enter_context(in_background(partial(_send, connection, times[host])))
        time.sleep(MARGIN)
        began = time.monotonic()
        event()
        over = time.monotonic()
        wait_until(lambda: all(each[-1] > over + MARGIN for each in times.values()))
    for host, confirmed in times.items():
        with Peer.dial(door.port) as peer:
            if numbers(drain(peer.connect(host=host), QUEUE)) != list(range(len(confirmed))):
                raise RuntimeError(f"a message of {host} was lost, came twice or is out of order")
    return {
        host: max(later - earlier for earlier, later in pairwise(confirmed) if later > began)
        for host, confirmed in times.items()
    }


def _send(connection: Connection, times: list[float]) -> float:
    time.sleep(PAUSE)
    connection.send(QUEUE, str(len(times)))
    times.append(time.monotonic())
    return times[-1]
