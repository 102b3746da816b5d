# ruff: noqa: F811
"""The console and WebSocket under /broker/, with TLS ending at nginx."""

import http.client
import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from stompbroker._process import BrokerProcess
from stompbroker.admin.app import MAX_REQUEST_BODY
from stompbroker.passwords import hash_password
from tests.console.support import Visitor, basic, queue_path
from tests.proxies.support import CLIENT, from_manual, nginx
from tests.support import PATIENCE, free_port
from tests.support.browser import browser  # noqa: F401
from tests.support.peer import Peer
from tests.support.transports import Certificates, WebSocketLink

USERS = f"""
[user:ada]
password_hash = {hash_password("secret")}
console = admin
send = /queue/>, /topic/>
subscribe = /queue/>, /topic/>
[queue:>]
retain = 1h
"""
ADA = basic("ada", "secret")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    origin, certificates = f"https://127.0.0.1:{port}", Certificates(folder)
    settings = from_manual("ini", {":61614": ":0", "https://example.com": origin})
    with BrokerProcess(folder / "broker", settings + USERS) as broker:
        here = {
            "listen 443": f"listen 127.0.0.1:{port}",
            "/etc/ssl/example.com": folder,
            "127.0.0.1:8161": urlsplit(broker.console_url).netloc,
            "127.0.0.1:61614": broker.banner["websocket"],
        }
        with nginx(folder, from_manual("nginx", here), port):
            tls = certificates.client_context()
            yield SimpleNamespace(broker=broker, port=port, url=f"{origin}/broker/", tls=tls)
    assert "Traceback" not in broker.log()


@pytest.fixture
def peer(site, connect):
    return connect(site.broker, login="ada", passcode="secret")


@pytest.fixture
def visitor(site):
    return Visitor(site.url, site.tls)


@pytest.fixture
def page(browser, site):
    """No request of the browser's may leave the prefix or fail, and no script may."""
    faults = []

    def note(response):
        if not response.url.startswith(site.url) or response.status in (404, 500):
            faults.append((response.url, response.status))

    with browser.new_context(ignore_https_errors=True) as context:
        tab = context.new_page()
        tab.on("response", note)
        tab.on("pageerror", lambda error: faults.append(str(error)))
        yield tab
    assert faults == []


def sign_in(page):
    page.get_by_label("User name").fill("ada")
    page.get_by_label("Password").fill("secret")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def test_a_browser_signs_in_watches_acts_and_signs_out(page, site, peer):
    queue = "/queue/eu/orders 100%"
    peer.send(queue, "first")
    wanted = site.url + queue_path(queue)[1:]
    page.goto(wanted)
    sign_in(page)
    assert page.url == wanted
    expect(page.locator("#nav [aria-current]")).to_have_text("Queues")
    (cookie,) = page.context.cookies()
    assert (cookie["path"], cookie["secure"]) == ("/broker", True)

    peer.send(queue, "second")
    expect(page.locator("#figures b").first).to_have_text("2")
    page.goto(f"{wanted}/messages")
    page.get_by_role("row").filter(has_text="first").get_by_role("checkbox").check()
    page.get_by_role("button", name="Delete ticked").click()
    page.get_by_role("button", name="Delete 1 message").click()
    expect(page.get_by_text("Deleted 1 message.")).to_be_visible()
    page.get_by_label("Find a message").fill("second")
    page.keyboard.press("Enter")
    expect(page.locator("#found tr")).to_have_count(1)

    page.get_by_role("link", name="Send", exact=True).click()
    page.get_by_label("Destination").fill(queue)
    page.get_by_label("Body").evaluate(f"area => area.value = 'x'.repeat({MAX_REQUEST_BODY})")
    page.get_by_label("Destination").press("Enter")
    expect(page.get_by_text("A form holds at most")).to_be_visible()
    page.get_by_role("link", name="Go back").click()
    assert page.url == f"{site.url}send"

    page.get_by_role("button", name="Sign out").click()
    sign_in(page)
    assert page.url == site.url


