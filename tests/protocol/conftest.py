from contextlib import ExitStack

import pytest

from stompbroker._process import BrokerProcess
from tests.support import transports

SETTINGS = """
[limits]
max_body = 2MB
max_headers = 50
max_transactions = 5
[queue:>]
retry_delays = 1ms
"""


@pytest.fixture(scope="package")
def certificates(tmp_path_factory):
    return transports.Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="package")
def tls(certificates):
    return certificates.client_context()


@pytest.fixture(scope="package")
def broker(tmp_path_factory, certificates):
    folder = tmp_path_factory.mktemp("protocol")
    with BrokerProcess(folder, certificates.settings() + SETTINGS) as process:
        yield process
    assert "Traceback" not in process.log()


@pytest.fixture(params=transports.TRANSPORTS)
def transport(request):
    return request.param


@pytest.fixture(params=["1.0", "1.1", "1.2"])
def version(request):
    return request.param


@pytest.fixture
def dial(broker, transport, tls):
    """Opens peers over the test's transport, and closes them. They have not sent CONNECT."""

    def open_peer(to=broker, context=tls, **options):
        return stack.enter_context(transports.dial(to, transport, context, **options))

    with ExitStack() as stack:
        yield open_peer


@pytest.fixture
def peer(dial):
    return dial().connect()


@pytest.fixture
def drain(broker, connect):
    """Takes all that waits in a queue, on a connection of its own, and returns the bodies."""

    def take(queue):
        reader = connect(broker)
        messages = reader.pull(reader.subscribe(queue, ack="auto", prefetch=0), 100_000)
        reader.disconnect()
        return [message.body for message in messages]

    return take
