"""States that a real cluster passes through too quickly to be asked about."""

import threading

import pytest

from stompbroker.admin.app import create_app
from stompbroker.admin.hosts import survey
from stompbroker.config import loads
from stompbroker.operations import Unavailable
from stompbroker.operations.node import HostInfo
from stompbroker.server.identity import Identities


class SilentNode:
    """It is also the operations of `far`, whose node answers nothing until it is released."""

    serving = False

    def __init__(self, settings):
        self.settings = settings
        self.released = threading.Event()
        self.asked = 0

    def hosts(self):
        return [HostInfo("default", None, "moving"), HostInfo("far", "two", "serving")]

    def operations(self, host):
        return self

    def overview(self):
        self.asked += 1
        self.released.wait()
        raise Unavailable("the connection was lost")


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "PATIENCE", 0.05)
    silent = SilentNode(loads("[host:far]", folder=tmp_path))
    yield silent
    silent.released.set()


def test_the_first_screen_and_the_metrics_do_not_wait_for_a_silent_node(node):
    client = create_app(node, Identities({})).test_client()
    for _ in range(3):
        first = client.get("/")
        assert first.status_code == 200 and "gave no answer from the node two" in first.text
    assert 'stompbroker_serving{host="far"} 0' in client.get("/metrics").text
    assert node.asked == 1


def test_a_503_says_whether_the_host_moves_or_its_node_is_silent(node):
    node.released.set()
    client = create_app(node, Identities({})).test_client()
    for path, cause in [
        ("/api/v1/overview", "the host default is starting, stopping or moving to another node"),
        ("/api/v1/hosts/far/overview", "the connection was lost"),
        ("/send", "The host default is unavailable"),
    ]:
        answer = client.get(path)
        assert answer.status_code == 503 and cause in answer.text
