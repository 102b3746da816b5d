"""Failures, duplicates and bounds on the console's pages, in the API and in the metrics."""

from playwright.sync_api import expect

from tests.console.support import Visitor, queue_path
from tests.core.jobs.support import because, keyed, once
from tests.support.browser import browser, page  # noqa: F401

LONG = "50%_! " * 40


def test_dead_letters_are_grouped_and_retried_by_reason(page, start_broker, connect):  # noqa: F811
    broker = start_broker()
    worker = connect(broker)
    reasons = [LONG + "a", LONG + "b", LONG + "c", "it's\n<b>bad", "it's\n<b>bad", ""]
    worker.subscribe("/queue/a")
    for reason in reasons:
        worker.send("/queue/a")
        worker.nack(worker.receive(), requeue="false", **because(reason))
    worker.disconnect()
    listing = broker.console_url.rstrip("/") + "/queues/ActiveMQ.DLQ/messages"
    for place, count in enumerate((3, 2, 1)):
        page.goto(listing)
        expect(page.locator("#causes td.number")).to_have_text(["3", "2", "1"])
        page.locator("#causes tbody th a").nth(place).click()
        expect(page.locator("table.messages tbody tr")).to_have_count(count)
    page.goto(listing)
    page.locator("#causes").get_by_role("button").nth(1).click()
    page.get_by_role("button", name="Retry 2").click()
    expect(page.get_by_text("Retried 2 messages.")).to_be_visible()
    page.goto(listing.replace("ActiveMQ.DLQ", "a"))
    page.locator("table.messages tbody th a").first.click()
    expect(page.locator("#failures tbody tr")).to_contain_text("<b>bad")
    messages = Visitor(broker.console_url).get("/api/v1/queues/a/messages").json["items"]
    assert [[each["reason"] for each in m["failures"]] for m in messages] == [[reasons[3]]] * 2


def test_a_duplicate_is_not_reported_as_sent(visitor, peer, queue):
    peer.send(queue, "", once("a"))
    reply = visitor.submit("/send", destination=queue, headers="stompbroker.dedup-id:a")
    assert "Nothing was added" in visitor.follow(reply).text
    reply = visitor.post_json("/api/v1/messages", {"destination": queue, "headers": once("a")})
    assert reply.json == {"id": None, "duplicate": True}
    assert "Duplicates 2" in visitor.get(queue_path(queue)).text


def test_the_counters_and_limits_are_in_the_page_and_the_metrics(start_broker, connect):
    broker = start_broker("[queue:a]\nmax_bytes = 1KB\noverflow = drop-oldest\nlease = 1m")
    client, visitor = connect(broker), Visitor(broker.console_url)
    for key in "aabc":
        client.send("/queue/a", "x" * 512, keyed(key))
    client.pull(client.subscribe("/queue/a", prefetch=0))
    for destination in ("/topic/t", "/topic/t", "/queue/plain"):
        client.write("SEND", once("a"), destination=destination, receipt="r")
        client.expect("RECEIPT")
    metrics = visitor.get("/metrics").html
    expected = {"replaced_total": 1, "dropped_total": 1, "bytes": 1024, "max_bytes": 1024}
    for name, value in (expected | {"duplicates_total": 0, "leases_expired_total": 0}).items():
        assert f'stompbroker_queue_{name}{{queue="a"}} {value}.0\n' in metrics
    assert 'stompbroker_topic_duplicates_total{topic="t"} 1.0\n' in metrics
    assert 'bytes{queue="plain"}' not in metrics
    text = visitor.get("/queues/a").text
    assert "Dropped 1" in text and "Replaced 1" in text and "dedup_window 10 min" in text
