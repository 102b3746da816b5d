"""The first screen and its buttons, in a real browser while traffic flows."""

# ruff: noqa: F811
import threading

import pytest
from playwright.sync_api import expect

from stompbroker.cli import main
from stompbroker.client import Connection
from stompbroker.passwords import hash_password
from tests.api.support import Api
from tests.support import wait_until
from tests.support.browser import browser, page  # noqa: F401

SETTINGS = """
[admin]
warn_after = 1s
[queue:late]
max_wait = 1s
[queue:small]
max_length = 2
[queue:jobs]
max_crashes = 1
"""


@pytest.fixture
def broker(start_broker):
    """Its queue `busy` is deep and drains slowly, and `orders` is healthy."""
    broker, stop = start_broker(SETTINGS), threading.Event()
    with Connection(broker.address) as client:
        for left in reversed(range(2000)):
            client.send("/queue/busy", "", wait=not left)
        consumers = [client.subscribe(f"/queue/{name}", prefetch=1) for name in ("busy", "orders")]

        def flow():
            while not stop.wait(0.1):
                client.send("/queue/orders", "")
                for consumer in consumers:
                    if message := consumer.receive(timeout=0):
                        message.ack()

        traffic = threading.Thread(target=flow)
        traffic.start()
        yield broker
        stop.set()
        traffic.join()
    assert "Traceback" not in broker.log()


def card(page, kind):
    return page.locator(f"#warnings > [data-kind={kind}]")


def test_dead_workers_are_one_warning_and_a_busy_queue_is_none(page, broker, peer, connect):
    page.goto(broker.console_url)
    expect(page.locator("#queue-busy")).to_contain_text("drains in")
    expect(page.locator("#all-clear")).to_be_visible()

    peer.subscribe("/queue/small")
    peer.close()
    api = Api(broker)
    wait_until(lambda: not api.get("/queues/small")["consumers"])
    for status in 200, 200, 409:
        api.post("/messages", status, destination="/queue/small")
    expect(card(page, "no-consumer")).to_contain_text("Also: The queue has refused 1 send")
    expect(page.locator("#warnings > li")).to_have_count(1)
    expect(page.get_by_role("heading", level=1)).to_have_text("1 warning")
    expect(page).to_have_title("(1) Overview · stompbroker")
    expect(page.locator("#queues tbody th a")).to_have_text(["small", "busy", "orders"])

    connect(broker).subscribe("/queue/small", ack="auto")
    expect(page.locator("#all-clear")).to_be_visible()


def test_an_overdue_message_in_a_paused_queue_is_resumed_from_the_warning(page, broker, peer):
    peer.subscribe("/queue/late", ack="auto")
    Api(broker).post("/queues/late/pause")
    peer.send("/queue/late", "waited")
    page.goto(broker.console_url)
    expect(card(page, "overdue")).to_contain_text("The queue is paused.")
    card(page, "overdue").get_by_role("button", name="Resume the queue").click()
    assert peer.receive().text == "waited"
    expect(page.locator("#warnings")).to_have_count(0)


def test_a_hung_worker_is_not_green_and_is_disconnected_from_the_warning(page, broker, peer):
    for _ in range(3):
        peer.send("/queue/hung")
    peer.subscribe("/queue/hung")
    page.goto(broker.console_url)
    card(page, "stalled-consumer").get_by_role("link", name="See the consumer").click()
    expect(page.locator("h1 .badge.warn")).to_have_text("stalled")
    card(page, "stalled-consumer").get_by_role("link", name="Disconnect it").click()
    page.get_by_role("button", name="Disconnect").click()
    expect(page.get_by_text("which held 3 messages")).to_be_visible()


def hoard(page, broker, hoarder, idle):
    for _ in range(20):
        hoarder.send("/queue/jobs")
    hoarder.subscribe("/queue/jobs", prefetch=500)
    for _ in range(20):
        hoarder.receive()
    idle.subscribe("/queue/jobs", prefetch=1)
    page.goto(broker.console_url)
    card(page, "hoarding-consumer").get_by_role("link", name="Cap and disconnect").click()
    expect(page.locator(".facts")).to_contain_text("20 messages")


