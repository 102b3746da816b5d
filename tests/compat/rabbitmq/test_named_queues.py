import pytest

from tests.compat.rabbitmq.support import KEPT, differs
from tests.compat.support import numbers, texts
from tests.support import wait_until


def missing(join, queue):
    with join() as client:
        return client.refuses("SUBSCRIBE", id="s", destination=f"/amq/queue/{queue}")


@pytest.mark.parametrize("header", ["durable", "persistent"])
def test_a_durable_subscription_is_keyed_by_id_and_destination(join, name, header):
    topic, headers = f"/topic/{name}", {"id": "mine", header: "true", "auto-delete": "false"}
    first = join()
    first.subscribe(topic, headers)
    first.disconnect()
    join().send(topic, "kept")
    other, second = join(), join()
    other.subscribe(topic, headers | {"id": "other"})
    assert other.held(topic) == []
    second.subscribe(topic, headers)
    assert second.until_last() == ["kept"]


def test_unsubscribe_deletes_a_durable_subscription_only_if_asked(client, name):
    topic = f"/topic/{name}"
    client.declare(topic, KEPT | {"id": "s"})
    client.send(topic, "kept")
    client.subscribe(topic, KEPT, id="s")
    assert client.take(1) == ["kept"]
    client.unsubscribe("s", KEPT)
    client.send(topic, "missed")
    client.subscribe(topic, KEPT, id="s")
    assert client.held(topic) == []


def test_durable_alone_does_not_outlive_the_subscriber(client, name):
    client.declare(f"/topic/{name}", {"durable": "true", "id": "s", "x-queue-name": name})
    assert client.refuses("SUBSCRIBE", id="t", destination=f"/amq/queue/{name}")


def test_the_consumers_of_a_named_queue_compete(join, name):
    workers = [join(), join()]
    for each in workers:
        each.subscribe(f"/topic/{name}", {"x-queue-name": name, "prefetch-count": 2})
    join().fill(f"/topic/{name}", numbers(4))
    assert sorted(text for each in workers for text in texts(each.hold(2))) == numbers(4)


def test_the_bindings_of_a_named_queue_add_up(client, name):
    for source in f"/topic/{name}.*", f"/topic/{name}.#", f"/exchange/jobs/{name}":
        client.declare(source, KEPT | {"x-queue-name": name})
    sent = [f"/topic/{name}.a", f"/exchange/jobs/{name}", f"/queue/{name}"]
    for destination in sent:
        client.send(destination, destination)
    client.subscribe(f"/queue/{name}")
    got = client.held(f"/queue/{name}")
    assert texts(got) == [each.headers["destination"] for each in got] == sent


def test_a_named_queue_goes_with_its_last_consumer(join, name):
    first, second = join(), join()
    for each in first, second:
        each.subscribe(f"/topic/{name}", {"x-queue-name": name})
    first.disconnect()
    assert not missing(join, name)
    second.close()
    wait_until(lambda: missing(join, name))


@pytest.mark.parametrize("source", ["/topic/", "/exchange/amq.topic/", "/exchange/jobs/"])
def test_unsubscribe_deletes_a_named_queue_only_from_a_topic(client, join, name, source):
    headers = KEPT | {"x-queue-name": name}
    client.unsubscribe(client.subscribe(source + name, headers), headers)
    assert missing(join, name) == (source == "/topic/")


def test_a_queue_on_an_exchange_is_exclusive_by_default_only_in_rabbitmq_4(client, join, name):
    headers = {"x-queue-name": name, "destination": f"/exchange/jobs/{name}"}
    client.subscribe(headers["destination"], headers)
    refused = join().refuses("SUBSCRIBE", headers, id="s")
    assert refused == differs(ours=False, rabbitmq=False, rabbitmq4=True)


def test_two_connections_share_a_durable_subscription(join, name):
    workers = [join(), join()]
    for each in workers:
        each.subscribe(f"/topic/{name}", KEPT | {"id": "s", "prefetch-count": 1})
    join().fill(f"/topic/{name}", numbers(2))
    assert sorted(each.receive().text for each in workers) == numbers(2)


def test_a_named_queue_in_use_is_deleted_only_by_rabbitmq(client, join, name):
    headers = KEPT | {"x-queue-name": name}
    join().subscribe(f"/topic/{name}", headers)
    mine = client.subscribe(f"/topic/{name}", headers)
    assert client.refuses("UNSUBSCRIBE", headers, id=mine) == differs(ours=True, rabbitmq=False)
    assert missing(join, name) == differs(ours=False, rabbitmq=True)


def test_an_exclusive_queue_refuses_other_connections(client, join, name):
    headers = {"x-queue-name": name, "exclusive": "true"}
    client.subscribe(f"/topic/{name}", headers)
    assert join().refuses("SUBSCRIBE", headers, id="s", destination=f"/topic/{name}")


def test_a_restart_keeps_bindings_arguments_and_messages(broker, join, name):
    topic, headers = f"/exchange/events/{name}", KEPT | {"x-queue-name": name, "x-max-length": 3}
    client = join()
    client.declare(f"{topic}.#.z", headers)
    client.declare(topic, KEPT | {"id": "s"})
    client.declare(topic, KEPT | {"x-queue-name": f"{name}.transient", "durable": "false"})
    client.fill(topic, ["durable"])
    client.fill(f"{topic}.z", ["1", "2"])
    client.send(f"{name}.plain", "no header")
    broker.restart()
    client = join()
    client.fill(f"{topic}.y.z", ["3", "4"])
    subscription = client.subscribe(f"/amq/queue/{name}")
    assert client.take(3) == ["2", "3", "4"]
    client.unsubscribe(subscription)
    assert client.drain(f"{name}.plain") == differs(ours=["no header"], rabbitmq=[])
    assert missing(join, f"{name}.transient") == differs(ours=False, rabbitmq=True)
    client.subscribe(topic, KEPT, id="s")
    assert client.rest(topic) == ["durable"]
