from contextlib import ExitStack, closing
from itertools import count

import pytest

from stompbroker._process import BrokerProcess
from tests.shovel.relay import Relay
from tests.shovel.support import PASSCODES, ShovelProcess
from tests.support.activemq import ActiveMQ
from tests.support.rabbitmq import RabbitMQ


@pytest.fixture(scope="package")
def ours(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("ours")) as broker:
        yield broker


@pytest.fixture(scope="package")
def second(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("second")) as broker:
        yield broker


@pytest.fixture(scope="package")
def activemq(tmp_path_factory):
    with ActiveMQ(tmp_path_factory.mktemp("activemq")) as broker:
        yield broker


@pytest.fixture(scope="package")
def rabbitmq(tmp_path_factory):
    with RabbitMQ(tmp_path_factory.mktemp("rabbitmq")) as broker:
        yield broker


@pytest.fixture
def shovel(tmp_path):
    """Starts `stompbroker shovel`, and kills it at the end of the test."""
    numbers = count()

    def start(*arguments, environment=PASSCODES):
        process = ShovelProcess(tmp_path / f"shovel{next(numbers)}", arguments, environment)
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start


@pytest.fixture
def relay_to():
    with ExitStack() as stack:
        yield lambda broker: stack.enter_context(closing(Relay(broker.port)))
