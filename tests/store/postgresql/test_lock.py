"""One set of tables has one writer."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from stompbroker.core.ports.store import Batch
from stompbroker.store import Database, StoreBusy, StoreUnreachable, copying
from tests.store import specimen
from tests.store.postgresql.support import BROKERS, with_path
from tests.store.support import A, commit, read_all, refusal, row, run_sql, wait_until

# This is how a broker of format 1 takes its lock, before it reads the store's format.
FORMAT_1_LOCK = """
    SELECT pg_try_advisory_lock(
        1398033744, (SELECT oid FROM pg_namespace WHERE nspname = current_schema())::int
    )
"""
FORMAT = "SELECT version_num FROM stompbroker_version"


def test_each_schema_is_a_store_of_its_own(url, database, open_store):
    run_sql(url, 'CREATE SCHEMA "Other, one"')
    commit(database, inserts=[row(1)])
    assert open_store(with_path(url, '"Other,\\%20one"')).opening.queues == []
    assert "no schema" in refusal(with_path(url, "missing"))


@pytest.mark.parametrize("schema", ["broker", "other"])
def test_a_schema_earlier_on_the_path_does_not_hide_the_store(url, database, open_store, schema):
    run_sql(url, f"CREATE SCHEMA {schema}")
    second = url if schema == "broker" else with_path(url, "other,public")
    refusal(second, StoreBusy)
    commit(database, inserts=[row(1)])
    database.close()
    assert read_all(open_store(second)) == [row(1)]
    assert run_sql(url, f"SELECT * FROM pg_tables WHERE schemaname = '{schema}'") == []


def test_tables_made_earlier_on_the_path_do_not_divert_a_serving_broker(url, database):
    run_sql(url, "CREATE SCHEMA broker; CREATE TABLE broker.messages (LIKE public.messages)")
    commit(database, inserts=[row(1)])
    assert run_sql(url, "SELECT count(*) FROM public.messages") == [(1,)]


@pytest.mark.parametrize(
    "act",
    [
        lambda database: database.commit(Batch(inserts=[row(1)])),
        lambda database: database.commit(Batch(dropped_queues=[A])),
        lambda database: database.space.refresh(),
    ],
    ids=["one statement", "a transaction", "idle"],
)
def test_a_replaced_writer_is_fenced_off_though_its_session_lives(url, database, open_store, act):
    database._backend.execute("SELECT pg_advisory_unlock_all()")
    open_store(url)
    with pytest.raises(StoreUnreachable, match="another broker has taken it over"):
        act(database)
    assert run_sql(url, "SELECT count(*), (SELECT count(*) FROM messages) FROM queues") == [(2, 0)]


def test_a_broker_of_format_1_cannot_take_the_lock(url, database):
    assert run_sql(url, FORMAT_1_LOCK) == [(False,)]


@pytest.mark.parametrize("path", ["public", "other,public"])
def test_nothing_is_upgraded_or_moved_under_a_broker_of_format_1(url, path, open_store, tmp_path):
    specimen.restore_first_format(url)
    run_sql(url, "CREATE SCHEMA other")
    with psycopg.connect(with_path(url, path), autocommit=True) as old:
        assert old.execute(FORMAT_1_LOCK).fetchall() == [(True,)]
        for ours in ("public", "other,public"):
            assert "in use by another broker" in refusal(with_path(url, ours), StoreBusy)
        with pytest.raises(StoreBusy):
            copying.copy_store(url, f"sqlite:///{tmp_path}/copy.db", lambda *now: None)
        assert run_sql(url, FORMAT) == [("0001",)]
        old.execute("SELECT pg_advisory_unlock_all()")
    specimen.check(open_store(url))


def test_a_broker_of_format_1_that_starts_just_before_the_upgrade_prevents_it(url):
    specimen.restore_first_format(url)
    run_sql(url, "CREATE SCHEMA other")
    with ThreadPoolExecutor() as pool, psycopg.connect(with_path(url, "other,public")) as old:
        old.execute(FORMAT)
        opening = pool.submit(Database.open, url)
        wait_until(lambda: run_sql(url, f"SELECT 1 {BROKERS} AND wait_event_type = 'Lock'"))
        old.execute(FORMAT_1_LOCK)
        old.commit()
        assert isinstance(opening.exception(timeout=30), StoreBusy)
    assert run_sql(url, FORMAT) == [("0001",)]
