"""The example page in examples/catch_up, on stomp.js in Chromium."""

# ruff: noqa: F811
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import free_port, unavailable
from tests.support.browser import browser  # noqa: F401

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/catch_up"
MODULES = ROOT / "tests/js/node_modules"


@pytest.fixture
def site(tmp_path):
    """The example's folder as it is after `npm install`, on a web server."""
    if not MODULES.exists():
        unavailable("`npm install` in tests/js")
    folder = shutil.copytree(
        EXAMPLE, tmp_path / "site", ignore=shutil.ignore_patterns("node_modules")
    )
    (folder / "node_modules").symlink_to(MODULES)
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_the_page_shows_each_message_once_over_a_disconnect_and_a_crash(
    browser, site, start_broker, connect
):
    address = f"127.0.0.1:{free_port()}"
    broker = start_broker(
        (EXAMPLE / "stompbroker.ini").read_text(),
        environment={"STOMPBROKER_BROKER_WEBSOCKET_LISTEN": address},
    )
    sent = []

    def publish(*headlines):
        peer = connect(broker)
        for headline in headlines:
            peer.send("/topic/news", headline)
        sent.extend(headlines)

    with browser.new_page() as page:
        news, status = page.get_by_role("listitem"), page.get_by_role("status")
        publish("before the page", "<b>stays text</b>")
        page.goto(f"{site}?broker=ws://{address}/")
        expect(news).to_have_text(sent)
        publish("live")
        expect(news).to_have_text(sent)

        page.get_by_role("button", name="Go offline").click()
        expect(status).to_have_text("Offline")
        publish("missed one", "missed two")
        expect(news).to_have_count(3)
        page.get_by_role("button", name="Go online").click()
        expect(news).to_have_text(sent)

        broker.kill()
        expect(status).to_have_text("Offline")
        broker.start()
        publish("after the crash")
        expect(status).to_have_text("Online")
        publish("live again")
        expect(news).to_have_text(sent)
