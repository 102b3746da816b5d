"""A queue's limits hold for its messages, however it is subscribed to."""

import pytest

from tests.core.support import consumer, contents, fill

SLOW, OTHER = "/queue/a.slow", "/queue/a.other"

pytestmark = pytest.mark.parametrize(
    "destination", [f"{OTHER},{SLOW}", f"{SLOW},{OTHER}", "/queue/a.*", "/queue/>"]
)


@pytest.mark.parametrize("ack", ["auto", "client"])
def test_a_rate_slows_its_own_queue_and_no_other(make_world, destination, ack):
    world = make_world("[queue:a.slow]\nmax_rate = 2")
    fill(world, SLOW, "12345")
    fill(world, OTHER, "abcde")
    worker = consumer(world, destination, ack=ack)
    assert sorted(worker.texts()) == list("1abcde")
    world.wait(1.2)
    fill(world, OTHER, "f")
    assert worker.texts() == list("23f")
    world.wait(1)
    assert worker.texts() == list("45")


def test_the_subscribers_own_rate_wins(make_world, destination):
    world = make_world("[queue:a.slow]\nmax_rate = 1")
    fill(world, SLOW, "12345")
    worker = consumer(world, destination, {"consumer-max-rate": 10})
    world.wait(0.25)
    assert worker.texts() == list("123")


def test_max_prefetch_caps_its_own_queue_and_no_other(make_world, destination):
    world = make_world("[queue:a.slow]\nmax_prefetch = 2")
    fill(world, SLOW, "12345")
    fill(world, OTHER, "abc")
    assert sorted(consumer(world, destination, prefetch=100).texts()) == list("12abc")


def test_a_timeout_runs_only_for_its_own_queue(make_world, destination):
    world = make_world("[queue:a.slow]\nack_timeout = 10s")
    worker = consumer(world, destination)
    fill(world, OTHER, "a")
    world.wait(60)
    fill(world, SLOW, "1")
    worker.ack(worker.take()[-1])
    world.wait(60)
    fill(world, SLOW, "2")
    world.wait(9.9)
    assert worker.error is None
    world.wait(0.2)
    assert "ack_timeout (10 s)" in worker.error
    assert (contents(world, SLOW), contents(world, OTHER)) == (["2"], ["a"])


def test_the_shorter_of_two_timeouts_runs_out_first(make_world, destination):
    world = make_world("[queue:a.slow]\nack_timeout = 60s\n[queue:a.other]\nack_timeout = 5s")
    worker = consumer(world, destination)
    fill(world, SLOW, "1")
    fill(world, OTHER, "a")
    world.wait(5.1)
    assert "ack_timeout (5 s)" in worker.error
