"""A request-and-reply service on stomp.py, whose callers give up and whose workers are killed.

It runs for `SOAK_SECONDS`, a few by default. `pytest -s` shows its counts.
"""

import os
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count, cycle
from pathlib import Path
from queue import Empty, SimpleQueue

import pytest
import stomp

from tests.api.support import Api, route
from tests.faults.support import drain
from tests.support import PATIENCE, wait_until

SECONDS = float(os.environ.get("SOAK_SECONDS", "4"))
REQUESTS, LEDGER = "/queue/requests", "/queue/ledger"
CALLERS = 4
PAUSE = 0.1  # between one caller's requests
KILL_INTERVAL = 1.0
WORKERS = [(1, "plain"), (1, "transacted"), (10, "plain"), (10, "transacted")]


class Caller(stomp.ConnectionListener):
    """Each connection makes three calls that wait for their replies, and one that gives up."""

    def __init__(self, port, name):
        self._port = port
        self._names = (f"{name}-{number}" for number in count())
        self._receipts, self._replies = SimpleQueue(), SimpleQueue()
        self.confirmed, self.waits, self.errors = [], [], []
        self.gave_up = 0

    def on_receipt(self, frame):
        self._receipts.put(frame.headers["receipt-id"])

    def on_message(self, frame):
        self._replies.put(frame.body)

    def on_error(self, frame):
        self.errors.append(frame.headers["message"])

    def run(self, ending):
        for politely in cycle((True, False)):
            connection = stomp.Connection12([("127.0.0.1", self._port)])
            connection.set_listener("caller", self)
            connection.connect(wait=True)
            connection.subscribe("/temp-queue/replies", id="1")
            try:
                for _ in range(3):
                    self._call(connection, PATIENCE)
                    time.sleep(PAUSE)
                self.gave_up += 1
                with suppress(Empty):
                    self._call(connection, random.uniform(0, 0.01))
                    self.gave_up -= 1
                if politely:
                    connection.disconnect()
            finally:
                connection.transport.disconnect_socket()
            if ending.wait(PAUSE):
                return

    def _call(self, connection, timeout):
        name, began = next(self._names), time.monotonic()
        connection.send(REQUESTS, name, headers={"reply-to": "/temp-queue/replies"}, receipt=name)
        while self._receipts.get(timeout=PATIENCE) != name:
            pass
        self.confirmed.append(name)
        # A plain worker that is killed before its ACK causes a second reply.
        while self._replies.get(timeout=timeout) != name:
            pass
        self.waits.append(time.monotonic() - began)


class Workers:
    def __init__(self, port):
        self._port = port
        self._processes = {kind: self._start(*kind) for kind in WORKERS}
        self.kills = Counter()

    def _start(self, prefetch, style):
        script = Path(__file__).with_name("reply_worker.py")
        arguments = map(str, (script, self._port, REQUESTS, LEDGER, prefetch, style))
        return subprocess.Popen([sys.executable, *arguments], stdin=subprocess.PIPE)

    def check(self):
        closed = [kind for kind, process in self._processes.items() if process.poll() is not None]
        assert not closed, "the broker closed a worker"

    def replace_one(self):
        self.check()
        kind = _, style = random.choice(WORKERS)
        with self._processes[kind] as process:
            process.kill()
        self.kills[style] += 1
        self._processes[kind] = self._start(*kind)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self._processes.values():
            with process:
                process.kill()


def is_empty(broker, queue):
    counts = Api(broker).get(route(queue))
    return not (counts["ready"] or counts["in_flight"] or counts["delayed"])


@pytest.mark.timeout(SECONDS + 180)
def test_no_request_is_lost_and_no_queue_sticks(start_broker, connect):
    broker, ending = start_broker(), threading.Event()
    callers = [Caller(broker.port, number) for number in range(CALLERS)]

    with Workers(broker.port) as workers, ThreadPoolExecutor(CALLERS) as threads:
        runs = [threads.submit(caller.run, ending) for caller in callers]
        try:
            wait_until(lambda: any(caller.waits for caller in callers))
            end = time.monotonic() + SECONDS
            while time.monotonic() < end and not any(run.done() for run in runs):
                time.sleep(random.uniform(0, 2 * KILL_INTERVAL))
                workers.replace_one()
        finally:
            ending.set()
        for run in runs:
            run.result()  # raises if a patient caller got no reply
        wait_until(lambda: is_empty(broker, REQUESTS))
        workers.check()

    reader = connect(broker)
    ledger = drain(reader, LEDGER)
    handled = Counter(entry.text for entry in ledger)
    transacted = Counter(entry.text for entry in ledger if entry.headers["style"] == "transacted")
    confirmed = [name for caller in callers for name in caller.confirmed]
    waits = sorted(wait for caller in callers for wait in caller.waits)
    repeats, gave_up = len(ledger) - len(handled), sum(caller.gave_up for caller in callers)
    late = Api(broker).get("/overview")["forgiven"]
    print(
        f"{len(confirmed)} requests, {len(waits)} answered, {gave_up} given up, "
        f"{late} late replies, {workers.kills.total()} workers killed, {repeats} handled again; "
        f"median wait {waits[len(waits) // 2]:.3f} s, longest {waits[-1]:.3f} s"
    )
    assert sorted(handled) == sorted(confirmed)
    assert max(transacted.values(), default=1) == 1
    assert repeats <= workers.kills["plain"]
    assert late and not any(caller.errors for caller in callers)
    assert drain(reader, "/queue/ActiveMQ.DLQ") == []
    assert "Traceback" not in broker.log()
