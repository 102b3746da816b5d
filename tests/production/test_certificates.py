"""Signing in with a client certificate, on STOMP's ports and on the console's."""

import pytest
import trustme

from stompbroker._process import BrokerProcess
from stompbroker.passwords import hash_password
from tests.console.support import Visitor, basic, queue_path
from tests.production.reload.support import admitted, refusal
from tests.support import transports

USERS = {
    "by-dns": ("worker.example", "admin"),
    "by-common-name": ("Żaneta, Billing", "read"),
    "by-uri": ("spiffe://example/ns/shop", "metrics"),
    "by-email": ("ops@example.com", "none"),
    "by-address": ("192.0.2.7", "none"),
}
OWN_NAMES = ["worker.example", "ops@example.com"]


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return transports.Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def broker(tmp_path_factory, certificates):
    settings = certificates.settings() + f"tls_client_ca = {certificates.root_file}\n"
    settings += "[admin]\ntls = yes\n"
    settings += f"[user:ann]\npassword_hash = {hash_password('secret')}\nconsole = admin\n"
    for name, (certificate, role) in USERS.items():
        settings += f"[user:{name}]\ncertificate = {certificate}\nconsole = {role}\n"
    with BrokerProcess(tmp_path_factory.mktemp("broker"), settings) as process:
        yield process
    assert "Traceback" not in process.log()


@pytest.fixture
def who(broker, certificates):
    """Nobody may send, and that refusal names the user. Any earlier one is given as it is."""

    def ask(*names, common_name=None, transport="tls", **headers):
        tls = certificates.client_context(*names, common_name=common_name)
        with transports.dial(broker, transport, tls) as peer:
            peer.write("CONNECT", headers)
            if (answer := peer.read()).command == "ERROR":
                return answer.headers["message"]
            return refusal(peer, "SEND", destination="/queue/a").split("'")[1]

    return ask


@pytest.fixture
def visit(broker, certificates):
    return lambda *names, **more: Visitor(
        broker.console_url, certificates.client_context(*names, **more)
    )


@pytest.mark.parametrize("transport", ["tls", "websocket-tls"])
def test_a_common_or_alternative_name_signs_its_user_in(who, transport):
    for name in ("by-dns", "by-email", "by-address", "by-uri"):
        assert who("other.example", USERS[name][0], transport=transport) == name
    assert who(common_name="Żaneta, Billing", transport=transport) == "by-common-name"


@pytest.mark.parametrize("name", ["*.example", "a.worker.example", "worker.example.org"])
def test_a_name_must_match_whole(who, name):
    assert who(name) == f"no login was given, and no user has the certificate {name!r}"


def test_a_login_that_is_no_users_name_yields_to_the_certificate(who):
    assert who("worker.example", login="guest", passcode="guest") == "by-dns"


def test_another_users_login_needs_that_users_password(who):
    assert who("worker.example", login="ann", passcode="secret") == "ann"
    for login in ("ann", "by-email"):
        assert who("worker.example", login=login) == "wrong login or passcode"


def test_the_login_chooses_among_the_users_that_a_certificate_fits(who):
    assert "fits the users 'by-dns' and 'by-email'" in who(*OWN_NAMES)
    assert who(*OWN_NAMES, login="by-email") == "by-email"


@pytest.mark.parametrize("transport", ["stomp", "websocket"])
def test_the_name_alone_admits_nobody(who, transport):
    assert who(transport=transport, login="by-dns") == "wrong login or passcode"


def test_the_same_name_from_another_authority_admits_nobody(broker, certificates):
    tls = certificates.client_context()
    trustme.CA().issue_cert("worker.example").configure_cert(tls)
    with transports.dial(broker, "tls", tls) as peer:
        assert not admitted(peer)
    with pytest.raises(OSError):
        Visitor(broker.console_url, tls).get("/api/v1/queues")


def test_a_resumed_tls_session_keeps_its_user(broker, certificates):
    tls, session = certificates.client_context("worker.example"), None
    for resumed in (False, True):
        plain = transports.open_socket(broker, "tls")
        link = tls.wrap_socket(plain, server_hostname="127.0.0.1", session=session)
        with transports.Peer(link) as peer:
            assert admitted(peer)
            assert link.session_reused == resumed
            session = link.session


def test_the_console_and_the_api_need_no_password(visit, broker, queue):
    visitor = visit("worker.example")
    page = visitor.get("/").text
    assert "by-dns" in page
    assert "Sign out" not in page
    assert visitor.submit("/send", destination=queue, new=queue, body="a").status == 303
    assert visitor.post_json(f"/api/v1{queue_path(queue)}/purge", {"all": True}).json["count"] == 1


def test_another_site_cannot_use_a_browsers_certificate(visit, queue):
    visitor = visit("worker.example")
    foreign = {"Origin": "https://a.example", "Content-Type": "text/plain"}
    body = f'{{"destination": "{queue}"}}'
    assert visitor.ask("POST", "/api/v1/messages", body, foreign).status == 415
    foreign["Content-Type"] = "application/x-www-form-urlencoded"
    assert visitor.ask("POST", "/send", f"destination={queue}&new={queue}", foreign).status == 400
    assert visitor.get(f"/api/v1{queue_path(queue)}").status == 404


def test_the_users_role_holds(visit):
    reader, nobody = visit(common_name="Żaneta, Billing"), visit("ops@example.com")
    assert reader.get("/api/v1/queues").status == 200
    assert reader.post_json("/api/v1/reload", {}).status == 403
    assert (nobody.get("/metrics").status, nobody.get("/").status) == (403, 303)


def test_a_password_signs_in_as_another_user(visit):
    visitor = visit("ops@example.com")
    assert visitor.get("/metrics", basic("ann", "secret")).status == 200
    assert visitor.get("/metrics", basic("by-dns", "")).status == 401
    assert visitor.sign_in("ann", "secret").status == 303
    assert "ann Sign out" in visitor.get("/").text


def test_a_basic_name_chooses_among_the_users_that_a_certificate_fits(visit):
    visitor = visit(*OWN_NAMES)
    assert "fits the users" in visitor.get("/metrics").json["error"]
    assert visitor.get("/").status == 303
    assert visitor.get("/metrics", basic("by-dns", "")).status == 200


def test_no_header_stands_in_for_a_certificate(visit, start_broker):
    plain = start_broker("[user:a]\ncertificate = worker.example\nconsole = read")
    for visitor in (visit("other.example"), Visitor(plain.console_url)):
        assert (
            visitor.get("/metrics", {"StompbrokerCertificate": '["worker.example"]'}).status == 401
        )
