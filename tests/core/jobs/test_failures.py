import pytest

from stompbroker.core.errors import Refused
from tests.core.jobs.support import because, failures, keyed
from tests.core.support import DLQ, Q, consumer, fill, take_one

REASON = "stompbroker.failure-reason"


def test_the_next_delivery_and_the_dead_letter_have_the_latest_reason(make_world):
    world = make_world("[queue:q]\nretry_delays = 1s, 1s")
    worker = consumer(world)
    worker.send(Q, "x")
    for reason in ("no route:\n\t#", None):
        worker.nack(*worker.inbox[-1:], **because(reason or ""))
        world.wait(1.1)
        assert worker.inbox[-1].headers.get(REASON) == reason
    worker.nack(worker.inbox[-1], **because("x" + "é" * 600))
    assert take_one(consumer(world, DLQ), "x").headers[REASON] == "x" + "é" * 511


def test_the_last_ten_failures_are_kept_through_a_restart(on_each_store):
    world = on_each_store("[queue:q]\nretry_delays = " + ", ".join(["1s"] * 11))
    worker = consumer(world)
    worker.send(Q, "x", keyed("k"))
    for n in range(12):
        at = int(world.clock.wall() * 1000)
        worker.nack(*worker.take(), **because(f"{n}\t\n#"))
        world.wait(2)
    world.restart()
    kept = failures(world, DLQ)
    assert [each.reason for each in kept] == [f"{n}\t\n#" for n in range(2, 12)]
    assert kept[-1][:2] == (at, worker.subscription.name)


@pytest.mark.parametrize("transaction", ["", "t"])
def test_a_delay_takes_the_place_of_the_next_step_and_counts_as_a_retry(make_world, transaction):
    world = make_world("[queue:q]\nretry_delays = 1s, 1h")
    worker = consumer(world)
    worker.send(Q, "x")
    for delay in (30_000, -5, 0):
        worker.begin()
        worker.nack(*worker.take(), transaction=transaction, **{"stompbroker.delay": delay})
        worker.commit()
        if delay > 0:
            world.wait(29.9)
            assert worker.inbox == []
        world.wait(0.2)
    assert (worker.take(), world.queue(DLQ).ready) == ([], 1)


def test_a_malformed_delay_is_refused_and_the_message_stays_held(world):
    worker = consumer(world)
    worker.send(Q, "x")
    with pytest.raises(Refused, match=r"stompbroker\.delay"):
        worker.nack(*worker.take(), **{"stompbroker.delay": "soon"})
    assert world.queue(Q).in_flight == 1


@pytest.mark.parametrize(("bodies", "reasons"), [("a", ["connection lost"]), ("ab", [])])
def test_a_lost_connection_is_a_failure_only_of_a_message_held_alone(world, bodies, reasons):
    fill(world, Q, bodies)
    consumer(world).close(crashed=True)
    world.restart()
    assert [each.reason for each in failures(world, Q)] == reasons
