import re
from urllib.parse import quote

import pytest

from stompbroker._process import BrokerProcess
from tests.console.support import Visitor, queue_path
from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.support import wait_until

AWKWARD_NAMES = [
    "a/b", "a//b/", "/a", "a/messages", "a/messages/1/why", "a/pause", "a%2Fb", "100%", "a?b#c",
    "a b+c", "../up", "..", "..;", "naïve 队列", "back\\slash", "two\nlines", '"><b>',
]  # fmt: skip


def message_links(reply):
    return [link for link in reply.links() if re.search(r"/messages/[^/]+\?key=", link)]


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_any_name_leads_to_its_own_queue_in_pages_and_api(visitor, peer, name):
    peer.send(f"/queue/{name}", f"for {name}")
    assert visitor.get("/api/v1" + queue_path(name)).json["name"] == name
    assert len(visitor.get(f"/api/v1{queue_path(name)}/messages").json["items"]) == 1
    [message] = message_links(visitor.get(f"{queue_path(name)}/messages"))
    [download] = [link for link in visitor.get(message).links() if "/body?" in link]
    assert visitor.get(download).body.decode() == f"for {name}"


def test_every_link_leads_to_a_page_and_none_changes_anything(start_broker, connect):
    broker = start_broker("[admin]\nwarn_after = 0s")
    visitor, peer = Visitor(broker.console_url), connect(broker, {"client-id": "app"})
    peer.subscribe("/topic/news")
    peer.subscribe("/topic/news", {"activemq.subscriptionName": "all/news"})
    peer.subscribe("/queue/Consumer.a.VirtualTopic.x", prefetch=0)
    peer.subscribe("/queue/jobs", prefetch=1, selector="n = 1")
    peer.subscribe("/queue/any.>", {"consumer-window-size": 0, "consumer-max-rate": 0.5})
    peer.subscribe("/temp-queue/replies")
    for destination in "/topic/news", "/topic/VirtualTopic.x", "/temp-queue/replies":
        peer.send(destination, b"\0\xff")
    peer.send("/topic/news", AMQ_SCHEDULED_DELAY=10**7)
    for headers in {"n": 1}, {"n": 1}, {"expires": 2**62}, {"AMQ_SCHEDULED_DELAY": 10**7}:
        peer.send("/queue/jobs", "{}", headers)
    wait_until(lambda: "Messages with no taker" in visitor.get("/").text)

    def state():
        queues = visitor.get("/api/v1/queues").json["items"]
        return [[q[f] for f in ("name", "ready", "in_flight", "delayed", "paused")] for q in queues]

    before, seen, unseen = state(), set(), {"/"}
    while unseen:
        seen.add(link := unseen.pop())
        reply = visitor.get(link)
        assert reply.status == 200, (link, reply.text)
        if reply.headers.get_content_type() == "text/html":
            assert not re.search(r"\bNone\b|\bnan\b", reply.text), link
            unseen |= {each for each in reply.links() if each[0] == "/"} - seen
            for form in reply.links("action") + reply.links("formaction"):
                assert visitor.get(form).status in (200, 405)
    assert len(seen) > 100
    assert state() == before
    assert "Traceback" not in broker.log()


def test_an_empty_broker_says_how_to_begin(start_broker):
    visitor = Visitor(start_broker().console_url)
    assert "No warnings" in visitor.get("/").text
    for section in "queues", "topics", "consumers", "connections", "jobs":
        assert f"No {section}" in visitor.get(f"/{section}").text


def test_queues_are_searched_and_sorted(visitor, peer, queue):
    for suffix in "abbbcc":
        peer.send(f"{queue}.{suffix}")

    def order(sort):
        text = visitor.get(f"/queues?search={queue[7:].upper()}&sort={sort}").text
        return "".join(re.findall(rf"{queue[7:]}\.(\w)", text))

    assert (order("name"), order("-name"), order("-ready")) == ("abc", "cba", "bca")


def test_browsing_goes_to_any_depth_and_keeps_its_selector(visitor, peer, queue):
    for number in range(240):
        peer.write("SEND", {"destination": queue, "n": number}, f"body-{number}")
    peer.send(queue)
    found, page = [], f"{queue_path(queue)}/messages?selector={quote('n >= 110')}"
    while page:
        reply = visitor.get(page)
        found += map(int, re.findall(r"body-(\d+)", reply.text))
        page = next((link for link in reply.links() if "after=" in link), None)
    assert found == list(range(110, 240))
    assert visitor.ready(queue) == 241


