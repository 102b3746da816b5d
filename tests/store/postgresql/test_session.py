import socket
import sys
import threading
from contextlib import closing
from queue import SimpleQueue

import pytest

from stompbroker.core.ports.store import Batch
from stompbroker.store import (
    Database,
    StoreBusy,
    StoreError,
    StoreThread,
    StoreUnreachable,
)
from stompbroker.store.postgresql import lease, session
from tests.postgres import PASSWORD, PostgresServer
from tests.store.postgresql.support import blocked_commit, check_that_a_slow_commit_keeps_the_lease
from tests.store.support import commit, read_all, refusal, row, run_sql, wait_until, with_queues


@pytest.fixture
def take_over(url, open_store):
    def take_over():
        opened = []

        def try_once():
            try:
                opened.append(open_store(url))
            except StoreBusy:
                return False
            return True

        wait_until(try_once)
        return opened[0]

    return take_over


def test_the_session_is_durable_and_times_out_whatever_the_databases_defaults(url, open_store):
    run_sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
    database = open_store(url)
    names = ("synchronous_commit", "idle_session_timeout", "idle_in_transaction_session_timeout")
    shown = [database._backend.execute(f"SHOW {name}")[0][0] for name in names]
    assert (database.shared, shown) == (True, ["on", "10s", "10s"])


def test_the_lease_lapses_without_a_ping_and_returns_with_one(database, clock):
    clock.now += lease.LEASE_SECONDS - 0.1
    assert database.holds_lock()
    clock.now += 0.1
    assert not database.holds_lock()
    database.do_chore()
    assert database.holds_lock()
    assert lease.LEASE_SECONDS < lease.IDLE_SECONDS


def test_a_lease_runs_from_before_the_question_was_sent(clock):
    held = lease.Lease(clock, is_working=bool, disconnect=bool)
    held.request_sent()
    clock.now += lease.LEASE_SECONDS
    held.reply_received()
    assert not held.holds()


def test_a_slow_commit_keeps_the_lease_and_is_logged_once(database, url, clock, caplog):
    check_that_a_slow_commit_keeps_the_lease(database, url, clock)
    slow, answered = caplog.messages
    assert "waiting for a lock held by its process" in slow
    assert "has answered" in answered


def test_a_request_that_outlasts_the_lease_is_cut_off(database, url, clock):
    with blocked_commit(database, url) as committing:
        clock.now += lease.LEASE_SECONDS
        assert isinstance(committing.exception(timeout=30), StoreUnreachable)
    assert not database.holds_lock()


def test_a_silent_broker_loses_the_lock_and_cannot_commit(url, open_store, take_over, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(session, "IDLE_SECONDS", 1)
        silent = with_queues(open_store(url))
    successor = take_over()
    with pytest.raises(StoreUnreachable):
        silent.commit(Batch(inserts=[row(1)]))
    assert not silent.holds_lock()
    assert read_all(successor) == []


def test_a_broker_frozen_halfway_through_a_request_is_evicted(database, take_over, monkeypatch):
    # The server has now begun a request, so no idle timeout runs.
    connection = database._backend.connection.pgconn
    connection.enter_pipeline_mode()
    connection.send_query_params(b"SELECT 1", None)
    connection.send_flush_request()
    connection.flush()
    monkeypatch.setattr(lease, "IDLE_SECONDS", 0.2)
    assert take_over().opening.epoch == 2


def test_an_idle_store_notices_a_lost_server_and_its_commits_survive():
    with PostgresServer() as server:
        url = server.new_database()
        database = with_queues(Database.open(url))
        commit(database, inserts=[row(1)])
        reasons = SimpleQueue()
        with closing(StoreThread(database, lambda call: call(), reasons.put)):
            server.stop()
            assert f"lost the store {database.label}" in reasons.get(timeout=30)
        assert PASSWORD not in database.label + refusal(url, StoreUnreachable)
        server.start()
        with closing(Database.open(url)) as database:
            assert read_all(database) == [row(1)]
    wait_until(lambda: not any(t.name.startswith("store") for t in threading.enumerate()))


def test_a_full_database_disk_is_a_failed_commit_and_sends_pause(database, url, clock):
    run_sql(
        url,
        "CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS"
        " $$ BEGIN RAISE disk_full; END $$;"
        " CREATE TRIGGER full_disk BEFORE INSERT ON messages FOR EACH ROW"
        " EXECUTE FUNCTION full_disk()",
    )
    assert "is full" in database.commit(Batch(inserts=[row(1)], epoch=5))
    assert database.space.room == 0
    run_sql(url, "DROP TRIGGER full_disk ON messages")
    clock.now += 2
    database.do_chore()
    assert database.space.room > 0
    commit(database, inserts=[row(1)])


def test_a_server_that_never_answers_is_unreachable():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"postgresql://broker@127.0.0.1:{mute.getsockname()[1]}/store?connect_timeout=2"
        assert "timeout" in refusal(url, StoreUnreachable)


def test_a_wrong_password_or_database_is_not_worth_waiting_for(url):
    assert "authentication failed" in refusal(url.replace(PASSWORD, "wrong"))
    assert "does not exist" in refusal(f"{url}_missing")


@pytest.mark.parametrize("password", ["sec@ret", "sec/ret", "1/ret", "sec%ret", "sec%00ret"])
def test_a_password_that_breaks_the_url_is_not_shown(url, password):
    message = refusal(url.replace(PASSWORD, password))
    assert "percent-encoded" in message
    assert "ret" not in message


def test_a_password_given_as_a_parameter_is_not_shown(url, open_store):
    bare = url.replace(f":{PASSWORD}", "")
    assert open_store(f"{bare}?password={PASSWORD}").label == bare


def test_without_psycopg_the_extra_is_named(url, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "psycopg", None)
        with pytest.raises(StoreError, match="'postgres' extra"):
            Database.open(url)
