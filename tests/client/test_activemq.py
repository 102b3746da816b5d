"""The client against Debian's ActiveMQ."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stompbroker.client import BrokerError, Connection, NotConnected
from tests.client.support import drain, take

PEER = Path(__file__).parents[2] / "benchmarks" / "peer"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    if not Path("/usr/share/activemq").is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs Debian's activemq")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [PEER, "activemq", str(port), tmp_path_factory.mktemp("activemq")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while not answers(f"127.0.0.1:{port}"):
                assert process.poll() is None, "ActiveMQ did not start"
                time.sleep(0.2)
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


def answers(address):
    try:
        Connection(address).close()
    except NotConnected:
        return False
    return True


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


def test_receive_command_does_without_pull(address, connection, queue):
    connection.send(queue, "hello")
    words = ["receive", queue, "--timeout", "0", "--broker", address]
    assert subprocess.check_output([sys.executable, "-m", "stompbroker", *words]) == b"hello\n"
