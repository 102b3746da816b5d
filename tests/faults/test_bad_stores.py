"""A store that cannot be used: one clear line, a failing exit, and nothing written to it."""

import subprocess
import sys

import pytest

from tests.faults.support import assert_flows, send_many
from tests.support import PATIENCE


def refusal(store, folder):
    config = folder / "refused.ini"
    config.write_text(store.settings + "[broker]\nlisten = 127.0.0.1:0\n[admin]\nlisten =\n")
    command = [sys.executable, "-m", "stompbroker", "serve", "--config", config]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1
    assert "ready" not in result.stdout
    (line,) = result.stderr.splitlines()
    return line


def contents(store):
    if store.path is not None:
        return store.path.read_bytes()
    tables = ("stompbroker_version", "store_state", "queues", "messages")
    return [store.run(f"SELECT * FROM {table} ORDER BY 1") for table in tables]


@pytest.fixture
def fill(start_broker, connect, queue):
    def fill(store):
        broker = start_broker(store.settings)
        send_many(connect(broker), queue, 200, 1000)
        assert broker.stop() == 0

    return fill


DAMAGE = {
    "another kind of file": lambda data: b"name,amount\n" * 1000,
    "a spoilt header": lambda data: bytes(100) + data[100:],
    "a spoilt schema": lambda data: data[:100] + b"\xff" * 3000 + data[3100:],
    "cut in half": lambda data: data[: len(data) // 2],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_refused_and_left_alone(sqlite_store, fill, tmp_path, damage):
    fill(sqlite_store)
    damaged = DAMAGE[damage](contents(sqlite_store))
    sqlite_store.path.write_bytes(damaged)

    line = refusal(sqlite_store, tmp_path)

    assert str(sqlite_store.path) in line
    assert "damaged" in line or "not a stompbroker store" in line
    assert contents(sqlite_store) == damaged


def test_the_database_of_another_program_is_left_alone(sqlite_store, tmp_path):
    sqlite_store.run("CREATE TABLE invoices (amount)")
    before = contents(sqlite_store)

    assert "not a stompbroker store" in refusal(sqlite_store, tmp_path)
    assert contents(sqlite_store) == before


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("UPDATE stompbroker_version SET version_num = '9999'", "newer than this program"),
        ("DROP TABLE header_entries", "damaged"),
    ],
    ids=["newer", "a table missing"],
)
def test_an_unknown_schema_is_refused_and_left_alone(store, fill, tmp_path, change, complaint):
    fill(store)
    store.run(change)
    before = contents(store)

    assert complaint in refusal(store, tmp_path)
    assert contents(store) == before


def test_a_file_that_another_broker_holds_is_refused(
    sqlite_store, start_broker, connect, queue, tmp_path
):
    holder = start_broker(sqlite_store.settings)
    before = sqlite_store.run("SELECT epoch FROM store_state")

    assert "in use by another broker" in refusal(sqlite_store, tmp_path)
    assert sqlite_store.run("SELECT epoch FROM store_state") == before
    assert_flows(connect(holder), queue)
