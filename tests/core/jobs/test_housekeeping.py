import pytest

from stompbroker.core.errors import Full
from tests.core.jobs.support import DURABLE, TOPIC, fail_to_commit
from tests.core.support import DLQ, Q, consumer, contents, fill, reconfigure

DROPPING = "[queue:q]\noverflow = drop-oldest\n"


def test_ttl_is_the_lifetime_of_a_message_without_one_from_when_it_is_due(make_world):
    world = make_world("[queue:q]\nttl = 10s")
    fill(world, Q, ["plain"])
    fill(world, Q, ["own"], expires=int(world.clock.wall() + 60) * 1000)
    fill(world, Q, ["delayed"], AMQ_SCHEDULED_DELAY=8000)
    world.restart()
    world.wait(12)
    assert (world.queue(Q).expired, contents(world, Q)) == (1, ["own", "delayed"])


def test_a_dead_letter_lives_for_the_ttl_of_its_own_queue(make_world):
    world = make_world("[queue:q]\nttl = 2s\n[queue:ActiveMQ.DLQ]\nttl = 20s")
    fill(world, Q, "a", persistent="true")
    world.wait(20)
    assert world.queue(DLQ).ready == 1
    world.wait(5)
    assert (world.queue(DLQ).length, world.queue(DLQ).expired) == (0, 1)


def test_max_bytes_counts_what_is_stored_delayed_and_in_flight(on_each_store):
    world = on_each_store("[queue:q]\nmax_bytes = 10B")
    fill(world, Q, ["four"])
    fill(world, Q, ["four"], AMQ_SCHEDULED_DELAY=60_000)
    world.restart()
    worker = consumer(world)
    with pytest.raises(Full, match="max_bytes is 10"):
        worker.send(Q, "abc")
    worker.ack(*worker.take())
    worker.send(Q, "sixsix")
    assert (world.queue(Q).bounds.bytes, world.queue(Q).refused) == (10, 1)


def test_a_send_whose_commit_failed_takes_no_room_and_drops_nothing(make_world):
    world = make_world(DROPPING + "max_bytes = 4B")
    fill(world, Q, ["kept"])
    fail_to_commit(world, lambda: world.connect().send(Q, "lost"))
    assert (world.queue(Q).bounds.bytes, contents(world, Q)) == (4, ["kept"])


@pytest.mark.parametrize("limit", ["max_length = 2", "max_bytes = 2B"])
def test_drop_oldest_counts_only_waiting_messages(make_world, limit):
    world = make_world(DROPPING + limit)
    worker = consumer(world, prefetch=2)
    fill(world, Q, "abcdef")
    assert (worker.drain(), world.queue(Q).dropped) == (list("abef"), 2)
    assert DLQ not in world.broker.directory.queues


def test_the_lowest_priority_is_dropped_first_and_delayed_messages_last(make_world):
    world = make_world(DROPPING + "max_length = 3\nprioritized = true")
    fill(world, Q, ["delayed"], AMQ_SCHEDULED_DELAY=1000, priority=0)
    for text, priority in (("urgent", 9), ("low", 1), ("older", 4), ("newer", 4)):
        fill(world, Q, [text], priority=priority)
    world.wait(2)
    assert contents(world, Q) == ["urgent", "newer", "delayed"]


def test_a_message_that_is_too_large_by_itself_is_refused(make_world):
    world = make_world(DROPPING + "max_bytes = 4B")
    fill(world, Q, ["kept"])
    with pytest.raises(Full, match="max_bytes"):
        world.connect().send(Q, "large")
    assert contents(world, Q) == ["kept"]


def test_a_durable_drops_its_oldest_and_its_topic_goes_on(make_world):
    world = make_world("[topic:t]\nmax_length = 1\noverflow = drop-oldest")
    consumer(world, TOPIC, DURABLE).close()
    fill(world, TOPIC, "abc")
    assert consumer(world, TOPIC, DURABLE).texts() == ["c"]


def test_a_reload_applies_and_lifts_a_bound(on_each_store):
    world = on_each_store()
    fill(world, Q, "abcde")
    world.restart()
    reconfigure(world, DROPPING + "max_bytes = 2B")
    reconfigure(world, "")
    fill(world, Q, "f")
    assert contents(world, Q) == list("def")


def test_a_queue_is_deleted_once_it_has_had_no_consumer_for_long_enough(make_world):
    world = make_world("[queue:>]\ndelete_after = 10s")
    fill(world, f"{Q},/queue/read.on", "a")
    consumer(world, "/queue/read.*", prefetch=0)
    world.wait(8)
    consumer(world, prefetch=0).close()
    world.wait(9)
    assert world.queue(Q).ready == 1
    world.wait(3)
    world.restart()
    assert (contents(world, Q), contents(world, "/queue/read.on")) == ([], ["a"])


def test_a_reload_begins_and_ends_delete_after_for_durables_too(world):
    consumer(world, TOPIC, DURABLE).close()
    fill(world, f"{TOPIC},{Q}", "a")
    reconfigure(world, "[queue:q]\ndelete_after = 5s\n[topic:t]\ndelete_after = 5s")
    world.wait(3)
    reconfigure(world, "[topic:t]\ndelete_after = 5s")
    world.wait(5)
    assert list(world.broker.directory.queues) == [Q]


@pytest.mark.parametrize(
    ("source", "headers", "name"), [(Q, {}, "dead.q"), (TOPIC, DURABLE, "dead.a_b.d")]
)
def test_each_queue_can_have_its_own_dead_letter_queue(make_world, source, headers, name):
    own = "dead_letter_queue = dead.{queue}\n"
    world = make_world(f"[queue:>]\n{own}[topic:>]\n{own}")
    worker = world.connect({"client-id": "a,b"})
    worker.subscribe(source, headers)
    worker.send(source, "x")
    worker.nack(*worker.take(), requeue="false")
    world.restart()
    undertaker = consumer(world, f"/queue/{name}")
    undertaker.nack(*undertaker.take(), requeue="false")
    assert world.queue(f"/queue/{name}").delayed == 1
