"""Rights to send and subscribe, and the ways that might lead round them."""

import uuid

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.passwords import hash_password

GRANTS = {
    "root": ("/queue/>, /topic/>", "/queue/>, /topic/>"),
    "shop": (
        "/queue/shop.>, /topic/shop.>, /queue/inbox.*",
        "/queue/shop.>, /topic/shop.>, /topic/news.*, /queue/work.*,"
        " /queue/Consumer.shop.>, /topic/VirtualTopic.shop.>",
    ),
    "nobody": ("", ""),
}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    hashed = hash_password("secret")
    settings = "".join(
        f"[user:{name}]\npassword_hash = {hashed}\nsend = {send}\nsubscribe = {subscribe}\n"
        for name, (send, subscribe) in GRANTS.items()
    )
    with BrokerProcess(tmp_path_factory.mktemp("rights"), settings) as process:
        yield process
    assert "Traceback" not in process.log()


@pytest.fixture
def login(broker, connect):
    return lambda user, headers=(): connect(broker, headers, login=user, passcode="secret")


@pytest.fixture
def name():
    return uuid.uuid4().hex


def waiting(peer, destination):
    return [each.text for each in peer.pull(peer.subscribe(destination, prefetch=0), 100)]


def refusal(peer, command, headers=(), **more):
    peer.write(command, headers, receipt="r", **more)
    return peer.error()


@pytest.mark.parametrize("kind", ["queue", "topic"])
def test_a_user_works_within_its_grants(login, kind, name):
    shop = login("shop")
    shop.subscribe(f"/{kind}/shop.{name}.>")
    shop.send(f"/{kind}/shop.{name}.a", "mine")
    assert shop.receive().text == "mine"


@pytest.mark.parametrize(
    "destination",
    [
        "/queue/bank",
        "bank",
        "/queue/shopping",
        "/queue/Shop.a",
        "/queue/work.a",
        "/queue/inbox.a.b",
        "/topic/inbox.a",
        "/topic/VirtualTopic.shop.a",
        "/queue/Consumer.bank.VirtualTopic.bank",
        "/queue/ActiveMQ.DLQ",
        "/queue/shop.a,/queue/bank",
        "/queue/shop.a, bank",
        "/temp-queue/a,/topic/bank",
        "/queue/bank?consumer.shop.a",
    ],
)
@pytest.mark.parametrize("way", [{}, {"transaction": "t"}, {"AMQ_SCHEDULED_DELAY": 1}], ids=str)
def test_a_send_outside_the_grants_is_refused(login, destination, way):
    shop = login("shop")
    shop.request("BEGIN", transaction="t")
    assert "user 'shop' may not send to" in refusal(shop, "SEND", way, destination=destination)


def test_a_refused_composite_or_transaction_delivers_no_part(login, name):
    refusal(login("shop"), "SEND", destination=f"/queue/shop.{name},/queue/{name}")
    shop = login("shop")
    shop.request("BEGIN", transaction="t")
    shop.send(f"/queue/shop.{name}", transaction="t")
    shop.write("SEND", destination=f"/queue/{name}", transaction="t")
    refusal(shop, "COMMIT", transaction="t")
    assert waiting(login("root"), f"/queue/shop.{name},/queue/{name}") == []


@pytest.mark.parametrize(
    "destination",
    [
        "/queue/bank",
        "/queue/inbox.a",
        "/queue/>",
        "/queue/*.a",
        "/queue/work.>",
        "/queue/work.*.*",
        "/queue/ActiveMQ.DLQ",
        "/queue/shop.a,/queue/bank",
        "/queue/shop.>,bank",
        "/queue/Consumer.shop.VirtualTopic.bank",
        "/queue/Consumer.*.VirtualTopic.shop.a",
        "/durable/root/news",
        "/scheduled/topic/bank",
        "/topic/>",
        "/topic/news.>",
        "/topic/news.a,/topic/bank",
    ],
)
def test_a_subscription_outside_the_grants_is_refused(login, destination):
    browse_or_keep = "activemq.subscriptionName" if destination.startswith("/topic") else "browser"
    for way in ({}, {browse_or_keep: "true"}):
        message = refusal(login("shop"), "SUBSCRIBE", way, destination=destination, id="s")
        assert "user 'shop' may not subscribe to" in message


