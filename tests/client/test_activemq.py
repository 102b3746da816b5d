"""The client against Debian's ActiveMQ."""

import subprocess
import sys

import pytest

from stompbroker.client import BrokerError, Connection
from tests.client.support import drain, take
from tests.support.activemq import ActiveMQ


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with ActiveMQ(tmp_path_factory.mktemp("activemq")) as activemq:
        yield activemq.address


@pytest.fixture
def connection(address):
    with Connection(address, client_id="tests") as connected:
        yield connected


def test_tagged_binary_message_arrives_and_is_persistent(connection, queue):
    connection.send(queue, "other", {"tag": "c"})
    connection.send(queue, b"\0\xff", {"tag": "b", "note": "a:b\nc"})
    [message] = take(connection.subscribe(queue, tags="a || b"), 1)
    assert (message.body, message.headers["note"]) == (b"\0\xff", "a:b\nc")
    assert message.headers["persistent"] == "true"


def test_transaction_and_batched_acks_settle_messages(connection, queue):
    connection.send(queue, "job")
    with connection.subscribe(queue) as consumer, connection.transaction() as transaction:
        transaction.ack(*take(consumer, 1))
        for text in "abcde":
            transaction.send(queue, text)
    assert drain(connection, queue, prefetch=3, optimize_acknowledge=True) == list("abcde")
    assert drain(connection, queue) == []


def test_durable_subscription_keeps_messages_until_deleted(connection):
    connection.subscribe("/topic/news", durable="audit").close()
    connection.send("/topic/news", "kept")
    assert drain(connection, "/topic/news", durable="audit") == ["kept"]
    connection.delete_durable("audit")
    with pytest.raises(BrokerError, match="audit"):
        connection.delete_durable("audit")


def test_resend_and_job_arguments_do_no_harm(address, queue):
    with Connection(address, resend=True) as connection:
        connection.send(queue, "job")
        with pytest.raises(BrokerError, match="no dedup ids or unique keys"):
            connection.send(queue, "", unique_key="k", unique_mode="cancel")
        with pytest.raises(BrokerError, match="no leases"):
            connection.subscribe(queue, lease=1)
        with connection.subscribe(queue) as consumer:
            [message] = take(consumer, 1)
            assert "stompbroker.dedup-id" not in message.headers
            message.extend_lease()
            message.nack(reason="no good", delay=1, wait=True)
        assert drain(connection, queue) == drain(connection, "/queue//pull") == []


def test_receive_command_does_without_pull(address, connection, queue):
    connection.send(queue, "hello")
    words = ["receive", queue, "--timeout", "0", "--broker", address]
    assert subprocess.check_output([sys.executable, "-m", "stompbroker", *words]) == b"hello\n"
