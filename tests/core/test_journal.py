from itertools import count

import pytest

from stompbroker.core import keys
from stompbroker.core.errors import Refused

Q = "/queue/q"


def contents(world, destination=Q):
    reader = world.connect()
    reader.subscribe(destination, ack="auto")
    world.settle()
    return reader.texts()


def test_nothing_overtakes_an_uncommitted_message(world):
    client = world.connect()
    client.subscribe(Q)
    world.prompt = False
    client.send(Q, "stored")
    client.send(Q, "not stored", persistent="false")
    world.store.work()
    assert client.inbox == []
    world.store.reply()
    assert client.texts() == ["stored", "not stored"]


def test_sends_during_one_commit_share_the_next(world):
    client = world.connect()
    world.prompt = False
    for n in range(100):
        client.send(Q, str(n))
    world.settle()
    assert world.store.commits == 2


def test_an_ack_that_nobody_waits_for_is_committed_within_50_ms(world):
    client = world.connect()
    client.send(Q, "x")
    client.subscribe(Q)
    client.ack(*client.take())
    world.wait(0.05)
    world.crash()
    assert contents(world) == []


def test_a_transaction_shows_nothing_anywhere_before_its_commit(world):
    client = world.connect()
    client.subscribe("/topic/t")
    client.begin()
    client.send("/topic/t", "news", transaction="t")
    client.send(Q, "job", transaction="t")
    world.prompt = False
    client.commit()
    assert client.inbox == []
    world.settle()
    assert client.texts() == ["news"]


def test_a_failed_commit_refuses_its_senders_and_keeps_everyone_elses_acks(world):
    consumer, producer = world.connect(), world.connect()
    producer.send(Q, "old")
    consumer.subscribe(Q)
    world.store.failure = "the disk is full"
    consumer.ack(*consumer.take())
    producer.send(Q, "new")
    assert "the disk is full" in producer.error
    assert (consumer.error, consumer.inbox) == (None, [])
    with pytest.raises(Refused, match="the disk is full"):
        world.connect().send(Q, "later")
    world.store.failure = None
    world.wait(1.1)
    world.connect().send(Q, "recovered")
    world.crash()
    assert contents(world) == ["recovered"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_failed_commit_undoes_a_whole_transaction(world, restart):
    worker = world.connect()
    for body in ("acked", "nacked"):
        worker.send(Q, body)
    worker.subscribe(Q)
    acked, nacked = worker.take()
    worker.begin()
    worker.ack(acked, transaction="t")
    worker.nack(nacked, transaction="t")
    worker.send("/queue/results", "result", transaction="t")
    world.store.failure = "the disk is full"
    worker.commit()
    world.store.failure = None
    world.wait(10)
    if restart:
        world.crash()
    assert (contents(world), contents(world, "/queue/results")) == (["acked", "nacked"], [])


def test_a_transaction_past_max_length_is_refused_whole(make_world):
    world = make_world("[queue:q]\nmax_length = 2")
    client = world.connect()
    client.begin()
    for destination in ("/queue/other", Q, Q, Q):
        client.send(destination, "x", transaction="t")
    with pytest.raises(Refused, match="max_length"):
        client.commit()
    assert contents(world) == contents(world, "/queue/other") == []


def test_a_run_that_outlasts_its_epoch_reuses_no_number_after_a_restart(world):
    world.broker.sequence = count(keys.first_sequence(2) - 5)
    world.wait(2)
    client = world.connect()
    for n in range(10):
        client.send(Q, str(n))
    world.crash()
    world.connect().send(Q, "last")
    assert contents(world) == [*map(str, range(10)), "last"]
