"""Wildcards, composite destinations and virtual topics."""

import pytest

from tests.compat.support import DEEP, LAST, numbers, texts

KINDS = ["queue", "topic"]
SUFFIXES = ["", ".a", ".b", ".a.b", "x.a"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("pattern", "matched"),
    [(".*", [".a", ".b"]), (".*.b", [".a.b"]), (".a.>", [".a", ".a.b"]), (".>", SUFFIXES[:4])],
)
def test_wildcard_covers_destinations_made_later(client, name, kind, pattern, matched):
    stem = f"/{kind}/{name}"
    client.subscribe(stem + pattern)
    for suffix in SUFFIXES:
        client.fill(stem + suffix, [suffix])
    messages = client.hold(len(matched))
    assert {m.text: m.headers["destination"] for m in messages} == {s: stem + s for s in matched}
    assert client.rest(stem + matched[0]) == []


def test_wildcard_keeps_to_its_kind(client, name):
    client.subscribe(f"/queue/{name}.*")
    client.fill(f"/topic/{name}.a", ["published"])
    assert client.rest(f"/queue/{name}.a") == []


def test_wildcard_has_one_window_over_its_queues(join, client, queue):
    client.subscribe(f"{queue}.*", prefetch=1)
    client.fill(f"{queue}.a", ["a"])
    assert client.receive().text == "a"
    client.fill(f"{queue}.b", ["b"])
    assert join().drain(f"{queue}.b") == ["b"]


def test_wildcard_drains_deep_backlogs_each_in_order(client, queue):
    for suffix in "ab":
        client.fill(f"{queue}.{suffix}", [suffix + number for number in numbers(DEEP)])
    client.subscribe(f"{queue}.*", prefetch=10)
    # ActiveMQ may overlook a backlog that is older than a wildcard until another message comes.
    for suffix in "ab":
        client.fill(f"{queue}.{suffix}", [f"{suffix}{DEEP}"])
    taken = client.take(2 * (DEEP + 1))
    for suffix in "ab":
        assert [text[1:] for text in taken if text[0] == suffix] == numbers(DEEP + 1)


def test_wildcard_with_a_selector_and_a_transaction(client, queue):
    subscription = client.subscribe(f"{queue}.*", selector="color = 'blue'")
    for suffix in "ab":
        client.fill(f"{queue}.{suffix}", ["red"], color="red")
        client.fill(f"{queue}.{suffix}", ["blue"], color="blue")
    client.begin()
    for message in client.hold(2):
        client.ack(message, transaction="t")
    client.commit()
    client.unsubscribe(subscription)
    assert [client.drain(f"{queue}.{suffix}") for suffix in "ab"] == [["red"], ["red"]]


def test_composite_send_copies_to_each(join, client, queue, topic):
    reader, listener = join(), join()
    reader.subscribe(queue)
    listener.subscribe(topic)
    client.fill(f"{queue},{topic}", ["both"])
    first, second = reader.receive().headers, listener.receive().headers
    assert (first["destination"], second["destination"]) == (queue, topic)
    assert first["message-id"] == second["message-id"]


def test_composite_send_names_its_original_destination(client, queue, differs):
    name = queue.removeprefix("/queue/")
    client.subscribe(queue)
    client.fill(f"{queue},{queue}.b", ["both"])
    assert client.receive().headers["original-destination"] == differs(
        ours=f"{queue},{queue}.b", activemq=f"{queue},queue://{name}.b"
    )


def test_composite_send_in_a_transaction(client, queue):
    for text, end in ("aborted", client.abort), ("committed", client.commit):
        client.begin()
        client.fill(f"{queue}.a,{queue}.b", [text], transaction="t")
        end()
    assert [client.drain(f"{queue}.{suffix}") for suffix in "ab"] == [["committed"]] * 2


@pytest.mark.parametrize("kind", KINDS)
def test_composite_subscription_with_a_selector(client, name, kind):
    a, b = f"/{kind}/{name}.a", f"/{kind}/{name}.b"
    client.subscribe(f"{a},{b}", selector="color = 'blue'")
    for destination in a, b:
        client.fill(destination, ["red"], color="red")
        client.fill(destination, [destination], color="blue")
    assert sorted(client.take(2)) == [a, b]


def consumer_queue(application, name):
    return f"/queue/Consumer.{application}.VirtualTopic.{name}"


def test_virtual_topic_feeds_each_existing_consumer_queue(join, client, name):
    topic = f"/topic/VirtualTopic.{name}"
    listener, reader = join(), join()
    listener.subscribe(topic)
    reader.subscribe(consumer_queue("a", name))
    client.unsubscribe(client.subscribe(consumer_queue("b", name)))
    client.fill(topic, ["news"])
    headers = reader.receive().headers
    assert headers["destination"] == consumer_queue("a", name)
    assert headers["original-destination"] == topic
    assert listener.take(1) == ["news"]
    assert client.drain(consumer_queue("b", name)) == ["news"]
    assert client.drain(consumer_queue("late", name)) == []


def test_consumers_of_one_application_share_its_queue(join, client, name):
    workers = [join(), join()]
    for worker in workers:
        worker.subscribe(consumer_queue("a", name), prefetch=1)
    client.fill(f"/topic/VirtualTopic.{name}", "ab")
    assert sorted(texts(worker.receive() for worker in workers)) == ["a", "b"]


def test_selector_does_not_filter_a_virtual_topics_copy(join, client, name):
    client.subscribe(consumer_queue("a", name), selector="color = 'blue'")
    client.fill(f"/topic/VirtualTopic.{name}", ["red"], color="red")
    client.fill(f"/topic/VirtualTopic.{name}", ["blue"], color="blue")
    assert client.take(1) == ["blue"]
    assert join().drain(consumer_queue("a", name)) == ["red"]


def test_virtual_topic_in_a_transaction(client, name):
    client.subscribe(consumer_queue("a", name))
    for text, end in ("aborted", client.abort), ("committed", client.commit):
        client.begin()
        client.fill(f"/topic/VirtualTopic.{name}", [text], transaction="t")
        end()
    assert client.rest(f"/topic/VirtualTopic.{name}") == ["committed"]


def test_wildcard_consumer_of_virtual_topics(client, name):
    client.subscribe(consumer_queue("a", f"{name}.>"))
    client.fill(f"/topic/VirtualTopic.{name}.eu", ["news", LAST])
    assert client.until_last() == ["news"]


def test_routes_and_copies_outlive_a_restart(broker, join, queue, name):
    client, topic = join(), f"/topic/VirtualTopic.{name}"
    client.unsubscribe(client.subscribe(consumer_queue("full", name)))
    client.fill(f"{topic},{queue}.a", numbers(DEEP))
    client.unsubscribe(client.subscribe(consumer_queue("empty", name)))
    broker.restart()
    client = join()
    client.fill(topic, ["after"])
    assert client.drain(consumer_queue("full", name)) == [*numbers(DEEP), "after"]
    assert client.drain(consumer_queue("empty", name)) == ["after"]
    client.subscribe(f"{queue}.*")
    assert client.rest(f"{queue}.a") == numbers(DEEP)
