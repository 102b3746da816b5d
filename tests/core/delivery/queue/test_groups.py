"""A message group stays in order through a retry."""

import pytest

from tests.core.support import DLQ, Q, consumer, contents, fill, take_one

RETRIES = "[queue:q]\nretry_delays = 10s, 10s\n"


@pytest.fixture
def world(make_world):
    return make_world(RETRIES)


def nack_the_first(world, destination=Q, **headers):
    fill(world, Q, "012", JMSXGroupID="g", **headers)
    worker = consumer(world, destination, prefetch=1)
    worker.nack(take_one(worker, "0"))
    return worker


@pytest.mark.parametrize("persistent", ["true", "false"])
@pytest.mark.parametrize("destination", [Q, "/queue/*"])
@pytest.mark.parametrize("more", ["", "page_size = 1", "prioritized = yes", "selector_scan = page"])
def test_the_group_waits_and_all_else_flows(make_world, more, destination, persistent):
    world = make_world(RETRIES + more)
    worker = nack_the_first(world, destination, persistent=persistent, priority=7)
    fill(world, Q, "3", JMSXGroupID="g")
    fill(world, Q, "h", JMSXGroupID="h")
    fill(world, Q, "x")
    world.wait(9.9)
    assert worker.drain() == ["h", "x"]
    world.wait(0.2)
    worker.nack(take_one(worker, "0"))
    world.wait(10.1)
    assert worker.drain() == ["0", "1", "2", "3"]


@pytest.mark.parametrize("down_for", [0, 60])
def test_it_waits_over_a_crash(world, down_for):
    nack_the_first(world)
    fill(world, Q, "x")
    world.clock.step(down_for)
    world.crash()
    worker = consumer(world, prefetch=1)
    before = worker.drain()
    world.wait(10.1)
    assert (before, worker.drain()) == ((list("012x"), []) if down_for else (["x"], list("012")))


def test_it_waits_for_the_next_owner_too(world):
    nack_the_first(world).close()
    heir = consumer(world)
    assert heir.inbox == []
    world.wait(10.1)
    assert heir.texts() == ["0", "1", "2"]


def test_delivered_messages_are_not_recalled(world):
    fill(world, Q, "0123", JMSXGroupID="g")
    worker = consumer(world, prefetch=2)
    first, second = worker.take()
    worker.nack(first)
    worker.ack(second)
    assert worker.inbox == []
    world.wait(10.1)
    assert worker.drain() == ["0", "2", "3"]


def test_retries_that_come_due_out_of_order_go_in_order(world):
    fill(world, Q, "012", JMSXGroupID="g")
    worker = consumer(world, prefetch=2)
    first, second = worker.take()
    worker.nack(second)
    world.wait(5)
    worker.nack(first)
    world.wait(9)
    assert worker.inbox == []
    world.wait(2)
    assert worker.drain() == ["0", "1", "2"]


def test_a_cumulative_nack_keeps_the_order(world):
    fill(world, Q, "0123", JMSXGroupID="g")
    worker = consumer(world, prefetch=3, ack="client")
    worker.nack(worker.take()[-1])
    world.wait(10.1)
    assert worker.drain() == ["0", "1", "2", "3"]


def test_a_durable_subscription_keeps_the_order(make_world):
    world = make_world("[topic:t]\nretry_delays = 10s")
    worker = consumer(world, "/topic/t", {"activemq.subscriptionName": "d"}, prefetch=1)
    fill(world, "/topic/t", "012", JMSXGroupID="g")
    worker.nack(take_one(worker, "0"))
    world.wait(10.1)
    assert worker.drain() == ["0", "1", "2"]


def test_skip_lets_the_rest_pass(make_world):
    world = make_world(RETRIES + "group_retry = skip")
    worker = nack_the_first(world)
    assert worker.drain() == ["1", "2"]
    world.wait(10.1)
    assert worker.drain() == ["0"]


def test_a_dead_letter_queue_lets_the_rest_pass(world):
    fill(world, DLQ, "012", JMSXGroupID="g")
    reader = consumer(world, DLQ, prefetch=1)
    reader.nack(take_one(reader, "0"))
    assert reader.drain() == ["1", "2"]


class TestANackInATransaction:
    @pytest.fixture
    def worker(self, world):
        fill(world, Q, "012", JMSXGroupID="g")
        worker = consumer(world, prefetch=1)
        worker.begin()
        worker.first = take_one(worker, "0")
        worker.nack(worker.first, transaction="t")
        assert worker.inbox == []
        return worker

    def test_holds_the_group_through_its_commit(self, world, worker):
        worker.commit()
        assert worker.inbox == []
        world.wait(10.1)
        assert worker.drain() == ["0", "1", "2"]

    def test_lets_it_go_at_an_abort(self, worker):
        worker.abort()
        worker.ack(worker.first)
        assert worker.drain() == ["1", "2"]

    def test_lets_it_go_with_its_connection(self, world, worker):
        heir = consumer(world)
        worker.close(crashed=True)
        assert heir.texts() == ["0", "1", "2"]

    def test_lets_it_go_when_its_commit_fails(self, world, worker):
        heir = consumer(world)
        worker.send("/queue/out", "x", transaction="t")
        world.store.failure = "the disk is full"
        worker.commit()
        world.store.failure = None
        world.wait(3)
        assert heir.drain() == ["0", "1", "2"]


class TestTheGroupGoesOn:
    def test_after_the_last_retry(self, world):
        worker = nack_the_first(world)
        for _ in range(2):
            world.wait(10.1)
            worker.nack(take_one(worker, "0"))
        assert (worker.drain(), contents(world, DLQ)) == (["1", "2"], ["0"])

    def test_after_a_nack_without_requeue(self, world):
        fill(world, Q, "012", JMSXGroupID="g")
        worker = consumer(world, prefetch=1)
        worker.nack(take_one(worker, "0"), requeue="false")
        assert worker.drain() == ["1", "2"]

    @pytest.mark.parametrize("persistent", ["true", "false"])
    def test_when_the_retry_expires(self, world, persistent):
        expires = int(world.clock.wall() + 2) * 1000
        fill(world, Q, "0", JMSXGroupID="g", expires=expires, persistent=persistent)
        fill(world, Q, "12", JMSXGroupID="g")
        worker = consumer(world, prefetch=1)
        worker.nack(take_one(worker, "0"))
        world.wait(3.5)
        assert worker.drain() == ["1", "2"]
