"""A reply to a caller who has gone is dropped, and costs whoever sends it nothing."""

import pytest

from tests.core.support import Q, consumer, contents, take_one


@pytest.fixture(params=["/temp-queue/r", "/temp-topic/r"])
def caller(request, world):
    client = consumer(world, request.param)
    client.send(Q, "request", {"reply-to": request.param})
    return client


def take_request(world):
    worker = consumer(world)
    request = take_one(worker, "request")
    return worker, request, request.headers["reply-to"]


@pytest.mark.parametrize("more", [{}, {"persistent": "true"}, {"AMQ_SCHEDULED_DELAY": 1000}])
def test_each_late_reply_is_counted_and_makes_nothing(world, caller, more):
    worker, _, reply_to = take_request(world)
    worker.send(reply_to, "in time")
    caller.close()
    for _ in range(2):
        worker.send(reply_to, "late", more)
    world.wait(2)
    directory = world.broker.directory
    assert (caller.texts(), worker.connection.forgiven) == (["in time"], 2)
    assert [*directory.queues, *directory.topics] == [Q]


def test_a_restart_does_not_give_the_address_to_a_new_caller(world, caller):
    world.crash()
    callers = [consumer(world, caller.subscription.options.destination) for _ in range(5)]
    worker, _, reply_to = take_request(world)
    worker.send(reply_to, "late")
    assert worker.connection.forgiven == 1
    assert not any(each.inbox for each in callers)


@pytest.mark.parametrize("leaves_before_the_send", [True, False])
def test_the_rest_of_a_transaction_commits(world, caller, leaves_before_the_send):
    worker, request, reply_to = take_request(world)
    worker.begin()
    if leaves_before_the_send:
        caller.close()
    worker.send(reply_to, "late", transaction="t")
    worker.send("/queue/audit", "done", transaction="t")
    worker.ack(request, transaction="t")
    caller.close()
    worker.commit()
    assert worker.connection.forgiven == 1
    world.crash()
    assert (contents(world, Q), contents(world, "/queue/audit")) == ([], ["done"])


def test_the_other_parts_of_a_composite_get_their_copies(world, caller):
    worker, _, reply_to = take_request(world)
    worker.send(f"{reply_to},/queue/audit", "in time")
    caller.close()
    worker.send(f"{reply_to},/queue/audit", "late")
    assert (contents(world, "/queue/audit"), worker.connection.forgiven) == (["in time", "late"], 1)


def test_a_request_can_be_passed_on_with_its_reply_to(world, caller):
    worker, _, reply_to = take_request(world)
    caller.close()
    worker.send("/queue/next", "request", {"reply-to": reply_to})
    assert take_one(consumer(world, "/queue/next"), "request").headers["reply-to"] == reply_to


def test_a_scheduled_reply_goes_with_its_caller(world, caller):
    worker, request, reply_to = take_request(world)
    worker.send(reply_to, "later", AMQ_SCHEDULED_DELAY=1000)
    worker.ack(request)
    caller.close()
    world.wait(2)
    assert not any(queue.length for queue in world.broker.directory.queues.values())
    assert (world.broker.directory.topics, world.broker.memory.used) == ({}, 0)
