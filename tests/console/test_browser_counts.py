# ruff: noqa: F811
"""Counts, charts and verdicts in a real browser, while other traffic flows."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.console.support import Visitor, queue_path
from tests.support import wait_until
from tests.support.browser import browser, page  # noqa: F401

DURABLE = {"activemq.subscriptionName": "prices"}


@pytest.fixture(autouse=True)
def traffic(broker, connect):
    peer, stop, received = connect(broker), threading.Event(), []
    peer.subscribe("/queue/background", ack="auto")

    def flow():
        while not stop.wait(0.02):
            peer.send("/queue/background")
            received.append(peer.receive())

    thread = threading.Thread(target=flow)
    thread.start()
    yield
    flowing = thread.is_alive()
    stop.set()
    thread.join()
    assert flowing and received


@pytest.fixture
def visit(page, broker):
    return lambda path: page.goto(broker.console_url + path[1:])


def test_the_letter_case_warning_leads_to_its_message_whose_verdict_goes_with_it(
    page, visit, peer, queue
):
    peer.send(queue)
    for _ in range(20):
        peer.send(queue, tier="Gold")
    peer.subscribe(queue, selector="tier = 'gold'")
    visit(queue_path(queue))
    warning = page.locator("#warnings li").filter(has_text="the letter case differs")
    warning.locator("a[href*='/why']").click()
    expect(page.locator("#answer")).to_contain_text("this message has 'Gold': the letter case")
    expect(page.locator("#verdicts")).to_contain_text("tier is 'Gold'")

    peer.subscribe(queue, ack="auto")
    expect(page.locator("main")).to_contain_text("may have been consumed")
    expect(page.locator("#answer, #verdicts")).to_have_count(0)
    expect(page.locator("#stale")).to_be_empty()


def test_grouped_messages_are_counted_and_explain_an_idle_consumer(
    page, visit, broker, connect, peer, queue
):
    owner, other = connect(broker), connect(broker, {"client-id": "other"})
    owner.subscribe(queue, prefetch=1)
    for number in range(99):
        peer.send(queue, JMSXGroupID=number % 3, color="red")
    for _ in range(90):
        owner.ack(owner.receive())
    other.subscribe(queue, selector="color = 'red'")
    visit(queue_path(queue))
    plain, red = (page.locator("#selectors tbody tr").nth(n) for n in range(2))
    expect(plain.locator("[data-label=Delivered]")).to_have_text("91")
    expect(red.locator("[data-label=Matches]")).to_have_text("8")
    expect(red).not_to_contain_text("never matched")
    page.locator("#consumers").get_by_role("link", name="other").click()
    expect(page.locator(".heading")).to_contain_text(
        "The 8 waiting messages that it selects are in a group that another consumer owns."
    )


def test_a_durable_subscriber_shows_on_its_topic_and_keeps_its_selector_when_away(
    page, visit, broker, connect, peer, topic
):
    subscriber = connect(broker, {"client-id": "shop"})
    subscriber.subscribe(topic, DURABLE, selector="n > 0")
    peer.send(topic, n=1)
    visit(topic.replace("/topic/", "/topics/"))
    expect(page.locator("#consumers")).to_contain_text("shop")
    page.locator("#queues").get_by_role("link", name="durable,shop/prices").click()
    expect(page.locator("#selectors")).to_contain_text("n > 0")

    subscriber.disconnect()
    expect(page.locator("#consumers")).to_contain_text("The subscriber is away")
    expect(page.locator("#subscription dd")).to_have_text(["shop", "prices", topic, "n > 0"])
    expect(page.get_by_text("no selector")).to_have_count(0)
    page.locator("#subscription").get_by_role("link").click()
    expect(page.locator("#consumers")).to_contain_text("No subscriber is connected")


def test_a_patterns_page_lists_its_consumers_and_the_queues_made_while_they_are_away(
    page, visit, broker, connect, peer
):
    pattern = "/queue/Consumer.A.VirtualTopic.v.>"
    worker = connect(broker, {"client-id": "worker"})
    worker.subscribe(pattern)
    peer.send("/queue/Consumer.a.VirtualTopic.v.unrelated")
    visit(queue_path(pattern))
    expect(page.locator("#consumers")).to_contain_text("worker")
    worker.disconnect()
    peer.send("/topic/VirtualTopic.v.new")
    row = page.locator("#queues tbody tr").filter(has_text="Consumer.A.VirtualTopic.v.new")
    expect(row.locator("[data-label=Ready]")).to_have_text("1")
    expect(page.locator("#queues")).not_to_contain_text("Consumer.a.")
    expect(page.locator("#consumers")).to_contain_text("No consumers")


def test_a_message_shows_as_held_until_its_transaction_commits(page, visit, peer, queue):
    peer.subscribe(queue)
    peer.send(queue)
    peer.request("BEGIN", transaction="t")
    peer.ack(peer.receive(), transaction="t")
    visit(queue_path(queue))
    page.locator("#consumers tbody th a").click()
    expect(page.locator("#held tbody tr")).to_contain_text("uncommitted")
    peer.request("COMMIT", transaction="t")
    expect(page.locator("#held")).to_contain_text("No messages")


def test_long_names_and_values_look_different_and_open_and_copy_whole(page, visit, peer, queue):
    names = [f"{queue}.{'x' * 80}{middle}{'y' * 80}" for middle in "ab"]
    value = f"{'v' * 100}needle{'w' * 100}"
    for name in names:
        peer.send(name, path=value)
    visit("/queues")
    page.get_by_role("main").get_by_role("searchbox").fill(queue)
    page.keyboard.press("Enter")
    page.wait_for_url("**/queues?search=*")
    links = page.locator("tbody th a")
    assert links.first.screenshot() != links.last.screenshot()
    links.last.select_text()
    page.get_by_role("main").get_by_role("searchbox").fill(
        page.evaluate("getSelection().toString()")
    )
    page.keyboard.press("Enter")
    expect(links).to_have_text([names[1].removeprefix("/queue/")])

    peer.subscribe(names[1], selector="path = 'other'")
    links.click()
    folded = page.locator("#unmatched .folded")
    middle = folded.locator("span span")
    expect(middle).to_be_hidden()
    folded.click()
    expect(middle).to_be_visible()
    expect(folded).to_have_text(value)


def test_after_a_restart_a_chart_shows_the_counts_as_they_were(page, start_broker, connect, queue):
    restarted = start_broker()
    connect(restarted).send(queue, persistent="true")
    restarted.stop()
    restarted.start()
    visitor = Visitor(restarted.console_url)
    wait_until(lambda: len(visitor.get("/api/v1/history").json["points"]) >= 2)
    connect(restarted).subscribe(queue)
    page.goto(restarted.console_url + queue_path(queue)[1:])
    # In the chart's box, 1 ready is at height 50 and none at 100. The two minutes span 0 to 600.
    ready = page.locator("#charts figure").last.locator(".line").first
    expect(ready).to_have_attribute("d", re.compile(r"^M[45]\d\d 50\.0.*L600 100\.0$"))


def test_a_topics_scheduled_count_leads_to_its_schedules(page, visit, peer, topic):
    peer.send(topic, AMQ_SCHEDULED_DELAY=10**7)
    visit(topic.replace("/topic/", "/topics/"))
    page.locator("#figures").get_by_role("link", name="1", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Schedules")
    expect(page.locator("tbody tr")).to_have_count(1)
