from stompbroker.operations.statistics import history
from tests.operations.support import QUEUE, ack_some


def test_rates_follow_the_traffic_and_fall_to_nothing(world):
    producer, worker = world.connect(), world.consumer()

    def step():
        producer.send(QUEUE)
        producer.send(QUEUE)
        ack_some(worker)

    world.repeat(step, 22)
    operations = world.operations
    queue = operations.queue("q").queue
    assert (queue.in_rate, queue.out_rate) == (8, 4)
    assert operations.overview().in_rate == operations.consumer(worker.id).rate == 8
    assert operations.connection(producer.connection.id).in_rate == 8
    world.wait(10)
    assert operations.queue("q").queue.in_rate == operations.overview().in_rate == 0


def test_history_covers_the_last_hour(world):
    world.fill(7)
    world.wait(1800)
    world.fill(50)
    world.wait(1900)
    for points, step in (
        (world.operations.history(), 5),
        (world.operations.queue_history("q"), 10),
    ):
        assert len(points) == 3600 // step
        assert points[-1].at - points[0].at == 3600 - step
        assert (points[0].ready, points[-1].ready) == (7, 57)
        assert [point.in_rate * step for point in points if point.in_rate] == [50]


def test_only_so_many_queues_have_a_history_but_any_that_is_looked_at_gets_one(world, monkeypatch):
    monkeypatch.setattr(history, "MOST_SERIES", 2)
    for name in "abc":
        world.fill(1, f"/queue/{name}")
    world.wait(30)
    assert world.operations.queue_history("c") == ()
    world.wait(30)
    assert [point.ready for point in world.operations.queue_history("c")] == [1, 1, 1]


def test_after_a_restart_a_chart_has_the_counts_as_they_were(world):
    world.fill(9, persistent="true")
    world.wait(100)
    world.restart()
    started = world.clock.wall()
    world.wait(60)
    world.consumer(prefetch=4)
    world.wait(60)
    for points in world.operations.queue_history("q"), world.operations.history():
        assert points[0].at > started
        assert {(each.ready, each.in_flight) for each in points if each.at <= started + 60} == {
            (9, 0)
        }
        assert {(each.ready, each.in_flight) for each in points if each.at > started + 60} == {
            (5, 4)
        }


def test_a_queue_that_was_never_sampled_has_no_past(world, monkeypatch):
    monkeypatch.setattr(history, "MOST_SERIES", 2)
    for name in "ab":
        world.fill(3, f"/queue/{name}", persistent="true")
    world.restart()
    world.wait(300)
    assert sorted(len(world.operations.queue_history(name)) for name in "ab") == [0, 30]


def test_no_points_are_made_up_for_a_time_when_the_broker_stood_still(world):
    world.fill(1)
    world.wait(60)
    frozen = world.clock.wall()
    world.clock.advance(600)
    world.wait(60)
    for points in world.operations.history(), world.operations.queue_history("q"):
        assert [each for each in points if frozen < each.at < frozen + 600] == []
        assert points[0].at < frozen and points[-1].at > frozen + 650
