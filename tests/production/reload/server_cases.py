"""The settings of listeners, logs, the console and users."""

import json
import signal
import ssl

import pytest
import trustme
import websocket

from tests.api.support import Api
from tests.faults.support import accepts_connections
from tests.production.reload.cases import case
from tests.production.reload.support import NEW, OLD, Site, admitted, refusal
from tests.support import wait_until

ALICE = {"login": "alice", "passcode": "old"}


@case("broker", "include")
def included_user_appears(site, change):
    (site.broker.folder / "more.ini").write_text(
        f"[user:bob]\npassword_hash = {OLD}\nconsole = read"
    )
    change("more*.ini")
    assert Api(site.broker, "bob:old").request("GET", "/queues").status == 200


@case("broker", "websocket_origins")
def page_is_admitted(site, change):
    with pytest.raises(websocket.WebSocketBadStatusException):
        site.dial("websocket", origin="https://app.example")
    change("https://app.example")
    for transport in ("websocket", "websocket-tls"):
        assert admitted(site.dial(transport, origin="https://app.example"))


def _other_certificate(site):
    """A file with a key and a certificate from another root, and a client that trusts only it."""
    root, file = trustme.CA(), site.broker.folder / "other.pem"
    root.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file)
    root.configure_trust(trust := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    return file, trust


@case("broker", "tls_certificate")
def other_certificate_is_served(site, change):
    file, trust = _other_certificate(site)
    change(file, tls_key=file)
    assert admitted(site.dial("tls", trust))


@case("broker", "tls_key")
def other_key_is_used(site, change):
    file, trust = _other_certificate(site)
    change(file, tls_certificate=file)
    assert admitted(site.dial("websocket-tls", trust))


@case("broker", "tls_client_ca")
def clients_need_a_certificate(site, change):
    change(site.certificates.root_file)
    assert not admitted(site.dial("tls"))
    assert admitted(site.dial("tls", site.certificates.client_context("anyone")))


@case("broker", "allow_anonymous")
def anonymous_clients_are_closed(site, change):
    peer = site.connect()
    change("no")
    assert "anonymous" in peer.error()
    assert not admitted(site.dial())


@case("broker", "proxy_protocol")
def new_connections_need_the_header(site, change):
    before = site.connect()
    change("yes")
    assert not admitted(site.dial())
    (proxied := site.dial()).link.sendall(b"PROXY TCP4 192.0.2.1 127.0.0.1 1000 61613\r\n")
    assert admitted(proxied)
    before.send(site.queue)


@case("broker", "drain_timeout")
def stop_waits_for_an_ack(site, change):
    change("30s")
    (folder := site.broker.folder / "stopped").mkdir()
    own = Site(folder)
    with own.broker, own.consumer() as peer:
        own.send("held")
        message = peer.receive()
        own.reload("broker", drain_timeout="30s")
        own.broker.send_signal(signal.SIGTERM)
        wait_until(lambda: not accepts_connections(own.broker.port))
        peer.ack(message)


@case("admin", "warn_after")
def warning_comes_sooner(site, change):
    change("1h")
    site.send("waits")
    assert site.warnings() == []
    change("0")
    wait_until(lambda: "no-consumer" in site.warnings())


@case("admin", "trusted_proxies")
def forwarded_prefix_counts(site, change):
    def sign_in_page():
        return site.visitor().get("/", {"X-Forwarded-Prefix": "/broker"}).headers["Location"]

    assert sign_in_page() == "/sign-in"
    change("127.0.0.1")
    assert sign_in_page() == "/broker/sign-in"


def _logged_for_a_mistake(site):
    logged = len(site.broker.log())
    refusal(site.connect(), "SEND", destination="")
    return site.broker.log()[logged:]


@case("log", "format")
def lines_become_json(site, change):
    change("json")
    assert json.loads(_logged_for_a_mistake(site).splitlines()[-1])["level"] == "warning"


@case("log", "level")
def warnings_are_left_out(site, change):
    assert "closing the connection" in _logged_for_a_mistake(site)
    change("error")
    assert _logged_for_a_mistake(site) == ""


@case("user", "password_hash")
def only_the_new_password_admits(site, change):
    site.add_user()
    site.connect(ALICE)
    change(NEW)
    assert not admitted(site.dial(), **ALICE)
    assert admitted(site.dial(), login="alice", passcode="new")


@case("user", "certificate")
def only_the_new_name_admits(site, change):
    site.edit("broker", tls_client_ca=site.certificates.root_file, allow_anonymous="no")
    site.add_user(certificate="old.example")
    old, new = map(site.certificates.client_context, ("old.example", "new.example"))
    assert admitted(site.dial("tls", old))
    change("new.example")
    assert not admitted(site.dial("tls", old))
    assert admitted(site.dial("tls", new))


@case("user", "send")
def open_connection_gains_and_loses_it(site, change):
    site.add_user(send=site.queue)
    peer = site.connect(ALICE)
    peer.send(site.queue)
    change(site.topic)
    peer.send(site.topic)
    assert "may not send" in refusal(peer, "SEND", destination=site.queue)


@case("user", "subscribe")
def subscriber_that_loses_it_is_closed(site, change):
    site.add_user()
    loser, keeper = site.connect(ALICE), site.connect(ALICE)
    loser.subscribe(site.topic)
    keeper.subscribe(site.queue)
    change(site.queue)
    assert "may not subscribe" in loser.error()
    site.send("through")
    assert keeper.receive().text == "through"


@case("user", "console")
def role_changes(site, change):
    site.add_user(console="admin")
    api = Api(site.broker, "alice:old")
    api.post("/messages", destination=site.queue)
    change("read")
    api.post("/messages", 403, destination=site.queue)
    assert api.request("GET", "/queues").status == 200


@case("user", "hosts")
def connection_to_a_lost_host_is_closed(site, change):
    site.add_user(hosts="default, shop")
    at_home, in_shop = site.connect(ALICE), site.connect(ALICE, host="shop")
    change("default")
    assert "alice" in in_shop.error()
    at_home.send(site.queue)
