import pytest

from stompbroker._process import BrokerProcess
from tests.console.support import Visitor


@pytest.fixture(scope="package")
def broker(tmp_path_factory):
    """With no users. No page may leave a traceback in its log."""
    with BrokerProcess(tmp_path_factory.mktemp("broker"), "[admin]\nwarn_after = 0s") as running:
        yield running
    assert "Traceback" not in running.log()


@pytest.fixture
def visitor(broker):
    return Visitor(broker.console_url)


@pytest.fixture
def peer(broker, connect):
    return connect(broker)
