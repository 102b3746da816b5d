"""What every transport must do alike: closing, back-pressure and the limits on connections."""

import signal
import socket
from contextlib import ExitStack

import pytest

from stompbroker.server.reception import MOST_REFUSED
from tests.support import transports, wait_until
from tests.support.transports import TRANSPORTS, half_close, open_socket, reset, socket_of

TLS_RECORD = 16 * 1024


def sends(queue, count, padding=0):
    return "".join(
        f"SEND\ndestination:{queue}\nreceipt:{n}\npadding:{'x' * padding}\n\n{n}\0"
        for n in range(count)
    ).encode()


def test_a_client_that_writes_and_closes_loses_nothing(dial, peer, queue):
    writer = dial()
    writer.link.sendall(b"CONNECT\n\n\0" + sends(queue, 100) + b"SEND\ndestination:/queue/cut")
    writer.close()
    peer.subscribe(queue, ack="auto")
    assert [peer.receive().text for _ in range(100)] == [str(n) for n in range(100)]


def test_frames_that_arrived_before_a_reset_are_acted_on(broker, dial, peer, queue):
    writer = dial().connect()
    for _ in range(3):  # lets the kernel's receive window grow
        writer.send(f"/topic/{queue}", "x" * 1_000_000)
    # Several reads' worth, so that writing the first receipt fails with the rest unread.
    frames = sends(queue, 90, 2500)
    broker.send_signal(signal.SIGSTOP)
    try:
        writer.link.sendall(b"BEGIN\ntransaction:t\nreceipt:r\n\n\0" + frames)
        if dropped := reset(writer):
            frames = frames[: -dropped - TLS_RECORD]
    finally:
        broker.send_signal(signal.SIGCONT)
    peer.subscribe(queue, ack="auto")
    arrived = range(max(1, frames.count(0)))
    assert [peer.receive().text for _ in arrived] == [str(n) for n in arrived]


def test_a_client_that_half_closes_still_gets_its_receipts(peer, queue):
    peer.link.sendall(sends(queue, 100))
    half_close(peer)
    receipts = [frame.headers["receipt-id"] for frame in iter(peer.read, None)]
    assert receipts == [str(n) for n in range(100)]


def test_an_error_reaches_a_client_that_is_still_writing(peer, queue):
    peer.link.sendall(f"SEND\ndestination:{queue}\ncontent-length:99999999\n\n".encode())
    for _ in range(16):  # more than the sockets' buffers hold
        peer.link.sendall(b"x" * 1_000_000)
    assert "max_body" in peer.error()


def test_a_consumer_that_does_not_read_is_not_given_the_whole_queue(broker, connect, peer, queue):
    socket_of(peer).setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 * 1024)
    peer.subscribe(queue, ack="auto")
    producer = connect(broker)
    for number in range(80):
        producer.send(queue, f"{number:<200000}", persistent="false")
    taken = producer.pull(producer.subscribe(queue, prefetch=0), 80)
    assert len(taken) >= 40
    producer.disconnect()
    # The kernel's buffers may grow meanwhile, and take some from among those that were pulled.
    returned = [int(message.body) for message in taken]
    kept = [number for number in range(80) if number not in returned]
    assert [int(peer.receive().body) for _ in range(80)] == kept + sorted(returned)


def test_an_unfinished_handshake_counts_towards_max_connections(
    start_broker, certificates, tls, connect
):
    most = len(TRANSPORTS) + 1
    broker = start_broker(certificates.settings() + f"[limits]\nmax_connections = {most}\n")

    def answer(transport):
        with transports.dial(broker, transport, tls) as peer:
            peer.write("CONNECT")
            return peer.read()

    first = connect(broker)
    silent = [open_socket(broker, transport) for transport in TRANSPORTS]
    first.send("/queue/a")  # by its receipt, the broker has accepted them all
    for transport in TRANSPORTS:
        assert f"max_connections ({most})" in answer(transport).headers["message"]
    for link in silent:
        link.close()
    wait_until(lambda: answer("websocket-tls").command == "CONNECTED")
    assert "Traceback" not in broker.log()


def test_refused_connections_cannot_pile_up(start_broker, connect):
    broker = start_broker("[broker]\nwebsocket_listen = 127.0.0.1:0\n[limits]\nmax_connections = 1")
    first = connect(broker)
    with ExitStack() as stack:
        for _ in range(MOST_REFUSED):
            stack.enter_context(open_socket(broker, "websocket"))
        with pytest.raises(ConnectionResetError):
            stack.enter_context(open_socket(broker, "websocket")).recv(1)
    first.send("/queue/a")
    assert "Traceback" not in broker.log()


def test_a_stop_closes_every_transport_without_an_error(start_broker, certificates, tls):
    broker = start_broker(certificates.settings())
    peers = [transports.dial(broker, transport, tls).connect() for transport in TRANSPORTS]
    with open_socket(broker, "websocket-tls"):
        assert broker.stop() == 0
    for peer in peers:
        with peer:
            assert peer.read() is None
    assert "Traceback" not in broker.log()


def test_connect_timeout_covers_the_handshakes_too(start_broker, certificates, tls):
    broker = start_broker(certificates.settings() + "[limits]\nconnect_timeout = 1s\n")
    unfinished = [open_socket(broker, transport) for transport in TRANSPORTS[1:]]
    finished = [transports.dial(broker, transport, tls) for transport in TRANSPORTS]
    for link in unfinished:
        with link:
            assert link.recv(1) == b""
    for peer in finished:
        with peer:
            assert "connect_timeout" in peer.error()


def test_every_listener_serves_on_ipv6(start_broker, certificates, tls, queue):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    environment = {"STOMPBROKER_BROKER_LISTEN": "[::1]:0"}
    broker = start_broker(certificates.settings("[::1]"), environment=environment)
    for transport in TRANSPORTS:
        assert broker.banner[transport].startswith("[::1]:")
        with transports.dial(broker, transport, tls) as peer:
            peer.connect().send(queue)


def test_a_port_in_use_is_reported_by_its_setting(start_broker, broker):
    with pytest.raises(RuntimeError, match=r"cannot listen on .* \(websocket_listen\)"):
        start_broker(f"[broker]\nwebsocket_listen = {broker.address}\n")
