"""Three nodes and six hosts under load, through every kind of fault.

CLUSTER_ROUNDS and CLUSTER_SEED choose how many rounds, and which. The first ones have each kind
once, and the later ones two at a time. CLUSTER_FIRST skips to a round, and `-s` shows the course.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from random import Random
from threading import Event, Thread

import pytest

from stompbroker.client import Connection
from tests.cluster.faults import KINDS, POLL, Faults
from tests.cluster.support import declare
from tests.cluster.writers import count_writers, watch_writers
from tests.faults.resending import QUEUE, SENDERS, Auditor, Producer
from tests.postgres import run_sql
from tests.support import PATIENCE, wait_until

ROUNDS = int(os.environ.get("CLUSTER_ROUNDS", len(KINDS)))
FIRST = int(os.environ.get("CLUSTER_FIRST", "0"))
SEED = os.environ.get("CLUSTER_SEED", "0")
HOSTS = ["default", "one", "two", "three", "four", "five"]
SETTINGS = declare(*HOSTS[1:])
# For each host: the sends of every half second, and those that a fault is thrown into.
TRICKLE, BURST = 10, 150


class Load:
    """One host's producer and auditor. Each prefers another node, so that many are relayed."""

    def __init__(self, stack, nodes, host, random):
        def connect(**options):
            addresses = [node.address for node in random.sample(nodes, len(nodes))]
            return stack.enter_context(Connection(addresses, vhost=host, **options))

        self._pool = ThreadPoolExecutor(len(SENDERS) + 1)
        stack.callback(self._pool.shutdown)
        self._consuming = connect()
        self.producer, self.auditor = Producer(connect(resend=True)), Auditor(self._consuming)
        stack.callback(self.producer.allow, 0, last=True)
        self._auditing = self._pool.submit(self.auditor.run)
        self._sending = [self._pool.submit(self.producer.run, name) for name in SENDERS]

    def await_flow(self):
        """Until the auditor has had a message that was sent after this call."""
        goal = self.producer.sent["deep"]

        def has_flowed():
            for thread in (self._auditing, *self._sending):
                if thread.done():
                    thread.result()
            return self.auditor.next["deep"] > goal

        wait_until(has_flowed, PATIENCE, POLL)

    def finish(self):
        self.producer.allow(0, last=True)
        for thread in self._sending:
            thread.result()
        self.producer.connection.send(QUEUE, "the end")
        self._auditing.result()
        self.auditor.consumer.close()
        assert self._consuming.subscribe(QUEUE, prefetch=0).receive(0) is None
        assert self.auditor.next == self.producer.totals


@contextmanager
def trickling(loads):
    def trickle():
        while not over.wait(0.5):
            for load in loads:
                load.producer.allow(TRICKLE)

    over = Event()
    (thread := Thread(target=trickle)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def await_calm(nodes):
    """Every node is back and sees every host served, so a move has also run its course."""

    def is_calm():
        if any(node.api.request("GET", "/healthz", root="").status != 200 for node in nodes):
            return False
        first, *others = [node.owners() for node in nodes]
        return all(first.values()) and all(owners == first for owners in others) and first

    return wait_until(is_calm, 2 * PATIENCE, POLL)


def play_round(number, nodes, loads, postgres):
    random, owners = Random(f"{SEED}/{number}"), await_calm(nodes)
    shuffled = random.sample(nodes, len(nodes))
    *victims, spared = sorted(shuffled, key=lambda node: node.name not in owners.values())
    kinds = [KINDS[number]] if number < len(KINDS) else random.sample(KINDS, 2)
    chosen = list(zip(kinds, victims, strict=False))
    print(f"round {number} of seed {SEED}:", *(f"{kind} {node.name}" for kind, node in chosen))
    faults = Faults(postgres, random, spared, alone=len(kinds) == 1)
    for load in loads:
        load.producer.allow(BURST)
    time.sleep(random.uniform(0, 0.1))
    interrupted = sum(load.producer.has_unconfirmed for load in loads)
    with ExitStack() as holding:
        for kind, node in chosen:
            holding.enter_context(getattr(faults, kind)(node))
    await_calm(nodes)
    for load in loads:
        load.await_flow()
    return interrupted


@pytest.mark.timeout(60 + 60 * ROUNDS)
def test_each_host_has_one_writer_and_each_send_is_stored_once(cluster, postgres_server):
    nodes = [cluster.add_with_cables(name, SETTINGS, wait=False) for name in "abc"]
    for node in nodes:
        node.wait_until_ready()
    await_calm(nodes)
    watch_writers(cluster.url, HOSTS)
    with ExitStack() as stack:
        loads = [Load(stack, nodes, host, Random(f"{SEED}/{host}")) for host in HOSTS]
        with trickling(loads):
            numbers = range(FIRST, FIRST + ROUNDS)
            met = sum(play_round(number, nodes, loads, postgres_server) for number in numbers)
        for load in loads:
            load.finish()
    writers = [count_writers(cluster.url, host) for host in HOSTS]
    assert min(writers) >= 1 and sum(writers) > len(HOSTS)
    print(
        f"{sum(len(load.auditor.ids) for load in loads)} stored by {sum(writers)} writers; "
        f"a fault met unconfirmed sends {met} times; "
        f"{sum(len(load.producer.recognised) for load in loads)} repeats were recognised; "
        f"{sum(load.auditor.redeliveries for load in loads)} redeliveries"
    )


def test_a_second_writer_would_be_noticed(cluster, connect, queue):
    peer = connect(cluster.add("a"))
    watch_writers(cluster.url, ["default"])
    peer.send(queue)
    assert count_writers(cluster.url, "default") == 1
    run_sql(cluster.url, "DELETE FROM messages")
    with pytest.raises(AssertionError, match="without its lock"):
        count_writers(cluster.url, "default")
    run_sql(cluster.url, "UPDATE writes SET locked = true")
    with pytest.raises(AssertionError, match="two writers"):
        count_writers(cluster.url, "default")
