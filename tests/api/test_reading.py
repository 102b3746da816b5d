import base64

import pytest

from tests.api.support import route
from tests.support import wait_until


def test_a_queue_shows_its_counts_policy_and_selectors(api, peer, queue):
    for color in ("red", "blue", "blue"):
        peer.send(queue, color=color)
    peer.send(queue, AMQ_SCHEDULED_DELAY=600_000)
    peer.subscribe(queue, prefetch=1, selector="color = 'blue'")
    peer.receive()
    name = queue.removeprefix("/queue/")
    counts = {"ready": 2, "in_flight": 1, "delayed": 1, "consumers": 1, "paused": False}
    (listed,) = api.items("/queues", search=name)
    assert listed.items() >= {"name": name, **counts}.items()
    detail = api.get(route(queue))
    assert detail.items() >= counts.items()
    assert detail["policy"]["retry_delays"] == [1, 5, 30, 120, 600, 3600]
    assert [(each["selector"], each["matches"]) for each in detail["selectors"]] == [
        ("color = 'blue'", 1)
    ]
    assert detail["unmatched"]["count"] == 1
    assert api.get(route(queue, "history")).keys() == api.get("/history").keys() == {"points"}
    assert api.get("/overview")["ready"] >= 2


@pytest.mark.parametrize("name", ["a/messages", "/x//y/", "50%2F%", "é ?#;\n<b>", "durable"])
def test_a_name_may_hold_any_character(api, peer, name):
    peer.send(f"/queue/{name}")
    assert api.get(route(f"/queue/{name}"))["name"] == name
    assert api.post(route(f"/queue/{name}", "delete")) == {"count": 1}


def test_a_durable_subscription_is_a_queue(api, broker, connect, topic):
    peer = connect(broker, {"client-id": "app"})
    peer.subscribe(topic, {"activemq.subscriptionName": "s"})
    peer.send(topic)
    assert api.get(route("durable,app/s"))["kind"] == "durable"
    assert api.get(topic.replace("/topic/", "/topics/"))["queues"] == 1
    assert [each["destination"] for each in api.items("/topics", search=topic[7:])] == [topic]


def test_messages_are_paged_and_searched(api, peer, queue):
    for n in range(5):
        peer.send(queue, f"body {n}", n=n)
    first = api.get(route(queue, "messages"), selector="n > 0", limit=2)
    rest = api.get(route(queue, "messages"), selector="n > 0", limit=2, after=first["next"])
    assert [each["preview"] for each in first["items"] + rest["items"]] == [
        f"body {n}" for n in (1, 2, 3, 4)
    ]
    assert rest["next"] is None
    message = first["items"][0]
    assert (message["state"], message["size"]) == ("ready", 6)
    assert message["id"] == message["headers"]["message-id"]


def test_a_body_comes_as_text_as_base64_or_as_a_download(api, peer, queue):
    text, binary = "€" * 100_000, b"\xff\0<script>"
    peer.send(queue, text)
    peer.send(queue, binary, {"content-type": "text/html", "content-length": len(binary)})
    long, short = (route(queue, "messages", m["id"]) for m in api.items(route(queue, "messages")))
    assert api.get(long)["cut"]
    assert text.startswith(api.get(long)["body"])
    assert api.request("GET", f"{long}/body").body == text.encode()
    assert base64.b64decode(api.get(short)["body_base64"]) == binary
    download = api.request("GET", f"{short}/body")
    assert download.headers["Content-Type"] == "application/octet-stream"


def test_a_warning_leads_to_the_verdicts(api, broker, peer, queue):
    peer.send(queue, tier="Gold")
    peer.subscribe(queue, selector="tier = 'gold'")

    def standing():
        return api.items("/warnings", queue=queue.removeprefix("/queue/"))

    wait_until(lambda: len(standing()) == 2)
    starved, unmatched = standing()
    assert (starved["part_of"], unmatched["part_of"]) == (None, "starved-selector")
    assert (starved["kind"], unmatched["kind"]) == ("starved-selector", "unmatched-messages")
    assert starved["destination"] == queue
    assert broker.log().count(f"starved-selector on '{queue}'") == 1
    why = api.get(route(queue, "messages", starved["message_id"], "why"))
    assert why["state"] == "ready"
    assert why["consumers"][0]["detail"] == "tier = 'gold' fails: tier is 'Gold'."
    peer.disconnect()
    wait_until(lambda: [each["kind"] for each in standing()] == ["no-consumer"])


def test_a_consumer_and_its_connection(api, peer, queue):
    peer.send(queue, "four")
    peer.subscribe(queue, prefetch=7)
    held = peer.receive()
    (consumer,) = api.items("/consumers", search=queue)
    expected = {"destination": queue, "prefetch": 7, "buffered": 1, "buffered_bytes": 4}
    assert api.get(f"/consumers/{consumer['id']}").items() >= expected.items()
    assert consumer["oldest_unacked_seconds"] >= 0
    (message,) = api.items(f"/consumers/{consumer['id']}/messages")
    assert message["id"] == held.headers["message-id"]
    (connection,) = api.items("/connections", search=consumer["peer"])
    assert api.get(f"/connections/{connection['id']}")["version"] == "1.2"


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/queues?limit=many", 400, "limit must be a whole number"),
        ("/queues?limit=1001", 400, "limit must be from 1 to 1000"),
        ("/queues?after=W10", 400, "after"),
        ("/consumers?sort=color", 400, "sort must be one of"),
        ("/queues/none/messages?selector=a+%3D", 400, "position"),
        ("/queues/none", 404, "no queue 'none'"),
        ("/queues/none/messages/1/why", 404, "no queue"),
        ("/topics/none", 404, "no topic"),
        ("/consumers/none", 404, "no consumer"),
        ("/connections/none", 404, "no connection"),
        ("/jobs/none", 404, "no job"),
    ],
)
def test_an_error_says_why(api, path, status, cause):
    reply = api.request("GET", path)
    assert reply.status == status
    assert cause in reply.json["error"]
