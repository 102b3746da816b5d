"""Another session holds a lock on the broker's tables."""

from contextlib import nullcontext

import psycopg
import pytest

from stompbroker.node import host
from tests.faults.group import Member
from tests.support import wait_until


@pytest.fixture
def impatient(tmp_path, postgres_store, monkeypatch):
    """A broker whose waits at a stop are cut to a second, so that the tests stay quick."""
    assert host.CLOSE_PATIENCE <= host.COMMIT_PATIENCE == 20
    (tmp_path / "sitecustomize.py").write_text(
        "from stompbroker.node import host\nhost.COMMIT_PATIENCE = host.CLOSE_PATIENCE = 1\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return lambda: Member(tmp_path / "broker", postgres_store)


def test_a_blocked_commit_is_logged_and_prevents_no_stop(postgres_store, impatient, connect, queue):
    with impatient() as broker, psycopg.connect(postgres_store.url) as blocker:
        broker.wait_until_ready()
        sender = connect(broker)
        blocker.execute("LOCK messages")
        sender.write("SEND", destination=queue, receipt="never")
        cause = f"waiting for a lock held by its process {blocker.info.backend_pid}"
        wait_until(lambda: cause in broker.log())

        assert broker.stop() == 1

        assert sender.read() is None
        assert "stopped before its last changes were committed" in broker.log()


@pytest.mark.parametrize("starting", [False, True])
def test_a_blocked_read_or_start_prevents_no_stop(postgres_store, impatient, starting):
    with impatient() as first, psycopg.connect(postgres_store.url) as blocker:
        first.wait_until_ready()
        if starting:
            first.stop()
        blocker.execute("LOCK store_state")
        with impatient() if starting else nullcontext(first) as broker:
            wait_until(lambda: "waiting for a lock" in broker.log())
            assert broker.stop() == 0
            assert "stopping without an answer from the store" in broker.log()
