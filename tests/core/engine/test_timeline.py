"""Intervals take no notice of a step of the wall clock. Points in time follow it."""

import pytest

from tests.core.support import Q, consumer, contents, fill, take_one

pytestmark = pytest.mark.parametrize("step", [120, -120])


def assert_comes_after(world, worker, seconds):
    world.wait(seconds - 0.1)
    assert worker.inbox == []
    world.wait(0.2)
    return take_one(worker, "x")


def schedule(world):
    fill(world, Q, "x", AMQ_SCHEDULED_DELAY=10_000)


def retry(world):
    worker = consumer(world)
    fill(world, Q, "x", JMSXGroupID="g")
    worker.nack(take_one(worker, "x"))
    worker.close()


@pytest.mark.parametrize("restart", [None, "restart", "crash"])
@pytest.mark.parametrize("step_first", [False, True])
@pytest.mark.parametrize("delay", [schedule, retry])
def test_a_delay_keeps_its_length(make_world, delay, step_first, restart, step):
    world = make_world("[queue:q]\nretry_delays = 10s")
    world.clock.step(step if step_first else 0)
    delay(world)
    world.clock.step(0 if step_first else step)
    world.wait(2)
    if restart:
        getattr(world, restart)()
    assert_comes_after(world, consumer(world), 8)


def test_steps_add_up_over_restarts(world, step):
    schedule(world)
    for each in (step, step, -3 * step):
        world.clock.step(each)
        world.wait(2)
        world.crash()
    assert_comes_after(world, consumer(world), 4)


def test_repeats_keep_their_period(world, step):
    worker = consumer(world)
    fill(world, Q, "x", AMQ_SCHEDULED_PERIOD=10_000, AMQ_SCHEDULED_REPEAT=3)
    world.wait(0.05)
    take_one(worker, "x")
    for _ in range(3):
        world.clock.step(step)
        world.wait(9.8)
        assert worker.inbox == []
        world.wait(0.2)
        take_one(worker, "x")


def test_a_named_time_follows_the_step(world, step):
    worker = consumer(world)
    fill(world, Q, "x", AMQ_SCHEDULED_TIME=int(world.clock.wall() + 300) * 1000)
    world.clock.step(step)
    assert_comes_after(world, worker, 300 - step)


def test_cron_follows_the_step(world, step):
    worker = consumer(world)
    fill(world, Q, "x", AMQ_SCHEDULED_CRON="5 8 * * *")  # the tests begin at 08:00
    world.clock.step(step)
    assert_comes_after(world, worker, 300 - step)


@pytest.mark.parametrize("persistent", ["true", "false"])
def test_expiry_follows_the_step(world, step, persistent):
    fill(world, Q, "x", expires=int(world.clock.wall() + 60) * 1000, persistent=persistent)
    world.clock.step(step)
    world.wait(3 if step > 0 else 100)
    assert (world.queue(Q).expired, contents(world, Q)) == ((1, []) if step > 0 else (0, ["x"]))


def test_a_rate_a_pull_and_ack_timeout_keep_their_lengths(make_world, step):
    world = make_world("[queue:held]\nack_timeout = 10s")
    fill(world, f"{Q},/queue/held", "xx")
    holder, puller = consumer(world, "/queue/held"), consumer(world, "/queue/empty", prefetch=0)
    puller.pull(puller.subscription, timeout=10_000)
    paced = consumer(world, Q, {"consumer-max-rate": 0.1})
    take_one(paced, "x")
    world.clock.step(step)
    world.wait(9.9)
    assert (holder.error, puller.marks, paced.inbox) == (None, [], [])
    world.wait(0.2)
    assert holder.error and puller.marks and paced.inbox
