import uuid
from contextlib import ExitStack
from itertools import count

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.extensions import BUILD
from tests.support.peer import Peer


def pytest_addoption(parser):
    parser.addoption("--compiled", action="store_true", help="stop unless the build is compiled")


def pytest_configure(config):
    if config.getoption("compiled") and BUILD != "compiled":
        raise pytest.UsageError(f"the build under test is {BUILD}")


@pytest.fixture
def start_broker(tmp_path):
    """Starts real broker processes from ini text, each with its own store, and stops them."""
    numbers = count()

    def start(settings="", **options):
        process = BrokerProcess(tmp_path / f"broker{next(numbers)}", settings, **options)
        return stack.enter_context(process)

    with ExitStack() as stack:
        yield start


@pytest.fixture
def connect():
    """Connects peers to a broker's plain STOMP port, and closes them."""

    def dial(broker, headers=(), /, **more):
        return stack.enter_context(Peer.dial(broker.port)).connect(headers, **more)

    with ExitStack() as stack:
        yield dial


@pytest.fixture
def queue():
    return f"/queue/{uuid.uuid4().hex}"


@pytest.fixture
def topic():
    return f"/topic/{uuid.uuid4().hex}"
