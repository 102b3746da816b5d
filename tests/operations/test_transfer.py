"""Export and import while the queue goes on working, and while time passes."""

import pytest

from stompbroker.operations import Conflict, NotFound
from stompbroker.operations.transfer import exporting
from stompbroker.operations.transfer.records import Record
from tests.operations.support import QUEUE


def export(world, between=lambda: None, limit=2, queue="q"):
    page = world.operations.export(queue, limit=limit)
    records = list(page.items)
    while page.next:
        between()
        page = world.operations.export(queue, after=page.next, limit=limit)
        records += page.items
    assert world.queue(f"/queue/{queue}").key_watchers == ()
    return records


def numbers(records):
    return [int(record.body) for record in records]


@pytest.mark.parametrize("persistent", ["true", "false"])
def test_what_arrives_after_the_start_is_left_out(make_world, persistent):
    world = make_world("[queue:q]\nprioritized = yes")
    client = world.connect()
    for n in range(6):
        client.send(QUEUE, str(n), priority=n, persistent=persistent)
    found = export(world, lambda: world.fill(3, priority=0))
    assert numbers(found) == [5, 4, 3, 2, 1, 0]


def test_messages_that_come_due_meanwhile_are_exported_once(world):
    client = world.connect()
    for n in range(12):
        delay = {"AMQ_SCHEDULED_DELAY": 500 * (15 - n)} if n >= 3 else {}
        client.send(QUEUE, str(n), delay)
    assert sorted(numbers(export(world, lambda: world.wait(1)))) == list(range(12))


def test_a_schedule_that_keeps_firing_is_exported_once(world):
    world.fill(5)
    every = {"AMQ_SCHEDULED_PERIOD": 100, "AMQ_SCHEDULED_REPEAT": -1, "AMQ_SCHEDULED_DELAY": 100}
    world.connect().send(QUEUE, "5", every)
    found = export(world, lambda: world.wait(1))
    assert numbers(found) == list(range(6)) and found[-1].due


@pytest.mark.parametrize("group", [{}, {"JMSXGroupID": "g"}])
def test_messages_that_are_retried_meanwhile_are_exported_once(make_world, group):
    world = make_world("[queue:q]\nretry_delays = 1h")
    world.fill(6, QUEUE, group)
    consumer = world.consumer()

    def fail_all():
        for got in consumer.take():
            consumer.nack(got)

    assert sorted(numbers(export(world, fail_all))) == list(range(6))


def test_a_schedule_and_a_retry_go_on_where_they_were(make_world):
    world = make_world("[queue:q]\nretry_delays = 25s")
    thrice = {"AMQ_SCHEDULED_PERIOD": 10_000, "AMQ_SCHEDULED_REPEAT": 2}
    world.connect().send(QUEUE, "tick", thrice)
    world.wait(1)
    consumer = world.consumer()
    consumer.nack(*consumer.take())
    world.wait(5)
    assert world.operations.import_("copy", export(world), "alice").count == 2
    world.restart()
    copies, arrivals = world.consumer("/queue/copy"), []
    for second in range(7, 40):
        world.wait(1)
        arrivals += [(second, got.headers.get("redelivered")) for got in copies.take()]
    assert arrivals == [(10, None), (20, None), (26, "true")]


def test_an_export_ends_with_its_queue_or_when_it_is_abandoned(world, monkeypatch):
    monkeypatch.setattr(exporting, "ABANDONED_AFTER", 5)
    world.fill(3)
    cursors = [world.operations.export("q", limit=1).next for _ in range(exporting.MOST_OPEN + 1)]
    world.operations.export("q", after=cursors[1], limit=1)
    for ended in cursors[:2]:
        with pytest.raises(NotFound, match="start again"):
            world.operations.export("q", after=ended)
    world.wait(6)
    assert world.queue(QUEUE).key_watchers == ()

    cursor = world.operations.export("q", limit=1).next
    world.operations.delete_queue("q", "alice")
    world.fill(1)
    with pytest.raises(Conflict, match="deleted during the export"):
        world.operations.export("q", after=cursor)


def test_an_import_counts_only_what_is_committed(world):
    world.store.failure = "the disk has gone"
    outcome = world.operations.import_("q", [Record({"n": "1"}, b"")] * 3, "alice")
    assert outcome.count == 0 and "not stored" in outcome.error
    world.store.failure = None
    world.wait(5)
    assert world.numbers() == []
