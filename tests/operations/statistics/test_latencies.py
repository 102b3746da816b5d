from itertools import cycle, islice

import pytest

from stompbroker.core.engine.latencies import LONG, SampledHistogram
from tests.operations.support import QUEUE, ack_some


def buckets(distribution):
    """The counts that are not 0, by their upper bounds."""
    bounds = *distribution.bounds, float("inf")
    return {bound: count for bound, count in zip(bounds, distribution.counts, strict=True) if count}


def test_a_wait_and_the_time_to_an_ack_are_told_apart(world):
    world.fill(3)
    world.wait(20)
    worker = world.consumer(prefetch=1)
    world.wait(2)
    ack_some(worker)
    world.wait(40)
    worker.nack(worker.inbox.pop())
    census = world.operations.census()
    assert buckets(census.queue_wait) == {30: 2, 300: 1}
    assert census.queue_wait.total == pytest.approx(20 + 22 + 62)
    assert buckets(census.time_to_ack) == {2.5: 1, 60: 1}


def test_a_delay_is_no_wait(world):
    worker = world.consumer()
    world.fill(1, AMQ_SCHEDULED_DELAY=100_000)
    world.wait(102)
    assert worker.inbox
    assert buckets(world.operations.census().queue_wait) == {0.001: 1}


def test_a_moved_message_waits_afresh(world):
    world.fill(1, "/queue/old")
    world.wait(1000)
    world.run("move", queue="old", to="q")
    world.wait(4)
    world.consumer()
    assert buckets(world.operations.census().queue_wait) == {5: 1}


@pytest.mark.parametrize("step", [-3600, 3600])
def test_a_step_of_the_wall_clock_is_no_wait(world, step):
    world.fill(1)
    world.wait(8)
    world.clock.step(step)
    world.consumer()
    assert buckets(world.operations.census().queue_wait) == {10: 1}


def test_a_wait_goes_on_over_a_restart(world):
    world.fill(1, persistent="true")
    world.wait(100)
    world.restart()
    world.consumer()
    assert buckets(world.operations.census().queue_wait) == {300: 1}


def test_a_commit_is_timed_until_the_store_answers(world):
    producer = world.connect()
    before = world.operations.census().commit
    world.prompt = False
    producer.send(QUEUE, persistent="true")
    world.clock.advance(0.2)
    world.prompt = True
    world.settle()
    after = world.operations.census().commit
    assert buckets(after)[0.25] == sum(after.counts) - sum(before.counts) == 1
    assert after.total == pytest.approx(0.2)


def test_a_burst_is_counted_in_full_and_what_follows_is_measured(world):
    world.fill(1000)
    worker = world.consumer()
    ack_some(worker, 999)
    world.wait(2)
    ack_some(worker)
    census = world.operations.census()
    assert sum(census.queue_wait.counts) == 1000
    assert buckets(census.time_to_ack) == {0.001: 999, 2.5: 1}


@pytest.mark.parametrize("consumers", [2, 3, 10])
def test_few_samples_show_the_share_of_one_slow_consumer(consumers):
    histogram, samples, rate, seconds = SampledHistogram(LONG), 0, 50_000, 20
    for _ in range(seconds):
        for took in islice(cycle([4] + [0.002] * (consumers - 1)), rate):
            histogram.countdown -= 1
            if not histogram.countdown:
                histogram.sample(took)
                samples += 1
        histogram.begin_second()
    found = buckets(histogram.snapshot())
    assert sum(found.values()) == rate * seconds
    assert found[5] / (rate * seconds) == pytest.approx(1 / consumers, abs=0.03)
    assert samples / seconds < 750
