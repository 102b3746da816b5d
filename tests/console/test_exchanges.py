"""Exchanges, bindings and named queues, on a host that has them beside one that has none."""

import pytest
from playwright.sync_api import expect

from stompbroker._process import BrokerProcess
from tests.api.support import Api
from tests.console.support import Visitor
from tests.support.browser import browser, page  # noqa: F401
from tests.support.peer import Peer

SETTINGS = """
[host:shop]
dialect = rabbitmq
[shop/exchange:events]
type = topic
bindings = orders.# -> billing, #.eu -> billing
"""
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with (
        BrokerProcess(tmp_path_factory.mktemp("exchanges"), SETTINGS) as process,
        Peer.dial(process.port) as peer,
    ):
        peer.connect(host="shop")
        peer.subscribe(f"/exchange/events/{MARKUP}", {"x-queue-name": MARKUP, "x-max-length": 5})
        peer.subscribe("/exchange/amq.fanout", ack="auto")
        for key in "orders.paid", "refunds", "refunds":
            peer.send(f"/exchange/events/{key}")
        peer.send("/amq/queue/missing")
        yield process
    assert "Traceback" not in process.log()


def test_the_api_lists_them_for_each_host(broker):
    api = Api(broker)
    exchanges = {each.pop("name"): each for each in api.items("/hosts/shop/exchanges")}
    assert exchanges["events"] == {"type": "topic", "bindings": 3, "unrouted": 2}
    assert exchanges[""]["unrouted"] == 1
    keys = [each["key"] for each in api.items("/hosts/shop/bindings", queue="billing", sort="key")]
    assert keys == ["#.eu", "orders.#"]
    (plain,) = api.items("/hosts/shop/bindings", exchange="amq.fanout")
    assert api.get(f"/hosts/shop/consumers/{plain['consumer']}")
    (named,) = api.items("/hosts/shop/named-queues", search="img")
    assert (named["arguments"], named["auto_delete"]) == ({"x-max-length": "5"}, True)
    assert api.items("/bindings") == api.items("/named-queues") == []
    assert api.request("GET", "/bindings?exchange=events").status == 404


def test_the_metrics_count_sends_that_reached_no_queue(broker):
    lines = Visitor(broker.console_url).get("/metrics").html.splitlines()
    samples = dict(line.rsplit(" ", 1) for line in lines)
    assert float(samples['stompbroker_unrouted_total{host="shop"}']) == 3


def test_a_host_without_exchanges_has_no_such_section(broker):
    visitor = Visitor(broker.console_url)
    assert "Exchanges" in visitor.get("/hosts/shop/queues").text
    assert "Exchanges" not in visitor.get("/hosts/default/queues").text


def test_from_an_exchange_to_a_queue_and_its_bindings(broker, page):  # noqa: F811
    page.goto(f"{broker.console_url.rstrip('/')}/hosts/shop/")
    page.get_by_role("link", name="3 reached no queue").click()
    expect(page.locator("tbody tr").first.locator("th, td")).to_have_text(
        ["events", "topic", "3", "2"]
    )
    page.get_by_role("link", name="events").click()
    page.get_by_role("link", name="Key").click()
    expect(page.locator("tbody code")).to_have_text(["#.eu", MARKUP, "orders.#"])
    page.get_by_role("link", name="billing").first.click()
    expect(page.locator("#bindings code")).to_have_text(["#.eu", "orders.#"])
    expect(page.get_by_text("Fed by")).to_have_count(0)
    page.get_by_role("link", name="Exchanges").click()
    page.get_by_role("link", name="Named queues").click()
    expect(page.get_by_role("row").filter(has_text=MARKUP)).to_contain_text("x-max-length:5")
