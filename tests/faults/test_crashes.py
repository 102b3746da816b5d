"""`kill -9` at random moments. CRASH_ROUNDS and CRASH_SEED choose how many, and which."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Event

from tests.faults import workload
from tests.faults.ledger import Ledger
from tests.faults.support import drain
from tests.support import wait_until
from tests.support.peer import Peer

ROUNDS = int(os.environ.get("CRASH_ROUNDS", "3"))
SEED = os.environ.get("CRASH_SEED", "0")
COUNTED_QUEUES = """
    SELECT id FROM (
        SELECT id, depth, delayed FROM queues
        UNION ALL SELECT queue, depth, delayed FROM count_changes
    ) AS counts
    GROUP BY id HAVING sum(depth) <> 0 OR sum(delayed) <> 0
"""


def test_every_receipt_holds_after_a_kill_under_mixed_load(store, start_broker):
    broker = start_broker(store.settings + workload.SETTINGS)
    assert take_everything(broker, store) == []  # this makes the durable subscriptions
    for number in range(ROUNDS):
        print(f"round {number} of seed {SEED}")
        random = Random(f"{SEED}/{number}")
        ledger = load_and_kill(broker, random)
        if random.random() < 0.3:  # and once more, somewhere in the recovery
            broker.start(wait=False)
            time.sleep(random.uniform(0.2, 1))
            broker.kill()
        broker.start()
        ledger.audit(take_everything(broker, store))
        assert store.run(COUNTED_QUEUES) == []
    assert "Traceback" not in broker.log()


def load_and_kill(broker, random):
    ledger, killed = Ledger(), Event()
    started = [Event() for _ in workload.CLIENTS]

    def run(client, seed, has_started):
        try:
            with Peer.dial(broker.port) as peer:
                for _ in client(peer.connect(), ledger, Random(seed)):
                    has_started.set()
        except (OSError, AssertionError):
            if not killed.is_set():
                raise
        finally:
            has_started.set()

    with ThreadPoolExecutor(len(started)) as pool:
        seeds = [random.random() for _ in started]
        outcomes = pool.map(run, workload.CLIENTS, seeds, started)
        try:
            wait_until(lambda: all(each.is_set() for each in started))
            time.sleep(random.uniform(0, 0.5))
        finally:
            killed.set()
            broker.kill()
        list(outcomes)
    assert ledger.stored and ledger.acked and ledger.moved
    return ledger


def take_everything(broker, store):
    """Until the store has no row left, so that retries not yet due are found too."""
    sources = [(book, queue, {}) for queue, book in workload.BOOKS.items()]
    sources += [(name, workload.NEWS, workload.durable(name)) for name in workload.DURABLES]
    found = []

    def emptied():
        for book, destination, headers in sources:
            # An id alone ends the subscriber, and leaves the durable subscription standing.
            for message in drain(peer, destination, headers):
                found.append(((book, workload.name_of(message)), message))
        return store.rows() == 0

    with Peer.dial(broker.port) as peer:
        peer.connect()
        wait_until(emptied)
        peer.disconnect()
    return found
