from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

import pytest

from tests.api.support import Api, route
from tests.support import wait_until


def fill(peer, queue, count):
    for n in range(count - 1):
        peer.write("SEND", destination=queue, n=n)
    peer.send(queue, n=count - 1)


def test_send_text_and_bytes(api, peer, queue):
    sent = api.post("/messages", destination=queue, headers={"color": "red"}, body="é")
    api.post("/messages", destination=queue, body_base64="AP8=")
    peer.subscribe(queue)
    text, binary = peer.receive(), peer.receive()
    assert (text.headers["message-id"], text.headers["color"]) == (sent["id"], "red")
    assert (text.text, binary.body) == ("é", b"\0\xff")


def test_count_purge_and_move(api, peer, queue):
    fill(peer, queue, 10)
    first = api.items(route(queue, "messages"))[0]
    assert api.post(route(queue, "count"), selector="n >= 7")["count"] == 3
    assert api.post(route(queue, "purge"), selector="n >= 7")["count"] == 3
    assert api.post(route(queue, "purge"), ids=[first["id"]])["count"] == 1
    other = f"{queue.removeprefix('/queue/')}.other"
    assert api.post(route(queue, "move"), all=True, to=other)["count"] == 6
    assert (api.get(route(queue))["ready"], api.get(route(other))["ready"]) == (0, 6)


def test_retry_dead_letters(api, peer, queue):
    peer.send(queue, "again")
    peer.subscribe(queue)
    peer.nack(peer.receive(), requeue="false")
    assert api.post(route("ActiveMQ.DLQ", "retry"), all=True)["count"] == 1
    assert peer.receive().text == "again"


def test_a_job_can_be_polled(api, peer, queue):
    fill(peer, queue, 1200)
    job = api.post(route(queue, "purge"), status=202, all=True, wait=False)
    wait_until(lambda: api.get(f"/jobs/{job['id']}")["state"] == "done")
    assert api.items("/jobs")[0].items() >= {"id": job["id"], "count": 1200}.items()


def test_a_job_that_stops_short_says_how_far_it_came(api, peer, queue):
    fill(peer, queue, 3)
    job = api.post(route(queue, "move"), status=409, all=True, to="small")
    assert job["count"] == 1
    assert "max_length" in job["error"]


def test_pause_and_resume(api, peer, queue):
    peer.send(queue)
    assert api.request("POST", route(queue, "pause")).json["paused"]
    subscription = peer.subscribe(queue, prefetch=0)
    assert peer.pull(subscription) == []
    assert not api.post(route(queue, "resume"))["paused"]
    assert len(peer.pull(subscription)) == 1


def test_disconnect(api, peer, queue):
    peer.subscribe(queue)
    (consumer,) = api.items("/consumers", search=queue)
    api.post(f"/connections/{consumer['connection']}/disconnect")
    assert peer.error() == "disconnected by an operator"


@pytest.mark.parametrize(
    ("action", "body", "cause"),
    [
        ("purge", "", "exactly one"),
        ("purge", '{"all": false}', "exactly one"),
        ("purge", '{"all": "no"}', "all must be true or false"),
        ("purge", '{"all": true, "selecter": "n = 1"}', "unknown field 'selecter'"),
        ("purge", '{"all": true, "selector": "n = 1"}', "exactly one"),
        ("purge", '{"selector": ""}', "empty"),
        ("purge", '{"selector": "n ="}', "position"),
        ("purge", '{"ids": [1]}', "list of strings"),
        ("purge", "[]", "JSON object"),
        ("purge", "{", "not JSON"),
        pytest.param("purge", "[" * 100_000, "not JSON", id="deep"),
        ("move", '{"all": true}', "needs to"),
        ("move", '{"all": true, "to": "\\ud800"}', "Unicode"),
        ("delete", '{"selector": "n = 1"}', "unknown field"),
    ],
)
def test_an_unclear_action_changes_nothing(api, peer, queue, action, body, cause):
    peer.send(queue)
    reply = api.request("POST", route(queue, action), body)
    assert reply.status == 400
    assert cause in reply.json["error"]
    assert api.get(route(queue))["ready"] == 1


@pytest.mark.parametrize("fields", [{"ids": ["\ud800"]}, {"selector": "a = '\ud800'"}])
def test_text_that_no_message_can_hold_matches_nothing(api, peer, queue, fields):
    peer.send(queue)
    assert api.post(route(queue, "purge"), **fields)["count"] == 0
    assert api.items("/jobs")[0]["count"] == 0


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"destination": "a", "headers": {"n": 1}},
        {"destination": "a", "body_base64": "*"},
        {"destination": "a", "body": "", "body_base64": ""},
    ],
)
def test_a_bad_send_is_refused(api, fields):
    assert api.post("/messages", status=400, **fields)["error"]


def test_a_stop_during_a_move_hangs_nobody_and_loses_nothing(start_broker, connect):
    broker = start_broker()
    api = Api(broker)
    fill(connect(broker), "/queue/a", 10_000)

    def move():
        try:
            return api.request("POST", "/queues/a/move", '{"all": true, "to": "b"}').status
        except (OSError, HTTPException):
            return None

    with ThreadPoolExecutor(1) as pool:
        moving = pool.submit(move)
        wait_until(lambda: "began a move" in broker.log())
        assert broker.stop() == 0
        assert moving.result() in (200, 409, 503, None)
    broker.start()
    assert sum(queue["ready"] for queue in api.items("/queues")) == 10_000


def test_a_bad_send_is_400_whatever_its_text_says(api, queue):
    bad = {"priority": "it is full: yes"}
    assert "priority" in api.post("/messages", 400, destination=queue, headers=bad)["error"]


def test_jobs_come_in_pages(api, peer, queue):
    peer.send(queue)
    older, newer = (api.post(route(queue, "purge"), all=True)["id"] for _ in range(2))
    first = api.get("/jobs", limit=1)
    assert [job["id"] for job in first["items"]] == [newer]
    assert [job["id"] for job in api.items("/jobs", limit=1, after=first["next"])] == [older]


def test_a_schedule_is_listed_and_cancelled(api, peer, queue):
    peer.send(queue)
    peer.send(queue, AMQ_SCHEDULED_CRON="0 0 1 1 *")
    (delayed,) = api.items(route(queue, "messages"), state="delayed")
    (schedule,) = api.items("/schedules", destination=queue)
    assert (schedule["id"], schedule["next"]) == (delayed["id"], delayed["due"])
    assert (schedule["destination"], schedule["cron"]) == (queue, "0 0 1 1 *")
    assert api.post(f"/schedules/{schedule['id']}/cancel") == schedule
    assert api.items("/schedules", destination=queue) == []
    api.post(f"/schedules/{schedule['id']}/cancel", status=404)


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("/queues?search=a&sort=&limit=1", None),
        ("/queues?serach=a", "parameter ignored: serach"),
        ("/overview?limit=1&%22%0d%0a%c3%a9=", "parameters ignored: limit, %22%0D%0A%C3%A9"),
    ],
)
def test_an_unknown_parameter_is_named_in_a_header(api, path, named):
    reply = api.request("GET", path)
    assert reply.status == 200
    assert reply.headers["Warning"] == (named and f'299 stompbroker "unknown {named}"')
