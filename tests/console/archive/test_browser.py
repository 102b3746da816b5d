"""The search box, the timeline, replay and erasing, in Chromium."""

# ruff: noqa: F811
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.console.archive.support import RETAINING, pass_through
from tests.console.support import Visitor, queue_path
from tests.support.browser import browser, page  # noqa: F401


@pytest.fixture
def visit(page, broker):
    return lambda path: page.goto(broker.console_url + path[1:])


def find(page, text):
    page.get_by_placeholder("Find a message").fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name).click()


def rows(page):
    return page.locator("#found tr")


def test_the_box_on_any_page_takes_an_id_a_word_or_a_selector(page, visit, peer, queue):
    headers = {"correlation-id": "order:4711", "size": 12}
    (settled,) = pass_through(peer, queue, "<b>Marmalade</b> for two", **headers)
    for path, typed in [
        ("/", settled),
        ("/queues", "order:4711"),
        ("/jobs", "size > 11"),
        ("/nowhere", "marmalade"),
    ]:
        visit(path)
        find(page, typed)
        expect(rows(page)).to_have_count(1)
        expect(rows(page)).to_contain_text("<b>Marmalade</b> for two")
        expect(page.get_by_role("status")).to_have_text("The search is complete.")
    expect(page.locator("mark")).to_have_text("Marmalade")

    page.get_by_role("link", name=settled).click()
    assert page.url.endswith(f"/messages/{settled}/timeline")
    expect(page.locator(".timeline li")).to_contain_text(["Sent", "Delivered", "Acknowledged"])
    expect(page.locator("#body")).to_have_text("<b>Marmalade</b> for two")
    expect(page.locator("#headers")).to_contain_text("order:4711")


def test_text_that_looks_like_a_selector_can_be_found_too(page, visit, peer, queue):
    peer.send(queue, "/pay?invoice=77")
    visit("/")
    find(page, "invoice=77")
    expect(page.get_by_text("No message matches")).to_be_visible()
    page.get_by_role("link", name="Search for it as text").click()
    expect(rows(page)).to_have_count(1)
    find(page, "color = 'red")
    expect(page.locator("#reading")).to_contain_text("it is no selector")


def test_an_unfinished_search_goes_on_and_keeps_what_it_has(page, start_broker, connect, tmp_path):
    # This broker has no patience and reads three rows at a time, so each answer is unfinished.
    (tmp_path / "sitecustomize.py").write_text(
        "import stompbroker.admin.archive.pages as pages\n"
        "import stompbroker.store.archive.reading as reading\n"
        "pages.PATIENCE, reading.SEARCH_ROWS = 0, 3\n"
    )
    broker = start_broker(RETAINING, environment={"PYTHONPATH": str(tmp_path)})
    ids = pass_through(connect(broker), "/queue/q", *["needle", *["hay"] * 7] * 3)
    first = Visitor(broker.console_url).get("/search?q=needle").text
    assert "found so far" in first and "Search further" in first and ids[0] not in first

    page.goto(f"{broker.console_url}search?q=needle")
    expect(page.get_by_role("status")).to_have_text("The search is complete.")
    expect(rows(page).get_by_role("rowheader")).to_have_text([ids[16], ids[8], ids[0]])
    page.goto(f"{broker.console_url}search?q=absent")
    expect(page.get_by_text("No message matches")).to_be_visible()


