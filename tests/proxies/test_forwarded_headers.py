"""Whose X-Forwarded- headers count, and what bad ones do."""

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.admin.proxies import TrustedProxies
from stompbroker.config import ConfigError
from tests.config.support import read
from tests.console.support import Visitor

FORWARDED = {"X-Forwarded-Prefix": "/a/b/", "X-Forwarded-Proto": "https"}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    settings = "[admin]\ntrusted_proxies = 127.0.0.1"
    with BrokerProcess(tmp_path_factory.mktemp("broker"), settings) as running:
        yield running
    assert "Traceback" not in running.log()


class Stranger(Visitor):
    def dial(self):
        connection = super().dial()
        connection.source_address = ("127.0.0.9", 0)
        return connection


@pytest.mark.parametrize(("kind", "prefix"), [(Visitor, "/a/b"), (Stranger, "")])
def test_only_a_trusted_proxys_headers_count(broker, kind, prefix):
    visitor = kind(broker.console_url)
    reply = visitor.get("/send", FORWARDED)
    assert f"{prefix}/static/base.css" in reply.links()
    cookie = reply.headers["Set-Cookie"].split("; ")
    assert f"Path={prefix or '/'}" in cookie and ("Secure" in cookie) == bool(prefix)
    large = {**FORWARDED, "Content-Length": str(2**30), "Accept": "text/html"}
    assert visitor.ask("POST", "/send", headers=large).headers["Location"] == f"{prefix}/too-large"


@pytest.mark.parametrize("wanted", ["/other", "/a/bc", "//a.example/a/b/", ""])
def test_a_sign_in_leads_only_to_pages_under_the_prefix(broker, wanted):
    reply = Visitor(broker.console_url).get(f"/sign-in?next={wanted}", FORWARDED)
    assert reply.headers["Location"] == "/a/b/"


@pytest.mark.parametrize(
    "prefix", ["//a.example", "broker", "/a; Domain=x", "/a/../b", "/\\a", "/é"]
)
def test_a_prefix_that_is_no_plain_path_is_refused(broker, prefix):
    reply = Visitor(broker.console_url).get("/", {"X-Forwarded-Prefix": prefix})
    assert reply.status == 400 and "X-Forwarded-Prefix must be a path" in reply.text


def test_a_header_with_underscores_does_not_pass_for_the_proxys(broker):
    reply = Visitor(broker.console_url).get("/", {**FORWARDED, "X_Forwarded_Prefix": "/c"})
    assert "/a/b/queues" in reply.links()


@pytest.mark.parametrize("hosts", [("a.example", "localhost"), ("localhost", "a.example")])
def test_with_no_users_both_host_headers_must_be_loopback(broker, hosts):
    headers = zip(("Host", "X-Forwarded-Host"), hosts, strict=True)
    assert Visitor(broker.console_url).get("/", headers).status == 403


@pytest.mark.parametrize(
    ("sender", "header", "client"),
    [
        ("10.0.0.1", "192.0.2.1", "192.0.2.1"),
        ("10.0.0.1", "192.0.2.2, 192.0.2.1, 10.0.0.2", "192.0.2.1"),
        ("10.0.0.1", "10.0.0.3,10.0.0.2", "10.0.0.3"),
        ("::ffff:10.0.0.1", "192.0.2.1:4711", "192.0.2.1"),
        ("::1", "[2001:db8::1]:4711", "2001:db8::1"),
        ("10.0.0.1", "192.0.2.1, unknown", "10.0.0.1"),
        ("10.0.0.1", "", "10.0.0.1"),
        ("192.0.2.9", "192.0.2.1", "192.0.2.9"),
    ],
)
def test_the_client_is_the_last_hop_that_is_not_trusted(sender, header, client):
    trusted = read("[admin]\ntrusted_proxies = 10.0.0.7/8, [::1]").admin.trusted_proxies
    app = TrustedProxies(lambda environ, _: environ["REMOTE_ADDR"], lambda: trusted)
    assert app({"REMOTE_ADDR": sender, "HTTP_X_FORWARDED_FOR": header}, None) == client


def test_a_proxy_is_named_by_its_address():
    with pytest.raises(ConfigError, match=r"localhost. is not an IP address or a network"):
        read("[admin]\ntrusted_proxies = localhost")
