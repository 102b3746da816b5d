"""Large frames, in and out, on every transport."""

import socket
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from websocket import ABNF

from stompbroker._process import BrokerProcess
from stompbroker.core.engine.agenda import FEW
from stompbroker.server.transport.large_frame import PIECE
from tests.api.support import Api
from tests.support import transports, wait_until
from tests.support.transports import half_close, reset, socket_of

MB = 1024 * 1024
# It is more than the kernel takes for a client that does not read.
BODY = Random(0).randbytes(MB) * 8


@pytest.fixture(scope="module")
def broker(tmp_path_factory, certificates):
    settings = certificates.settings() + "[limits]\nmax_buffered = 4MB\n"
    with BrokerProcess(tmp_path_factory.mktemp("large"), settings) as process:
        yield process
    assert "Traceback" not in process.log()


def memory_used(broker):
    return Api(broker).get("/overview")["memory_used"]


def slow(peer):
    socket_of(peer).setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 * 1024)
    return peer


def test_what_is_written_after_a_large_frame_follows_it(broker, connect, dial, queue, version):
    peer, producer = slow(dial()).connect(version=version), connect(broker)
    peer.subscribe(queue, ack="auto")
    for body in (b"before", BODY, b"after"):
        producer.send(queue, body, persistent="false")
    peer.write("BEGIN", transaction="t", receipt="r")

    intact = [peer.receive().body == body for body in (b"before", BODY)]

    assert intact == [True, True]
    assert {peer.read().body, peer.read().body} == {b"", b"after"}


@pytest.mark.parametrize("leave", [half_close, lambda peer: peer.write("NONSENSE")])
def test_a_connection_that_closes_gets_the_rest_of_its_frame(broker, connect, peer, queue, leave):
    slow(peer).subscribe(queue, ack="auto")
    connect(broker).send(queue, BODY, persistent="false")

    leave(peer)

    intact = peer.receive().body == BODY
    assert intact
    assert [frame.command for frame in iter(peer.read, None)] in ([], ["ERROR"])


def test_each_of_many_subscriptions_goes_on_when_the_socket_drains(broker, connect, queue):
    peer, body = connect(broker), BODY[: 3 * PIECE]
    wanted = [peer.subscribe(f"/topic/{queue}", ack="auto") for _ in range(2 * FEW)]
    connect(broker).send(f"/topic/{queue}", body)
    assert {peer.receive().headers["subscription"] for _ in wanted} == set(wanted)


def test_a_body_counts_once_for_all_who_are_slow_to_read_it(broker, connect, dial, queue):
    wait_until(lambda: memory_used(broker) == 0)
    peers = [slow(dial()).connect() for _ in range(4)]
    for peer in peers:
        peer.subscribe(f"/topic/{queue}", ack="auto")
    connect(broker).send(f"/topic/{queue}", BODY)

    assert len(BODY) <= memory_used(broker) < len(BODY) + MB
    intact = peers.pop().receive().body == BODY
    assert intact and memory_used(broker) >= len(BODY)
    for peer in peers:
        reset(peer)
    wait_until(lambda: memory_used(broker) == 0)


def test_every_sender_finishes_past_max_buffered(broker, dial, queue):
    peers = [dial().connect() for _ in range(4)]
    for peer in peers:
        peer.link.sendall(f"SEND\ndestination:/topic/{queue}\nreceipt:r\n\n".encode() + b"x" * MB)
    wait_until(lambda: memory_used(broker) > 4 * MB)

    def finish(peer):
        peer.link.sendall(b"x" * 6 * MB + b"\0")
        return peer.read().command

    with ThreadPoolExecutor(len(peers)) as pool:
        assert list(pool.map(finish, peers)) == ["RECEIPT"] * 4
    wait_until(lambda: memory_used(broker) == 0)


@pytest.mark.parametrize(
    ("body", "opcode"),
    [
        ("€".encode() * PIECE * 2, ABNF.OPCODE_TEXT),
        ("€".encode() * PIECE * 2 + "€".encode()[:2], ABNF.OPCODE_BINARY),
        (b"\xff" + b"x" * PIECE * 3, ABNF.OPCODE_BINARY),
    ],
    ids=["characters across pieces", "cut character", "binary"],
)
def test_a_large_frame_is_one_websocket_message_of_its_kind(broker, connect, queue, body, opcode):
    with transports.dial(broker, "websocket").connect() as peer:
        peer.subscribe(queue, ack="auto")
        connect(broker).send(queue, body)
        frame = peer.link.websocket.recv_frame()
    assert (frame.opcode, frame.fin, frame.data.endswith(body + b"\0\n")) == (opcode, 1, True)


def test_no_pong_comes_in_the_middle_of_a_large_frame(broker, connect, queue):
    with slow(transports.dial(broker, "websocket")).connect() as peer:
        peer.subscribe(queue, ack="auto")
        connect(broker).send(queue, BODY, persistent="false")
        peer.link.websocket.ping(b"there?")
        intact = peer.receive().body == BODY
        assert intact and peer.link.websocket.recv_frame().data == b"there?"
