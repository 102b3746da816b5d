from contextlib import ExitStack

import pytest

from stompbroker._process import BrokerProcess
from tests.compat.rabbitmq.support import DEFINITIONS, SETTINGS, RabbitClient
from tests.compat.support import UNDER_TEST
from tests.support.rabbitmq import RabbitMQ


@pytest.fixture(scope="package")
def ours(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("ours"), SETTINGS) as started:
        yield started
    assert "Traceback" not in started.log()


@pytest.fixture(scope="package")
def theirs(tmp_path_factory):
    kind = "rabbitmq4" if UNDER_TEST == "rabbitmq4" else "rabbitmq"
    with RabbitMQ(tmp_path_factory.mktemp(kind), kind, DEFINITIONS, websocket=True) as started:
        yield started


@pytest.fixture(scope="package")
def broker(request):
    return request.getfixturevalue("ours" if UNDER_TEST == "stompbroker" else "theirs")


@pytest.fixture
def dial(broker):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(RabbitClient.dial(broker.port))
