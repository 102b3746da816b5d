"""New settings reach the queues and subscriptions that are there already."""

import pytest

from stompbroker.core.errors import Full
from tests.core.support import DLQ, Q, consumer, contents, fill, reconfigure, take_one

DURABLE = {"activemq.subscriptionName": "d"}
# Where to send, what to subscribe to and with which headers, and the section with its policy.
readers = pytest.mark.parametrize(
    ("target", "source", "headers", "section"),
    [
        (Q, Q, {}, "[queue:>]"),
        (Q, "/queue/*", {}, "[queue:>]"),
        ("/topic/t", "/topic/t", {}, "[topic:t]"),
        ("/topic/t", "/topic/t", DURABLE, "[topic:t]"),
    ],
    ids=["queue", "wildcard", "topic", "durable"],
)


@readers
@pytest.mark.parametrize("key", ["prefetch", "max_prefetch"])
def test_a_window_grows_at_once_and_shrinks_with_the_acks(
    make_world, target, source, headers, section, key
):
    world = make_world(f"{section}\n{key} = 1")
    worker = consumer(world, source, headers)
    fill(world, target, "abcde")
    reconfigure(world, f"{section}\n{key} = 3")
    *older, newest = worker.take()
    assert newest.text == "c"
    reconfigure(world, f"{section}\n{key} = 1")
    for got in older:
        worker.ack(got)
    assert worker.inbox == []
    worker.ack(newest)
    assert worker.texts() == ["d"]


@readers
def test_a_rate_can_be_set_raised_and_lifted(world, target, source, headers, section):
    worker = consumer(world, source, headers)
    reconfigure(world, f"{section}\nmax_rate = 0.001")
    fill(world, target, "abcde")
    world.wait(5)
    assert worker.texts() == ["a"]
    reconfigure(world, f"{section}\nmax_rate = 1")
    world.wait(1.5)
    assert worker.texts() == ["b"]
    reconfigure(world, "")
    assert worker.texts() == ["c", "d", "e"]


@readers
@pytest.mark.parametrize("before", ["off", "1h"])
def test_a_new_ack_timeout_reaches_a_consumer_that_already_hangs(
    make_world, target, source, headers, section, before
):
    world = make_world(f"{section}\nack_timeout = {before}")
    worker = consumer(world, source, headers)
    fill(world, target, "a")
    reconfigure(world, f"{section}\nack_timeout = 10s")
    world.wait(9.9)
    assert worker.error is None
    world.wait(0.2)
    assert "ack_timeout" in worker.error


def test_a_lifted_ack_timeout_closes_nobody(make_world):
    world = make_world("[queue:q]\nack_timeout = 10s")
    worker = consumer(world)
    fill(world, Q, "a")
    reconfigure(world, "")
    world.wait(60)
    assert worker.error is None


def test_max_length_and_retries_follow(world):
    fill(world, Q, "ab")
    reconfigure(world, "[queue:q]\nmax_length = 1\nretry_delays =")
    with pytest.raises(Full):
        fill(world, Q, "c")
    worker = consumer(world, prefetch=1)
    worker.nack(take_one(worker, "a"))
    assert (worker.texts(), contents(world, DLQ)) == (["b"], ["a"])


def test_selector_scan_follows(make_world):
    world = make_world("[queue:q]\nselector_scan = page\npage_size = 2")
    fill(world, Q, "abc")
    fill(world, Q, "x", wanted="yes")
    worker = consumer(world, selector="wanted = 'yes'")
    assert worker.inbox == []
    reconfigure(world, "[queue:q]\npage_size = 2")
    assert worker.texts() == ["x"]


def test_a_lower_memory_limit_spills_and_loses_nothing(world):
    bodies = [str(n).ljust(1000) for n in range(100)]
    fill(world, Q, bodies, persistent="false")
    reconfigure(world, "[broker]\nmemory_limit = 20KB")
    assert world.broker.memory.used <= 20 * 1024
    assert contents(world, Q) == bodies


def test_a_shorter_idle_timeout_does_not_wait_for_the_old_one(world):
    consumer(world).close()
    reconfigure(world, "[limits]\nidle_destination_timeout = 5s")
    world.wait(11)
    assert world.broker.directory.queues == {}
