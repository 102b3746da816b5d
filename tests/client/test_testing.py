"""`stompbroker.testing`, used as another project would."""

import os
import socket
import subprocess
import sys

import pytest

from stompbroker.client import Connection
from stompbroker.testing import temporary_broker
from tests.client.support import drain
from tests.support import PATIENCE

USERS_TESTS = """
import pytest
from stompbroker.client import BrokerError, Connection

pytest_plugins = ["stompbroker.testing"]

@pytest.fixture
def stomp_broker_settings():
    return "[limits]\\nmax_body = 1KB"

def test_settings_apply(stomp_broker):
    with Connection(stomp_broker.address) as connection, pytest.raises(BrokerError):
        connection.send("/queue/q", b"x" * 2000)
"""


def test_fixture_serves_another_project(tmp_path):
    (tmp_path / "test_app.py").write_text(USERS_TESTS)
    command = [sys.executable, "-m", "pytest", "-q"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in result.stdout, result.stdout


def test_module_imports_without_pytest():
    code = "import sys; sys.modules['pytest'] = None; import stompbroker.testing"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_store_is_thrown_away_whatever_the_environment_says(tmp_path, monkeypatch):
    monkeypatch.setenv("STOMPBROKER_STORE_URL", f"sqlite:///{tmp_path}/real.db")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with temporary_broker() as broker, Connection(broker.address) as connection:
        assert drain(connection, "/queue/q") == []
    assert list(tmp_path.iterdir()) == []


def test_bad_settings_raise_with_the_brokers_own_words():
    with pytest.raises(RuntimeError, match="max_bodyy"), temporary_broker("[limits]\nmax_bodyy=1"):
        pass


def test_broker_ends_with_a_parent_that_is_killed(tmp_path):
    code = """
from stompbroker.testing import temporary_broker
with temporary_broker() as broker:
    input(f"{broker.port}\\n")
"""
    with subprocess.Popen(
        [sys.executable, "-c", code],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(tmp_path)},
    ) as parent:
        address = "127.0.0.1", int(parent.stdout.readline())
        with socket.create_connection(address, PATIENCE) as client:
            client.sendall(b"CONNECT\naccept-version:1.2\nhost:x\n\n\0")
            assert client.recv(9) == b"CONNECTED"
            parent.kill()
            while client.recv(1000):  # times out unless the broker hangs up
                pass


def test_declared_hosts_serve_at_once_and_apart():
    with (
        temporary_broker("[host:shop]") as broker,
        Connection(broker.address, vhost="shop") as shop,
        Connection(broker.address) as usual,
    ):
        shop.send("/queue/a", "of shop")
        assert usual.subscribe("/queue/a", prefetch=0).receive(timeout=0) is None
        assert shop.subscribe("/queue/a").receive(timeout=5).text == "of shop"
