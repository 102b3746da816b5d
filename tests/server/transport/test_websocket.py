"""What is particular to WebSocket."""

import http.client
import socket

import pytest
from websocket import ABNF, WebSocketBadStatusException

from tests.support import PATIENCE
from tests.support.peer import Peer
from tests.support.transports import address_of, open_socket, read_bytes, socket_of

pytestmark = pytest.mark.parametrize("transport", ["websocket", "websocket-tls"])


def send_piece(peer, data, opcode=ABNF.OPCODE_TEXT, final=True):
    peer.link.websocket.send_frame(ABNF.create_frame(data, opcode, int(final)))


def status_for(dial, origin, *to):
    try:
        dial(*to, origin=origin, suppress_origin=origin is None).connect()
    except WebSocketBadStatusException as refusal:
        assert b"websocket_origins" in refusal.resp_body
        return refusal.status_code
    return 101


@pytest.mark.parametrize(
    ("offered", "chosen"),
    [
        ("v10.stomp, v11.stomp, v12.stomp", "v12.stomp"),
        ("chat,v11.stomp", "v11.stomp"),
        ("v10.stomp", "v10.stomp"),
        ("stomp", "stomp"),
        ("STOMP", "STOMP"),
        ("stomp, v10.stomp", "v10.stomp"),
        ("chat", None),
        (None, None),
    ],
)
def test_the_highest_stomp_subprotocol_is_chosen_or_none(dial, offered, chosen):
    peer = dial(header={"Sec-WebSocket-Protocol": offered} if offered else {}).connect()
    assert peer.link.websocket.getheaders().get("sec-websocket-protocol") == chosen


def test_each_frame_is_one_message_and_text_if_it_can_be(peer, queue):
    bodies = [b"", "żółw".encode(), b"\xff", b"a\0b", b"x" * 1000, b"x" * 70_000, b"\xed\xa0\x80"]
    for body in bodies:
        peer.send(queue, body)
    peer.write("SUBSCRIBE", destination=queue, id="s")
    for body in bodies:
        message = peer.link.websocket.recv_frame()
        binary = body in (b"\xff", b"\xed\xa0\x80")
        assert (message.fin, message.opcode) == (1, 2 if binary else 1)
        assert message.data.count(b"MESSAGE\n") == 1
        assert message.data.endswith(b"\n\n" + body + b"\0\n")


def test_messages_of_both_kinds_and_their_fragments_are_one_stream(peer, queue, drain):
    head = f"SEND\ndestination:{queue}\n\n".encode()
    send_piece(peer, head[:7])
    send_piece(peer, head[7:] + b"\xff", ABNF.OPCODE_BINARY)
    send_piece(peer, b"\0" + head + "ż".encode()[:1], final=False)
    peer.link.websocket.ping()
    send_piece(peer, "ż".encode()[1:] + b"\0" + head + b"third\0", ABNF.OPCODE_CONT)
    peer.disconnect()
    assert drain(queue) == [b"\xff", "ż".encode(), b"third"]


def test_a_ping_is_answered(peer):
    peer.link.websocket.ping("there?")
    pong = peer.link.websocket.recv_frame()
    assert (pong.opcode, pong.data) == (ABNF.OPCODE_PONG, b"there?")


def test_pongs_do_not_pile_up_for_a_client_that_does_not_read(peer, queue, broker, connect):
    socket_of(peer).setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 * 1024)
    peer.subscribe(queue, ack="auto")
    other = connect(broker)
    for _ in range(10):
        other.send(queue, "x" * 1_000_000, persistent="false")
    for number in range(50):
        peer.link.websocket.ping(str(number))
    pongs = []
    while b"49" not in pongs:
        if (frame := peer.link.websocket.recv_frame()).opcode == ABNF.OPCODE_PONG:
            pongs.append(frame.data)
    assert len(pongs) < 50


def test_a_close_is_answered_after_the_receipts_that_are_owed(peer, queue):
    peer.write("SEND", destination=queue, receipt="owed")
    peer.link.websocket.send_close()
    assert peer.expect("RECEIPT").headers == {"receipt-id": "owed"}
    assert (peer.read(), peer.link.close_code) == (None, 1000)
    assert peer.link.sock.recv(1) == b""


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"\x81\x81\0\0\0\0\xff", 1007),
        (b"\x81\x01x", 1002),
        (b"\x83\x80\0\0\0\0", 1002),
        (b"\x89\xfe\x01\x00\0\0\0\0", 1002),
    ],
    ids=["text that is not UTF-8", "no mask", "unknown opcode", "long ping"],
)
def test_a_broken_message_gets_what_is_owed_an_error_and_a_close_code(peer, queue, data, code):
    peer.write("SEND", destination=queue, receipt="owed")
    peer.link.sock.sendall(data)
    peer.expect("RECEIPT")
    assert "bad WebSocket message" in peer.error()
    assert peer.link.close_code == code


def test_an_endless_message_is_stopped_by_the_stomp_limits(peer):
    terabyte = b"\x82\xff" + (2**40).to_bytes(8) + b"\0\0\0\0"
    peer.link.sock.sendall(terabyte + b"SEND\ndestination:/queue/a\n\n" + b"x" * 3_000_000)
    assert "max_body" in peer.error()


def test_by_default_only_loopback_pages_and_other_programs_are_admitted(dial):
    for origin in (None, "http://localhost:3000", "https://127.0.0.1", "http://[::1]:8080"):
        assert status_for(dial, origin) == 101
    for origin in (
        "https://example.com",
        "http://localhost.example.com",
        "http://127.0.0.1.example.com",
        "http://[",
        "null",
    ):
        assert status_for(dial, origin) == 403


@pytest.mark.parametrize(
    ("setting", "statuses"),
    [("https://App.example.com:443", [101, 101, 403, 403]), ("*", [101, 101, 101, 101])],
)
def test_websocket_origins_replaces_the_default(
    start_broker, certificates, dial, setting, statuses
):
    broker = start_broker(certificates.settings() + f"websocket_origins = {setting}\n")
    origins = (None, "https://app.example.com", "http://app.example.com", "http://localhost")
    assert [status_for(dial, origin, broker) for origin in origins] == statuses


def test_the_origin_of_electron_and_arduino_can_be_listed(start_broker, certificates, dial):
    broker = start_broker(certificates.settings() + "websocket_origins = file://\n")
    assert [status_for(dial, origin, broker) for origin in ("file://", "null")] == [101, 403]
    assert status_for(dial, "file://") == 403


def test_a_plain_http_request_is_told_what_the_port_is_for(broker, transport, tls):
    connection = http.client.HTTPConnection(*address_of(broker, transport), timeout=PATIENCE)
    with open_socket(broker, transport, tls) as connection.sock:
        connection.request("GET", "/")
        response = connection.getresponse()
        assert response.status == 426
        assert b"STOMP over WebSocket" in response.read()


@pytest.mark.parametrize(
    "data",
    [
        b"CONNECT\naccept-version:1.2\n\n\0",
        b"GET / HTTP/1.1\r\nX: " + b"x" * 200_000,
        b"GET / HTTP/1.1\r\nHost: \xff\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: a\r\nSec-WebSocket-Protocol: \xff\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx",
    ],
    ids=["stomp", "endless", "host", "subprotocol", "post"],
)
def test_a_broken_handshake_is_refused_and_closed(broker, transport, tls, data):
    with Peer(open_socket(broker, transport, tls)) as peer:
        peer.link.sendall(data)
        assert read_bytes(peer).startswith(b"HTTP/1.1 426 ")
