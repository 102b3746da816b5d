"""A `reply-to` that cannot be sent to is the caller's mistake, and does not close the worker."""

import pytest

from stompbroker.core.connection import dead_ends
from stompbroker.core.errors import Refused
from tests.core.support import Q, consumer, contents, take_one

WILDCARD = "/queue/replies.*"


@pytest.mark.parametrize("reply_to", [WILDCARD, "/topic/>", "/queue/", "a,,b", "", "/pull"])
@pytest.mark.parametrize("ack", ["auto", "client-individual"])
@pytest.mark.parametrize("from_the_store", [False, True])
def test_the_reply_is_counted_and_makes_nothing(world, reply_to, ack, from_the_store):
    world.connect().send(Q, "request", {"reply-to": reply_to})
    if from_the_store:
        world.crash()
    worker = consumer(world, ack=ack)
    worker.send(take_one(worker, "request").headers["reply-to"], "reply")
    directory = world.broker.directory
    assert (worker.connection.forgiven, [*directory.queues, *directory.topics]) == (1, [Q])


@pytest.mark.parametrize("source", ["/topic/VirtualTopic.t", "/queue/Consumer.A.VirtualTopic.t"])
def test_a_subscriber_of_a_topic_or_of_its_queue_is_forgiven(world, source):
    worker = consumer(world, source)
    world.connect().send("/topic/VirtualTopic.t", "request", {"reply-to": WILDCARD})
    worker.send(WILDCARD, "reply")
    assert worker.connection.forgiven == 1


def test_the_rest_of_a_transaction_commits(world):
    world.connect().send(Q, "request", {"reply-to": WILDCARD})
    worker = consumer(world)
    worker.begin()
    worker.ack(take_one(worker, "request"), transaction="t")
    worker.send(WILDCARD, "reply", transaction="t")
    worker.send("/queue/audit", "done", transaction="t")
    worker.commit()
    world.crash()
    assert (contents(world, Q), contents(world, "/queue/audit")) == ([], ["done"])


def test_a_mistake_of_its_own_is_still_refused(world):
    caller, worker = world.connect(), consumer(world)
    caller.send(Q, "request", {"reply-to": WILDCARD})
    for client, destination in ((caller, WILDCARD), (worker, "/queue/other.*")):
        with pytest.raises(Refused, match="is a wildcard"):
            client.send(destination)


def test_a_sound_list_gets_the_reply(world):
    worker = consumer(world)
    world.connect().send(Q, "request", {"reply-to": "/queue/a,/queue/b"})
    worker.send("/queue/a,/queue/b", "reply")
    assert contents(world, "/queue/a") == contents(world, "/queue/b") == ["reply"]


def test_a_caller_cannot_stop_a_worker_from_pulling(world):
    worker, caller = consumer(world, prefetch=0), world.connect()
    for text in "ab":
        caller.send(Q, text, {"reply-to": "/pull"})
        worker.pull(worker.subscription)
        assert worker.texts() == [text]


def test_only_the_latest_are_remembered(world, monkeypatch):
    monkeypatch.setattr(dead_ends, "MOST_REMEMBERED", 2)
    worker, caller = consumer(world), world.connect()
    for name in "abac":
        caller.send(Q, "request", {"reply-to": f"{name}.*"})
    worker.send("a.*")
    worker.send("c.*")
    with pytest.raises(Refused, match="is a wildcard"):
        worker.send("b.*")
