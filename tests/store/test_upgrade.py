"""Stores of the first format, as the release wrote them."""

import signal
import subprocess
import sys

import pytest

from stompbroker.store import StoreBusy, copying, schema
from tests.store import specimen
from tests.store.support import finish_chores, refusal, run_sql, stored, wait_until

FORMAT = f"SELECT version_num FROM {schema.VERSION_TABLE}"
KILLED_UPGRADE = """
import os, signal, sys
from sqlalchemy import Engine, event
from stompbroker.store import Database

@event.listens_for(Engine, "after_cursor_execute")
def die(connection, cursor, statement, *rest):
    if statement.strip().startswith(tuple(sys.argv[2:])):
        os.kill(os.getpid(), signal.SIGKILL)

Database.open(sys.argv[1])
"""


@pytest.fixture
def old(url):
    specimen.restore_first_format(url)
    assert run_sql(url, FORMAT) == [("0001",)]
    return url


def test_it_opens_whole(old, open_store):
    assert stored(old, "header_entries") == 1
    database = open_store(old)
    specimen.check(database)
    finish_chores(database)
    specimen.check(database)
    assert (stored(old), stored(old, "header_entries")) == (len(specimen.KEPT), 0)
    if database.shared:
        database.space.refresh()
        assert database.space.size == sum(150 + len(r.headers) + r.size for r in specimen.KEPT)


@pytest.mark.parametrize(
    "statements",
    [
        ["DROP TABLE store_state", "ALTER TABLE store_state"],
        [f"UPDATE {schema.VERSION_TABLE}"],
    ],
    ids=["halfway", "before the commit"],
)
def test_an_upgrade_that_is_killed_loses_nothing(old, open_store, statements):
    killed = subprocess.run([sys.executable, "-c", KILLED_UPGRADE, old, *statements], timeout=120)
    assert killed.returncode == -signal.SIGKILL
    assert run_sql(old, FORMAT) == [("0001",)]
    assert len(run_sql(old, "SELECT * FROM queues")[0]) == 10

    def opens_whole():
        try:
            specimen.check(open_store(old))
        except StoreBusy:  # PostgreSQL takes a moment to end the killed process's session.
            return False
        return True

    wait_until(opens_whole)


def test_it_is_copied_and_backed_up_without_being_upgraded(old, tmp_path, open_store):
    assert copying.copy_store(old, f"sqlite:///{tmp_path}/copy.db", lambda *now: None) == (5, 12, 0)
    copying.back_up(old, tmp_path / "backup.db")
    for name in ("copy.db", "backup.db"):
        specimen.check(open_store(f"sqlite:///{tmp_path}/{name}"))
    assert run_sql(old, FORMAT) == [("0001",)]


def test_one_that_lacks_a_table_is_not_upgraded(old):
    run_sql(old, "DROP TABLE header_entries")
    assert "is damaged" in refusal(old)
    assert run_sql(old, FORMAT) == [("0001",)]
