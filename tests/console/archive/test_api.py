"""Search, timelines, replay and erasing over HTTP."""

import time
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest

from stompbroker.passwords import hash_password
from tests.api.support import Api, route
from tests.api.test_metrics import samples
from tests.console.archive.support import RETAINING, pass_through
from tests.console.support import Visitor
from tests.support import wait_until


@pytest.fixture
def api(broker):
    return Api(broker)


def test_search_and_timeline(api, peer, queue):
    (settled,) = pass_through(peer, queue, b"\xffOrder 4711", kind="a")
    peer.send(queue, "order 4711 again")
    found = api.get("/search", text="order 4711", queue=queue, since=time.time() - 60)
    name = queue.removeprefix("/queue/")
    assert (found["next"], found["complete"]) == (None, True)
    assert [(each["queue"], each["state"]) for each in found["items"]] == [
        (name, "ready"),
        (name, "acknowledged"),
    ]
    assert [each["id"] for each in api.items("/search", selector="kind = 'a'")] == [settled]
    assert api.items("/search", queue=queue, until="2001-01-01T00:00:00+02:00") == []

    timeline = api.get(f"/messages/{settled}/timeline")
    assert [each["event"] for each in timeline["items"]] == ["sent", "delivered", "acknowledged"]
    assert {"at", "event", "queue", "by", "detail"} <= set(timeline["items"][0])
    assert (timeline["headers"]["kind"], timeline["body_base64"]) == ("a", "/09yZGVyIDQ3MTE=")
    assert api.request("GET", f"/messages/{settled}/body").body == b"\xffOrder 4711"
    assert api.request("GET", "/messages/none/timeline").status == 404


@pytest.mark.parametrize("wildcard", ["orders.*", "/queue/>", "/topic/prices.>"])
def test_a_wildcard_is_refused_where_it_would_find_nothing(api, broker, wildcard):
    assert "not the wildcard" in api.post("/archive/count", 400, queue=wildcard, all=True)["error"]
    for root in "/api/v1", "":
        answer = Visitor(broker.console_url).get(f"{root}/search?queue={quote(wildcard)}")
        assert answer.status == 400 and "not the wildcard" in answer.text


def test_an_end_that_is_a_date_takes_in_that_day(api, peer, queue):
    pass_through(peer, queue, "a")
    (found,) = api.items("/search", queue=queue)
    day = datetime.fromtimestamp(found["settled_at"], UTC).date()
    assert api.items("/search", queue=queue, since=str(day), until=str(day)) == [found]
    assert api.items("/search", queue=queue, until=str(day - timedelta(days=1))) == []


def test_a_dead_letters_timeline_counts_its_one_retry(start_broker, connect):
    broker = start_broker(f"{RETAINING}[queue:once]\nretry_delays = 1ms\n")
    peer = connect(broker)
    peer.send("/queue/once", "a")
    peer.subscribe("/queue/once", ack="client-individual")
    for _ in range(2):
        headers = peer.receive().headers
        peer.request("NACK", id=headers["ack"])
    last = Api(broker).items(f"/messages/{headers['message-id']}/timeline")[-1]
    assert last["detail"].endswith("after 1 retry (retry_delays)")


def test_replay_with_a_count_acts_once(api, peer, queue):
    ids = pass_through(peer, queue, "a", "b")
    wanted = {"since": datetime.fromtimestamp(time.time() - 60, UTC).isoformat()}
    counted = api.post("/archive/count", queue=queue.removeprefix("/queue/"), **wanted)
    first = api.post(route(queue, "replay"), as_of=counted["as_of"], **wanted)
    assert first == api.post(route(queue, "replay"), as_of=counted["as_of"], **wanted)
    assert (counted["count"], first["count"], first["action"]) == (2, 2, "replay")
    waiting = api.items(route(queue, "messages"))
    assert [each["headers"]["original-message-id"] for each in waiting] == ids

    stopped = api.post(route(queue, "replay"), 409, all=True, to="small")
    assert stopped["count"] == 1 and "max_length" in stopped["error"]
    job = api.post("/archive/erase", 202, ids=ids[:1], wait=False)
    wait_until(lambda: api.get(f"/jobs/{job['id']}")["state"] == "done")
    assert [each["id"] for each in api.items("/search", queue=queue, state="archived")] == ids[1:]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "or else all: true"),
        ({"all": False}, "or else all: true"),
        ({"all": True, "text": ""}, "text is empty"),
        ({"all": True, "queue": ""}, "queue is empty"),
        ({"all": True, "since": ""}, "since is empty"),
        ({"since": "yesterday"}, "since must be epoch seconds"),
        ({"until": float("nan")}, "until must be epoch seconds"),
        ({"until": 1_000_000_000_000}, "not milliseconds"),
        ({"until": True}, "until must be epoch seconds"),
        ({"ids": ["\ud800"]}, "not valid Unicode"),
        ({"all": True, "to": "x"}, "unknown field"),
    ],
)
def test_a_bad_erasure_is_refused(api, fields, cause):
    assert cause in api.post("/archive/erase", 400, **fields)["error"]


def test_metrics_have_the_archives_size_and_reach(api, peer, queue):
    pass_through(peer, queue, "a")
    archive = wait_until(lambda: (found := api.get("/archive"))["oldest_at"] and found)
    metrics = samples(api.request("GET", "/metrics", root="").body)
    assert metrics["stompbroker_archive_oldest_time_seconds",] == archive["oldest_at"] < time.time()
    assert 0 < metrics["stompbroker_archive_size_bytes",] < archive["capacity"]


def test_rights_are_those_for_live_messages(start_broker, connect, queue):
    secret = hash_password("secret")
    users = "".join(
        f"[user:{role}]\npassword_hash = {secret}\nconsole = {role}\nsend = >\nsubscribe = >\n"
        for role in ("none", "read", "admin")
    ).replace("= >", "= /queue/>")
    broker = start_broker(RETAINING + users)
    (settled,) = pass_through(connect(broker, login="none", passcode="secret"), queue, "a")
    reads = ["/search", f"/messages/{settled}/timeline", f"/messages/{settled}/body", "/archive"]
    for login, status in [(None, 401), ("none:secret", 403), ("read:secret", 200)]:
        assert {Api(broker, login).request("GET", path).status for path in reads} == {status}
    for path in route(queue, "replay"), "/archive/erase":
        Api(broker, "read:secret").post(path, 403, all=True)

    visitor = Visitor(broker.console_url)
    assert {visitor.get(path).status for path in reads[:3]} == {303}
    visitor.sign_in("read", "secret")
    for path in reads[:2]:
        page = visitor.get(path)
        assert settled in page.text and "Erase" not in page.text and "Replay" not in page.text

    admin = Api(broker, "admin:secret")
    admin.post(route(queue, "replay"), all=True)
    events = admin.items(f"/messages/{settled}/timeline")
    assert [each["by"] for each in events] == ["none", "none", "none", "admin"]
    sent = admin.post("/messages", destination=queue, body="by hand")["id"]
    assert [each["by"] for each in admin.items(f"/messages/{sent}/timeline")] == ["admin"]
