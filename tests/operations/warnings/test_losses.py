"""Sends that are refused, and messages that nobody gets."""

from contextlib import suppress

from stompbroker.core.errors import Full
from tests.operations.support import QUEUE, ack_some, assert_cleared


def offer(world, count):
    client = world.connect()
    for _ in range(count):
        with suppress(Full):
            client.send(QUEUE)


def test_a_queue_at_max_length_refuses_sends(make_world, raised):
    world = make_world("[queue:q]\nmax_length = 20")
    worker = world.consumer(prefetch=1)
    offer(world, 20 + 108)
    assert world.operations.queue("q").queue.refused == 108

    def step():
        ack_some(worker)
        offer(world, 1)

    warning = raised(world, "queue-full", step)
    assert "refused 108 sends at its max_length of 20" in warning.summary
    assert len(world.warnings()) == 1
    worker.drain()
    assert_cleared(world, "queue-full")


def test_a_queue_that_is_full_for_want_of_workers_is_one_cause(make_world):
    world = make_world("[queue:q]\nmax_length = 2")
    world.repeat(lambda: offer(world, 1), 15, every=1)
    assert [(each.kind, each.part_of) for each in world.warnings()] == [
        ("no-consumer", None),
        ("queue-full", "no-consumer"),
    ]


def test_messages_that_expire_behind_a_slow_worker(world, raised):
    world.fill(200)
    worker = world.consumer(prefetch=1)
    world.fill(7, expires=int(world.clock.wall() * 1000) + 500)
    warning = raised(world, "messages-dropped", lambda: ack_some(worker))
    assert warning.summary.startswith("7 messages expired")
    worker.drain()
    assert_cleared(world, "messages-dropped", within=12)


def test_messages_that_expire_before_a_topic_subscriber_takes_them(world, raised):
    subscriber = world.consumer("/topic/t", prefetch=1)
    world.fill(5, "/topic/t", expires=int(world.clock.wall() * 1000) + 500)
    world.wait(0.75)
    subscriber.drain()
    warning = raised(world, "messages-dropped")
    assert (warning.destination, warning.summary[:18]) == ("/topic/t", "4 messages expired")


def test_a_wildcard_subscriber_is_named_on_the_topic_that_loses(make_world, raised):
    world = make_world("[topic:>]\nmax_lag = 2KB")
    slow = world.consumer("/topic/w.>", prefetch=1)
    world.fill(1, "/topic/w.a")
    slow.drain()
    world.fill(100, "/topic/w.b")
    assert raised(world, "slow-subscriber").destination == "/topic/w.b"
    assert {each.destination for each in world.warnings()} == {"/topic/w.b"}


def test_a_wildcard_subscriber_that_loses_from_many_topics_is_one_warning(make_world, raised):
    world = make_world("[topic:>]\nmax_lag = 2KB")
    slow, turns = world.consumer("/topic/w.>", prefetch=1), iter(range(1000))

    def step():
        world.fill(30, f"/topic/w.{next(turns) % 3}")
        ack_some(slow)

    raised(world, "slow-subscriber", step)
    assert len(world.warnings()) == 1


def test_subscribers_that_lose_messages_and_leave_before_they_are_seen(make_world, raised):
    world = make_world("[topic:>]\nmax_lag = 2KB")

    def step():
        slow = world.consumer("/topic/t", prefetch=1)
        world.fill(30, "/topic/t")
        slow.close()

    assert "have since left" in raised(world, "messages-dropped", step).summary


def test_a_queue_that_drops_its_oldest_messages(make_world, raised):
    world = make_world("[queue:q]\nmax_length = 200\noverflow = drop-oldest")
    worker = world.consumer(prefetch=1)
    world.fill(230)
    dropped = world.queue(QUEUE).dropped
    warning = raised(world, "messages-dropped", lambda: ack_some(worker))
    assert dropped >= 29
    assert warning.summary.startswith(f"The full queue has dropped {dropped} messages")
    worker.drain()
    assert_cleared(world, "messages-dropped", within=12)
