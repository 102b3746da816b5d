"""Calls that a newcomer gets wrong: each is named, and costs no message."""

import pytest

from stompbroker.client import Connection
from tests.client.support import drain


async def coroutine(message):
    pass


def generator(message):
    yield


async def async_generator(message):
    yield


@pytest.mark.parametrize(
    "callback",
    [coroutine, lambda message: coroutine(message), generator, async_generator, None, lambda: 0],
    ids=["async", "wrapped async", "generator", "async generator", "None", "no argument"],
)
def test_callback_that_cannot_do_the_work_settles_nothing(connection, queue, callback):
    connection.send(queue, "job")
    with connection.subscribe(queue) as consumer, pytest.raises(TypeError, match="callback"):
        consumer.listen(callback)
    assert drain(connection, queue) == ["job"]


@pytest.mark.parametrize("name", ["destination", "selector", "tags"])
def test_list_is_not_taken_for_text(connection, queue, name):
    with pytest.raises(TypeError, match=name):
        connection.subscribe(**{"destination": queue, name: ["paid", "shipped"]})


def test_host_and_port_as_a_pair_are_refused(broker):
    for addresses in ((broker.host, broker.port), [(broker.host, broker.port)]):
        with pytest.raises(TypeError, match="HOST:PORT"):
            Connection(addresses)


def test_tls_must_be_a_context(broker):
    with pytest.raises(TypeError, match="SSLContext"):
        Connection(broker.address, tls=True)
