from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg

from stompbroker.core.ports.store import Batch
from stompbroker.store.postgresql import lease
from tests.store.support import row, run_sql, wait_until

BROKERS = (
    "FROM pg_stat_activity WHERE application_name = 'stompbroker' AND datname = current_database()"
)


def with_path(url, schemas):
    return f"{url}?options=-csearch_path%3D{schemas}"


@contextmanager
def blocked_commit(database, url):
    """Gives the future of a commit that waits for a table's lock until the block ends."""
    with psycopg.connect(url) as blocker, ThreadPoolExecutor() as pool:
        blocker.execute("LOCK messages")
        committing = pool.submit(database.commit, Batch(inserts=[row(1)]))
        try:
            wait_until(lambda: run_sql(url, f"SELECT 1 {BROKERS} AND wait_event_type = 'Lock'"))
            yield committing
        finally:
            blocker.rollback()


def check_that_a_slow_commit_keeps_the_lease(database, url, clock):
    held = database._backend._lease
    with blocked_commit(database, url) as committing:
        for _ in range(3):
            clock.now += lease.LEASE_SECONDS - 1
            wait_until(lambda: held._ends == clock.now + lease.LEASE_SECONDS)
    assert committing.result() is None
    assert database.holds_lock()
