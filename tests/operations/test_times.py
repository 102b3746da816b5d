"""A step of the wall clock changes the times that are shown, and no interval."""

import pytest

from tests.operations.support import QUEUE, ack_some

pytestmark = pytest.mark.parametrize("step", [-7200, 7200])


def test_rates_are_unchanged(world, step):
    producer, worker = world.connect(), world.consumer()

    def traffic():
        producer.send(QUEUE)
        ack_some(worker)

    world.repeat(traffic, 12)
    world.clock.step(step)
    operations = world.operations
    assert operations.queue("q").queue.in_rate == operations.overview().in_rate == 4
    assert operations.consumer(worker.id).rate == 4
    assert operations.connection(producer.connection.id).in_rate == 4


def test_history_keeps_its_points_and_shows_them_on_the_new_clock(world, step):
    world.fill(1)
    world.wait(30)
    world.clock.step(step)
    world.wait(30)
    now = world.clock.wall()
    assert world.operations.overview().now == now
    assert [now - point.at for point in world.operations.history()] == list(range(55, -1, -5))
    assert 0 <= now - world.operations.queue_history("q")[-1].at <= 10


def test_a_held_message_keeps_its_age(world, step):
    world.fill(1)
    worker = world.consumer()
    world.wait(3)
    world.clock.step(step)
    then = world.clock.wall() - 3
    (held,) = world.operations.held(worker.id).items
    assert (held.held_seconds, held.delivered_at) == (3, then)
    shown = world.operations.consumer(worker.id)
    assert (shown.oldest_unacked_seconds, shown.created_at) == (3, then)
    assert "has held it for 3 s" in world.operations.why("q", held.id).summary


def test_a_warning_comes_neither_early_nor_late(world, step):
    world.fill(1)
    world.consumer(prefetch=0)
    world.wait(5)
    world.clock.step(step)
    world.wait(4)
    assert world.warnings("idle-puller") == []
    world.wait(3)
    (warning,) = world.warnings("idle-puller")
    assert world.clock.wall() - warning.since == 11


def test_a_job_shows_wall_times(world, step):
    world.fill(1)
    world.clock.step(step)
    job = world.run("purge")
    assert job.started_at == job.ended_at == world.clock.wall()
