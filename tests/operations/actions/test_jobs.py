from dataclasses import replace

import pytest

from stompbroker.operations import Invalid, NotFound, Selection
from tests.operations.support import ALL, QUEUE

DLQ = "ActiveMQ.DLQ"


def dead_letter(visitor):
    for got in visitor.take():
        visitor.nack(got, requeue="false")


def one_store_step(world):
    world.store.work()
    world.store.reply()


@pytest.mark.parametrize("persistent", ["true", "false"])
def test_a_purge_takes_ready_and_delayed_messages_but_none_in_flight(world, persistent):
    world.fill(1300, persistent=persistent)
    world.fill(2, AMQ_SCHEDULED_DELAY=60_000, persistent=persistent)
    world.consumer(prefetch=3)
    assert world.run("count").count == 1299
    job = world.run("purge")
    assert (job.state, job.count, job.total, job.progress) == ("done", 1299, 1299, 1)
    queue = world.operations.queue("q").queue
    assert (queue.ready, queue.in_flight, queue.delayed) == (0, 3, 0)
    world.crash()
    assert world.numbers() == ([0, 1, 2] if persistent == "true" else [])


def test_a_selection_is_by_selector_ids_or_keys(world):
    world.fill(900)
    messages = world.messages()
    assert world.run("count", Selection(selector="n >= 10")).count == 890
    assert world.run("purge", Selection(selector="n >= 10 AND n < 899")).count == 889
    assert world.run("purge", Selection(ids=(messages[1].id, messages[2].id, "gone"))).count == 2
    chosen = tuple(messages[n].key for n in (3, 5, 899))
    assert world.run("purge", Selection(keys=chosen)).count == 3
    assert world.run("purge", Selection(ids=())).count == 0
    assert world.numbers() == [0, 4, 6, 7, 8, 9]


@pytest.mark.parametrize(
    "selection",
    [Selection(), Selection(selector=" "), Selection(all=True, ids=()), Selection(keys=("x",))],
)
def test_an_unclear_selection_does_nothing(world, selection):
    world.fill(1)
    with pytest.raises(Invalid):
        world.run("purge", selection)
    assert world.numbers() == [0]


def test_a_purge_can_be_held_to_what_was_counted(world):
    world.fill(3)
    counted = world.run("count")
    world.fill(2)
    assert world.run("purge", Selection(all=True, as_of=counted.as_of)).count == 3
    assert world.numbers() == [0, 1]


def test_what_arrives_or_comes_back_during_a_job_is_left(make_world):
    world = make_world("[queue:q]\nprioritized = yes")
    world.fill(1100)
    holder = world.consumer(selector="n = 1099")
    world.prompt = False
    job = world.operations.start("purge", "q", ALL, "alice")
    holder.close()
    world.fill(1, priority=9)
    world.fill(2, priority=0)
    world.prompt = True
    world.settle()
    assert world.operations.job(job.id).count == 1099
    assert world.numbers() == [0, 1099, 0, 1]


def test_progress_counts_only_what_is_committed_and_a_crash_loses_nothing(world):
    world.fill(1200)
    world.prompt = False
    job = world.operations.start("move", "q", ALL, "alice", to="other")
    while not (seen := world.operations.job(job.id)).count:
        one_store_step(world)
    assert (seen.state, seen.count) == ("running", 500)
    assert 0 < seen.progress < 1
    one_store_step(world)
    assert world.operations.job(job.id).count == 500
    world.prompt = True
    world.crash()
    assert world.numbers("other") + world.numbers() == list(range(1200))
    assert len(world.numbers("other")) == 500


def test_a_move_keeps_order_ids_bodies_and_delays(world):
    large = b"x" * 100_000
    world.fill(2)
    world.connect().send(QUEUE, large)
    world.fill(1, AMQ_SCHEDULED_DELAY=5000)
    ids = [message.id for message in world.messages()]
    assert world.run("move", to="/queue/a/b").to == "a/b"
    consumer = world.consumer("/queue/a/b")
    assert len(consumer.inbox) == 3
    world.wait(6)
    assert [got.body for got in consumer.inbox] == [b"0", b"1", large, b"0"]
    assert [got.headers["message-id"] for got in consumer.inbox] == ids
    assert {got.headers["destination"] for got in consumer.inbox} == {"/queue/a/b"}


@pytest.mark.parametrize("to", [None, "q", QUEUE, "/topic/t", "a.>", "a,b", "/temp-queue/x", " "])
def test_a_move_needs_another_plain_queue(world, to):
    world.fill(1)
    with pytest.raises(Invalid, match="to"):
        world.run("move", to=to)


