"""PROXY headers on every listener, by hand and from HAProxy."""

import signal
import struct
import time
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.client import Connection
from tests.console.support import Visitor
from tests.faults.group import active_and_standby
from tests.faults.support import Store
from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.proxies.support import CLIENT, dial_as_client, from_manual, haproxy
from tests.support import PATIENCE, free_port, wait_until
from tests.support.peer import Peer
from tests.support.transports import (
    TRANSPORTS,
    Certificates,
    WebSocketLink,
    half_close,
    open_socket,
)

V1 = b"PROXY TCP4 192.0.2.1 192.0.2.2 4711 61613\r\n"


def v2(command, family, addresses=b""):
    return (
        b"\r\n\r\n\0\r\nQUIT\n" + struct.pack("!BBH", command, family, len(addresses)) + addresses
    )


V2 = v2(0x21, 0x21, ip_address("2001:db8::1").packed * 2 + struct.pack("!HH", 4711, 1) + b"\4\0\1x")
V2_LOCAL = v2(0x20, 0)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def broker(tmp_path_factory, certificates):
    settings = f"{certificates.settings()}proxy_protocol = yes"
    with BrokerProcess(tmp_path_factory.mktemp("broker"), settings) as running:
        yield running
    assert "Traceback" not in running.log()


@pytest.fixture
def dial(broker, certificates):
    def dial(transport, *pieces):
        link = open_socket(broker, transport)
        for piece in pieces:
            link.sendall(piece)
        if "tls" in transport:
            link = certificates.client_context().wrap_socket(link, server_hostname="127.0.0.1")
        if "websocket" in transport:
            link = WebSocketLink(link, f"ws://{broker.banner[transport]}/")
        return stack.enter_context(Peer(link))

    with ExitStack() as stack:
        yield dial


def address_shown(console_url, peer):
    path = f"/api/v1/connections/{peer.connected.headers['session']}"
    return Visitor(console_url).get(path).json["peer"]


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize(
    ("header", "address"), [(V1, "192.0.2.1:4711"), (V2, "[2001:db8::1]:4711")], ids=["v1", "v2"]
)
def test_the_client_has_the_headers_address(broker, dial, transport, header, address, queue):
    peer = dial(transport, header).connect()
    assert address_shown(broker.console_url, peer) == address
    peer.send(queue, "hello")
    peer.subscribe(queue)
    assert peer.receive().text == "hello"


@pytest.mark.parametrize("header", [V1, V2], ids=["v1", "v2"])
def test_a_header_may_come_a_byte_at_a_time(broker, dial, header):
    peer = dial("stomp")
    for byte in header:
        peer.link.sendall(bytes([byte]))
        # The broker has read that byte by the time that it answers.
        Visitor(broker.console_url).get("/healthz")
    assert address_shown(broker.console_url, peer.connect()).endswith(":4711")


def test_frames_may_follow_in_the_same_packet_and_the_client_may_half_close(dial, queue):
    frames = f"CONNECT\n\n\0SEND\ndestination:{queue}\nreceipt:1\n\n\0".encode()
    half_close(peer := dial("stomp", V2 + frames))
    assert [peer.read().command, peer.read().command, peer.read()] == ["CONNECTED", "RECEIPT", None]


@pytest.mark.parametrize(
    "header",
    [b"PROXY UNKNOWN\r\n", V2_LOCAL, v2(0x21, 0x31, bytes(216))],
    ids=["v1", "local", "unix"],
)
def test_a_header_with_no_address_leaves_the_proxys(broker, dial, header):
    peer = dial("stomp", header).connect()
    assert address_shown(broker.console_url, peer) == f"127.0.0.1:{peer.link.getsockname()[1]}"


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_client_that_passes_the_proxy_by_is_told_so(dial, transport):
    peer = dial(transport)
    peer.write("CONNECT")
    assert "proxy_protocol is on, but no PROXY header came" in peer.error()


@pytest.mark.parametrize(
    "header",
    [
        V1.replace(b"192.0.2.1", b"\x1b[2J"),
        V1.replace(b"192.0.2.1", b"\xff"),
        V1.replace(b"4711", b"-1"),
        V1.replace(b"4711", b"x"),
        b"PROXY " + b"x" * 200,
        v2(0x31, 0x11, bytes(12)),
        v2(0x21, 0x11, bytes(3)),
        v2(0x21, 0x71),
    ],
    ids=range(8),
)
def test_a_damaged_header_is_refused(dial, header):
    assert dial("stomp", header).error() == "the PROXY header is not valid"


