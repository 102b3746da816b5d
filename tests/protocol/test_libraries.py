"""Unmodified client libraries over TLS and WebSocket."""

import json
import os
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

import pytest
import stomp
from playwright.sync_api import Error as PageError

from stompbroker.client import Connection
from tests.support import PATIENCE, need_program, unavailable
from tests.support.browser import browser  # noqa: F401
from tests.support.transports import address_of

JS = Path(__file__).parent.parent / "js"
EXCHANGED = {
    "subprotocol": "v12.stomp",
    "version": "1.2",
    "received": [
        {"note": "a:b\nc", "body": "żółw 🐢"},
        {"note": "bytes", "body": [0, 255, 10, 0]},
        {"note": "split", "body": "ż" * 20_000},
    ],
}


class Inbox(stomp.ConnectionListener):
    def __init__(self):
        self.frames = SimpleQueue()
        self.on_message = self.on_receipt = self.on_error = self.frames.put


@pytest.mark.parametrize("transport", ["tls", "websocket", "websocket-tls"])
def test_stomp_py_sends_receives_and_acknowledges(broker, certificates, transport, queue, drain):
    addresses = [address_of(broker, transport)]
    kind = stomp.WSConnection if "websocket" in transport else stomp.Connection12
    connection, inbox = kind(addresses), Inbox()
    if "tls" in transport:
        connection.set_ssl(addresses, ca_certs=str(certificates.root_file))
    connection.set_listener("inbox", inbox)
    connection.connect(wait=True)
    for body in ("żółw", "left"):
        connection.send(queue, body)
    connection.subscribe(queue, "s", "client-individual", {"activemq.prefetchSize": "1"})
    message = inbox.frames.get(timeout=PATIENCE)
    assert message.body == "żółw"
    connection.ack(message.headers["ack"])
    assert inbox.frames.get(timeout=PATIENCE).body == "left"
    connection.unsubscribe("s", receipt="gone")
    assert inbox.frames.get(timeout=PATIENCE).headers == {"receipt-id": "gone"}
    connection.disconnect()
    assert drain(queue) == [b"left"]


def test_our_own_client_works_over_tls(broker, tls, queue, drain):
    body = os.urandom(1_500_000)
    with Connection(broker.banner["tls"], tls=tls) as connection:
        connection.send(queue, body)
        with connection.subscribe(queue, prefetch=1) as consumer:
            message = consumer.receive(timeout=PATIENCE)
            assert message.body == body
            message.ack()
    assert drain(queue) == []


@pytest.fixture
def stompjs():
    bundle = JS / "node_modules/@stomp/stompjs/bundles/stomp.umd.js"
    return bundle if bundle.exists() else unavailable("`npm install` in tests/js")


@pytest.mark.parametrize(("scheme", "transport"), [("ws", "websocket"), ("wss", "websocket-tls")])
def test_stompjs_works_from_node(stompjs, broker, certificates, scheme, transport, queue, drain):
    url = f"{scheme}://{broker.banner[transport]}/stomp"
    output = subprocess.check_output(
        [need_program("node"), JS / "exchange.js", url, queue],
        env={**os.environ, "NODE_EXTRA_CA_CERTS": str(certificates.root_file)},
        timeout=PATIENCE,
    )
    assert json.loads(output) == EXCHANGED
    assert drain(queue) == []


@pytest.fixture
def exchange_in_page(stompjs, browser):  # noqa: F811
    def exchange(page_url, broker_url, queue):
        with browser.new_context(ignore_https_errors=True) as context:
            page = context.new_page()
            page.goto(page_url)
            page.add_script_tag(content=stompjs.read_text(encoding="utf-8"))
            page.add_script_tag(content=(JS / "exchange.js").read_text(encoding="utf-8"))
            return page.evaluate("given => exchange(StompJs, ...given)", [broker_url, queue])

    return exchange


@pytest.mark.parametrize(("scheme", "transport"), [("ws", "websocket"), ("wss", "websocket-tls")])
def test_stompjs_works_in_chromium(
    exchange_in_page, page_url, broker, scheme, transport, queue, drain
):
    assert exchange_in_page(page_url, f"{scheme}://{broker.banner[transport]}/", queue) == EXCHANGED
    assert drain(queue) == []


def test_chromium_is_refused_on_a_page_whose_origin_is_not_listed(
    exchange_in_page, page_url, start_broker, queue
):
    broker = start_broker(
        "[broker]\nwebsocket_listen = 127.0.0.1:0\nwebsocket_origins = https://app.example.com"
    )
    with pytest.raises(PageError, match="the WebSocket failed"):
        exchange_in_page(page_url, f"ws://{broker.banner['websocket']}/", queue)
    assert f"'{page_url}' is not in websocket_origins" in broker.log()


@pytest.fixture
def page_url(tmp_path):
    """An empty page with a loopback origin."""
    (tmp_path / "index.html").write_text("<!doctype html>")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