def test_a_bad_selector_gets_a_400_that_says_why_and_keeps_what_was_typed(visitor, peer, queue):
    peer.send(queue)
    typed = 'color = = "<red>"'
    reply = visitor.get(f"{queue_path(queue)}/messages?selector={quote(typed)}")
    assert reply.status == 400
    assert "invalid selector at position 9: expected a header name or a value" in reply.text
    assert typed in reply.links("value")


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/queues?sort=colour", 400, "Sort must be one of"),
        ("/consumers?after=nonsense", 400, "not a cursor"),
        ("/queues/absent", 404, "There is no queue"),
        ("/queues/absent/messages/1/why", 404, "There is no queue"),
        ("/queues/%ff%00", 404, "There is no queue"),
        ("/topics/absent", 404, "There is no topic"),
        ("/consumers/absent", 404, "There is no consumer"),
        ("/jobs/absent", 404, "job"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(visitor, path, status, cause):
    reply = visitor.get(path)
    assert reply.status == status and cause in reply.text


def test_a_long_body_is_cut_and_its_download_is_whole_and_inert(visitor, peer, queue):
    body = b"<script>alert(1)</script>" * 40_000
    peer.send(queue, body, {"content-type": "text/html"})
    page = visitor.get(*message_links(visitor.get(f"{queue_path(queue)}/messages")))
    assert "Only the start is shown" in page.text and len(page.body) < len(body) / 4
    download = visitor.get(next(link for link in page.links() if "/body?" in link))
    assert download.body == body
    assert download.headers["Content-Type"] == "application/octet-stream"
    disposition = download.headers["Content-Disposition"]
    assert re.fullmatch(r'attachment; filename="[\w-]+\.bin"', disposition)


def test_a_consumers_page_shows_its_buffer_and_what_it_holds(visitor, peer, queue):
    for _ in range(3):
        peer.send(queue, "x" * 256)
    peer.subscribe(queue, {"consumer-window-size": 2048}, prefetch=2)
    held = [peer.receive().headers["message-id"] for _ in range(2)]
    link = next(each for each in visitor.get(queue_path(queue)).links() if "/consumers/" in each)
    page = visitor.get(link)
    assert "window full" in page.text
    assert "Buffer 2 of 2 Bytes 512 B of 2 KB" in page.text
    assert page.links("aria-valuenow") == ["100", "25"]
    assert all(message_id in page.text for message_id in held)


def test_a_standby_says_so_until_it_takes_over(start_broker, postgres_url):  # noqa: F811
    settings = f"[store]\nurl = {postgres_url}"
    active = start_broker(settings)
    standby = BrokerProcess(active.folder.with_name("standby"), settings).start(wait=False)
    try:
        banner = standby.folder / "stompbroker.out"
        [url] = wait_until(lambda: re.findall(r"  console    (\S+)\nstandby", banner.read_text()))
        visitor = Visitor(url)
        reply = visitor.get("/queues")
        assert reply.status == 503 and "This broker is standing by" in reply.text
        assert visitor.get("/healthz").status == visitor.get("/api/v1/queues").status == 503
        active.stop()
        standby.wait_until_ready()
        assert "No queues yet" in visitor.get("/queues").text
    finally:
        assert standby.stop() == 0


def test_a_copy_from_a_virtual_topic_is_not_offered_a_retry(visitor, peer):
    name = "Consumer.A.VirtualTopic.pages"
    peer.subscribe(f"/queue/{name}", prefetch=0)
    peer.send("/topic/VirtualTopic.pages")
    (message,) = visitor.get(f"/api/v1/queues/{name}/messages").json["items"]
    page = visitor.get(f"/queues/{name}/messages/{message['id']}").text
    assert "original-destination" in page and "Move…" in page and "Retry…" not in page


def test_a_consumer_shows_its_wildcard_and_options_and_its_rival_is_shut_out(visitor, peer):
    options = {"activemq.exclusive": "true", "activemq.noLocal": "true", "activemq.priority": 3}
    peer.subscribe("/queue/sole.>", options)
    peer.subscribe("/queue/sole.a")
    page = visitor.get("/consumers?queue=sole.a").text
    assert "/queue/sole.> exclusive no local priority 3 idle" in page
    assert "sole.a shut out" in page


def test_no_page_offers_an_action_that_its_queue_would_refuse(visitor, peer):
    peer.subscribe("/topic/offers", {"activemq.subscriptionName": "s"})
    peer.send("/topic/offers", AMQ_SCHEDULED_DELAY=10**7)
    assert "Pause" not in visitor.get(queue_path("scheduled,topic/offers")).text
    [durable] = visitor.get("/api/v1/queues?topic=offers&search=durable").json["items"]
    page = visitor.get(queue_path(durable["name"]) + "/delete").text
    assert "is in use" in page and "Delete the queue" not in page
