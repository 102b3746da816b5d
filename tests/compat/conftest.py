import uuid
from contextlib import ExitStack

import pytest

from stompbroker._process import BrokerProcess
from tests.compat.support import EVERY_MINUTE, UNDER_TEST, Client, Differences
from tests.support.activemq import ActiveMQ

ON_ACTIVEMQ = UNDER_TEST == "activemq"


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    """The broker under test, with ini text for ours or policy attributes for ActiveMQ."""

    def make(settings="", policy=""):
        folder = tmp_path_factory.mktemp("broker")
        return ActiveMQ(folder, policy) if ON_ACTIVEMQ else BrokerProcess(folder, settings)

    return make


@pytest.fixture(scope="session")
def broker(launch):
    """At its defaults. Tests share it, and some restart it."""
    with launch() as started:
        # Sent now, so that the minute passes while the other tests run.
        with Client.dial(started.port) as client:
            client.connect().fill(EVERY_MINUTE, ["tick"], AMQ_SCHEDULED_CRON="* * * * *")
        yield started


@pytest.fixture
def dial(broker):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Client.dial(broker.port))


@pytest.fixture
def join(dial):
    return lambda *headers, **more: dial().connect(*headers, **more)


@pytest.fixture
def client(join):
    return join()


@pytest.fixture
def name():
    return f"n{uuid.uuid4().hex}"


@pytest.fixture
def differs():
    return Differences(ON_ACTIVEMQ)