def test_the_hoarding_button_caps_and_then_disconnects(page, broker, peer, connect):
    api, idle = Api(broker), connect(broker)
    hoard(page, broker, peer, idle)
    page.get_by_role("button", name="Cap and disconnect").click()
    expect(page.locator(".notice.good")).to_contain_text("at 1. Disconnected")
    assert "disconnected by an operator" in str(peer.error())
    idle.receive()

    back = connect(broker)
    back.subscribe("/queue/jobs", prefetch=500)
    back.receive()
    found = api.get("/queues/jobs")
    assert (found["in_flight"], found["ready"], found["dead_lettered"]) == (2, 18, 0)

    expect(page.get_by_role("heading", level=1)).to_contain_text("max prefetch 1")
    page.get_by_role("link", name="Limit prefetch").click()
    page.get_by_label("Most messages").fill("0")
    page.get_by_role("button", name="Set the limit").click()
    expect(page.get_by_role("alert").filter(has_text="Nothing was done")).to_be_visible()
    page.get_by_role("button", name="Remove the limit").click()
    expect(page.locator(".notice.good")).to_contain_text("follows its policy")
    assert api.get("/queues/jobs")["in_flight"] == 20


def test_a_hoarder_that_left_before_the_confirmation_is_only_capped(page, broker, peer, connect):
    api = Api(broker)
    hoard(page, broker, peer, connect(broker))
    peer.disconnect()
    page.get_by_role("button", name="Cap and disconnect").click()
    expect(page.locator(".notice.warn")).to_contain_text("nobody was disconnected")
    found = api.get("/queues/jobs")
    assert (found["max_prefetch"], found["consumers"]) == (1, 1)


def test_a_reader_is_led_to_the_facts_and_offered_no_change(page, start_broker, connect):
    user = f"[user:ann]\npassword_hash = {hash_password('secret')}\nconsole = read\n"
    broker = start_broker(f"[broker]\nallow_anonymous = yes\n{user}{SETTINGS}")
    hoarder = connect(broker)
    for _ in range(5):
        hoarder.send("/queue/jobs")
    hoarder.subscribe("/queue/jobs")
    hoarder.receive()
    connect(broker).subscribe("/queue/jobs")
    page.goto(broker.console_url)
    page.locator("[type=password]").fill("secret")
    page.locator("input:visible").first.fill("ann")
    page.keyboard.press("Enter")
    expect(card(page, "hoarding-consumer").locator(".button")).to_have_text("See the consumer")
    Api(broker, "ann:secret").post("/queues/jobs/limit", 403, max_prefetch=1)


def test_a_wildcards_hoarder_is_one_warning_and_is_capped_in_all_its_queues(
    page, broker, peer, connect, capsys
):
    for name in "abc" * 5:
        peer.send(f"/queue/w.{name}")
    peer.subscribe("/queue/w.>", prefetch=500)
    for _ in range(15):
        peer.receive()
    connect(broker).subscribe("/queue/w.>", prefetch=1)
    page.goto(broker.console_url)
    expect(card(page, "hoarding-consumer")).to_have_count(1)
    expect(card(page, "hoarding-consumer")).to_contain_text(
        "Also in 2 other queues of /queue/w.>: w.b, w.c"
    )
    assert main(["status", "--url", broker.console_url]) == 1
    out = capsys.readouterr().out
    assert out.count("hoarding-consumer") == 1
    assert "  Also in 2 other queues of /queue/w.>." in out

    card(page, "hoarding-consumer").get_by_role("link", name="Cap and disconnect").click()
    expect(page.locator(".facts")).to_contain_text("w.b, w.c")
    page.get_by_role("button", name="Cap and disconnect").click()
    expect(page.locator(".notice.good")).to_contain_text("w.a and 2 other queues at 1")
    assert [Api(broker).get(f"/queues/w.{name}")["max_prefetch"] for name in "abc"] == [1] * 3
