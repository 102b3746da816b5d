import pytest

from stompbroker.core.errors import Refused

T = "/topic/t"
DURABLE = {"activemq.subscriptionName": "d"}


def test_a_lagging_subscriber_loses_its_oldest_and_nobody_else_does(make_world):
    world = make_world("[topic:t]\nmax_lag = 4KB")
    slow, quick = world.connect(), world.connect()
    subscription = slow.subscribe(T, prefetch=1)
    quick.subscribe(T, ack="auto")
    for n in range(10):
        quick.send(T, str(n).ljust(1000))
    assert [int(text) for text in slow.drain()] == [0, 7, 8, 9]
    assert (subscription.dropped, len(quick.take()), world.broker.memory.used) == (6, 10, 0)


def test_lagging_subscribers_share_the_memory_limit(make_world):
    world = make_world("[broker]\nmemory_limit = 100KB")
    client = world.connect()
    for n in range(5):
        client.subscribe(f"{T}{n}", prefetch=0)
    for n in range(500):
        client.send(f"{T}{n % 5}", "x" * 1000)
    assert 50 * 1024 < world.broker.memory.used <= 100 * 1024


def test_a_subscriber_gets_nothing_that_was_sent_before_it_came(world):
    client = world.connect()
    client.unsubscribe(client.subscribe(T, DURABLE))
    world.prompt = False
    client.send(T, "waits for its commit")
    client.subscribe(T)
    world.settle()
    assert client.take() == []


def test_two_copies_of_one_message_are_acknowledged_one_by_one(world):
    client = world.connect()
    client.subscribe("/queue/*")
    client.send("/queue/a,/queue/b", "x")
    (message_id,) = {got.headers["message-id"] for got in client.take()}
    for left in (1, 0, 0):
        client.request("ACK", {"message-id": message_id})
        assert world.queue("/queue/a").depth + world.queue("/queue/b").depth == left
    assert client.connection.forgiven == 1


def test_a_durable_subscriptions_dead_letter_names_its_topic_and_itself(world):
    client = world.connect({"client-id": "a/b"})
    client.subscribe("/topic/>", DURABLE)
    client.subscribe("/queue/ActiveMQ.DLQ")
    client.send(T, "x")
    client.nack(*client.take(), requeue="false")
    (dead,) = client.take()
    assert dead.headers["original-destination"] == T
    assert dead.headers["original-subscription"] == "/durable/a%2Fb/d"


def test_only_what_is_empty_and_unused_is_forgotten(world):
    client, directory = world.connect(), world.broker.directory
    client.subscribe("/queue/drained.>", ack="auto")
    client.send("/queue/drained.a", "x")
    client.send("/queue/full", "x")
    client.send(T, "x")
    client.subscribe("/queue/watched")
    client.unsubscribe(client.subscribe("/queue/Consumer.A.VirtualTopic.V"))
    world.wait(1201)
    kept = {"/queue/full", "/queue/watched", "/queue/Consumer.A.VirtualTopic.V"}
    assert (set(directory.queues), set(directory.topics)) == (kept, {"/topic/VirtualTopic.V"})
    client.send("/queue/drained.a", "again")
    assert client.texts() == ["x", "again"]


def test_the_consumers_of_a_deleted_queue_go_on_with_a_new_one(world):
    client = world.connect()
    for body in ("held", "waiting"):
        client.send("/queue/q", body)
    client.subscribe("/queue/q", prefetch=1)
    world.broker.directory.delete(world.queue("/queue/q"))
    client.send("/queue/q", "new")
    assert client.drain() == ["held", "new"]
    world.restart()
    assert world.queue("/queue/q").depth == 0


def test_a_temporary_queue_goes_with_its_owner_and_frees_its_memory(world):
    owner, other = world.connect(), world.connect()
    other.subscribe("/queue/q", ack="auto")
    owner.send("/queue/q", "request", {"reply-to": "/temp-queue/r"})
    reply_to = other.take()[0].headers["reply-to"]
    other.send(reply_to, "reply")
    owner.close()
    assert world.broker.memory.used == 0
    other.send(reply_to, "late")
    assert (other.connection.forgiven, world.broker.memory.used) == (1, 0)


def test_a_late_ack_does_not_settle_another_subscriptions_copy(world):
    client = world.connect()
    ended, other = client.subscribe("/queue/a"), client.subscribe("/queue/b")
    client.send("/queue/a,/queue/b", "x")
    client.unsubscribe(ended)
    message_id = client.take()[0].headers["message-id"]
    client.request("ACK", {"message-id": message_id, "subscription": ended.options.id})
    assert (len(other.held), client.connection.forgiven) == (1, 1)


def test_a_subscription_that_ended_before_its_receipt_never_starts(world):
    client = world.connect()
    client.send("/queue/q", "x")
    start = client.request("SUBSCRIBE", {"id": "b", "destination": "/queue/q", "browser": "true"})
    client.request("UNSUBSCRIBE", {"id": "b"})
    start()
    world.settle()
    assert client.inbox == client.marks == []


def test_a_durable_subscriptions_topics_count_towards_max_destinations(make_world):
    world = make_world("[limits]\nmax_destinations = 3")
    with pytest.raises(Refused, match="max_destinations"):
        world.connect().subscribe(",".join(f"{T}{n}" for n in range(10)), DURABLE)
    assert len(world.broker.directory.topics) == 3


@pytest.mark.parametrize("subscribe_first", [True, False])
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a.>", ["a", "a.b", "a.b.c.d.e.f", "a.b.c.d.x.f"]),
        ("*.b", ["a.b", "b.b"]),
        ("a.b.c.d.e.*", ["a.b.c.d.e.f"]),
    ],
)
def test_a_wildcard_finds_old_and_new_queues_at_any_depth(
    world, subscribe_first, pattern, expected
):
    client = world.connect()
    if subscribe_first:
        client.subscribe(f"/queue/{pattern}")
    for name in ("a", "a.b", "ab", "b.b", "a.b.c.d.e.f", "a.b.c.d.x.f"):
        client.send(f"/queue/{name}", name)
    if not subscribe_first:
        client.subscribe(f"/queue/{pattern}")
    assert sorted(client.texts()) == expected
