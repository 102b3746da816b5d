import json
import socket
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest
from twisted.internet.address import IPv4Address
from twisted.internet.task import Clock
from twisted.internet.testing import StringTransport

from stompbroker.admin import hosting
from stompbroker.admin.app import MAX_REQUEST_BODY
from tests.console.support import Visitor, queue_path
from tests.support import PATIENCE, wait_until
from tests.support.transports import Certificates

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9", "127.0.0.1:9", "[::1]", "[::1]:9"])
def test_with_no_users_loopback_names_are_served_on_any_port(visitor, host):
    assert visitor.get("/", {"Host": host}).status == 200


@pytest.mark.parametrize("host", ["a.example", "127.0.0.1.a.example", "localhost@a.example", ""])
@pytest.mark.parametrize("path", ["/", "/api/v1/queues", "/metrics"])
def test_with_no_users_any_other_host_name_is_refused(visitor, host, path):
    reply = visitor.get(path, {"Host": host})
    assert reply.status == 403 and "the Host header must be localhost" in reply.text


@pytest.mark.parametrize(
    "head", [b"/healthz HTTP/1.0", b"/healthz HTTP/1.0\r\nHost: a.example", b"/metrics HTTP/1.0"]
)
def test_with_no_users_a_probe_needs_no_loopback_host_header(visitor, head):
    with socket.create_connection((visitor.place.hostname, visitor.place.port), PATIENCE) as link:
        link.sendall(b"GET %s\r\n\r\n" % head)
        with link.makefile("rb") as reply:
            assert reply.readline().split()[1] == b"200"


@pytest.mark.parametrize("path", ["/", "/nowhere", "/api/v1/queues", "/static/icon.svg"])
def test_every_answer_forbids_inline_and_foreign_content(visitor, path):
    headers = visitor.get(path).headers
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_errors_are_json_under_the_api_and_pages_elsewhere(visitor):
    assert visitor.get("/api/v1/nowhere").json == {"error": "/api/v1/nowhere does not exist"}
    assert "/nowhere does not exist" in visitor.get("/nowhere").text
    reply = visitor.ask("DELETE", "/api/v1/queues")
    assert reply.status == 405 and "GET" in reply.headers["Allow"] and reply.json["error"]


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded", ""])
def test_an_api_post_must_declare_json(visitor, peer, queue, kind):
    peer.send(queue)
    purge = f"/api/v1{queue_path(queue)}/purge"
    assert visitor.ask("POST", purge, '{"all": true}', {"Content-Type": kind}).status == 415
    assert visitor.ready(queue) == 1


def test_a_body_declared_too_large_is_refused_before_it_is_sent(visitor):
    reply = visitor.ask("POST", "/send", headers={"Content-Length": str(2**40)})
    assert reply.status == 413 and str(MAX_REQUEST_BODY) in reply.json["error"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_is_taken_up_to_the_cap_and_no_further(visitor, peer, queue, chunked):
    peer.send(queue)

    def purge(length):
        body = json.dumps({"all": True}).encode().ljust(length)
        path = f"/api/v1{queue_path(queue)}/purge"
        return visitor.ask("POST", path, iter([body[:9], body[9:]]) if chunked else body, JSON)

    assert purge(MAX_REQUEST_BODY + 1).status == purge(8 * MAX_REQUEST_BODY).status == 413
    assert purge(MAX_REQUEST_BODY).json["count"] == 1


def test_a_request_that_trickles_in_is_timed_out():
    clock, transport = Clock(), StringTransport()
    site = hosting._Site(None, hosting._Workers(clock, 1), clock)
    channel = site.buildProtocol(IPv4Address("TCP", "127.0.0.1", 1))
    channel.makeConnection(transport)
    for _ in range(hosting.REQUEST_PATIENCE):
        assert not transport.disconnecting
        channel.dataReceived(b"G")
        clock.advance(1)
    assert transport.disconnecting


def test_a_health_check_is_answered_while_other_requests_wait_for_a_thread():
    def app(environ, start_response):
        start_response("200 OK", [])
        return [b"answered"]

    def ask(path):
        address = IPv4Address("TCP", "127.0.0.1", 1)
        channel, transport = site.buildProtocol(address), StringTransport()
        channel.makeConnection(transport)
        channel.dataReceived(b"GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n" % path)
        return transport

    clock, calls = Clock(), []
    clock.callFromThread = lambda *call, **more: calls.append(partial(*call, **more))
    site = hosting._Site(app, hosting._Workers(clock, 0), clock)
    page, health = ask(b"/"), ask(b"/healthz")

    def answered():
        while calls:
            calls.pop(0)()
        return b"answered" in health.value()

    wait_until(answered)
    assert page.value() == b""


def test_requests_leave_nothing_in_the_log_and_open_ones_do_not_delay_a_stop(start_broker):
    broker = start_broker()
    visitor = Visitor(broker.console_url)
    quiet = broker.log()
    for _ in range(5):
        with closing(visitor.dial()) as impatient:
            impatient.request("GET", "/")
    assert visitor.get("/nowhere").status == 404
    with closing(visitor.dial()) as unfinished, closing(visitor.dial()) as unread:
        unfinished.request("POST", "/send", headers={"Content-Length": "5"})
        unread.request("GET", "/")
        assert broker.stop() == 0
    assert all(" INFO stompbroker: st" in line for line in broker.log()[len(quiet) :].splitlines())


def test_a_port_in_use_is_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        settings = tmp_path / "stompbroker.ini"
        settings.write_text(f"[broker]\nlisten = 127.0.0.1:0\n[admin]\nlisten = {address}")
        command = [sys.executable, "-m", "stompbroker", "serve", "--config", settings]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert result.stderr == (
        f"stompbroker: cannot listen on {address} ([admin] listen): Address already in use\n"
    )


def test_the_console_can_be_switched_off(start_broker):
    assert "console" not in start_broker(environment={"STOMPBROKER_ADMIN_LISTEN": ""}).banner


def test_with_tls_the_console_is_https_and_its_cookie_secure(start_broker, tmp_path, queue):
    certificates = Certificates(tmp_path)
    broker = start_broker(f"{certificates.settings()}\n[admin]\ntls = yes")
    assert broker.console_url.startswith("https://")
    visitor = Visitor(broker.console_url, certificates.client_context())
    assert "Secure" in visitor.get("/send").headers["Set-Cookie"]
    assert visitor.submit("/send", destination=queue, new=queue).status == 303
    assert visitor.ready(queue) == 1
    with pytest.raises(ConnectionError):
        Visitor(broker.console_url).get("/")