def test_a_move_stops_at_a_full_queue(make_world):
    world = make_world("[queue:small]\nmax_length = 2")
    world.fill(5)
    job = world.run("move", to="small")
    assert (job.state, job.count) == ("failed", 2)
    assert "max_length is 2" in job.error
    assert (world.numbers("small"), world.numbers()) == ([0, 1], [2, 3, 4])


def test_a_job_ends_when_its_queue_is_deleted(world):
    world.fill(5)
    world.prompt = False
    job = world.operations.start("purge", "q", ALL, "alice")
    world.broker.directory.delete(world.queue(QUEUE))
    world.settle()
    assert world.operations.job(job.id).error == "the queue was deleted"


def test_dead_letters_go_back_to_their_own_queues_as_new(world):
    workers = {name: world.consumer(f"/queue/{name}") for name in ("a", "b")}
    for name, worker in workers.items():
        world.fill(2, f"/queue/{name}")
        originals = [got.headers for got in worker.inbox]
        dead_letter(worker)
    workers["a"].close()
    world.operations.delete_queue("a", "alice")
    world.fill(1, f"/queue/{DLQ}", {"original-destination": "/queue/a"})
    job = world.run("retry", queue=DLQ)
    assert (job.count, job.skipped) == (4, 1)
    assert world.numbers("a") == [0, 1]
    assert [got.headers for got in workers["b"].take()] == originals


@pytest.mark.parametrize(("ttl", "left"), [("", [0]), ("ttl = 8s", [0]), ("ttl = 2s", [])])
@pytest.mark.parametrize(("action", "to"), [("retry", {}), ("move", {"to": "q"})])
def test_a_dead_letter_leaves_the_ttl_of_its_queue_behind(make_world, action, to, ttl, left):
    world = make_world(f"[queue:{DLQ}]\nttl = 10s\n[queue:q]\n{ttl}")
    worker = world.consumer()
    world.fill(1)
    dead_letter(worker)
    worker.close()
    world.wait(9)
    assert world.run(action, queue=DLQ, **to).count == 1
    world.wait(5)
    assert world.numbers() == left


def test_a_dead_letter_goes_back_to_its_durable_subscription_alone(world):
    one, two, three = (
        world.consumer("/topic/t", {"activemq.subscriptionName": name}) for name in "123"
    )
    world.fill(1, "/topic/t")
    two.drain()
    dead_letter(one)
    dead_letter(three)
    three.unsubscribe(three.subscription, {"activemq.subscriptionName": "3"})
    job = world.run("retry", queue=DLQ)
    assert (job.count, job.skipped) == (1, 1)
    assert [got.headers["destination"] for got in one.take()] == ["/topic/t"]
    assert two.take() == []


def test_a_retried_copy_from_a_virtual_topic_names_its_topic_again(world):
    selector = "JMSDestination = 'topic://VirtualTopic.x'"
    worker = world.consumer("/queue/Consumer.A.VirtualTopic.x", selector=selector)
    world.fill(1, "/topic/VirtualTopic.x")
    (original,) = worker.inbox
    dead_letter(worker)
    world.run("retry", queue=DLQ)
    assert [got.headers for got in worker.take()] == [original.headers]


def test_actions_are_listed_and_logged_with_who_did_them(world, caplog):
    world.fill(3)
    world.run("count")
    world.run("purge", Selection(selector="n = 1"))
    world.run("move", to="other")
    assert [(job.action, job.actor) for job in world.operations.jobs().items] == [
        ("move", "alice"),
        ("purge", "alice"),
    ]
    done = "'alice' finished a purge of the messages with n = 1 in '/queue/q': 1 message"
    assert done in caplog.messages
    with pytest.raises(NotFound):
        world.operations.job("0")


@pytest.mark.parametrize("selection", [Selection(all=True), Selection(selector="n >= 0")])
def test_an_action_on_a_count_spares_what_was_in_flight_and_has_come_back(world, selection):
    world.fill(5)
    worker = world.consumer(prefetch=3)
    counted = world.run("count", selection)
    worker.close()
    purged = world.run("purge", replace(selection, as_of=counted.as_of))
    assert (counted.count, purged.count) == (2, 2)
    assert world.numbers() == [0, 1, 2]


def test_a_nearly_full_store_makes_a_move_go_in_smaller_slices(world):
    world.fill(400, padding="x" * 5000)
    world.store.room = world.store.headroom = 0
    job = world.run("move", to="other")
    assert (job.error, job.count, job.examined) == (None, 400, 400)
    assert (world.numbers(), world.numbers("other")) == ([], list(range(400)))
