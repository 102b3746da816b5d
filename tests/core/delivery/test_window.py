"""Deliveries that share a message-id still have ack ids of their own."""

import pytest

from tests.core.support import consumer, fill, take_one

TWINS = "/queue/t.a,/queue/t.b"


def depth(world):
    return sum(queue.length for queue in world.broker.directory.queues.values())


@pytest.mark.parametrize("ack", ["client", "client-individual"])
@pytest.mark.parametrize("destination", ["/queue/t.*", TWINS])
def test_twins_are_both_settled_after_an_abort(world, destination, ack):
    fill(world, TWINS, "x")
    worker = consumer(world, destination, prefetch=1, ack=ack)
    worker.begin()
    worker.ack(first := take_one(worker, "x"), transaction="t")
    second = take_one(worker, "x")
    worker.abort()
    assert first.token != second.token
    worker.ack(first)
    assert depth(world) == 1
    worker.ack(second)
    fill(world, "/queue/t.a", "y")
    assert (worker.texts(), depth(world), worker.connection.forgiven) == (["y"], 1, 0)


def test_a_repeated_ack_does_not_settle_the_twin(world):
    fill(world, TWINS, "x")
    worker = consumer(world, "/queue/t.*", prefetch=1)
    first = take_one(worker, "x")
    for _ in range(2):
        worker.ack(first)
    assert (depth(world), worker.connection.forgiven) == (1, 1)


def test_twins_in_one_durable_subscription_are_settled_one_by_one(world):
    worker = consumer(world, "/topic/t.*", {"activemq.subscriptionName": "d"})
    fill(world, "/topic/t.a,/topic/t.b", "x")
    first, second = worker.take()
    worker.ack(second)
    assert depth(world) == 1
    worker.ack(first)
    assert (depth(world), worker.connection.forgiven) == (0, 0)


def test_an_ack_after_a_nack_does_not_settle_the_retry(world):
    worker = consumer(world, "/queue/t.a")
    fill(world, "/queue/t.a", "x")
    worker.nack(first := take_one(worker, "x"))
    world.wait(60)
    worker.ack(first)
    assert (worker.texts(), depth(world)) == (["x"], 1)
