import pytest

from tests.compat.support import DEAD_LETTERS, DEEP, numbers, texts

VERSIONS = ["1.0", "1.1", "1.2"]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("mode", "left"), [("client", "c"), ("client-individual", "ac")])
def test_ack_settles_what_its_mode_covers(join, client, queue, version, mode, left):
    client.fill(queue, "abc")
    consumer = join(version=version)
    subscription = consumer.subscribe(queue, ack=mode)
    consumer.ack(consumer.hold(3)[1])
    consumer.unsubscribe(subscription)
    assert client.drain(queue) == list(left)


def test_auto_needs_no_ack_and_ignores_prefetch(client, queue):
    client.fill(queue, "abc")
    client.subscribe(queue, ack="auto", prefetch=1)
    messages = client.hold(3)
    assert texts(messages) == list("abc")
    assert "ack" not in messages[0].headers


def test_prefetch_one_leaves_the_rest_to_a_late_consumer(join, client, queue):
    client.fill(queue, numbers(10))
    slow, late = join(), join()
    slow.subscribe(queue, prefetch=1)
    assert slow.receive().text == "0"
    late.subscribe(queue, prefetch=1)
    assert late.take(9) == numbers(10)[1:]


def test_equal_consumers_take_turns(join, client, queue):
    first, second = join(), join()
    first.subscribe(queue)
    second.subscribe(queue)
    client.fill(queue, "abcdef")
    assert sorted([first.take(3), second.take(3)]) == [list("ace"), list("bdf")]


def test_every_topic_subscriber_gets_the_same_message_and_latecomers_none(join, client, topic):
    subscribers = [join(), join()]
    for subscriber in subscribers:
        subscriber.subscribe(topic)
    client.fill(topic, ["news"])
    assert len({each.receive().headers["message-id"] for each in subscribers}) == 1
    client.subscribe(topic)
    assert client.rest(topic) == []


@pytest.mark.parametrize("ending", ["unsubscribe", "disconnect", "lost connection"])
def test_unacknowledged_messages_return_in_order(join, client, queue, ending):
    client.fill(queue, "abc")
    consumer = join()
    subscription = consumer.subscribe(queue)
    first = consumer.hold(3)
    client.subscribe(queue)
    if ending == "unsubscribe":
        consumer.unsubscribe(subscription)
    elif ending == "disconnect":
        consumer.disconnect()
    else:
        consumer.close()
    again = client.hold(3)
    assert [m.headers["message-id"] for m in again] == [m.headers["message-id"] for m in first]
    assert [m.headers.get("redelivered") for m in first + again] == [None] * 3 + ["true"] * 3


def test_delivery_count(client, queue, differs):
    client.fill(queue, ["job"])
    subscription = client.subscribe(queue)
    client.receive()
    client.unsubscribe(subscription)
    client.subscribe(queue)
    assert client.receive().headers.get("JMSXDeliveryCount") == differs(ours="2", activemq=None)


def test_1_0_client_needs_no_subscription_id(join, client, queue):
    old = join(version="1.0")
    old.request("SUBSCRIBE", destination=queue, ack="client")
    client.fill(queue, "ab")
    old.ack(old.hold(2)[0])
    old.request("UNSUBSCRIBE", destination=queue)
    assert client.drain(queue) == ["b"]


def test_prefetch_zero_pushes_nothing(join, client, queue):
    join().subscribe(queue, prefetch=0)
    client.fill(queue, "ab")
    assert client.drain(queue) == ["a", "b"]


def test_message_that_crashes_its_consumers(join, client, queue, name, differs):
    client.fill(queue, ["poison"], case=name)
    for _ in range(10):
        consumer = join()
        consumer.subscribe(queue)
        assert consumer.receive().text == "poison"
        consumer.close()
    client.subscribe(queue)
    client.subscribe(DEAD_LETTERS, selector=f"case = '{name}'")
    found_in = client.receive().headers["destination"]
    assert found_in == differs(ours=DEAD_LETTERS, activemq=queue)


def test_deep_backlog_outlives_a_kill_but_for_what_was_acknowledged(broker, join, queue):
    client = join()
    client.fill(queue, numbers(DEEP))
    client.subscribe(queue, prefetch=10)
    client.begin()
    for message in client.hold(5):
        client.ack(message, transaction="t")
    client.commit()
    broker.kill()
    broker.start()
    assert join().drain(queue) == numbers(DEEP)[5:]


def test_what_a_restart_keeps(broker, join, queue, differs):
    client = join()
    client.send(queue, "unmarked")
    client.send(queue, "transient", persistent="false")
    client.send(queue, "persistent", persistent="true")
    broker.restart()
    assert join().drain(queue) == differs(ours=["unmarked", "persistent"], activemq=["persistent"])
