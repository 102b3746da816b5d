from contextlib import closing

import psycopg
import pytest

from stompbroker.store import Database, StoreBusy
from tests.pgbouncer import pooled
from tests.store.postgresql.support import check_that_a_slow_commit_keeps_the_lease
from tests.store.support import commit, read_all, refusal, row, run_sql, with_queues


@pytest.mark.parametrize(
    "settings",
    [
        {"pool_mode": "transaction"},
        {"pool_mode": "transaction", "server_round_robin": 1},
        {"pool_mode": "transaction", "default_pool_size": 1},
        {"pool_mode": "statement"},
    ],
    ids=str,
)
def test_a_pooler_that_shares_sessions_is_refused_and_left_clean(postgres_server, url, settings):
    with pooled(postgres_server, url, **settings) as through:
        if "server_round_robin" in settings:
            with psycopg.connect(through) as first, psycopg.connect(through) as second:
                for client in (first, second):  # Each makes the pool open a session.
                    client.execute("SELECT 1")
        assert "pooler in transaction or statement mode" in refusal(through)
        assert run_sql(through, "SHOW enable_seqscan") == [("on",)]
        assert run_sql(url, "SELECT * FROM pg_locks WHERE locktype = 'advisory'") == []


def test_session_mode_has_one_writer_and_bears_slow_commits(postgres_server, url, clock):
    with (
        pooled(postgres_server, url, pool_mode="session") as through,
        closing(with_queues(Database.open(through, None, clock))) as database,
    ):
        refusal(through, StoreBusy)
        refusal(url, StoreBusy)
        check_that_a_slow_commit_keeps_the_lease(database, url, clock)


def test_session_mode_works_with_no_session_to_spare(postgres_server, url):
    with (
        pooled(postgres_server, url, pool_mode="session", default_pool_size=1) as through,
        closing(with_queues(Database.open(through))) as database,
    ):
        commit(database, inserts=[row(1)])
        assert read_all(database) == [row(1)]
