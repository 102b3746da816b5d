# ruff: noqa: F811
"""The console of one node of a real cluster."""

import signal

from playwright.sync_api import expect

from tests.cluster.conftest import cluster, postgres_server, postgres_url  # noqa: F401
from tests.cluster.support import declare
from tests.console.hosts.support import SignedIn, sign_in, user
from tests.monitoring.contract import CheckedApi, Contract
from tests.support.browser import browser, page  # noqa: F401

SETTINGS = "[admin]\nwarn_after = 0s\n" + declare("shop") + user("root", "*")


def two_nodes(cluster, settings=SETTINGS):
    one, two = cluster.start(["one", "two"], settings, login="root:pw")
    one.take("default")
    two.take("shop")
    return one, two


def test_a_browser_acts_on_another_nodes_host_and_moves_it(page, cluster, connect):
    one, two = two_nodes(cluster)
    connect(two, host="shop", login="root", passcode="pw").send("/queue/orders", "an order")
    sign_in(page, one.console_url, "root")
    page.get_by_label("Warnings of shop").get_by_role("link", name="Browse messages").click()
    page.get_by_role("row").filter(has_text="an order").get_by_role("checkbox").check()
    page.get_by_role("button", name="Delete ticked").click()
    page.get_by_role("button", name="Delete 1 message").click()
    expect(page.get_by_text("Deleted 1 message.")).to_be_visible()

    page.locator("#switcher summary").click()
    page.get_by_role("link", name="Nodes").click()
    expect(page.locator("#node-two a")).to_have_text(["shop"])
    page.get_by_role("link", name="Move shop").click()
    page.get_by_role("button", name="Move").click()
    expect(page.get_by_text("The node one serves shop.")).to_be_visible()
    expect(page.locator("#node-one a")).to_have_text(["default", "shop"])


def test_each_host_is_measured_once_and_the_routes_answer_as_described(cluster):
    one, two = two_nodes(cluster)
    api = CheckedApi(one, Contract(one.api.get("/openapi.json")), "root:pw")
    assert [each["hosts"] for each in api.items("/nodes")] == [["default"], ["shop"]]
    assert api.post("/hosts/shop/move", node="two")["node"] == "two"
    api.post("/hosts/shop/move", 400)
    api.post("/hosts/shop/move", 404, node="three")
    api.post("/hosts/absent/move", 404, node="two")
    for node, serves in (one, False), (two, True):
        metrics = node.api.request("GET", "/metrics", root="").body.decode()
        assert f'stompbroker_serving{{host="shop"}} {serves:d}' in metrics
        assert ('stompbroker_connections{host="shop"}' in metrics) == serves


def test_nodes_that_disagree_say_so_but_only_to_a_user_who_has_that_host(cluster):
    settings = SETTINGS + user("listed", "default, shop")
    one, two = two_nodes(cluster, settings)
    two.reload(settings + declare("vault"))
    two.take("vault")
    for path in "/", "/nodes":
        assert "one lacks vault" in SignedIn(one, "root").get(path).text
    listed = SignedIn(one, "listed")
    for path in "/", "/nodes", "/api/v1/nodes", "/hosts/shop/move":
        reply = listed.get(path)
        assert reply.status == 200 and "vault" not in reply.html


def test_a_frozen_node_spoils_only_the_pages_of_its_own_hosts(cluster):
    one, two = two_nodes(cluster)
    root = SignedIn(one, "root")
    two.send_signal(signal.SIGSTOP)
    try:
        for path in "/", "/queues", "/nodes", "/metrics":
            assert root.get(path).status == 200
        # It is answered either way, and the host may have been taken over by then.
        reply = root.get("/hosts/shop/queues")
        assert "The host shop is unavailable" in reply.text or "No queues yet" in reply.text
    finally:
        two.kill()
