from queue import SimpleQueue

import pytest
import stomp

from tests.real_clients.support import JOBS
from tests.support import PATIENCE

CONNECTIONS = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}


class Listener(stomp.ConnectionListener):
    def __init__(self):
        self._frames = SimpleQueue()
        self.on_connected = self.on_message = self.on_receipt = self.on_error = self._frames.put
        self.beats = SimpleQueue()

    def on_heartbeat(self):
        self.beats.put(None)

    def expect(self, command):
        frame = self._frames.get(timeout=PATIENCE)
        assert frame.cmd == command, frame
        return frame


@pytest.fixture
def listener():
    return Listener()


@pytest.fixture
def dial(broker, listener):
    made = []

    def connect(version, **options):
        connection = CONNECTIONS[version]([(broker.host, broker.port)], **options)
        made.append(connection)
        connection.set_listener("test", listener)
        connection.connect("any", "p:a\\b", wait=True)
        assert listener.expect("CONNECTED").headers["version"] == version
        return connection

    yield connect
    for connection in made:
        connection.transport.disconnect_socket()


def naming(version, message):
    """The arguments of `ack` and `nack`."""
    headers = message.headers
    if version == "1.1":
        return headers["message-id"], headers["subscription"]
    return (headers["ack" if version == "1.2" else "message-id"],)


@pytest.mark.parametrize("version", CONNECTIONS)
def test_sends_receives_with_prefetch_one_and_acknowledges(
    dial, listener, observer, queue, version
):
    def work():
        connection = dial(version)
        for job in JOBS:
            connection.send(queue, job)
        connection.subscribe(queue, id="1", ack="client", headers={"activemq.prefetchSize": 1})
        for turn in range(3):
            message = listener.expect("MESSAGE")
            yield message.body
            if turn < 2:
                connection.ack(*naming(version, message))
        connection.disconnect()
        listener.expect("RECEIPT")

    observer.check_worker(work())


@pytest.mark.parametrize("version", CONNECTIONS)
def test_binary_body_in_a_transaction(dial, listener, queue, version):
    connection, body = dial(version, auto_decode=False), bytes(range(256))
    connection.subscribe(queue, id="1")
    for sent, end in (b"aborted", connection.abort), (body, connection.commit):
        transaction = connection.begin()
        connection.send(queue, sent, transaction=transaction)
        end(transaction)
    assert listener.expect("MESSAGE").body == body


@pytest.mark.parametrize("version", ["1.1", "1.2"])
def test_awkward_header_values_come_back_as_sent(dial, listener, queue, version):
    connection, value = dial(version), "a:b\\c\nd\re é"
    connection.subscribe(queue, id="1")
    connection.send(queue, "body", headers={"note": value})
    assert listener.expect("MESSAGE").headers["note"] == value


@pytest.mark.parametrize("version", ["1.1", "1.2"])
def test_nack_brings_the_message_again_between_heart_beats(dial, listener, queue, version):
    connection = dial(version, heartbeats=(0, 200), heart_beat_receive_scale=100.0)
    connection.subscribe(queue, id="1", ack="client-individual")
    connection.send(queue, "job")
    connection.nack(*naming(version, listener.expect("MESSAGE")))
    listener.beats.get(timeout=PATIENCE)
    assert listener.expect("MESSAGE").headers["JMSXDeliveryCount"] == "2"


def test_pull_is_an_ordinary_send(dial, listener, observer, queue):
    observer.send("job")
    connection = dial("1.2")
    connection.subscribe(queue, id="1", headers={"activemq.prefetchSize": 0})
    connection.send("/pull", "", headers={"subscription": "1", "timeout": 0})
    assert listener.expect("MESSAGE").body == "job"
    assert listener.expect("MESSAGE").headers["pull"] == "end"
