import pytest

from stompbroker.core.errors import Refused
from tests.core.jobs.support import DURABLE, TOPIC, failures
from tests.core.support import DLQ, Q, consumer, fill, reconfigure, take_one

QUICK = "[queue:>]\nretry_delays = 1s\n"


@pytest.mark.parametrize("by", ["header", "policy"])
@pytest.mark.parametrize("answer", ["ack", "nack"])
def test_a_hung_worker_loses_its_job_and_gets_no_more_until_it_answers(make_world, by, answer):
    world = make_world(QUICK + "lease = 5s" * (by == "policy"))
    lease = {"lease": "5000"} if by == "header" else {}
    fill(world, Q, "ab")
    hung = consumer(world, Q, lease)
    old = take_one(hung, "a")
    world.wait(4.9)
    assert world.queue(Q).leases_expired == 0
    world.wait(1.2)
    assert (hung.take(), hung.error, world.queue(Q).leases_expired) == ([], None, 1)
    _, again = consumer(world, prefetch=2).take()
    assert again.headers["stompbroker.failure-reason"] == "lease expired"
    getattr(hung, answer)(old)
    assert (world.queue(Q).in_flight, hung.connection.forgiven) == (2, 1)
    hung.send(Q, "c")
    take_one(hung, "c")


def test_a_late_answer_never_affects_a_later_delivery_to_the_same_worker(make_world):
    world = make_world(QUICK)
    worker = consumer(world, lease="5000", prefetch=2)
    worker.send(Q, "a")
    world.wait(6.5)
    old, new = worker.take()
    worker.ack(old)
    worker.ack(old)
    assert world.queue(Q).in_flight == 1
    worker.ack(new)
    assert world.queue(Q).length == 0


def test_expired_leases_use_up_the_retries(make_world):
    world = make_world(QUICK)
    consumer(world, lease="1000", prefetch=5).send(Q, "a")
    world.wait(4)
    assert [each.reason for each in failures(world, DLQ)] == ["lease expired"] * 2


@pytest.mark.parametrize("name", ["ack", "message-id"])
def test_extending_starts_the_lease_afresh_and_pulls_nothing(world, name):
    fill(world, Q, "ab")
    worker = consumer(world, lease="5000", prefetch=0)
    worker.pull(worker.subscription)
    got = take_one(worker, "a")
    names = {"ack": f"{got.token}.{got.subscription.number}", **got.headers}
    for _ in range(3):
        world.wait(4)
        worker.send("/pull", extend=names[name])
    world.wait(4.9)
    assert (worker.take(), world.queue(Q).leases_expired) == ([], 0)
    world.wait(0.2)
    worker.send("/pull", extend=names[name])
    assert (world.queue(Q).leases_expired, worker.connection.forgiven) == (1, 1)


def test_a_wildcard_has_the_lease_of_each_queue(make_world):
    world = make_world("[queue:jobs.leased]\nlease = 5s")
    worker = consumer(world, "/queue/jobs.*")
    fill(world, "/queue/jobs.leased", "ab")
    fill(world, "/queue/jobs.plain", "cd")
    assert worker.texts() == ["a", "c", "d"]
    world.wait(6)
    assert [world.queue(f"/queue/jobs.{name}").in_flight for name in ("leased", "plain")] == [0, 2]
    assert worker.take() == []


@pytest.mark.parametrize("composite", ["/queue/leased,/queue/plain", "/queue/plain,/queue/leased"])
def test_a_lease_on_any_part_of_a_composite_makes_the_prefetch_one(make_world, composite):
    world = make_world("[queue:leased]\nlease = 5s")
    worker = consumer(world, composite)
    fill(world, "/queue/plain", "ab")
    fill(world, "/queue/leased", "c")
    assert worker.texts() == ["a"]


def test_a_message_id_extends_every_copy_that_the_worker_holds(world):
    worker = consumer(world, "/queue/jobs.*", lease="1000", prefetch=2)
    fill(world, "/queue/jobs.a,/queue/jobs.b", ["job"])
    first, _ = worker.take()
    for _ in range(3):
        world.wait(0.6)
        worker.send("/pull", extend=first.headers["message-id"])
    assert worker.subscription.leases_expired == 0
    world.wait(1.1)
    assert worker.subscription.leases_expired == 2


def test_a_durable_has_leases_and_a_plain_subscriber_has_none(world):
    durable = consumer(world, TOPIC, DURABLE, lease="1000")
    plain = consumer(world, TOPIC, lease="1000")
    fill(world, TOPIC, "ab")
    world.wait(1.5)
    (queue,) = durable.subscription.queues
    assert (durable.texts(), queue.leases_expired, queue.in_flight) == (["a"], 1, 0)
    assert (plain.texts(), len(plain.subscription.held)) == (["a", "b"], 2)


def test_an_expired_lease_frees_the_group_and_keeps_its_order(make_world):
    world = make_world(QUICK)
    hung = consumer(world, lease="1000")
    fill(world, Q, "ab", JMSXGroupID="g")
    other = consumer(world)
    world.wait(3)
    assert (hung.texts(), other.texts()) == (["a"], ["a", "b"])


def test_an_ack_in_a_transaction_that_stays_open_does_not_end_the_lease(make_world):
    world = make_world("[queue:q]\nretry_delays = 1h")
    worker = consumer(world, lease="1000")
    worker.send(Q, "a")
    worker.begin()
    worker.ack(*worker.take(), transaction="t")
    world.wait(2)
    worker.commit()
    assert (world.queue(Q).delayed, world.queue(Q).acknowledged) == (1, 0)


def test_a_reload_gives_and_takes_the_leases_of_what_is_held(world):
    worker = consumer(world)
    worker.send(Q, "a")
    world.wait(2)
    worker.send(Q, "b")
    reconfigure(world, "[queue:q]\nlease = 3s\nretry_delays = 1h")
    world.wait(1.5)
    reconfigure(world, "")
    world.wait(10)
    assert (world.queue(Q).leases_expired, world.queue(Q).in_flight) == (1, 1)


@pytest.mark.parametrize("value", ["soon", "-1"])
def test_a_malformed_lease_is_refused(world, value):
    with pytest.raises(Refused, match="lease"):
        consumer(world, lease=value)
