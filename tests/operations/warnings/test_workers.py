"""Workers that die, hang, hoard or fail, and workers that only look as if they did."""

import pytest

from tests.operations.support import QUEUE, ack_some, assert_cleared


class Worker:
    """Takes `seconds` for each message, one at a time."""

    def __init__(self, world, seconds, prefetch):
        self.world, self.seconds, self.prefetch = world, seconds, prefetch
        self.reconnect()

    def reconnect(self):
        if hasattr(self, "client"):
            self.client.close()
        self.client, self.began = self.world.consumer(prefetch=self.prefetch), None

    def work(self):
        now = self.world.clock.monotonic()
        if self.began is not None and now - self.began >= self.seconds - 1e-6:
            ack_some(self.client)
            self.began = None
        if self.began is None and self.client.inbox:
            self.began = now


def jobs(world, workers, ticks_apart):
    """A step of 0.1 s, in which the workers work and now and then a job comes."""
    ticks = iter(range(10**6))

    def step():
        if next(ticks) % ticks_apart == 0:
            world.fill(1)
        for worker in workers:
            worker.work()

    return step


def test_all_workers_die_beside_deeper_queues(world, raised):
    others = []
    for n in range(8):
        world.fill(250, f"/queue/deep{n}", persistent="false")
        others.append(world.consumer(f"/queue/deep{n}", prefetch=1))
    worker = world.consumer()
    worker.close(crashed=True)

    def step():
        world.fill(1)
        for other in others:
            ack_some(other)

    warning = raised(world, "no-consumer", step)
    assert [(each.kind, each.queue) for each in world.warnings()] == [("no-consumer", "q")]
    assert "consumers have all gone" in warning.summary
    world.consumer().drain()
    assert_cleared(world, "no-consumer", within=1)


def test_a_client_that_connects_for_each_job_is_a_consumer(world):
    world.fill(100)

    def step():
        client = world.consumer(prefetch=1)
        ack_some(client)
        client.close()

    assert world.repeat(step, 60, every=2) == set()


def test_no_consumer_is_not_for_durable_subscriptions_or_delayed_messages(world):
    client = world.connect({"client-id": "app"})
    client.subscribe("/topic/t", {"activemq.subscriptionName": "s"})
    client.close()
    world.fill(2, "/topic/t")
    world.fill(2, AMQ_SCHEDULED_DELAY=100_000)
    assert world.repeat(lambda: None, 60, every=1) == set()


@pytest.mark.parametrize("worked_first", [False, True])
def test_two_workers_at_the_default_prefetch_hang(world, worked_first):
    workers = [world.consumer(), world.consumer()]
    if worked_first:
        world.fill(10)
        for worker in workers:
            worker.drain()
    assert world.repeat(lambda: world.fill(1), 25, every=0.2) == {"stalled-consumer"}
    first, second = world.warnings()
    assert {first.consumer, second.consumer} == {worker.id for worker in workers}
    assert (first.part_of, second.part_of) == (None, "stalled-consumer")
    assert world.operations.overview().causes == 1
    assert "full window" not in first.summary


@pytest.mark.parametrize("quick_jobs", [0, 5])
@pytest.mark.parametrize("prefetch", [1, None])
def test_one_long_job_is_healthy_within_max_wait(make_world, prefetch, quick_jobs):
    world = make_world("[queue:q]\nmax_wait = 60s")
    world.fill(quick_jobs)
    world.consumer(prefetch=prefetch).drain()
    world.fill(1)
    assert world.repeat(lambda: None, 59, every=1) == set()
    assert world.repeat(lambda: None, 5, every=1) == {"stalled-consumer"}


def test_long_first_jobs_on_several_workers_are_healthy(world):
    workers = [Worker(world, 40, prefetch=1) for _ in range(3)]
    assert world.repeat(jobs(world, workers, ticks_apart=200), 130, every=0.1) == set()