def test_every_link_and_form_stays_under_the_prefix(visitor, peer, queue, topic):
    peer.send(queue, "held")
    peer.send(queue, "scheduled", AMQ_SCHEDULED_DELAY=600_000)
    peer.subscribe(topic)
    peer.subscribe(queue)
    token = visitor.token("/broker/sign-in")
    visitor.post_form("/broker/sign-in", csrf_token=token, name="ada", password="secret")
    seen, waiting = set(), ["/broker/"]
    while waiting:
        reply = visitor.get(url := waiting.pop())
        assert reply.status == 200, url
        if reply.headers.get_content_type() != "text/html":
            continue
        for attribute in ("href", "src", "action", "formaction"):
            for link in reply.links(attribute):
                assert link.startswith(("/broker/", "#")), (url, link)
                path = urlsplit(link).path
                if path and path not in seen and "action" not in attribute:
                    seen.add(path)
                    waiting.append(link)
    assert {f"/broker{queue_path(queue)}/messages", "/broker/static/console.js"} < seen


@pytest.mark.parametrize(
    "name",
    ["a/b", "a//b/", "a%2Fb", "a/../b", "..", "a?b#c;d+é", "l" * 9000],
    ids=lambda name: name[:12],
)
def test_any_name_survives_the_proxy(visitor, peer, name):
    peer.send(f"/queue/{name}")
    path = "/queues/..;" if name == ".." else queue_path(f"/queue/{name}")
    assert visitor.get(f"/broker/api/v1{path}", ADA).json["name"] == name


def test_the_description_names_the_prefix(visitor):
    assert visitor.get("/broker/api/v1/openapi.json", ADA).json["servers"] == [{"url": "/broker"}]


def test_a_wrong_password_is_put_down_to_the_client_whatever_it_claims(site):
    connection = http.client.HTTPSConnection(
        "127.0.0.1", site.port, timeout=PATIENCE, source_address=(CLIENT, 0), context=site.tls
    )
    claims = {"X-Forwarded-For": "127.0.0.77", **basic("ada", "wrong")}
    connection.request("GET", "/broker/api/v1/overview", headers=claims)
    assert connection.getresponse().status == 401
    connection.close()
    assert CLIENT in site.broker.log() and "127.0.0.77" not in site.broker.log()


def test_a_page_speaks_stomp_over_websocket(browser, site, peer, queue):
    peer.send(queue, "through nginx")
    script = """([url, queue]) => new Promise((resolve, reject) => {
        const socket = new WebSocket(url, "v12.stomp");
        socket.onerror = reject;
        socket.onopen = () => socket.send(
            "CONNECT\\naccept-version:1.2\\nlogin:ada\\npasscode:secret\\n\\n\\0" +
            `SUBSCRIBE\\nid:1\\ndestination:${queue}\\n\\n\\0`);
        socket.onmessage = ({ data }) => data.startsWith("CONNECTED") || resolve(data);
    })"""
    with browser.new_context(ignore_https_errors=True) as context:
        tab = context.new_page()
        tab.goto(f"{site.url}sign-in")
        frame = tab.evaluate(script, [f"wss://127.0.0.1:{site.port}/broker/ws", queue])
    assert frame.startswith("MESSAGE") and "\n\nthrough nginx\0" in frame


def test_a_large_message_passes_both_ways_over_websocket(site, queue):
    link = socket.create_connection(("127.0.0.1", site.port), PATIENCE)
    link = site.tls.wrap_socket(link, server_hostname="127.0.0.1")
    url, body = f"wss://127.0.0.1:{site.port}/broker/ws", bytes(range(256)) * 12_000
    with Peer(WebSocketLink(link, url)) as peer:
        peer.connect(login="ada", passcode="secret").send(queue, body)
        peer.subscribe(queue)
        assert peer.receive().body == body
