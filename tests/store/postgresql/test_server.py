"""Lists of hosts, and servers that are set up in ways that the broker must bear."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from stompbroker.core.ports.store import Batch
from stompbroker.store import Database, StoreUnreachable, copying
from tests.postgres import PASSWORD, PostgresServer
from tests.store import specimen
from tests.store.postgresql.support import (
    BROKERS,
    blocked_commit,
    check_that_a_slow_commit_keeps_the_lease,
)
from tests.store.support import commit, read_all, refusal, row, run_sql, wait_until, with_queues
from tests.support import free_port


def with_first_host(url, port):
    return url.replace("@", f"@127.0.0.1:{port},")


def test_a_host_that_refuses_the_broker_is_no_reason_to_give_up_on_the_others():
    with PostgresServer() as server:
        url = server.new_database()
        server.refuse_everyone()
        assert "pg_hba.conf" in refusal(url)
        assert "pg_hba.conf" in refusal(with_first_host(url, server.port))
        down = free_port()
        for hosts in (
            with_first_host(url, down),
            url.replace("/store", f",127.0.0.1:{down}/store"),
        ):
            reasons = refusal(hosts, StoreUnreachable)
            assert "pg_hba.conf" in reasons
            assert "Connection refused" in reasons


def test_a_slow_commit_is_checked_without_waiting_for_a_silent_host(url, open_store, clock):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = with_first_host(url, silent.getsockname()[1])
        database = with_queues(open_store(f"{hosts}?connect_timeout=2"))
        check_that_a_slow_commit_keeps_the_lease(database, url, clock)
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_commit_whose_wait_for_a_replica_is_cancelled_is_not_confirmed():
    with PostgresServer() as server:
        url = server.new_database()
        run_sql(url, "ALTER ROLE broker SET client_min_messages = error")
        with ThreadPoolExecutor() as pool, closing(with_queues(Database.open(url))) as database:
            run_sql(url, "ALTER SYSTEM SET synchronous_standby_names = 'absent'")
            run_sql(url, "SELECT pg_reload_conf()")
            cancel = f"SELECT pg_cancel_backend(pid) {BROKERS} AND wait_event = 'SyncRep'"
            # The setting takes a moment to apply, and commits succeed until it does.
            for number in range(1000):
                committing = pool.submit(database.commit, Batch(inserts=[row(number)]))
                wait_until(lambda now=committing: now.done() or run_sql(url, cancel))
                if committing.exception(timeout=30):
                    break
            with pytest.raises(StoreUnreachable, match="synchronous replica"):
                committing.result()
            assert not database.holds_lock()


def test_a_cancelled_statement_is_worth_another_session(database, url):
    with blocked_commit(database, url) as committing:
        run_sql(url, f"SELECT pg_cancel_backend(pid) {BROKERS}")
        assert isinstance(committing.exception(timeout=30), StoreUnreachable)


@pytest.mark.parametrize("format_1", [False, True])
def test_all_tables_can_be_published(url, open_store, format_1):
    if format_1:
        specimen.restore_first_format(url)
    run_sql(url, "CREATE PUBLICATION everything FOR ALL TABLES")
    database = with_queues(open_store(url))
    commit(database, inserts=[row(1)])
    database.close()
    assert row(1) in read_all(open_store(url))


def test_a_backup_outlasts_the_servers_timeouts(url, tmp_path, open_store):
    specimen.write(url)
    names = "'statement_timeout', 'lock_timeout', 'transaction_timeout'"  # The last is new in 17.
    known = run_sql(url, f"SELECT name FROM pg_settings WHERE name IN ({names})")
    hasty = f"{url}?options=" + "%20".join(f"-c{name}%3D500" for (name,) in known)
    waited = "wait_event_type = 'Lock' AND query_start < now() - interval '0.7 s'"
    with ThreadPoolExecutor() as pool, psycopg.connect(url) as blocker:
        blocker.execute("LOCK messages")
        backup = pool.submit(copying.back_up, hasty, tmp_path / "backup.db")
        waiting = f"SELECT 1 FROM pg_stat_activity WHERE {waited}"
        wait_until(lambda: backup.done() or run_sql(url, waiting))
    backup.result()
    specimen.check(open_store(f"sqlite:///{tmp_path}/backup.db"))


def test_a_large_body_needs_no_right_to_make_temporary_tables(url, open_store):
    name = url.rpartition("/")[2]
    run_sql(
        url,
        f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'; GRANT ALL ON SCHEMA public TO {name};"
        f" REVOKE TEMP ON DATABASE {name} FROM PUBLIC",
    )
    database = with_queues(open_store(url.replace("//broker:", f"//{name}:")))
    rows = [row(1), row(2, body=bytes(9 << 20)), row(3)]
    commit(database, inserts=rows)
    assert read_all(database) == rows
