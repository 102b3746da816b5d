"""Calls every route, with something to show. Each stop gets a checked API and a connected peer."""

from tests.support import wait_until

SETTINGS = """
[admin]
warn_after = 0s
[queue:kept]
retain = 1h
[queue:small]
max_length = 1
max_bytes = 1MB
[exchange:events]
bindings = orders.# -> billing
"""


def the_broker(api, peer):
    peer.send("/queue/picky", color="red")
    peer.subscribe("/queue/picky", selector="color = 'blue'")
    wait_until(lambda: api.items("/warnings"))
    wait_until(lambda: api.get("/queues/picky")["unmatched"]["commonest"])
    (message,) = api.items("/queues/picky/messages")
    assert api.get(f"/queues/picky/messages/{message['id']}/why")["consumers"][0]["failures"]
    for path in ("/overview", "/history", "/queues/picky/history", "/openapi.json"):
        api.get(path)
    api.fetch("/metrics", root="")
    api.fetch("/healthz", root="")
    api.fetch("/livez", root="")
    assert api.post("/reload")["applied"] == []


def destinations_and_clients(api, peer):
    peer.subscribe("/topic/news", {"activemq.subscriptionName": "desk"})
    peer.send("/topic/news", "text")
    peer.receive()
    assert api.items("/topics") and api.get("/topics/news")
    (durable,) = api.items("/queues", topic="news")
    assert api.get(f"/queues/{durable['name'].replace('/', '%2F')}")["durable"]
    (consumer,) = api.items("/consumers", topic="news")
    assert api.get(f"/consumers/{consumer['id']}")
    assert api.items(f"/consumers/{consumer['id']}/messages")
    assert api.items("/connections") and api.get(f"/connections/{consumer['connection']}")


def exchanges(api, peer):
    assert api.items("/exchanges") and api.items("/named-queues")
    assert api.items("/bindings", exchange="events")


def messages(api, peer):
    for body in ({"body": "text"}, {"body_base64": "/w=="}):
        sent = api.post("/messages", destination="/queue/mail", headers={"a": "b"}, **body)["id"]
        api.get(f"/queues/mail/messages/{sent}")
        api.fetch(f"/queues/mail/messages/{sent}/body")
    once = {"destination": "/queue/mail", "headers": {"stompbroker.dedup-id": "once"}}
    assert api.post("/messages", **once)["id"] and api.post("/messages", **once)["duplicate"]
    peer.subscribe("/queue/mail", prefetch=1)
    peer.nack(peer.receive())
    assert any(each["failures"] for each in api.items("/queues/mail/messages"))


def schedules(api, peer):
    peer.send("/queue/later", AMQ_SCHEDULED_CRON="0 0 1 1 *")
    (schedule,) = api.items("/schedules", destination="/queue/later")
    api.post(f"/schedules/{schedule['id']}/cancel")


def actions(api, peer):
    for _ in range(3):
        peer.send("/queue/work")
    for action in ("pause", "resume"):
        api.post(f"/queues/work/{action}")
    for cap in (5, "auto", None):
        api.post("/queues/work/limit", max_prefetch=cap)
    counted = api.post("/queues/work/count", all=True)
    assert api.post("/queues/work/move", 409, all=True, to="small")["state"] == "failed"
    api.post("/queues/small/move", all=True, to="work")
    api.post("/queues/work/retry", selector="a = 1")
    api.post("/queues/work/purge", all=True, as_of=counted["as_of"])
    job = api.post("/queues/work/purge", 202, ids=["none"], wait=False)
    wait_until(lambda: api.get(f"/jobs/{job['id']}")["state"] == "done")
    assert api.items("/jobs")
    api.post("/queues/work/delete")
    (connection,) = api.items("/connections", search="actions")
    api.post(f"/connections/{connection['id']}/disconnect")


def the_archive(api, peer):
    peer.send("/queue/kept", "text")
    subscription = peer.subscribe("/queue/kept")
    message = peer.receive()
    peer.ack(message)
    peer.request("UNSUBSCRIBE", id=subscription)
    assert api.items("/search", state="archived") and api.get("/archive")
    assert api.items(f"/messages/{message.headers['message-id']}/timeline")
    api.fetch(f"/messages/{message.headers['message-id']}/body")
    api.post("/queues/kept/replay", since="2020-01-01")
    api.post("/archive/count", 202, since=0, wait=False)
    api.post("/archive/erase", queue="kept", text="absent")


def transfer(api, peer):
    upload = api.post("/uploads", body_base64="/w==")["upload"]
    given = [{"upload": upload}, {"body": "text", "headers": {"a": "b"}, "due": 4e9}]
    assert api.post("/queues/moved/import", messages=given)["count"] == 2
    assert api.post("/queues/moved/import", 409, messages=[{"headers": {"": ""}}])["error"]
    assert len(api.items("/queues/moved/export")) == 2


def hosts(api, peer):
    assert api.items("/hosts") and not api.items("/nodes")
    api.post("/hosts/default/move", 409, node="other")
    assert api.get("/hosts/default/overview")


STOPS = [
    the_broker,
    destinations_and_clients,
    exchanges,
    messages,
    schedules,
    actions,
    the_archive,
    transfer,
    hosts,
]
