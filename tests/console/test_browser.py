# ruff: noqa: F811
import pytest
from playwright.sync_api import expect

from stompbroker.passwords import hash_password
from tests.console.support import queue_path
from tests.support.browser import browser, page  # noqa: F401

MARKUP = "<img src=x onerror=alert(1)>\"'</pre></title><b id=planted>{{7*7}}"


@pytest.fixture
def visit(page, broker):
    return lambda path: page.goto(broker.console_url + path[1:])


def test_a_refresh_keeps_typing_focus_ticks_and_the_scroll_position(page, visit, peer, queue):
    for number in range(40):
        peer.send(queue, f"body-{number}")
    visit(queue_path(queue) + "/messages")
    page.get_by_role("row").filter(has_text="body-30").get_by_role("checkbox").check()
    search = page.get_by_label("Selector")
    search.fill("color = 'r")
    search.press("ArrowLeft")
    page.evaluate("scrollTo(0, 60)")
    peer.ack(*peer.pull(peer.subscribe(queue, prefetch=0)))
    expect(page.get_by_text("39 ready,")).to_be_attached()
    assert page.evaluate("scrollY") == 60
    page.keyboard.type("x")
    expect(search).to_have_value("color = 'xr")
    expect(page.locator("tr:has(:checked)")).to_contain_text("body-30")

    page.get_by_role("button", name="Delete ticked").click()
    page.get_by_role("button", name="Delete 1 message").click()
    expect(page.get_by_text("38 ready,")).to_be_visible()
    expect(page.get_by_text("body-30")).to_have_count(0)


def test_a_refresh_keeps_a_half_typed_message(page, visit, peer, queue):
    peer.subscribe(queue)
    visit("/send")
    page.get_by_label("Body").fill("half a thou")
    for _ in range(2):
        page.wait_for_event("requestfinished", lambda request: request.resource_type == "fetch")
    page.keyboard.type("ght")
    page.get_by_label("Destination").fill(queue)
    page.keyboard.press("Enter")
    assert peer.receive().text == "half a thought"


def test_a_refresh_keeps_details_open_and_waits_for_selected_text(page, visit, peer, queue):
    peer.send(queue)
    visit(queue_path(queue))
    ready = page.locator("#figures b").first
    page.get_by_text("Policy in force").click()
    ready.select_text()
    peer.send(queue)
    expect(page.locator("#live")).to_have_text("Held")
    assert page.evaluate("getSelection().toString()") == "1"
    page.evaluate("getSelection().removeAllRanges()")
    expect(ready).to_have_text("2")
    expect(page.get_by_text("retry_delays")).to_be_visible()


def test_a_deep_queue_is_searched_to_its_end_and_moved_as_a_job(page, visit, peer, queue):
    for number in range(20_000):
        peer.write("SEND", destination=queue, n=number)
    peer.send(queue, "the needle", n=-1)
    visit(queue_path(queue) + "/messages")
    page.get_by_label("Selector").fill("n < 0")
    page.keyboard.press("Enter")
    expect(page.get_by_text("the needle")).to_be_visible()

    page.get_by_label("Selector").fill("n >= 0")
    page.keyboard.press("Enter")
    page.wait_for_url("**/messages?selector=n+%3E%3D+0")
    page.get_by_role("button", name="Move all matches").click()
    page.get_by_label("To the queue").fill(f"{queue}.moved")
    page.get_by_role("button", name="Move 20,000 messages").click()
    page.get_by_role("button", name="Create it and move").click()
    expect(page.get_by_role("status")).to_contain_text("Moved 20,000 messages")


def test_markup_in_names_headers_and_bodies_stays_text(page, visit, broker, connect):
    peer = connect(broker, {"client-id": MARKUP})
    queue = f"/queue/{MARKUP}"
    peer.send(queue, MARKUP, {MARKUP: MARKUP, "note": MARKUP})
    peer.send(f"/topic/{MARKUP}")
    peer.subscribe(queue, selector="note = '{}!'".format(MARKUP.replace("'", "''")), id=MARKUP)

    def check():
        expect(page.locator("main")).to_contain_text(MARKUP[:28])
        expect(page.locator("main img, #planted")).to_have_count(0)

    for path in "/", "/queues", "/topics", "/connections", "/consumers", queue_path(queue):
        visit(path)
        check()
    for link in "Browse messages", "Why waiting?", "Headers and body":
        page.get_by_role("link", name=link).last.click()
        check()
    assert page.locator("#body").text_content() == MARKUP


@pytest.mark.parametrize("name", [".", "a/../messages"])
def test_a_name_that_looks_like_a_path_opens_its_own_queue(page, visit, peer, name):
    peer.send(f"/queue/{name}")
    visit("/queues?search=.")
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{name} no consumer")


def test_signing_in_and_searching_work_by_keyboard_and_a_lost_broker_shows(page, start_broker):
    broker = start_broker(f"[user:ada]\npassword_hash = {hash_password('secret')}\nconsole = read")
    page.goto(broker.console_url + "queues")
    expect(page.get_by_label("User name")).to_be_focused()
    page.keyboard.type("ada")
    page.keyboard.press("Tab")
    page.keyboard.type("secret\n")
    page.wait_for_url(broker.console_url + "queues")
    page.keyboard.press("Tab")
    expect(page.get_by_text("Skip to the content")).to_be_focused()
    page.keyboard.type("/orders\n")
    expect(page.get_by_text("Nothing matches")).to_be_visible()

    broker.stop()
    expect(page.get_by_role("alert")).to_contain_text("The broker does not answer")
    broker.start()
    expect(page.get_by_role("alert")).to_contain_text("You are signed out")


def test_on_a_phone_the_session_shares_a_line_with_the_name(page, start_broker):
    broker = start_broker(f"[user:ada]\npassword_hash = {hash_password('secret')}\nconsole = read")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(broker.console_url)
    page.get_by_label("User name").fill("ada")
    page.get_by_label("Password").fill("secret")
    page.keyboard.press("Enter")
    button = page.get_by_role("button", name="Sign out").bounding_box()
    brand = page.get_by_role("link", name="stompbroker").bounding_box()
    assert button["y"] < brand["y"] + brand["height"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
