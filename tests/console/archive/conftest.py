import pytest

from stompbroker._process import BrokerProcess
from tests.console.archive.support import RETAINING


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("broker"), RETAINING) as running:
        yield running
    assert "Traceback" not in running.log()
