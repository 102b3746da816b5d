from contextlib import ExitStack, closing, suppress

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.client import Connection, StompError
from tests.client.support import ScriptedBroker, in_background
from tests.support import PATIENCE

SETTINGS = """
[limits]
max_body = 8MB
[queue:>]
retry_delays = 10ms
[queue:pulled.>]
prefetch = 0
"""


@pytest.fixture(scope="package")
def broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("broker"), SETTINGS) as process:
        yield process


@pytest.fixture
def connection(broker):
    with Connection(broker.address) as connected:
        yield connected


@pytest.fixture
def peer():
    with closing(ScriptedBroker()) as scripted:
        yield scripted


@pytest.fixture
def connect_to_peer(peer):
    def connect(beats="0,0", server="stompbroker/0", window=None, **options):
        connecting = in_background(Connection, peer.address, **options)
        peer.accept(beats, server, window)
        connection = connecting.result(PATIENCE)
        stack.enter_context(suppress(StompError))
        stack.callback(connection._session.close, await_resends=False)
        return connection

    with ExitStack() as stack:
        yield connect
        peer.close()