@pytest.mark.parametrize("header", [V1, V2], ids=["v1", "v2"])
def test_a_broker_that_expects_no_header_names_the_setting(start_broker, header):
    with Peer.dial(start_broker().port) as peer:
        peer.link.sendall(header + b"CONNECT\n\n\0")
        assert "set proxy_protocol = yes" in peer.error()


def test_a_silent_connection_is_closed_in_time(start_broker):
    broker = start_broker("[broker]\nproxy_protocol = yes\n[limits]\nconnect_timeout = 100ms")
    for sent, cause in [(V1[:9], "no PROXY header within"), (V1, "4711: not connected within")]:
        with Peer.dial(broker.port) as peer:
            peer.link.sendall(sent)
            assert peer.read() is None
        assert cause in broker.log()


def test_haproxys_checks_of_the_stomp_ports_log_nothing(broker, tmp_path):
    port, quiet = free_port(), broker.log()
    ways = {transport: ["", "send-proxy", "send-proxy-v2"] for transport in TRANSPORTS}
    ways["tls"] += ["send-proxy check-ssl verify none", "send-proxy-v2 check-ssl verify none"]
    servers = [
        f"server {transport}-{number} {broker.banner[transport]} check inter 50ms {way}"
        for transport in ways
        for number, way in enumerate(ways[transport])
    ]
    timeouts = [f"timeout {each} 10s" for each in ("connect", "client", "server", "check")]
    lines = ["defaults", *timeouts, "backend stomp", *servers]
    lines += ["listen stats", "mode http", f"bind 127.0.0.1:{port}", "stats uri /", ""]

    def passed():
        rows = Visitor(f"http://127.0.0.1:{port}").get("/;csv").html
        return rows.count(",L4OK,") + rows.count(",L6OK,") == len(servers)

    with haproxy(tmp_path, "\n".join(lines), port):
        wait_until(passed)
    Visitor(broker.console_url).get("/api/v1/overview")
    assert broker.log() == quiet


def test_haproxy_follows_a_failover_after_a_kill_and_after_a_freeze(postgres_url, tmp_path, queue):  # noqa: F811
    store, port = Store(postgres_url), free_port()
    store.settings += from_manual("ini", place=1)

    def connected():
        with suppress(ConnectionError, AssertionError):
            return stack.enter_context(dial_as_client(port)).connect()

    def shown_on(member):
        return address_shown(f"http://127.0.0.1:{member.console_port}", wait_until(connected))

    with active_and_standby(tmp_path, store) as (one, two), ExitStack() as stack:
        here = {"bind :61613": f"bind 127.0.0.1:{port}"}
        for number, member in enumerate((one, two), 1):
            own = f"127.0.0.1:{member.stomp_port} port {member.console_port}"
            here[f"192.0.2.{number}:61613 port 8161"] = own
        stack.enter_context(haproxy(tmp_path, from_manual("haproxy", here), port))
        assert shown_on(one).startswith(f"{CLIENT}:")
        client = stack.enter_context(Connection(f"127.0.0.1:{port}", resend=True))
        client.send(queue, "before")

        one.kill()
        client.send(queue, "after the kill")
        assert shown_on(two).startswith(f"{CLIENT}:")

        one.start(wait=False)
        wait_until(lambda: "standing by" in one.log())
        stranded = wait_until(connected)
        two.send_signal(signal.SIGSTOP)
        assert stranded.read() is None
        one.wait_until_ready()
        client.send(queue, "after the freeze")

        consumer = client.subscribe(queue)
        texts = [consumer.receive(PATIENCE).text for _ in range(3)]
        assert texts == ["before", "after the kill", "after the freeze"]
        assert "closing the connection" not in one.log() + two.log()


def test_haproxy_lets_a_gentle_stop_finish(start_broker, tmp_path, queue):
    settings = from_manual("ini", place=1) + "drain_timeout = 60s\n"
    broker, port = start_broker(settings), free_port()
    here = {
        "bind :61613": f"bind 127.0.0.1:{port}",
        "192.0.2.1:61613 port 8161": f"{broker.address} port {urlsplit(broker.console_url).port}",
        "server two 192.0.2.2:61613 port 8161": "",
    }
    with haproxy(tmp_path, from_manual("haproxy", here), port), dial_as_client(port) as worker:
        worker.connect().send(queue)
        worker.subscribe(queue)
        job = worker.receive()
        broker.send_signal(signal.SIGTERM)
        time.sleep(4)  # The job outlasts the two checks that would mark the broker down.
        worker.ack(job)
        assert worker.read() is None
