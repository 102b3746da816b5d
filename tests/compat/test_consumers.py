"""Exclusive consumers, consumer priority, noLocal and browsers."""

import pytest

from tests.compat.support import DEEP, LAST, numbers, texts

EXCLUSIVE = {"activemq.exclusive": "true"}
NO_LOCAL = {"activemq.noLocal": "true"}


def test_exclusive_consumer_gets_all_until_the_next_takes_over(join, client, queue):
    ordinary, first, second = join(), join(), join()
    ordinary.subscribe(queue)
    first.subscribe(queue, EXCLUSIVE, prefetch=1)
    second.subscribe(queue, EXCLUSIVE, prefetch=10)
    client.fill(queue, numbers(DEEP))
    assert first.take(5) == numbers(5)
    first.receive()
    first.disconnect()
    assert second.rest(queue) == numbers(DEEP)[5:]
    second.disconnect()
    assert ordinary.rest(queue) == []


def test_exclusive_consumer_keeps_others_from_what_it_does_not_select(join, client, queue):
    exclusive, other = join(), join()
    exclusive.subscribe(queue, EXCLUSIVE, selector="color = 'blue'")
    other.subscribe(queue)
    other.subscribe(f"{queue}.clock")
    client.fill(queue, ["red"], color="red")
    client.fill(queue, ["blue"], color="blue")
    assert exclusive.take(1) == ["blue"]
    assert other.rest(f"{queue}.clock") == []
    exclusive.disconnect()
    assert other.take(1) == ["red"]


def test_successor_gets_what_the_exclusive_consumer_did_not_commit(join, client, queue):
    first, second = join(), join()
    first.subscribe(queue, EXCLUSIVE)
    second.subscribe(queue, EXCLUSIVE)
    client.fill(queue, "ab")
    committed, open_ = first.hold(2)
    first.begin()
    first.ack(committed, transaction="t")
    first.commit()
    first.begin()
    first.ack(open_, transaction="t")
    first.close()
    assert second.take(1) == ["b"]


def test_highest_priority_is_served_until_its_window_is_full(join, client, queue):
    low, high = join(), join()
    low.subscribe(queue, {"activemq.priority": 1})
    high.subscribe(queue, {"activemq.priority": 5}, prefetch=3)
    # Sent one by one, ActiveMQ now and then gives the first few to the lower priority.
    client.begin()
    client.fill(queue, numbers(DEEP), transaction="t")
    client.commit()
    assert texts(high.hold(3)) == numbers(3)
    assert low.take(DEEP - 3) == numbers(DEEP)[3:]


def test_lower_priority_gets_what_the_higher_does_not_select(join, client, queue):
    low, high = join(), join()
    low.subscribe(queue)
    high.subscribe(queue, {"activemq.priority": 5}, selector="color = 'blue'")
    client.begin()
    for color in ["blue", "red", "blue", "red"]:
        client.fill(queue, [color], color=color, transaction="t")
    client.commit()
    assert (high.take(2), low.take(2)) == (["blue"] * 2, ["red"] * 2)


@pytest.mark.parametrize("kind", ["queue", "topic"])
def test_no_local_hides_the_connections_own_messages(join, client, name, kind):
    destination = f"/{kind}/{name}"
    client.subscribe(destination, NO_LOCAL, selector="color = 'blue'")
    client.fill(destination, ["own"], color="blue")
    client.begin()
    client.fill(destination, ["own, transacted"], color="blue", transaction="t")
    client.commit()
    other = join()
    other.fill(destination, ["red"], color="red")
    other.fill(destination, ["foreign", LAST], color="blue")
    assert client.until_last() == ["foreign"]


def test_no_local_leaves_a_queues_messages_to_others(join, client, queue):
    client.subscribe(queue, NO_LOCAL)
    client.fill(queue, numbers(DEEP))
    other = join()
    other.subscribe(queue)
    assert other.take(DEEP) == numbers(DEEP)


def test_no_local_durable_subscription(join, name, topic):
    peer = join({"client-id": name})
    peer.subscribe(topic, {**NO_LOCAL, "activemq.subscriptionName": "audit"})
    peer.fill(topic, ["own"])
    join().fill(topic, ["foreign", LAST])
    assert peer.until_last() == ["foreign"]


@pytest.mark.parametrize("header", ["browser", "activemq.browser"])
def test_browser_ends_with_a_marker_and_removes_nothing(join, client, queue, header):
    client.fill(queue, "ab")
    browser = join()
    subscription = browser.subscribe(queue, {header: "true"})
    assert browser.take(2) == ["a", "b"]
    end = browser.receive()
    marker = {"browser": "end", "message-id": "0", "destination": queue}
    assert end.headers.items() >= {**marker, "subscription": subscription}.items()
    assert end.body == b""
    assert client.drain(queue) == ["a", "b"]


def test_browser_sees_only_committed_matches(client, queue):
    client.fill(queue, ["red"], color="red")
    client.fill(queue, ["blue"], color="blue")
    client.begin()
    client.fill(queue, ["uncommitted"], color="blue", transaction="t")
    assert client.browse(queue, selector="color = 'blue'") == ["blue"]


def test_browser_sees_messages_in_flight(join, client, queue):
    client.fill(queue, "ab")
    client.subscribe(queue, prefetch=1)
    client.receive()
    assert join().browse(queue) == ["a", "b"]


def test_browser_of_an_empty_queue_gets_only_the_marker(client, queue):
    assert client.browse(queue) == []


def test_browser_of_a_deep_backlog_after_a_restart(broker, join, queue, differs):
    join().fill(queue, numbers(DEEP))
    broker.restart()
    assert join().browse(queue) == numbers(differs(ours=DEEP, activemq=400))


def test_nack_from_a_browser(client, queue, differs):
    client.fill(queue, ["kept"])
    client.subscribe(queue, browser="true")
    message, _ = client.hold(2)
    outcome = client.outcome("NACK", client.naming(message))
    assert outcome == differs(ours="receipt", activemq="error")
    assert client.drain(queue) == ["kept"]
