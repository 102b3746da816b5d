from types import SimpleNamespace

import pytest

from stompbroker.core.delivery.message import SMALL_BODY
from stompbroker.core.delivery.selector_index import SelectorIndex
from stompbroker.selector import parse

Q = "/queue/q"


def fill(world, count, destination=Q, size=1, **headers):
    world.prompt = False
    producer = world.connect()
    for n in range(count):
        producer.send(destination, str(n).ljust(size), headers)
    world.prompt = True
    world.settle()


def test_a_stored_backlog_takes_one_page_and_one_window_of_memory(world):
    fill(world, 3000)
    assert world.broker.memory.used == 0
    world.connect().subscribe(Q, prefetch=10)
    assert len(world.queue(Q).backlog.resident) <= 210


def test_messages_spill_past_the_limit_keep_their_place_and_end_with_the_run(make_world):
    world = make_world("[broker]\nmemory_limit = 100KB")
    fill(world, 1000, persistent="false")
    assert 0 < world.broker.memory.used <= 100 * 1024
    consumer = world.connect()
    consumer.subscribe(Q, prefetch=7)
    assert consumer.drain() == [str(n) for n in range(1000)]
    consumer.close()
    fill(world, 1000, persistent="false")
    world.restart()
    consumer = world.connect()
    consumer.subscribe(Q)
    assert (consumer.take(), world.queue(Q).depth) == ([], 0)


def test_a_large_body_is_not_kept_while_it_waits_for_its_ack(world):
    fill(world, 3, size=10 * SMALL_BODY)
    consumer = world.connect()
    subscription = consumer.subscribe(Q)
    assert world.broker.memory.used < SMALL_BODY
    consumer.unsubscribe(subscription)
    consumer.subscribe(Q)
    assert consumer.texts() == [str(n).ljust(10 * SMALL_BODY) for n in range(3)] * 2


def test_priority_orders_the_whole_backlog(make_world):
    world = make_world("[queue:q]\nprioritized = yes\npage_size = 5")
    for priority in (1, 4, 9):
        fill(world, 20, priority=priority)
    world.restart()
    consumer = world.connect()
    consumer.subscribe(Q, ack="auto")
    order = [(got.headers["priority"], got.text) for got in consumer.take()]
    assert order == [(priority, str(n)) for priority in "941" for n in range(20)]


def test_a_busy_group_blocks_no_other(make_world):
    world = make_world("[queue:q]\npage_size = 5")
    busy, free = world.connect(), world.connect()
    busy.subscribe(Q, prefetch=1)
    fill(world, 500, JMSXGroupID="long")
    fill(world, 2, JMSXGroupID="short")
    free.subscribe(Q)
    assert [got.headers["JMSXGroupID"] for got in free.take()] == ["short", "short"]
    assert len(world.queue(Q).backlog.resident) < 15
    assert busy.drain() == [str(n) for n in range(500)]


def test_idle_groups_are_forgotten_past_the_limit_and_busy_ones_are_not(make_world):
    world = make_world("[limits]\nmax_groups = 10")
    holder, worker = world.connect(), world.connect()
    holder.subscribe(Q, prefetch=1)
    holder.send(Q, "first", JMSXGroupID="held")
    worker.subscribe(Q, ack="auto")
    for n in range(100):
        worker.send(Q, "x", JMSXGroupID=n)
    holder.send(Q, "second", JMSXGroupID="held")
    assert len(world.queue(Q).groups.bindings) <= 10
    assert (len(worker.take()), holder.drain()) == (100, ["first", "second"])


def test_an_exclusive_consumer_takes_over_bound_groups(world):
    early, exclusive = world.connect(), world.connect()
    early.subscribe(Q, ack="auto")
    early.send(Q, "first", JMSXGroupID="g")
    exclusive.subscribe(Q, {"activemq.exclusive": "true"})
    early.send(Q, "second", JMSXGroupID="g")
    assert (early.texts(), exclusive.texts()) == (["first"], ["second"])


def test_memory_that_selectors_keep_searching_goes_to_the_store(world):
    fill(world, 2000, persistent="false", key="other")
    client = world.connect()
    for n in range(12):
        client.unsubscribe(client.subscribe(Q, selector=f"key = '{n}'"))
    assert (world.broker.memory.used, world.queue(Q).ready) == (0, 2000)


@pytest.mark.parametrize(
    ("headers", "expected"),
    [({"type": "reply", "key": "7"}, {7, "any"}), ({"key": "x"}, {"any"}), ({}, {"any"})],
)
def test_the_index_offers_a_message_only_to_selectors_that_could_match(headers, expected):
    index = SelectorIndex()
    index.add("any", parse("n <> 5"))
    for n in range(100):
        index.add(n, parse(f"type = 'reply' AND key = '{n}'"))
    index.remove(0)
    assert set(index.candidates(SimpleNamespace(header=headers.get))) == expected


def test_a_released_group_gives_back_what_its_owner_did_not_select(world):
    red, blue = world.connect(), world.connect()
    subscription = red.subscribe(Q, selector="color = 'red'", ack="auto")
    blue.subscribe(Q, selector="color = 'blue'")
    for color in ("red", "blue"):
        red.send(Q, color, color=color, JMSXGroupID="g")
    assert blue.inbox == []
    red.unsubscribe(subscription)
    assert blue.texts() == ["blue"]


def test_a_message_returned_while_it_spills_is_not_passed_over(make_world):
    world = make_world("[broker]\nmemory_limit = 1KB")
    client = world.connect()
    subscription = client.subscribe(Q)
    world.prompt = False
    client.send(Q, "x" * 2000, persistent="false")
    client.unsubscribe(subscription)
    client.subscribe(Q)
    world.clock.advance(0)
    while len(world.store.jobs) > 1:
        world.store.work(1)
        world.store.reply()
    world.settle()
    assert len(client.take()) == 2
