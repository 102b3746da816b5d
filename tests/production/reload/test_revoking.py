"""What a reload takes from clients and console sessions that are open, and what it leaves."""

import pytest

from tests.api.support import Api
from tests.production.reload.support import NEW, OLD, admitted, refusal
from tests.support.transports import TRANSPORTS

ALICE = {"login": "alice", "passcode": "old"}


def remove_alice(site):
    del site.sections["user:alice"]
    assert site.reload()["applied"] == ["[user:alice] removed"]


def signed_in(site, password="old"):
    visitor = site.visitor()
    assert visitor.sign_in("alice", password).status == 303
    return visitor


def test_a_removed_user_is_closed_on_every_port_and_others_stay(site):
    site.add_user()
    peers = [site.dial(transport).connect(ALICE) for transport in TRANSPORTS]
    other = site.connect()
    remove_alice(site)
    assert all("'alice' is no longer allowed" in peer.error() for peer in peers)
    other.send(site.queue)


def test_what_it_held_returns_uncounted_and_its_transaction_is_aborted(site):
    site.edit(f"queue:{site.name}", max_crashes=1)
    site.add_user()
    peer = site.connect(ALICE)
    peer.subscribe(site.queue)
    site.send("held")
    peer.request("BEGIN", transaction="t")
    peer.ack(peer.receive(), transaction="t")
    peer.send(site.queue, "uncommitted", transaction="t")
    remove_alice(site)
    peer.error()
    reader = site.connect()
    messages = reader.pull(reader.subscribe(site.queue, prefetch=0), 5)
    assert [each.text for each in messages] == ["held"]


@pytest.mark.parametrize(
    ("destination", "headers", "left"),
    [
        ("/queue/r.*", {}, "/queue/r.a"),
        ("/queue/r.a,/queue/r.b", {}, "/queue/r.a"),
        ("/queue/r.a", {"prefetch": 0}, "/topic/>"),
        ("/topic/r.a", {"activemq.subscriptionName": "kept"}, "/queue/>"),
        ("/queue/Consumer.A.VirtualTopic.r", {}, "/queue/>"),
    ],
)
def test_any_form_of_subscription_ends_with_its_right(site, destination, headers, left):
    site.add_user()
    peer = site.connect(ALICE | {"client-id": site.name})
    peer.subscribe(destination, **headers)
    site.reload("user:alice", subscribe=left)
    assert "may not subscribe" in peer.error()


@pytest.mark.parametrize(
    ("dialect", "destination", "headers", "left"),
    [
        ("rabbitmq", "/amq/queue/{}", {}, "/topic/>"),
        ("rabbitmq", "/topic/{}.#", {}, "/queue/>"),
        ("rabbitmq", "/exchange/amq.direct/{}", {}, "/queue/>"),
        ("rabbitmq", "/topic/{}", {"x-queue-name": "revoked.a"}, "/queue/>"),
        ("rabbitmq", "/topic/{}", {"x-queue-name": "revoked.b"}, "/topic/>"),
        ("artemis", "{}", {"subscription-type": "MULTICAST"}, "/queue/>"),
        ("artemis", "{}::revoked.c", {"subscription-type": "ANYCAST"}, "/queue/revoked.c"),
    ],
)
def test_so_does_one_in_another_dialect(site, dialect, destination, headers, left):
    site.add_user(dialect=dialect)
    site.send("")
    peer = site.connect(ALICE)
    peer.subscribe(destination.format(site.name), headers, prefetch=0)
    site.reload("user:alice", send="")
    peer.request("BEGIN", transaction="still-open")
    site.reload("user:alice", subscribe=left)
    assert "may not subscribe" in peer.error()


def test_a_wildcard_gets_no_queue_of_a_topic_that_is_no_longer_granted(site):
    site.add_user()
    peer = site.connect(ALICE)
    peer.subscribe(f"/queue/Consumer.A.VirtualTopic.{site.name}.>")
    topic = f"/topic/VirtualTopic.{site.name}"
    site.reload("user:alice", subscribe=f"/queue/>, {topic}.open")
    sender = site.connect()
    for name in ("secret", "open"):
        sender.send(f"{topic}.{name}", name)
    assert peer.receive().text == "open"


def test_an_open_transaction_cannot_commit_a_send_that_is_no_longer_allowed(site):
    site.add_user()
    peer = site.connect(ALICE)
    peer.request("BEGIN", transaction="t")
    peer.send(site.queue, transaction="t")
    site.reload("user:alice", send=site.topic)
    assert "may not send" in refusal(peer, "COMMIT", transaction="t")
    assert not site.has_queue(site.queue) or site.figure("ready") == 0


def test_an_anonymous_client_that_gave_a_new_users_name_does_not_become_that_user(site):
    peer = site.connect(login="alice", passcode="wrong")
    site.edit("broker", allow_anonymous="no")
    site.add_user()
    assert "anonymous" in peer.error()


def test_a_rotation_ends_only_the_sessions_of_the_old_password(site):
    site.add_user(console="read")
    peer, old = site.connect(ALICE), signed_in(site)
    assert Api(site.broker, "alice:old").request("GET", "/queues").status == 200
    site.reload("user:alice", password_hash=f"{OLD}, {NEW}")
    new = signed_in(site, "new")
    assert old.get("/").status == 200

    site.reload("user:alice", password_hash=NEW)

    assert (old.get("/").status, new.get("/").status) == (303, 200)
    assert Api(site.broker, "alice:old").request("GET", "/queues").status == 401
    assert not admitted(site.dial(), **ALICE)
    peer.send(site.queue)


@pytest.mark.parametrize(
    "change", [None, {"console": "none"}, {"console": "metrics"}, {"password_hash": NEW}]
)
def test_a_revoked_session_stays_dead_when_the_user_is_restored(site, change):
    site.add_user(console="admin")
    visitor = signed_in(site)
    if change is None:
        remove_alice(site)
    else:
        site.reload("user:alice", **change)
    site.add_user(console="admin")
    assert visitor.get("/").status == 303
    assert visitor.get("/api/v1/queues").status == 401


def test_a_session_follows_its_role(site):
    site.add_user(console="admin")
    visitor = signed_in(site)
    token = visitor.token()
    site.reload("user:alice", console="read")
    assert visitor.get("/").status == 200
    sent = visitor.post_form("/send", csrf_token=token, destination=site.queue, new=site.queue)
    assert sent.status == 403


def test_the_first_user_closes_the_open_console_and_anonymous_clients(start_broker, connect):
    broker = start_broker()
    peer = connect(broker)
    broker.config_file.write_text(f"[user:alice]\npassword_hash = {OLD}\nconsole = read")
    Api(broker).post("/reload")
    assert "anonymous" in peer.error()
    assert Api(broker).request("GET", "/queues").status == 401
