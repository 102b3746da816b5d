import pytest

from stompbroker.core.delivery.queue import retries
from stompbroker.core.ports import trailer
from tests.core.archive.support import RETAIN, archived, bodies, events, trim
from tests.core.support import DLQ, Q, consumer, contents, fill, reconfigure, take_one


@pytest.fixture
def world(make_world):
    return make_world(RETAIN)


def names(row):
    return [event.event for event in events(row)]


def test_an_acknowledged_message_is_kept_with_who_sent_and_who_took_it(world):
    world.connect({"client-id": "shop"}).send(Q, "order", {"correlation-id": "4711"})
    world.wait(3)
    worker = world.connect({"client-id": 'a "worker"'})
    subscription = worker.subscribe(Q)
    assert archived(world) == []
    world.wait(2)
    worker.ack(got := take_one(worker, "order"))
    world.restart()
    (row,) = archived(world, correlation_id="4711", message_id=got.headers["message-id"])
    assert (row.destination, row.state, row.body) == (Q, "acknowledged", b"order")
    assert [(e.at - row.enqueued, e.event, e.queue, e.by) for e in events(row)] == [
        (0, "sent", Q, "shop"),
        (3000, "delivered", Q, 'a "worker"'),
        (5000, "acknowledged", Q, 'a "worker"'),
    ]
    assert events(row)[1].connection == subscription.name
    assert contents(world, Q) == []


def test_only_persistent_messages_of_queues_with_retain_are_kept(make_world):
    world = make_world("[queue:q]\nretain = 1h")
    fill(world, Q, ["transient"], persistent="false")
    fill(world, Q, ["kept"])
    fill(world, "/queue/other", ["other"])
    other = consumer(world, "/queue/other")
    assert [each.trailer for each in world.queue("/queue/other").backlog.resident.values()] == [b""]
    assert other.drain() == ["other"]
    assert contents(world, Q) == ["transient", "kept"]
    assert bodies(world) == ["kept"]


def test_the_events_follow_a_message_through_retries_returns_and_the_dead_letter_queue(world):
    fill(world, Q, ["job"])
    first = consumer(world)
    first.nack(take_one(first, "job"), **{"stompbroker.reason": "no\tdatabase"})
    world.wait(2)
    first.close(crashed=True)
    world.restart()
    second = consumer(world)
    second.nack(take_one(second, "job"), requeue="false")
    assert archived(world) == []
    assert contents(world, DLQ) == ["job"]
    (row,) = archived(world)
    assert [(e.event, e.queue, e.detail) for e in events(row)] == [
        ("sent", Q, ""),
        ("delivered", Q, ""),
        ("rejected", Q, "no\tdatabase"),
        ("delivered", Q, "delivery 2"),
        ("returned", Q, "connection lost"),
        ("delivered", Q, "delivery 3"),
        ("rejected", Q, ""),
        ("dead-lettered", Q, f"to {DLQ}: rejected by a NACK with requeue:false"),
        ("delivered", DLQ, ""),
        ("acknowledged", DLQ, ""),
    ]
    assert len(trailer.failures_in(trailer.split(row.headers)[1])) == 3


def test_a_delivery_costs_no_commit(world):
    fill(world, Q, ["job"])
    world.wait(1)
    commits = world.store.commits
    take_one(consumer(world), "job")
    world.wait(1)
    assert world.store.commits == commits


def test_a_message_that_goes_round_keeps_its_first_and_its_latest_events(world):
    fill(world, Q, ["job"], **{"stompbroker.unique-key": "k"})
    for _ in range(80):
        consumer(world).close()
    assert contents(world, Q) == ["job"]
    found = events(archived(world)[0])
    assert len(found) == trailer.EVENTS_KEPT
    assert (found[0].event, found[-2].detail) == ("sent", "delivery 81")


def test_every_ending_has_its_state(make_world):
    world = make_world(RETAIN + "[queue:short]\nmax_length = 1\noverflow = drop-oldest")
    fill(world, Q, ["expired"], expires=int(world.clock.wall() * 1000) + 500)
    world.wait(3)
    fill(world, "/queue/short", ["dropped", "stays"])
    fill(world, "/queue/unique", ["replaced", "stays"], **{"stompbroker.unique-key": "k"})
    fill(world, Q, ["purged"])
    held = consumer(world).subscription.held
    ((message, _, _),) = held.values()
    world.queue(Q).remove(message, "purged", by="ann")
    rows = archived(world)
    assert [(row.body, row.state, names(row)[-1]) for row in rows] == [
        (b"expired", "expired", "expired"),
        (b"dropped", "dropped", "dropped"),
        (b"replaced", "dropped", "dropped"),
        (b"purged", "purged", "purged"),
    ]
    assert events(rows[-1])[-1].by == "ann"


