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
