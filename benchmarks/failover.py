"""From the loss of the active broker to the next confirmed send, with the client's defaults."""

import signal
import time
from contextlib import suppress
from itertools import count, pairwise

from benchmarks.bench import Bench
from benchmarks.bulk import dial
from benchmarks.load import meanwhile
from benchmarks.report import Table, at_most
from benchmarks.servers import postgres
from stompbroker.client import Connection, ConnectionLost
from tests.faults.group import active_and_standby
from tests.faults.support import Store, drain, numbers
from tests.support import wait_until

QUEUE = "/queue/orders"


def run(bench: Bench) -> Table:
    table = Table("Failover on PostgreSQL")
    with postgres() as server:
        killed = bench.median(lambda: _fail_over(bench, server.new_database(), signal.SIGKILL))
        frozen = _fail_over(bench, server.new_database(), signal.SIGSTOP)
    table.add("After `kill -9`, with nothing lost", killed, " s", at_most(5))
    work = "After SIGSTOP, with nothing lost, and nothing confirmed on waking (one run)"
    table.add(work, frozen, " s", at_most(20))
    return table


def _fail_over(bench: Bench, url: str, blow: signal.Signals) -> float:
    confirmed: list[int] = []
    sequence = count()
    with (
        active_and_standby(bench.folder / bench.unique("group"), Store(url)) as (active, standby),
        Connection([f"127.0.0.1:{each.stomp_port}" for each in (active, standby)]) as connection,
        dial(active.port) as straggler,
    ):

        def send() -> float:
            """When a broker confirmed it, or 0."""
            with suppress(ConnectionLost):
                connection.send(QUEUE, str(number := next(sequence)))
                confirmed.append(number)
                return time.monotonic()
            return 0

        with meanwhile(send) as times:
            wait_until(lambda: len(confirmed) > 100)
            struck = time.monotonic()
            active.send_signal(blow)
            standby.wait_until_ready()
            taken_over = time.monotonic()
            wait_until(lambda: times[-1] > taken_over)
        # A receipt may be under way at the blow, so the outage is known by its length.
        gaps = pairwise([struck, *(at for at in times if at > struck)])
        _, resumed = max(gaps, key=lambda gap: gap[1] - gap[0])

        if blow == signal.SIGSTOP:
            straggler.write("SEND", {}, "-1", destination=QUEUE, receipt="too late")
            active.send_signal(signal.SIGCONT)
            if straggler.read() is not None:
                raise RuntimeError("the woken broker answered a client")
        with dial(standby.stomp_port) as peer:
            found = numbers(drain(peer, QUEUE))
    if len(found) != len(set(found)) or -1 in found or not set(confirmed) <= set(found):
        raise RuntimeError("a message was lost, came twice, or was stored by the woken broker")
    return resumed - struck
