"""`prefetch = auto` against the best fixed prefetch, for uneven workers and for an instant one."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from queue import SimpleQueue

from benchmarks.bench import Bench
from benchmarks.bulk import check_once, dial, drain_at_once, fill
from benchmarks.report import Table, at_least, at_most
from tests.support import PATIENCE
from tests.support.peer import Peer

WORKER_SECONDS = (0.1, 0.002, 0.002, 0.002)


def run(bench: Bench) -> Table:
    table = Table("Self-tuning prefetch")
    with bench.broker() as broker:
        jobs = bench.scaled(3000)
        times = bench.interleaved(
            {size: partial(_time_jobs, bench, broker.port, jobs, size) for size in ("1", "auto")}
        )
        work = f"{jobs:,} jobs for one 100 ms worker and three of 2 ms: `auto` against prefetch 1"
        table.compare(work, times["auto"], times["1"], " s", at_most(1.2))

        rates = bench.interleaved(
            {size: partial(_instant_rate, bench, broker.port, size) for size in ("1000", "auto")}
        )
        work = "An instant consumer: `auto` against prefetch 1000"
        table.compare(work, rates["auto"], rates["1000"], "/s", at_least(0.7))
    return table


def _time_jobs(bench: Bench, port: int, jobs: int, prefetch: str) -> float:
    """Seconds from the first send until the last job is done."""
    queue = bench.unique("/queue/jobs")
    done: SimpleQueue[int] = SimpleQueue()

    def work(peer: Peer, seconds: float) -> None:
        while (message := peer.read()) is not None:
            time.sleep(seconds)
            peer.write("ACK", peer.naming(message))
            done.put(int(message.body))

    with ThreadPoolExecutor(len(WORKER_SECONDS)) as pool, ExitStack() as stack:
        workers = []
        for seconds in WORKER_SECONDS:
            peer = dial(port)
            stack.callback(peer.link.shutdown, socket.SHUT_WR)
            peer.subscribe(queue, prefetch=prefetch)
            workers.append((peer, pool.submit(work, peer, seconds)))
        began = time.monotonic()
        fill(port, queue, range(jobs))
        numbers = [done.get(timeout=PATIENCE) for _ in range(jobs)]
        took = time.monotonic() - began
    for peer, working in workers:
        peer.close()
        working.result()
    check_once(numbers + [done.get() for _ in range(done.qsize())], jobs)
    return took


def _instant_rate(bench: Bench, port: int, prefetch: str) -> float:
    queue, count = bench.unique("/queue/instant"), bench.scaled(60_000)
    fill(port, queue, range(count))
    return count / drain_at_once(port, queue, count, prefetch)
