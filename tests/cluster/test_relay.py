"""A client of one node, whose host another serves."""

import socket
import ssl

import pytest

from stompbroker.passwords import hash_password
from stompbroker.wire import encode_frame
from tests.cluster.support import Cluster
from tests.faults.support import MB, drain, memory, numbers, send_many
from tests.postgres import run_sql
from tests.support import wait_until
from tests.support.peer import Peer
from tests.support.transports import Certificates, dial, half_close, reset, socket_of

TRANSPORTS = ["stomp", "tls", "websocket", "websocket-tls"]
ANN = {"login": "ann", "passcode": "secret"}
USERS = f"""
[user:ann]
password_hash = {hash_password("secret")}
console = admin
send = /queue/>
subscribe = /queue/>
[user:sensor]
certificate = sensor-7
"""


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def tls(certificates):
    context = certificates.client_context()
    certificates.root.issue_cert("sensor-7").configure_cert(context)
    return context


@pytest.fixture(scope="module", params=["plain", "tls"])
def pair(request, tmp_path_factory, postgres_server, certificates):
    """Without a certificate of its own, the owner is reached without TLS."""
    url = postgres_server.new_database()
    secure = f"{certificates.settings()}tls_client_ca = {certificates.root_file}\n{USERS}"
    with Cluster(tmp_path_factory.mktemp("nodes"), url) as cluster:
        settings = secure if request.param == "tls" else USERS
        owner = cluster.add("owner", settings, login="ann:secret")
        yield cluster.add("front", secure, login="ann:secret"), owner
        ((state,),) = run_sql(url, "SELECT state FROM cluster_nodes WHERE name = 'owner'")
        assert ('"tls": true' in state) == (request.param == "tls")
    cluster.assert_no_faults()
    postgres_server.drop_database(url)


@pytest.fixture(params=TRANSPORTS)
def transport(request):
    return request.param


@pytest.fixture
def relayed(pair, transport, tls):
    with dial(pair[0], transport, tls) as peer:
        yield peer


@pytest.fixture
def direct(pair):
    with Peer.dial(pair[1].port) as peer:
        yield peer.connect(ANN)


def shown(node, peer):
    return node.api.get(f"/connections/{peer.connected.headers['session']}")


def test_messages_of_any_size_pass_both_ways(relayed, direct, queue):
    relayed.connect(ANN).subscribe(queue)
    for body in (b"small", bytes(range(256)) * 12_000):
        for sender in (relayed, direct):
            sender.send(queue, body)
            relayed.ack(message := relayed.receive())
            assert message.body == body
    relayed.disconnect()
    assert drain(direct, queue) == []


def test_the_owner_knows_its_address_transport_and_user(pair, relayed, transport):
    connection = shown(pair[1], relayed.connect(ANN))
    address = "{}:{}".format(*socket_of(relayed).getsockname())
    assert [connection[name] for name in ("peer", "transport", "user")] == [
        address,
        transport,
        "ann",
    ]


def test_a_certificate_signs_it_in(pair, tls):
    with dial(pair[0], "tls", tls) as peer:
        assert shown(pair[1], peer.connect())["user"] == "sensor"


def test_an_error_reaches_it_before_the_end(relayed):
    relayed.connect(ANN).write("NONSENSE")
    assert "NONSENSE" in relayed.error()


def test_frames_that_follow_connect_at_once_are_answered_after_a_half_close(relayed, direct, queue):
    relayed.write("CONNECT", ANN)
    send_many_unconfirmed(relayed, queue, 300)
    relayed.write("SEND", {"receipt": "last"}, b"300 ", destination=queue)
    half_close(relayed)
    relayed.expect("CONNECTED")
    relayed.expect("RECEIPT")
    assert relayed.read() is None
    assert numbers(drain(direct, queue)) == list(range(301))


def send_many_unconfirmed(peer, queue, count):
    for number in range(count):
        peer.write("SEND", (), f"{number} ".ljust(2000), destination=queue)


def test_a_client_that_sends_and_goes_loses_nothing(pair, direct, queue):
    with socket.create_connection(("127.0.0.1", pair[0].port)) as link:
        link.sendall(encode_frame("CONNECT", ANN) + encode_frame("SEND", {"destination": queue}))
    direct.subscribe(queue)
    assert direct.receive().headers["destination"] == queue


def test_its_messages_come_again_when_it_is_lost(pair, relayed, direct, queue):
    direct.send(queue, "job")
    relayed.connect(ANN).subscribe(queue)
    relayed.receive()
    reset(relayed)
    direct.subscribe(queue)
    assert direct.receive().headers["redelivered"] == "true"
    wait_until(lambda: all(node["relayed"] == 0 for node in pair[0].api.items("/nodes")))


def test_a_client_that_does_not_read_holds_up_the_owner_and_fills_no_relay(pair, direct, queue):
    front, owner = pair
    with Peer.dial(front.port) as slow:
        slow.connect(ANN).subscribe(queue, ack="auto")
        before = memory(front)
        send_many(direct, queue, 120, MB // 2, persistent="false")
        assert owner.api.get(f"/queues/{queue.removeprefix('/queue/')}")["ready"] > 40
        assert memory(front) - before < 20 * MB
        assert numbers(slow.receive() for _ in range(120)) == list(range(120))


def test_heart_beats_pass_and_silence_is_noticed(pair):
    with Peer.dial(pair[0].port) as peer:
        peer.connect(ANN | {"heart-beat": "500,500"})
        assert socket_of(peer).recv(1) == b"\n"
        assert "heart-beat" in peer.error()


@pytest.mark.parametrize(
    "lines",
    [
        [encode_frame("CONNECT", ANN)],
        [b"x" * 20_000],
        [
            b'{"stompbroker": 1, "nonce": "1"}\n',
            b'{"proof": "00", "request": {"host": "default"}}\n',
        ],
    ],
)
def test_the_cluster_port_takes_nothing_from_anyone_else(request, pair, lines):
    owner = pair[1]
    link = socket.create_connection(("127.0.0.1", int(owner.banner["cluster"].split(":")[1])), 30)
    if "tls" in owner.banner:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        link = context.wrap_socket(link)
    with link:
        for line in lines[:-1]:
            link.sendall(line)
            assert b"nonce" in link.recv(1000)
        with pytest.raises(OSError):
            link.sendall(lines[-1])
            assert link.recv(1000) == b""
            raise ConnectionResetError
    assert "the cluster port has turned 127.0.0.1" in owner.log()
