"""Peers that vanish without a FIN or a reset, and have no heart-beats."""

import ctypes
import socket
import struct
import time

import pytest

from stompbroker._process import BrokerProcess
from tests.support.transports import socket_of

SO_ATTACH_FILTER = 26
BPF_RETURN = 0x06
# The broker's process runs this as it starts, to turn minutes into seconds.
HURRY = """
from stompbroker import keepalive
from stompbroker.server.transport import tcp
keepalive.IDLE = keepalive.INTERVAL = 1
keepalive.PROBES = 2
tcp.CHECK_INTERVAL, tcp.LONGEST_SILENCE = 0.1, 1.0
"""
LARGER_THAN_THE_BUFFERS = bytes(16 * 2**20)
plain = pytest.mark.parametrize("transport", ["stomp"])


@pytest.fixture(scope="module")
def hurried(tmp_path_factory, certificates):
    folder = tmp_path_factory.mktemp("hurried")
    (folder / "sitecustomize.py").write_text(HURRY)
    settings = certificates.settings() + "[queue:>]\nretry_delays = 1ms"
    with BrokerProcess(folder, settings, environment={"PYTHONPATH": str(folder)}) as process:
        yield process
    assert "Traceback" not in process.log()


def vanish(peer):
    """Make the peer's own socket drop every packet, so that its kernel answers nothing."""
    drop_all = ctypes.create_string_buffer(struct.pack("HBBI", BPF_RETURN, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(drop_all))
    socket_of(peer).setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)


@pytest.fixture
def worker(hurried, dial, queue):
    """It holds the message `held`, and the broker's kernel knows that all its output arrived."""
    worker = dial(hurried).connect()
    worker.subscribe(queue)
    worker.send(queue, "held")
    assert worker.receive().text == "held"
    worker.write("BEGIN", transaction="this frame carries the TCP acknowledgement")
    return worker


def assert_returns(peer, queue):
    peer.subscribe(queue)
    while (message := peer.receive()).body != b"held":
        pass
    assert message.headers["redelivered"] == "true"


def test_an_idle_peer_that_vanishes_is_found(hurried, worker, connect, queue):
    vanish(worker)
    assert_returns(connect(hurried), queue)


def test_a_peer_that_vanishes_with_data_on_its_way_is_found(hurried, worker, connect, queue):
    vanish(worker)
    other = connect(hurried)
    other.send(queue, "never arrives")
    assert_returns(other, queue)
    port = socket_of(worker).getsockname()[1]
    assert f":{port}: its machine no longer answers" in hurried.log()


@plain
def test_a_peer_that_vanishes_behind_a_full_socket_is_found(hurried, worker, connect, queue):
    other = connect(hurried)
    other.send(queue, LARGER_THAN_THE_BUFFERS, persistent="false")
    socket_of(worker).recv(1, socket.MSG_PEEK)
    vanish(worker)
    assert_returns(other, queue)


@plain
def test_a_live_peer_that_leaves_its_socket_full_is_kept(hurried, worker, connect, queue):
    connect(hurried).send(queue, LARGER_THAN_THE_BUFFERS, persistent="false")
    time.sleep(4)  # This is its long job, which outlasts both of the shortened limits.
    message = worker.receive()
    assert message.body == LARGER_THAN_THE_BUFFERS
    worker.ack(message)
