"""What a message looks like once it has been moved."""

import time

import pytest

from tests.shovel.support import UNTIL_EMPTY, dial, fill, numbers_in, sides, take_all

BINARY = bytes(range(256)) * 4000
AWKWARD = "a:b\\c\nd é"


@pytest.mark.parametrize("other", ["activemq", "rabbitmq"])
def test_there_and_back_keeps_bodies_and_headers(request, shovel, ours, queue, other):
    other = request.getfixturevalue(other)
    own = {"note": AWKWARD, "correlation-id": "c7", "priority": "4", "reply-to": "/queue/answers"}
    with dial(other) as peer:
        for body in (BINARY, "héllo", ""):
            peer.send(queue, body, own, persistent="true")
    assert shovel(queue, *sides(other, ours), *UNTIL_EMPTY).ends_with(0).out == "moved 3 messages\n"
    with dial(ours) as peer:
        peer.subscribe(queue)
        assert own.items() <= peer.receive().headers.items()
        peer.disconnect()

    shovel(queue, *sides(ours, other), *UNTIL_EMPTY).ends_with(0)
    messages = take_all(other, queue)
    assert [each.body for each in messages] == [BINARY, "héllo".encode(), b""]
    for each in messages:
        assert each.headers.pop("reply-to").endswith("/answers")
        assert {"reply-to": own["reply-to"], **each.headers}.items() >= own.items()


def test_activemq_gets_text_back_as_text(shovel, activemq, ours, queue):
    with dial(activemq) as peer:
        peer.send(queue, "text")
        peer.send(queue, "bytes", {"content-length": 5})
    shovel(queue, *sides(activemq, ours), *UNTIL_EMPTY).ends_with(0)
    shovel(queue, *sides(ours, activemq), *UNTIL_EMPTY).ends_with(0)
    assert ["content-length" in each.headers for each in take_all(activemq, queue)] == [False, True]


def test_a_lifetime_is_translated_for_rabbitmq_and_back(shovel, rabbitmq, ours, queue):
    expires = int(time.time() * 1000) + 600_000
    with dial(ours) as peer:
        peer.send(queue, "from ours", expires=expires)
    with dial(rabbitmq) as peer:
        peer.send(f"{queue}.r", "from rabbitmq", expiration=600_000)
    shovel(queue, *sides(ours, rabbitmq), *UNTIL_EMPTY).ends_with(0)
    shovel(f"/amq{queue}.r", *sides(rabbitmq, ours), *UNTIL_EMPTY).ends_with(0)
    (there,), (here,) = take_all(rabbitmq, queue), take_all(ours, f"{queue}.r")
    assert 300_000 < int(there.headers["expiration"]) <= 600_000
    assert expires <= int(here.headers["expires"]) < expires + 300_000


def test_a_message_that_has_come_due_is_not_scheduled_again(shovel, second, ours, queue):
    with dial(second) as peer:
        peer.send(queue, "1", AMQ_SCHEDULED_DELAY=1, AMQ_SCHEDULED_PERIOD=1, AMQ_SCHEDULED_REPEAT=2)
    shovel(queue, *sides(second, ours), *UNTIL_EMPTY).ends_with(0)
    messages = take_all(ours, queue)
    assert len(messages) == 3
    assert not [name for each in messages for name in each.headers if "SCHEDULED" in name]


def test_a_wildcard_keeps_each_queues_name(shovel, activemq, ours, queue):
    fill(activemq, f"{queue}.a", [1, 2])
    fill(activemq, f"{queue}.b", [3])
    shovel(f"{queue}.>", *sides(activemq, ours), *UNTIL_EMPTY).ends_with(0)
    assert (numbers_in(ours, f"{queue}.a"), numbers_in(ours, f"{queue}.b")) == ([1, 2], [3])


def test_a_selector_and_another_name(shovel, ours, queue):
    fill(ours, queue, range(6))
    flags = ["--selector", "number >= 4", "--to-destination", f"{queue}.late"]
    shovel(queue, *sides(ours, ours), *flags, *UNTIL_EMPTY).ends_with(0)
    assert (numbers_in(ours, queue), numbers_in(ours, f"{queue}.late")) == ([0, 1, 2, 3], [4, 5])


def test_a_durable_subscription_is_emptied_into_a_queue(shovel, activemq, ours, queue, topic):
    with dial(activemq, **{"client-id": "billing"}) as peer:
        peer.subscribe(topic, {"activemq.subscriptionName": "prices"})
        peer.disconnect()
    fill(activemq, topic, range(3))
    flags = ["--durable", "prices", "--client-id", "billing", "--to-destination", queue]
    shovel(topic, *sides(activemq, ours), *flags, *UNTIL_EMPTY).ends_with(0)
    assert numbers_in(ours, queue) == [0, 1, 2]


@pytest.mark.parametrize("source", ["second", "activemq"])
def test_copies_of_one_message_are_all_moved(request, shovel, ours, queue, source):
    source = request.getfixturevalue(source)
    with dial(source) as peer:
        peer.send(f"{queue}.a,{queue}.b", "1", persistent="true")
    flags = ["--to-destination", queue, *UNTIL_EMPTY]
    shovel(f"{queue}.*", *sides(source, ours), *flags).ends_with(0)
    assert numbers_in(ours, queue) == [1, 1]


def test_messages_without_the_id_header_are_not_taken_for_each_other(shovel, second, ours, queue):
    fill(second, queue, range(3))
    done = shovel(queue, *sides(second, ours), "--id-header", "order", *UNTIL_EMPTY).ends_with(0)
    assert done.errors == "stompbroker: some messages have no order; their message-id is used\n"
    assert numbers_in(ours, queue) == [0, 1, 2]


def test_more_large_messages_than_the_shovel_holds_at_once(shovel, second, ours, queue):
    with dial(second) as peer:
        for number in range(12):
            peer.send(queue, str(number).ljust(5_000_000))
    shovel(queue, *sides(second, ours), *UNTIL_EMPTY).ends_with(0)
    assert numbers_in(ours, queue) == list(range(12))


def test_a_unique_key_makes_no_moved_message_replace_another(shovel, ours, second, queue):
    key = {"stompbroker.unique-key": "report"}
    with dial(ours) as old, dial(second) as new:
        old.send(queue, "older", key)
        new.send(queue, "newer", key)
    shovel(queue, *sides(ours, second), *UNTIL_EMPTY).ends_with(0)
    messages = take_all(second, queue)
    assert [each.body for each in messages] == [b"newer", b"older"]
    assert messages[1].headers["original-stompbroker.unique-key"] == "report"
