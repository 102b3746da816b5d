# ruff: noqa: F811
"""The first screen, the switcher, rights, and a host that has failed."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from stompbroker._process import BrokerProcess
from tests.console.hosts.support import SignedIn, sign_in, user
from tests.console.support import Visitor
from tests.support import wait_until
from tests.support.browser import browser, page  # noqa: F401
from tests.support.peer import Peer

SETTINGS = f"""
[admin]
warn_after = 0s
[host:shop]
[host:billing]
[host:broken]
url = sqlite:///stompbroker.ini
{user("root", "*")}{user("rita", "*", "read")}{user("listed", "shop, billing, broken, default")}
{user("ann", "shop")}{user("bob", "billing, shop")}{user("dave", "default")}
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("hosts"), SETTINGS) as process:
        for host in "default", "shop", "billing":
            with Peer.dial(process.port) as peer:
                peer.connect(host=host, login="root", passcode="pw").send(f"/queue/of-{host}")
        root = SignedIn(process, "root")
        wait_until(lambda: root.get("/").html.count("Nobody is consuming") == 3)
        yield process
    assert "Traceback" not in process.log()


def test_the_released_routes_mean_the_default_host(broker):
    root = SignedIn(broker, "root")
    for prefix, name in ("", "default"), ("/hosts/default", "default"), ("/hosts/shop", "shop"):
        queues = root.get(f"/api/v1{prefix}/queues").json["items"]
        assert [each["name"] for each in queues] == [f"of-{name}"]
        assert f"/hosts/{name}/queues/of-{name}" in root.get(f"{prefix}/queues").links()


def test_a_user_is_listed_their_own_hosts(broker):
    assert SignedIn(broker, "bob").get("/api/v1/hosts").json == {
        "items": [
            {"name": name, "node": None, "state": "serving", "cause": None}
            for name in ("shop", "billing")
        ],
        "next": None,
    }
    metrics = SignedIn(broker, "bob").get("/metrics").html.splitlines()
    serving = {line for line in metrics if line.startswith("stompbroker_serving")}
    assert serving == {f'stompbroker_serving{{host="{name}"}} 1.0' for name in ("shop", "billing")}


@pytest.mark.parametrize(
    ("login", "statuses"),
    [
        ("root", [200, 409, 200]),
        ("listed", [200, 409, 200]),
        ("rita", [403, 403, 200]),
        ("bob", [403, 403, 403]),
        ("dave", [403, 403, 403]),
    ],
)
def test_a_reload_a_move_and_the_nodes_need_every_host(broker, login, statuses):
    visitor = SignedIn(broker, login)
    replies = [
        visitor.post_json("/api/v1/reload", {}),
        visitor.post_json("/api/v1/hosts/shop/move", {"node": "other"}),
        visitor.get("/api/v1/nodes"),
    ]
    assert [each.status for each in replies] == statuses
    assert visitor.submit("/hosts/shop/move", node="other").status == statuses[1]
    assert visitor.get("/nodes").status == statuses[2]


def test_the_front_page_depends_on_the_users_hosts(broker):
    assert SignedIn(broker, "ann").get("/").headers["Location"] == "/hosts/shop/"
    first = SignedIn(broker, "bob").get("/")
    assert "2 warnings" in first.text and "of-default" not in first.text
    assert {f"/hosts/{name}/queues/of-{name}" for name in ("shop", "billing")} < set(first.links())
    usual = SignedIn(broker, "dave").get("/")
    assert "of-default" in usual.text and "host" not in usual.html.lower()


def test_a_broker_without_hosts_shows_none(start_broker):
    visitor = Visitor(start_broker().console_url)
    assert "host" not in visitor.get("/").html.lower()
    assert [each["name"] for each in visitor.get("/api/v1/hosts").json["items"]] == ["default"]
    assert visitor.get("/api/v1/hosts/shop/queues").json == {"error": "there is no host 'shop'"}


def test_every_link_and_form_keeps_to_its_host(broker, connect):
    peer = connect(broker, host="shop", login="ann", passcode="pw")
    peer.subscribe("/topic/news")
    ann, seen, waiting = SignedIn(broker, "ann"), {"/", "/sign-out"}, ["/hosts/shop/"]
    while waiting:
        reply = ann.get(url := waiting.pop())
        assert reply.status == 200, url
        for attribute in "href", "action", "formaction":
            for link in reply.links(attribute):
                path = urlsplit(link).path
                if path and path not in seen and not path.startswith("/static/"):
                    assert path.startswith("/hosts/shop/"), (url, link)
                    seen.add(path)
                    waiting += [link] if attribute == "href" else []
    assert {"/hosts/shop/topics/news", "/hosts/shop/queues/of-shop/messages"} < seen


def test_a_failed_host_says_why(broker):
    root = SignedIn(broker, "root")
    cause = root.get("/api/v1/hosts").json["items"][-1]["cause"]
    assert "stompbroker.ini" in cause
    for path in "/hosts/broken/", "/hosts/broken/queues/a", "/api/v1/hosts/broken/queues":
        reply = root.get(path)
        assert (
            reply.status == 503 and "has failed" in reply.text and "stompbroker.ini" in reply.text
        )
    reply = root.submit("/hosts/broken/send", destination="/queue/a")
    assert reply.status == 503 and "The host broken has failed" in reply.text
    first = root.get("/")
    assert first.status == 200 and "broken is unavailable" in first.text
    assert 'stompbroker_serving{host="broken"} 0' in root.get("/metrics").html


def test_a_reload_gives_and_takes_hosts_from_an_open_session(start_broker):
    broker = start_broker(user("root", "*") + user("ann", "default"))
    root, ann = SignedIn(broker, "root"), SignedIn(broker, "ann")
    for settings, statuses in [
        ("[host:shop]\n" + user("ann", "shop"), [403, 200]),
        (user("ann", "default"), [200, 404]),
    ]:
        broker.config_file.write_text(user("root", "*") + settings)
        assert root.post_json("/api/v1/reload", {}).status == 200
        assert [ann.get(path).status for path in ("/queues", "/hosts/shop/queues")] == statuses


def test_a_browser_goes_from_a_warning_to_its_host_and_switches(page, broker):
    sign_in(page, broker.console_url, "bob")
    page.get_by_label("Warnings of shop").get_by_role("link", name="of-shop").click()
    expect(page.locator("#switcher summary")).to_have_text("Host shop")
    expect(page.locator("#nav [aria-current]")).to_have_text("Queues")
    page.locator("#switcher summary").click()
    page.keyboard.press("Escape")
    expect(page.locator("#switcher ul")).to_be_hidden()
    page.locator("#switcher summary").click()
    page.get_by_role("link", name="billing").click()
    assert page.url == f"{broker.console_url}hosts/billing/queues"
    page.locator("#switcher summary").click()
    for width in 320, 705, 1280:
        page.set_viewport_size({"width": width, "height": 700})
        assert page.locator("html").evaluate("all => all.scrollWidth - all.clientWidth") == 0


def test_the_page_of_a_failed_host_fills_in_once_it_is_mended(page, start_broker, tmp_path):
    (store := tmp_path / "shop.db").write_text("not a store" * 100)
    broker = start_broker(f"[host:shop]\nurl = sqlite:///{store}")
    page.goto(f"{broker.console_url}hosts/shop/queues")
    expect(page.get_by_role("heading", name="The host shop is unavailable")).to_be_visible()
    store.unlink()
    assert Visitor(broker.console_url).post_json("/api/v1/reload", {}).status == 200
    expect(page.get_by_text("No queues yet")).to_be_visible()
