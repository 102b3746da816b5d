import pytest

from stompbroker._process import BrokerProcess
from tests.real_clients.support import Observer


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("broker")) as started:
        yield started


@pytest.fixture
def observer(broker, connect, queue):
    return Observer(connect(broker), queue)
