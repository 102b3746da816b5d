from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import pytest

from stompbroker.operations import Conflict, Invalid, NotFound, Operations, Unavailable
from tests.operations.support import QUEUE


def test_a_sent_message_is_committed_when_the_answer_comes(world, caplog):
    sent = world.operations.send(QUEUE, {"color": "a:b\n"}, b"\0\xff", "alice")
    assert world.operations.connections().total == 0
    assert f"'alice' sent message {sent} to '/queue/q'" in caplog.messages
    world.crash()
    (got,) = world.consumer().take()
    assert (got.headers["message-id"], got.headers["color"], got.body) == (sent, "a:b\n", b"\0\xff")


@pytest.mark.parametrize(
    ("destination", "headers", "cause"),
    [
        ("/queue/a.>", {}, "wildcard"),
        ("/temp-queue/a", {}, "temporary"),
        ("/pull", {}, "pulls"),
        (QUEUE, {"priority": "high"}, "priority"),
        (QUEUE, {"": "x"}, "name"),
        (QUEUE, {"a": "\ud800"}, "Unicode"),
        (QUEUE, {"a": "x" * 20_000}, "max_header_size"),
    ],
)
def test_a_bad_send_names_its_cause(world, destination, headers, cause):
    with pytest.raises(Invalid, match=cause):
        world.operations.send(destination, headers, b"", "alice")
    assert world.operations.overview().ready == world.operations.overview().connections == 0


def test_a_send_that_cannot_be_stored_is_refused(world):
    world.store.room = 0
    with pytest.raises(Conflict, match="the store is full"):
        world.operations.send(QUEUE, {}, b"", "alice")


def test_a_send_whose_commit_fails_is_not_confirmed(world, caplog):
    world.store.failure = "disk on fire"
    with pytest.raises(Conflict, match="disk on fire"):
        world.operations.send(QUEUE, {}, b"", "alice")
    world.store.failure = None
    world.wait(3)
    assert world.messages() == ()
    assert "sent message" not in caplog.text


def test_a_pause_holds_delivery_and_outlasts_a_crash(world):
    world.fill(1)
    assert world.operations.set_paused("q", True, "alice").paused
    world.crash()
    consumer = world.consumer()
    assert consumer.texts() == []
    world.operations.set_paused("q", False, "alice")
    assert consumer.texts() == ["0"]


def test_a_deleted_queue_stays_deleted(world):
    world.fill(4)
    assert world.operations.delete_queue("q", "alice") == 4
    world.crash()
    with pytest.raises(NotFound):
        world.operations.queue("q")


def test_a_durable_subscription_is_deleted_only_when_unused(world):
    consumer = world.consumer("/topic/t", {"activemq.subscriptionName": "s"})
    with pytest.raises(Conflict, match="in use"):
        world.operations.delete_queue("durable,/s", "alice")
    consumer.close()
    world.operations.delete_queue("durable,/s", "alice")
    assert world.operations.topic("t").queues == 0


def test_disconnecting_gives_back_what_was_held(world):
    world.fill(3)
    first, second = world.consumer(), world.consumer()
    assert world.operations.disconnect(first.connection.id, "alice") == 3
    assert first.error == "disconnected by an operator"
    assert second.texts() == ["0", "1", "2"]


def test_a_standby_answers_at_once(world):
    world.operations.detach()
    assert not world.operations.serving
    with pytest.raises(Unavailable, match="standing by"):
        world.operations.overview()


@pytest.mark.parametrize("begun", [False, True])
def test_detaching_releases_a_waiting_thread(world, begun):
    world.fill(1)
    posted = SimpleQueue()
    operations = Operations(world.settings, posted.put)
    operations.attach(world.broker)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(operations.set_paused, "q", True, "alice")
        work = posted.get(timeout=30)
        if begun:
            work()
        operations.detach()
        with pytest.raises(Unavailable, match="stopped"):
            waiting.result(timeout=30)
    if not begun:
        work()
        assert not world.queue(QUEUE).paused
