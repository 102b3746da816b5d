import pytest

from tests.compat.rabbitmq.support import KEPT, dead_letters_to, differs
from tests.compat.support import numbers, texts


@pytest.fixture
def grave(join, name):
    """A consumer of the queue `NAME.dead`."""
    client = join()
    client.subscribe(f"/queue/{name}.dead")
    return client


def death(message):
    return [
        message.headers.get(f"x-first-death-{part}") for part in ("reason", "queue", "exchange")
    ]


@pytest.mark.parametrize("lifetime", ["expiration", "x-message-ttl"])
def test_an_expired_message_is_dead_lettered(client, grave, name, lifetime):
    client.send(name, "old", {lifetime: 20, **dead_letters_to(f"{name}.dead")})
    dead = grave.receive()
    assert (dead.text, death(dead)) == ("old", ["expired", name, ""])
    assert dead.headers["destination"] == f"/queue/{name}.dead"
    assert "expiration" not in dead.headers


@pytest.mark.parametrize("limit", [{"x-max-length": 2}, {"x-max-length-bytes": 2}])
def test_overflow_drops_the_oldest(client, grave, name, limit):
    client.fill(name, numbers(4), limit | dead_letters_to(f"{name}.dead"))
    dead = grave.hold(2)
    assert (texts(dead), death(dead[0])) == (["0", "1"], ["maxlen", name, ""])
    client.subscribe(f"/amq/queue/{name}")
    assert client.take(2) == ["2", "3"]


def test_overflow_spares_what_is_in_flight(client, grave, name):
    headers = {"x-max-length": 1, "prefetch-count": 1, **dead_letters_to(f"{name}.dead")}
    client.subscribe(name, headers)
    client.send(f"/amq/queue/{name}", "held")
    held = client.receive()
    client.fill(f"/amq/queue/{name}", ["dropped", "kept"])
    assert grave.receive().text == "dropped"
    client.ack(held)
    assert client.take(1) == ["kept"]


def test_x_overflow_is_honoured_only_here(client, join, name):
    headers = {"x-max-length": 1, "x-overflow": "reject-publish"}
    client.send(name, "first", headers)
    assert join().refuses("SEND", headers, destination=name) == differs(ours=True, rabbitmq=False)
    client.subscribe(name, headers)
    assert client.take(1) == differs(ours=["first"], rabbitmq=[""])


def test_priorities_are_capped_by_the_queue(client, name):
    for body, priority in ("none", {}), ("2", {"priority": 2}), ("5", {"priority": 5}):
        client.send(name, body, {"x-max-priority": 2, **priority})
    assert client.drain(name) == ["2", "5", "none"]


def test_an_unused_queue_expires(client, grave, name):
    client.send(name, "", {"x-expires": 100})
    # Looking at the queue would count as a use, so another queue keeps the time.
    client.send(f"{name}.clock", "", {"x-message-ttl": 3000, **dead_letters_to(f"{name}.dead")})
    grave.receive()
    assert client.refuses("SUBSCRIBE", id="s", destination=f"/amq/queue/{name}")


def test_a_nack_requeues_at_once_and_without_end(client, name):
    client.fill(name, ["a", "b"])
    client.subscribe(name, {"prefetch-count": 1})
    for attempt in range(12):
        message = client.receive()
        assert (message.text, message.headers.get("redelivered") == "true") == ("a", attempt > 0)
        client.nack(message)


@pytest.mark.parametrize("source", ["/queue/{}", "/topic/{}"])
def test_a_nack_without_requeue_drops(client, name, source):
    client.subscribe(destination := source.format(name))
    client.send(destination, "a")
    client.nack(client.receive(), requeue="false")
    assert client.held(destination) == []


def test_a_nack_in_client_mode_covers_the_earlier_messages(client, grave, name):
    client.subscribe(name, dead_letters_to(f"{name}.dead"), ack="client")
    client.fill(f"/amq/queue/{name}", "abc")
    client.nack(client.hold(3)[1], requeue="false")
    assert texts(grave.hold(2)) == ["a", "b"]


