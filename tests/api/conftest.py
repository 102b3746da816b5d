import pytest

from stompbroker._process import BrokerProcess
from tests.api.support import Api

SETTINGS = """
[admin]
warn_after = 0s
[queue:small]
max_length = 1
"""


@pytest.fixture(scope="package")
def broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("api"), SETTINGS) as process:
        yield process
    assert "Traceback" not in process.log()


@pytest.fixture
def api(broker):
    return Api(broker)


@pytest.fixture
def peer(broker, connect):
    return connect(broker)