def test_a_message_that_is_replaced_after_a_return_has_that_in_its_events(world):
    fill(world, Q, ["old"], **{"stompbroker.unique-key": "k"})
    consumer(world).close()
    fill(world, Q, ["new"], **{"stompbroker.unique-key": "k"})
    assert names(archived(world)[0]) == ["sent", "delivered", "returned", "dropped"]


def test_a_message_that_was_replaced_in_flight_is_kept_after_a_kill(world):
    fill(world, Q, ["old"], **{"stompbroker.unique-key": "k"})
    consumer(world, prefetch=1)
    fill(world, Q, ["new"], **{"stompbroker.unique-key": "k"})
    world.crash()
    world.wait(1)
    assert [(row.body, row.state) for row in archived(world)] == [(b"old", "dropped")]
    assert contents(world, Q) == ["new"]


def test_a_move_into_a_queue_with_retain_is_noted(make_world):
    world = make_world("[queue:b]\nretain = 1h")
    fill(world, Q, ["job"])
    ((message, _, _),) = consumer(world).subscription.held.values()
    retries.relocate(message, message.copy(world.broker.directory.queue("b"), {}), "moved", "ann")
    assert contents(world, "/queue/b") == ["job"]
    moved = events(archived(world)[0])[0]
    assert moved[1:] == ("moved", Q, "ann", "", "to /queue/b")


def test_the_order_of_arrival_survives_retries_and_late_acks(world):
    fill(world, Q, "abc")
    worker = consumer(world)
    a, b, c = worker.take()
    worker.nack(a)
    worker.ack(c)
    worker.ack(b)
    world.wait(2)
    assert worker.drain() == ["a"]
    assert bodies(world) == list("cba")
    assert bodies(world, order="arrival", destination=Q, limit=1) == list("abc")


def test_a_transaction_whose_commit_fails_archives_nothing(world):
    fill(world, Q, ["job"])
    worker = consumer(world)
    worker.begin()
    worker.ack(take_one(worker, "job"), transaction="t")
    worker.send("/topic/t", "done", transaction="t")
    world.store.failure = "the disk is full"
    worker.commit()
    world.store.failure = None
    world.wait(2)
    assert "not stored" in worker.error
    assert archived(world) == []
    assert contents(world, Q) == ["job"]
    (row,) = archived(world)
    assert names(row) == ["sent", "delivered", "returned", "delivered", "acknowledged"]


def test_an_ack_whose_commit_fails_is_archived_once_with_the_next(world):
    fill(world, Q, ["job"])
    world.store.failure = "the disk is full"
    assert contents(world, Q) == ["job"]
    world.wait(2)
    world.store.failure = None
    world.wait(2)
    assert bodies(world) == ["job"]


def test_notes_and_erasing(world):
    fill(world, Q, "ab")
    contents(world, Q)
    a, b = archived(world)
    archive = world.broker.context.archive
    archive.erase(a.position)
    for by in ("ann", "bob"):
        archive.note(b.position, trailer.Event(5, "replayed", by=by))
        archive.note(a.position, trailer.Event(5, "replayed", by=by))
    (row,) = archived(world)
    assert [(e.event, e.by) for e in events(row)[-2:]] == [("replayed", "ann"), ("replayed", "bob")]


def settle_one_each_minute(world, texts, destination=Q):
    for text in texts:
        fill(world, destination, [text])
        contents(world, destination)
        world.wait(60)


@pytest.mark.parametrize("restart", [False, True])
def test_a_changed_retain_applies_to_what_is_kept(make_world, restart):
    world = make_world("[queue:>]\nretain = 4m")
    settle_one_each_minute(world, "abc")
    reconfigure(world, "[queue:>]\nretain = 10m")
    if restart:
        world.restart()
    trim(world, after=200)
    assert bodies(world) == list("abc")
    reconfigure(world, "[queue:>]\nretain = 5m")
    trim(world)
    assert bodies(world) == ["c"]


@pytest.mark.parametrize("end", ["retain is turned off", "the queue is deleted"])
def test_what_was_kept_stays_for_its_time(make_world, end):
    world = make_world("[queue:>]\nretain = 3m")
    settle_one_each_minute(world, "ab")
    fill(world, Q, ["later"])
    if end == "retain is turned off":
        reconfigure(world, "")
        assert contents(world, Q) == ["later"]
    else:
        world.broker.directory.delete(world.queue(Q))
    world.restart()
    trim(world)
    assert bodies(world) == list("ab")
    trim(world, after=60)
    assert bodies(world) == ["b"]
    trim(world, after=60)
    trim(world)
    assert (bodies(world), world.store.archive_size) == ([], 0)
    assert world.store.database.archived_destinations() == {}


def test_a_step_of_the_clock_trims_nothing(world):
    settle_one_each_minute(world, "a")
    world.clock.step(86_400)
    trim(world)
    world.restart()
    trim(world)
    assert bodies(world) == ["a"]
