import pytest

from stompbroker.operations import NotFound
from tests.operations.archive.support import change, chosen, search, settle

REASON = {"stompbroker.reason": "no stock"}


def story(world, message_id):
    return [
        (each.event, each.queue, each.by) for each in world.operations.timeline(message_id).items
    ]


def only_id(world):
    (message_id,) = {copy.id for copy in search(world).items}
    return message_id


def test_a_life_with_a_rejection_a_move_a_purge_and_a_replay(world):
    world.connect({"client-id": "shop"}).send("/queue/q", "order", kind="big")
    message_id = only_id(world)
    worker = world.connect({"client-id": "worker"})
    worker.subscribe("/queue/q")
    assert story(world, message_id) == [("sent", "q", "shop"), ("delivered", "q", "worker")]
    worker.nack(worker.take()[0], **REASON)
    world.wait(10)
    worker.close()
    world.run("move", to="later")
    world.restart()
    world.run("purge", queue="later")
    change(world, "replay", chosen("later"))

    assert story(world, message_id) == [
        ("sent", "q", "shop"),
        ("delivered", "q", "worker"),
        ("rejected", "q", "worker"),
        ("delivered", "q", "worker"),
        ("returned", "q", "worker"),
        ("moved", "q", "alice"),
        ("purged", "later", "alice"),
        ("replayed", "later", "alice"),
    ]
    timeline = world.operations.timeline(message_id)
    assert timeline.items[2].detail == "no stock"
    assert timeline.items[3].at - timeline.items[2].at == pytest.approx(10, abs=0.01)
    assert (timeline.body, timeline.headers["kind"], timeline.inferred) == (b"order", "big", False)
    (new,) = world.messages("later")
    assert new.id in timeline.items[-1].detail
    (first,) = world.operations.timeline(new.id).items
    assert (first.event, first.detail) == ("replayed", f"from {message_id}")


def test_it_covers_live_and_archived_copies(world):
    world.connect().send("/queue/a,/queue/b,/topic/news", "order")
    settle(world, "/queue/a")
    timeline = world.operations.timeline(only_id(world))
    assert sorted((copy.queue, copy.state) for copy in timeline.copies) == [
        ("a", "acknowledged"),
        ("b", "ready"),
        ("topic,news", "published"),
    ]
    assert [(each.event, each.queue) for each in timeline.items] == [
        ("sent", "a"),
        ("delivered", "a"),
        ("acknowledged", "a"),
        ("sent", "b"),
        ("sent", "topic,news"),
    ]


def with_a_dead_letter(make_world):
    """It is rejected three seconds after its send, in a queue without `retain`."""
    world = make_world("[queue:q]\nretry_delays =")
    world.fill(1)
    world.wait(3)
    consumer = world.consumer()
    consumer.nack(consumer.take()[0], **REASON)
    return world


def test_without_retain_a_dead_letter_tells_what_it_knows(make_world):
    world = with_a_dead_letter(make_world)
    timeline = world.operations.timeline(only_id(world))
    assert [(each.event, each.queue) for each in timeline.items] == [
        ("sent", "q"),
        ("rejected", "q"),
        ("dead-lettered", "q"),
    ]
    assert timeline.inferred and timeline.items[1].detail == "no stock"
    assert timeline.items[2].at - timeline.items[0].at == pytest.approx(3)


def test_without_retain_a_retry_is_not_taken_for_the_send(make_world):
    world = with_a_dead_letter(make_world)
    world.wait(5)
    world.run("retry", queue="ActiveMQ.DLQ")
    sent, rejected = world.operations.timeline(only_id(world)).items
    assert (sent.event, rejected.event) == ("sent", "rejected")
    assert rejected.at - sent.at == pytest.approx(3)


@pytest.mark.parametrize("settled", [False, True])
def test_a_large_body_is_cut_and_can_be_had_whole(world, settled):
    body = bytes(range(256)) * 2000
    world.connect().send("/queue/q", body)
    if settled:
        settle(world)
    timeline = world.operations.timeline(only_id(world))
    assert timeline.cut and body.startswith(timeline.body) and len(timeline.body) == 256 << 10
    assert world.operations.body_anywhere(timeline.id) == body


def test_a_message_that_was_not_kept_is_explained(world):
    world.fill(1, "/queue/plain")
    (got,) = settle(world, "/queue/plain")
    with pytest.raises(NotFound, match="only where retain is set"):
        world.operations.timeline(got.headers["message-id"])