@pytest.mark.parametrize("phase", [0, 0.1, 0.2, 0.3, 0.4])
def test_a_slow_worker_hoards_beside_one_that_is_often_busy(world, phase):
    slow, quick = Worker(world, 5, prefetch=500), Worker(world, 0.3, prefetch=1)
    world.wait(phase)
    step = jobs(world, [slow, quick], ticks_apart=5)
    assert world.repeat(step, 18, every=0.1) == {"hoarding-consumer"}
    (warning,) = world.warnings()
    assert warning.consumer == slow.client.id
    for _ in range(20):
        world.repeat(step, 0.5, every=0.1)
        assert [each.since for each in world.warnings()] == [warning.since]


def test_equal_workers_that_keep_up_do_not_hoard(world):
    workers = [Worker(world, 1.2, prefetch=500) for _ in range(3)]
    assert world.repeat(jobs(world, workers, ticks_apart=5), 40, every=0.1) == set()


def test_a_hoarder_that_keeps_reconnecting(world):
    slow, quick = Worker(world, 5, prefetch=500), Worker(world, 0.1, prefetch=1)
    step, seen = jobs(world, [slow, quick], ticks_apart=2), set()
    for _ in range(4):
        seen |= world.repeat(step, 6, every=0.1)
        slow.reconnect()
    assert "hoarding-consumer" in seen


def test_a_capped_hoarder_cannot_take_its_messages_back(make_world):
    world = make_world("[queue:q]\nmax_crashes = 1")
    slow = Worker(world, 5, prefetch=500)
    world.fill(396)
    quick = Worker(world, 0.3, prefetch=1)
    step = jobs(world, [slow, quick], ticks_apart=100)
    assert world.repeat(step, 15, every=0.1) == {"hoarding-consumer"}
    world.operations.limit("q", 1, "alice")
    assert world.operations.disconnect(slow.client.connection.id, "alice") > 390
    slow.reconnect()
    assert len(slow.client.inbox) == 1
    world.wait(1)
    assert world.repeat(step, 20, every=0.1) == set()
    queue = world.queue(QUEUE)
    assert queue.dead_lettered == 0
    assert not any(message.crashes for message in queue.backlog.resident.values())


def test_a_hoarder_that_hangs_is_one_cause(world):
    hoarder = world.consumer()
    world.fill(50)
    world.consumer()
    world.wait(25)
    assert [(each.kind, each.part_of, each.consumer) for each in world.warnings()] == [
        ("hoarding-consumer", None, hoarder.id),
        ("stalled-consumer", "hoarding-consumer", hoarder.id),
    ]


@pytest.mark.parametrize("crashed", [False, True])
def test_a_worker_that_leaves_without_an_ack_again_and_again(make_world, crashed):
    world = make_world("[queue:q]\nmax_crashes = 1000")
    world.fill(3)
    world.repeat(lambda: world.consumer().close(crashed=crashed), 40, every=4)
    (warning,) = [each for each in world.warnings() if not each.part_of]
    assert warning.kind == "redelivery-loop"
    assert "has been delivered 10 times" in warning.summary
    assert world.operations.why("q", warning.message_id, warning.message_key).state == "ready"
    world.consumer().drain()
    assert_cleared(world, "redelivery-loop")


def test_a_message_that_is_rejected_again_and_again(make_world):
    world = make_world("[queue:q]\nretry_delays = " + ", ".join(["2s"] * 50))
    world.fill(1)
    worker = world.consumer()

    def step():
        for got in worker.take():
            worker.nack(got)

    assert world.repeat(step, 25) == {"redelivery-loop"}


def test_jobs_that_pass_at_the_third_try_are_no_loop(make_world):
    world = make_world("[queue:q]\nretry_delays = 1s, 1s, 1s")
    worker = world.consumer()

    def step():
        world.fill(1)
        for got in worker.take():
            (worker.ack if got.headers.get("JMSXDeliveryCount") == "3" else worker.nack)(got)

    assert world.repeat(step, 40, every=0.5) == set()
