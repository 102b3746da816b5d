"""What operators are shown of leases, failures, unique keys and bounds."""

import pytest

from stompbroker.core.errors import Full
from tests.core.jobs.support import because, keyed, once
from tests.operations.support import QUEUE, assert_cleared

AT_ONCE = "[admin]\nwarn_after = 0s\n"


def why(world, message):
    return world.operations.why("q", message.id, message.key)


def test_a_lease_is_explained_until_it_ends_and_then_the_answer_is_owed(make_world):
    world = make_world(AT_ONCE + "[queue:q]\nlease = 10s\nretry_delays = 1h")
    operations, began = world.operations, world.clock.wall()
    world.fill(2)
    hung = world.consumer()
    world.wait(4)
    assert world.warnings("stalled-consumer") == []
    held = why(world, world.messages()[0])
    assert (held.lease_ends_at, held.advice) == (began + 10, None)
    assert "Its lease ends at" in held.summary and "in 6 s" in held.summary
    assert operations.held(hung.id).items[0].lease_ends_at == began + 10

    world.wait(9)
    info, (owed,) = operations.consumer(hung.id), operations.held(hung.id).items
    assert (info.buffered, info.owed, info.leases_expired, info.lease_seconds) == (1, 1, 1, 10)
    assert (owed.lease_expired, owed.lease_ends_at) == (True, None)
    assert operations.queue("q").queue.leases_expired == 1
    waiting, retry = world.messages()
    assert "has let a lease expire" in why(world, waiting).consumers[0].detail
    assert why(world, retry).summary.endswith("It last failed with 'lease expired'.")
    assert [(each.at, each.consumer) for each in retry.failures] == [(began + 10, hung.id)]
    (stalled,) = world.warnings("stalled-consumer")
    assert "let a lease expire" in stalled.summary and stalled.message_id is None
    assert operations.connection(hung.connection.id).buffered == 0
    assert operations.disconnect(hung.connection.id, "alice") == 0


def test_what_was_taken_back_is_not_hoarded(make_world):
    world = make_world(AT_ONCE + "[queue:q]\nretry_delays = 1s")
    world.fill(2)
    world.consumer(lease="1000", prefetch=2)
    for _ in range(3):
        world.consumer(prefetch=1)
    world.wait(6)
    assert world.queue(QUEUE).in_flight == 2
    assert world.warnings("hoarding-consumer") == []


def test_a_worker_on_stomp_1_1_that_owes_the_answer_has_its_own_verdict(make_world):
    world = make_world("[queue:q]\nretry_delays = 1s")
    worker = world.consumer(lease="1000", prefetch=5)
    worker.connection.version = "1.1"
    world.fill(1)
    world.wait(2.5)
    assert [each.verdict for each in why(world, world.messages()[0]).consumers] == ["owes-answer"]


def test_a_waiting_group_names_the_retry_that_it_waits_for(make_world):
    world = make_world("[queue:q]\nretry_delays = 30s")
    world.fill(2, JMSXGroupID="g")
    worker = world.consumer(prefetch=1)
    worker.nack(*worker.take(), **because("no route"))
    world.wait(10)
    waiting, retry = world.messages()
    assert why(world, waiting).summary.endswith(
        f"That is {retry.id}, which is due in 20 s. It last failed with 'no route'."
    )


def test_a_message_that_was_replaced_in_flight_says_so(world):
    world.consumer(prefetch=1)
    world.fill(2, QUEUE, keyed("k"))
    assert "so it is not retried" in why(world, world.messages()[0]).summary


def test_an_operators_duplicate_adds_nothing_and_a_move_ignores_unique_keys(world):
    for headers in (once("a"), keyed("k", "keep")):
        first, second = (world.operations.send(QUEUE, headers, b"", "alice") for _ in range(2))
        assert first is not None and second is None
    world.fill(1, "/queue/other", keyed("k"))
    world.run("move", queue="other", to="q")
    info = world.operations.queue("q").queue
    assert (info.ready, info.duplicates, info.bytes) == (3, 2, None)
    world.fill(1, QUEUE, keyed("k"))
    assert (len(world.messages()), world.operations.queue("q").queue.replaced) == (2, 2)


def test_a_retried_dead_letter_keeps_its_failures_and_ignores_unique_keys(world):
    worker = world.consumer()
    world.fill(1, QUEUE, keyed("k"))
    worker.nack(*worker.take(), requeue="false", **because("no route"))
    worker.close()
    world.fill(1, QUEUE, keyed("k"))
    world.run("retry", queue="ActiveMQ.DLQ")
    _, retried = world.messages()
    assert [each.reason for each in retried.failures] == ["no route"]
    assert "stompbroker.failure-reason" not in retried.headers


def test_dropping_the_oldest_is_counted_and_warned_of(make_world):
    world = make_world(AT_ONCE + "[queue:q]\nmax_length = 2\noverflow = drop-oldest")
    world.fill(5)
    info = world.operations.queue("q").queue
    assert (info.dropped, info.bytes) == (3, 2)
    world.consumer(ack="auto").close()
    world.wait(2)
    (warning,) = world.warnings("messages-dropped")
    assert "dropped 3 messages" in warning.summary
    assert_cleared(world, "messages-dropped", within=10)


def test_a_queue_that_refuses_at_max_bytes_is_full(make_world):
    world = make_world(AT_ONCE + "[queue:q]\nmax_bytes = 1KB")
    world.connect().send(QUEUE, "x" * 1000)
    with pytest.raises(Full):
        world.connect().send(QUEUE, "x" * 100)
    world.wait(2)
    assert "refused 1 send at its max_bytes of 1 KB" in world.warnings("queue-full")[0].summary
