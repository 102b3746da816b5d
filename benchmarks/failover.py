"""The time from losing the active broker to the next confirmed send, with default settings."""

import signal
import time
from contextlib import suppress
from itertools import count, pairwise

from benchmarks.bench import Bench
from benchmarks.bulk import dial
from benchmarks.load import in_background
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


def _fail_over(bench: Bench, url: str, stop_signal: signal.Signals) -> float:
    confirmed: list[int] = []
    sequence = count()
    with (
        active_and_standby(bench.folder / bench.unique("group"), Store(url)) as (active, standby),
        Connection([f"127.0.0.1:{each.stomp_port}" for each in (active, standby)]) as connection,
        dial(active.port) as old_client,
    ):

        def send() -> float:
            """Send one message. Returns the time of its receipt, or 0 if none came."""
            with suppress(ConnectionLost):
                connection.send(QUEUE, str(number := next(sequence)))
                confirmed.append(number)
                return time.monotonic()
            return 0

        with in_background(send) as times:
            wait_until(lambda: len(confirmed) > 100)
            signalled = time.monotonic()
            active.send_signal(stop_signal)
            standby.wait_until_ready()
            taken_over = time.monotonic()
            wait_until(lambda: times[-1] > taken_over)
        # A receipt may be in flight at the signal, so the outage is taken as the longest gap.
        gaps = pairwise([signalled, *(at for at in times if at > signalled)])
        _, resumed = max(gaps, key=lambda gap: gap[1] - gap[0])

        if stop_signal == signal.SIGSTOP:
            old_client.write("SEND", {}, "-1", destination=QUEUE, receipt="too late")
            active.send_signal(signal.SIGCONT)
            if old_client.read() is not None:
                raise RuntimeError("the woken broker answered a client")
        with dial(standby.stomp_port) as peer:
            found = numbers(drain(peer, QUEUE))
    if len(found) != len(set(found)) or -1 in found or not set(confirmed) <= set(found):
        raise RuntimeError("a message was lost, came twice, or was stored by the woken broker")
    return resumed - signalled