def test_replay_counts_first_and_acts_once(page, visit, visitor, peer, queue):
    pass_through(peer, queue, "a", "b", "c")
    visit(queue_path(queue))
    expect(page.locator("#retention")).to_contain_text("kept for 1 h")
    page.get_by_role("link", name="Search or replay them").click()
    page.get_by_label("From").fill("2020-01-01T00:00")
    press(page, "Search")
    press(page, "Replay archived matches")
    expect(page.get_by_role("heading", level=1)).to_have_text("Replay 3 messages?")
    expect(page.locator("#confirm")).to_contain_text("from 2020-01-01 00:00:00 UTC")
    confirmation = page.url
    pass_through(peer, queue, "after the count")
    press(page, "Replay 3 messages")
    expect(page.locator(".notice.good")).to_contain_text("Replayed 3 messages.")
    visitor.submit("/" + confirmation.split("/", 3)[3])
    assert visitor.ready(queue) == 3

    visit(f"/search?queue={quote(queue)}&state=archived")
    rows(page).last.get_by_role("checkbox").check()
    press(page, "Replay ticked")
    expect(page.locator("#again")).to_contain_text("1 of them has been replayed before")
    page.get_by_label("To the queue").fill(f"{queue}.new")
    press(page, "Replay 1 message")
    press(page, "Create it and replay")
    expect(page.locator(".notice.good")).to_contain_text("Replayed 1 message to")
    assert (visitor.ready(queue), visitor.ready(f"{queue}.new")) == (3, 1)


def test_a_purge_is_undone_from_its_job(page, visit, visitor, peer, queue):
    pass_through(peer, queue, "done")
    for body in "ab":
        peer.send(queue, body)
    visit(queue_path(queue))
    press(page, "Purge")
    expect(page.locator("#effect")).to_contain_text("stay in the archive for up to 1 h")
    press(page, "Delete 2 messages")
    page.get_by_role("link", name="Jobs").click()
    page.get_by_role("link", name="Purge").first.click()
    press(page, "Undo")
    press(page, "Replay 2 messages")
    expect(page.locator(".notice.good")).to_be_visible()
    assert visitor.ready(queue) == 2
    page.get_by_role("link", name="Jobs").click()
    page.get_by_role("link", name="Replay").first.click()
    expect(page.get_by_role("status")).to_have_text("Replayed 2 messages.")


def test_a_message_is_erased_from_its_timeline(page, visit, peer, queue):
    erased, kept = pass_through(peer, queue, "ada@example.com", "bob@example.com")
    visit(f"/messages/{erased}/timeline")
    press(page, "Erase")
    press(page, "Erase 1 message")
    expect(page.locator(".notice.good")).to_contain_text("Erased 1 message.")
    assert visit(f"/messages/{erased}/timeline").status == 404
    find(page, "@example.com")
    expect(rows(page).get_by_role("rowheader")).to_have_text([kept])
    assert visit("/jobs").ok


def test_the_page_of_a_message_that_has_gone_leads_to_its_timeline(page, visit, peer, queue):
    (settled,) = pass_through(peer, queue, "a")
    assert visit(f"{queue_path(queue)}/messages/{settled}/why").status == 404
    page.get_by_role("link", name="Look for its timeline").click()
    expect(page.locator(".timeline li").last).to_contain_text("Acknowledged in")


def test_a_queue_without_retain_says_so(page, visit, peer):
    peer.send("/queue/plain")
    visit("/queues/plain")
    expect(page.locator("#retention")).to_contain_text("are not kept")


def test_nothing_is_wider_than_a_phone(page, visit, peer, queue):
    (settled,) = pass_through(peer, queue + "x" * 150, "y" * 500, note="z" * 500)
    page.set_viewport_size({"width": 360, "height": 740})
    for path in "/search", f"/messages/{settled}/timeline":
        visit(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("change", ["Replay", "Erase"])
def test_a_filter_counts_though_search_was_not_pressed(page, visit, peer, queue, change):
    pass_through(peer, queue, "apple", "pear", "pear")
    for field, value, heading in [
        ("#until", "2001-01-01T00:00", f"Nothing to {change.lower()}"),
        ("#search [name=q]", "apple", f"{change} 1 message?"),
    ]:
        visit(f"/search?queue={quote(queue)}&text=pear")
        page.locator(field).fill(value)
        press(page, f"{change} archived matches")
        expect(page.locator("h1")).to_have_text(heading)