@pytest.mark.parametrize("key", [None, "other"])
def test_a_rejected_message_goes_through_the_dead_letter_exchange(client, join, name, key):
    headers = {"x-queue-name": name, "x-dead-letter-exchange": "jobs"}
    if key:
        headers["x-dead-letter-routing-key"] = name + key
    grave, target = join(), f"/exchange/jobs/{name}{key or ''}"
    grave.subscribe(target)
    client.subscribe(f"/topic/{name}", headers)
    client.send(f"/topic/{name}", "a", own="kept")
    client.nack(client.receive(), requeue="false")
    dead = grave.receive()
    assert (dead.headers["destination"], dead.headers["own"]) == (target, "kept")
    assert death(dead) == ["rejected", name, "amq.topic"]


def test_a_waiting_queue_makes_a_delayed_retry(client, name):
    client.declare(f"{name}.wait", {"x-message-ttl": 20, **dead_letters_to(name)})
    client.subscribe(name, dead_letters_to(f"{name}.wait"))
    client.send(f"/amq/queue/{name}", "a")
    for _ in range(3):
        client.nack(client.receive(), requeue="false")
    assert death(client.receive()) == ["rejected", name, ""]


def test_an_ack_in_an_aborted_transaction_does_not_count(join, name):
    client = join()
    client.send(name, "a")
    client.subscribe(name)
    client.begin()
    client.write("ACK", client.naming(client.receive()), transaction="t")
    client.abort()
    client.disconnect()
    assert join().drain(name) == ["a"]


def test_what_a_subscriber_holds_at_unsubscribe(client, join, name):
    client.send(name, "a")
    subscription = client.subscribe(name)
    client.receive()
    client.unsubscribe(subscription)
    assert join().drain(name) == differs(ours=["a"], rabbitmq=[])


def test_arguments_are_fixed(client, join, name):
    client.send(name, "", {"x-max-length": 5})
    assert join().refuses("SUBSCRIBE", {"x-max-length": 6}, id="s", destination=name)
    left_out = join().refuses("SUBSCRIBE", id="s", destination=name)
    assert left_out == differs(ours=False, rabbitmq=True)


@pytest.mark.parametrize(
    "headers",
    [
        {"x-message-ttl": "soon"},
        {"x-max-length": -1},
        {"x-expires": 0},
        {"x-queue-type": "other"},
        {"x-dead-letter-routing-key": "alone"},
    ],
    ids=str,
)
def test_a_bad_argument_is_refused(client, name, headers):
    assert client.refuses("SUBSCRIBE", headers, id="s", destination=name)


@pytest.mark.parametrize(
    "headers",
    [
        {"x-message-ttl": 0},
        {"x-overflow": "other"},
        {"x-overflow": "reject-publish-dlx"},
        {"x-dead-letter-exchange": "missing"},
        {"x-dead-letter-exchange": ""},
    ],
    ids=str,
)
def test_arguments_that_only_rabbitmq_takes(client, name, headers):
    refused = client.refuses("SUBSCRIBE", headers, id="s", destination=name)
    assert refused == differs(ours=True, rabbitmq=False)


def test_a_queue_may_have_more_priorities_than_are_used(client, name):
    for priority in 1, 9, 5:
        client.send(name, str(priority), {"x-max-priority": 10, "priority": priority})
    assert client.drain(name) == ["9", "5", "1"]


def test_a_missing_dead_letter_queue_is_made_only_here(client, join, name):
    client.subscribe(name, dead_letters_to(f"{name}.dead"))
    client.send(f"/amq/queue/{name}", "a")
    client.nack(client.receive(), requeue="false")
    client.held(f"/amq/queue/{name}")
    client.declare(f"/topic/{name}", KEPT | {"x-queue-name": f"{name}.dead"})
    assert join().drain(f"{name}.dead") == differs(ours=["a"], rabbitmq=[])
