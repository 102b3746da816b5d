"""`catch_up=True`: no gap and no repeat over a reconnect."""

import time

import pytest

from stompbroker.client import BrokerError, Connection
from tests.client.support import in_background, take
from tests.support import PATIENCE, free_port, wait_until

TOPIC = "/topic/prices"


@pytest.fixture
def retaining(start_broker):
    return start_broker("[topic:>]\nretain = 1h")


def publish(broker, *bodies):
    with Connection(broker.address) as publisher:
        for body in bodies:
            publisher.send(TOPIC, body)


def publish_while_away(broker, *bodies):
    """The broker is killed, and runs on another port before it is back on its own."""
    broker.kill()
    home = dict(broker.environment)
    broker.environment["STOMPBROKER_BROKER_LISTEN"] = f"127.0.0.1:{free_port()}"
    publish(broker.start(), *bodies)
    broker.stop()
    broker.environment = home
    broker.start()


def texts(consumer, count):
    messages = take(consumer, count)
    for message in messages:
        assert "replay-gap" not in message.headers
        message.ack()
    return [message.text for message in messages]


@pytest.mark.parametrize("prefetch", [None, 0])
def test_what_was_buffered_or_missed_comes_once(retaining, prefetch):
    with Connection(retaining.address) as connection:
        consumer = connection.subscribe(TOPIC, catch_up=True, prefetch=prefetch)
        publish(retaining, "a", "b", "c")
        assert texts(consumer, 1) == ["a"]
        publish_while_away(retaining, "d", "e")
        publish(retaining, "f")
        assert texts(consumer, 5) == list("bcdef")
        publish(retaining, "g")
        assert texts(consumer, 1) == ["g"]


def test_before_any_message_it_goes_on_from_its_first_subscribe(retaining):
    publish(retaining, "too old")
    with Connection(retaining.address) as connection:
        everything = connection.subscribe(TOPIC, catch_up=True, headers={"replay-from": "0"})
        (old,) = take(everything, 1)
        wait_until(lambda: time.time() * 1000 > int(old.headers["timestamp"]) + 10)
        consumer = connection.subscribe(TOPIC, catch_up=True)
        publish_while_away(retaining, "missed")
        assert texts(consumer, 1) == texts(everything, 1) == ["missed"]
        after = {"replay-after": old.headers["message-id"]}
        assert texts(connection.subscribe(TOPIC, catch_up=True, headers=after), 1) == ["missed"]


def test_a_broker_without_an_archive_is_not_trusted_with_it(peer, connect_to_peer):
    subscribing = in_background(connect_to_peer().subscribe, TOPIC, catch_up=True)
    peer.confirm("SUBSCRIBE")
    peer.confirm("UNSUBSCRIBE")
    with pytest.raises(BrokerError, match="cannot catch up"):
        subscribing.result(PATIENCE)


def test_it_is_for_plain_topic_subscriptions(connection):
    with pytest.raises(ValueError, match="catch_up is for a /topic/"):
        connection.subscribe("/queue/q", catch_up=True)
