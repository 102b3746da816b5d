"""What is particular to TLS."""

import ssl
from contextlib import suppress

import pytest
import trustme

from stompbroker._process import BrokerProcess
from tests.support import wait_until
from tests.support.peer import Peer
from tests.support.transports import open_socket, read_bytes, socket_of

VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]
both = pytest.mark.parametrize("transport", ["tls", "websocket-tls"])


@pytest.fixture(scope="module")
def client_ca():
    return trustme.CA()


@pytest.fixture(scope="module")
def demanding_broker(tmp_path_factory, certificates, client_ca):
    folder = tmp_path_factory.mktemp("demanding")
    client_ca.cert_pem.write_to_path(folder / "clients.pem")
    with BrokerProcess(folder, certificates.settings() + "tls_client_ca = clients.pem") as process:
        yield process
    assert "Traceback" not in process.log()


@pytest.fixture(params=VERSIONS, ids=lambda version: version.name)
def context(request, certificates):
    context = certificates.client_context()
    context.minimum_version = context.maximum_version = request.param
    return context


@both
def test_a_client_with_a_certificate_from_the_authority_is_served(
    dial, demanding_broker, context, client_ca, queue
):
    client_ca.issue_cert("client.example").configure_cert(context)
    peer = dial(demanding_broker, context).connect()
    peer.send(queue)
    assert socket_of(peer).version() == context.maximum_version.name.replace("_", ".")


def test_a_client_with_a_certificate_may_resume_its_session(demanding_broker, context, client_ca):
    client_ca.issue_cert("client.example").configure_cert(context)
    session = None
    for resumed in (False, True):
        plain = open_socket(demanding_broker, "tls")
        with Peer(context.wrap_socket(plain, server_hostname="localhost", session=session)) as peer:
            peer.connect()
            assert peer.link.session_reused == resumed
            session = peer.link.session
            peer.disconnect()


@both
@pytest.mark.parametrize("stranger", [False, True])
def test_no_certificate_or_a_strangers_is_refused(dial, demanding_broker, context, stranger):
    if stranger:
        trustme.CA().issue_cert("client.example").configure_cert(context)
    logged = demanding_broker.log().count("the TLS handshake failed")
    with pytest.raises(ssl.SSLError, match="ALERT"):
        dial(demanding_broker, context).connect()
    wait_until(lambda: demanding_broker.log().count("the TLS handshake failed") > logged)


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_versions_before_1_2_are_refused(broker, certificates):
    context = certificates.client_context()
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL_VERSION"):
        open_socket(broker, "tls", context)


def test_plain_stomp_on_the_tls_port_is_closed_unanswered(broker):
    with Peer(open_socket(broker, "tls")) as peer:
        peer.write("CONNECT")
        assert b"CONNECTED" not in read_bytes(peer)


def test_receipts_follow_the_clients_close_notify(broker, context, queue):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    session = context.wrap_bio(incoming, outgoing, server_hostname="localhost")
    with Peer(open_socket(broker, "tls")) as peer:
        while session.version() is None:
            try:
                session.do_handshake()
            except ssl.SSLWantReadError:
                peer.link.sendall(outgoing.read())
                incoming.write(peer.link.recv(65536))
        session.write(f"CONNECT\n\n\0SEND\ndestination:{queue}\nreceipt:owed\n\n\0".encode())
        with suppress(ssl.SSLWantReadError):
            session.unwrap()
        peer.link.sendall(outgoing.read())
        incoming.write(read_bytes(peer))
    answer = b""
    with pytest.raises(ssl.SSLZeroReturnError):  # the broker's own close_notify
        while True:
            answer += session.read()
    assert answer.endswith(b"RECEIPT\nreceipt-id:owed\n\n\0\n")