@pytest.mark.parametrize(
    "wildcard", ["Consumer.shop.>", "Consumer.shop.VirtualTopic.*.{}", "Consumer.shop.*.*.{}"]
)
def test_a_wildcard_over_consumer_queues_skips_forbidden_virtual_topics(login, name, wildcard):
    root, shop = login("root"), login("shop")
    for owner in ("bank", "shop"):
        queue = f"/queue/Consumer.shop.VirtualTopic.{owner}.{name}"
        root.request("UNSUBSCRIBE", id=root.subscribe(queue))
        root.send(f"/topic/VirtualTopic.{owner}.{name}", owner, test=name)
    subscription = shop.subscribe(wildcard.format(name), prefetch=0, selector=f"test = '{name}'")
    root.send(f"/topic/VirtualTopic.later.{name}", "later", test=name)
    assert [each.text for each in shop.pull(subscription, 9)] == ["shop"]


def test_claiming_a_client_id_gives_no_hold_on_a_forbidden_durable_subscription(login, name):
    identity, durable = {"client-id": name}, {"activemq.subscriptionName": "kept"}
    root = login("root", identity)
    root.subscribe(f"/topic/{name}", durable, prefetch=0)
    root.send(f"/topic/{name}", "private")
    root.disconnect()
    for command, more in (
        ("SUBSCRIBE", {"destination": f"/topic/{name}"}),
        ("SUBSCRIBE", {"destination": "/topic/shop.a"}),
        ("UNSUBSCRIBE", {}),
    ):
        assert "may not" in refusal(login("shop", identity), command, durable, id="s", **more)
    root = login("root", identity)
    root.subscribe(f"/topic/{name}", durable)
    assert root.receive().text == "private"


def test_a_message_held_by_another_cannot_be_acknowledged(login, name):
    root, nobody = login("root"), login("nobody")
    root.send(f"/queue/{name}", "held")
    root.subscribe(f"/queue/{name}")
    held = root.receive()
    nobody.ack(held)
    nobody.request("NACK", {"message-id": held.headers["message-id"], "requeue": "false"})
    root.disconnect()
    assert waiting(login("root"), f"/queue/{name}") == ["held"]


@pytest.mark.parametrize(
    "reply_to",
    ["/queue/bank", "bank", "/topic/news.a", "/queue/work.a", "/temp-queue/a,/queue/bank"],
)
def test_reply_to_cannot_make_a_service_write_where_the_user_may_not(login, name, reply_to):
    message = refusal(login("shop"), "SEND", {"reply-to": reply_to}, destination=f"inbox.{name}")
    assert "may not send to" in message and "reply-to" in message
    assert waiting(login("root"), f"inbox.{name}") == []


@pytest.mark.parametrize("reply_to", ["/queue/shop.{}", "/temp-queue/{}", "/temp-topic/{}"])
def test_a_request_is_answered_at_its_reply_to(login, name, reply_to):
    shop, root = login("shop"), login("root")
    shop.subscribe(reply_to.format(name))
    shop.send(f"/queue/inbox.{name}", "?", {"reply-to": reply_to.format(name)})
    root.subscribe(f"/queue/inbox.{name}")
    root.send(root.receive().headers["reply-to"], "!")
    assert shop.receive().text == "!"


def test_a_reply_that_the_worker_may_not_send_is_refused_and_its_request_is_kept(login, name):
    root, worker, bank = login("root"), login("shop"), f"/queue/bank.{name}"
    root.send(f"/queue/work.{name}", "?", {"reply-to": bank})
    worker.subscribe(f"/queue/work.{name}")
    request = worker.receive()
    assert "may not send to" in refusal(worker, "SEND", destination=request.headers["reply-to"])
    assert waiting(root, bank) == []
    root.subscribe(f"/queue/work.{name}")
    assert root.receive().text == "?"


def test_a_temporary_queue_takes_answers_from_anyone_and_gives_them_only_to_its_owner(login, name):
    shop, root = login("shop"), login("root")
    shop.send(f"/queue/inbox.{name}", "?", {"reply-to": f"/temp-queue/{name}"})
    root.subscribe(f"/queue/inbox.{name}")
    address = root.receive().headers["reply-to"]
    login("nobody").send(address, "!", test=name)
    for destination in (address, f"/queue/a,{address}", "/remote-temp-queue/>"):
        assert "only its owner" in refusal(
            login("root"), "SUBSCRIBE", destination=destination, id=1
        )
    for destination in (f"/temp-queue/{name}", "/temp-queue/>", "/queue/>"):
        assert root.pull(root.subscribe(destination, prefetch=0, selector=f"test = '{name}'")) == []
    assert waiting(shop, f"/temp-queue/{name}") == ["!"]
