"""An action changes what its count found, whatever happens between the two."""

import random
from dataclasses import replace

import pytest

from stompbroker.operations import NotFound, Selection
from stompbroker.operations.actions import jobs
from stompbroker.operations.inspect.messages import identity
from tests.operations.support import ALL, QUEUE

RETRIES = "[queue:q]\nretry_delays = 5s, 5s, 5s, 5s"
EVERY_SECOND = {"AMQ_SCHEDULED_PERIOD": 1000, "AMQ_SCHEDULED_REPEAT": -1, "AMQ_SCHEDULED_DELAY": 1}


def count(world, selection=ALL, queue="q"):
    job = world.operations.prepare(queue, selection, "alice", 5)
    return world.operations.job(job.id, wait=None)


def confirm(world, counted, action="purge", to=None):
    job = world.operations.confirm(counted.id, action, "alice", to)
    return world.operations.job(job.id, wait=None)


def ticks(*messages):
    return Selection(ticks=tuple((identity(each.headers), each.key) for each in messages))


def reject(world, amount):
    worker = world.consumer(prefetch=0)
    for _ in range(amount):
        worker.pull(worker.subscription)
    for got in worker.take():
        worker.nack(got)
    worker.close()


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("way", ["all", "selector", "ticks", "delayed"])
def test_messages_stay_counted_when_their_retry_delay_ends(make_world, way, grouped):
    world = make_world(RETRIES)
    for n in range(30):
        world.fill(1, n=n, **({"JMSXGroupID": n} if grouped else {}))
    reject(world, 30)
    delayed = world.messages(state="delayed")
    selection = {
        "all": ALL,
        "selector": Selection(selector="n >= 0"),
        "ticks": ticks(*delayed),
        "delayed": Selection(all=True, state="delayed"),
    }[way]
    counted = count(world, selection)
    world.wait(6)
    reject(world, 10)
    world.fill(1, n=99)
    job = confirm(world, counted)
    assert (counted.count, job.expected, job.count) == (30, 30, 30)
    assert world.numbers() == [99]
    assert world.queue(QUEUE).key_watchers == ()


def test_the_api_follows_them_too(make_world):
    world = make_world(RETRIES)
    world.fill(3)
    reject(world, 3)
    counted = world.run("count")
    world.wait(6)
    assert world.run("purge", replace(ALL, as_of=counted.as_of)).count == 3


def test_a_tick_finds_its_message_under_a_new_key(world):
    world.fill(3, AMQ_SCHEDULED_DELAY=1000)
    listed = world.messages()
    world.wait(2)
    counted = count(world, ticks(listed[1]))
    assert [each.id for each in world.operations.confirmation(counted.id).sample] == [listed[1].id]
    assert confirm(world, counted).count == 1
    assert world.numbers() == [0, 2]


def test_a_tick_never_passes_to_a_twin_with_the_same_id(world):
    workers = [world.consumer("/topic/t", {"activemq.subscriptionName": name}) for name in "12"]
    world.fill(1, "/topic/t")
    for worker in workers:
        worker.nack(*worker.take(), requeue="false")
    first, second = world.messages("ActiveMQ.DLQ")
    assert first.id == second.id
    world.run("purge", Selection(keys=(first.key,)), "ActiveMQ.DLQ")
    assert count(world, ticks(first), "ActiveMQ.DLQ").count == 0


@pytest.mark.parametrize("rule", [EVERY_SECOND, {"AMQ_SCHEDULED_CRON": "* * * * *"}])
@pytest.mark.parametrize("address", [QUEUE, "/topic/t"])
def test_deleting_a_schedule_ends_it_though_it_fires_before_the_confirmation(world, rule, address):
    name = "q" if address == QUEUE else "scheduled,topic/t"
    world.fill(1, address, rule)
    (listed,) = world.messages(name)
    world.wait(61)
    counted = count(world, ticks(listed), name)
    world.wait(61)
    fired = len(world.messages(name, state="ready"))
    assert confirm(world, counted).count == 1
    world.wait(61)
    assert [each.state for each in world.messages(name)] == ["ready"] * fired


def test_what_comes_to_match_after_the_count_is_left(world):
    world.fill(2)
    world.consumer(prefetch=1).close()
    counted = count(world, Selection(selector="redelivered = 'true'"))
    world.consumer(prefetch=2).close()
    assert confirm(world, counted).count == 1
    assert world.numbers() == [1]


def test_what_was_in_flight_is_left_also_after_its_retry(make_world):
    world = make_world(RETRIES)
    for n in range(2):
        world.fill(1, n=n, JMSXGroupID=n)
    worker = world.consumer(selector="n = 0")
    counted = count(world)
    worker.nack(*worker.take())
    assert confirm(world, counted).count == 1
    assert world.numbers() == [0]


def test_a_send_that_is_still_being_committed_is_counted_if_it_is_covered(world):
    world.fill(1)
    world.prompt = False
    world.fill(1, persistent="true")
    counted = world.operations.start("count", "q", ALL, "alice")
    world.prompt = True
    world.settle()
    assert confirm(world, counted).count == world.operations.job(counted.id).count == 2


def test_a_count_is_confirmed_once(world):
    world.fill(2)
    counted = count(world)
    first = confirm(world, counted, "move", "other")
    assert confirm(world, counted, "purge") == first == world.operations.confirmation(counted.id)
    assert len(world.operations.jobs().items) == 1


def test_a_job_tells_how_many_of_the_counted_it_found(world):
    world.fill(5)
    counted = count(world)
    world.consumer(prefetch=2)
    job = confirm(world, counted)
    assert (job.expected, job.count) == (5, 3)


def test_counts_lapse_and_then_cost_the_queue_nothing(world, monkeypatch):
    monkeypatch.setattr(jobs, "CONFIRMABLE_FOR", 10)
    monkeypatch.setattr(jobs, "MOST_KEYS", 5)
    world.fill(3)
    first, second = (count(world, Selection(selector="n >= 0")) for _ in range(2))
    with pytest.raises(NotFound):
        confirm(world, first)
    world.wait(11)
    with pytest.raises(NotFound):
        confirm(world, second)
    assert (world.numbers(), world.queue(QUEUE).key_watchers) == ([0, 1, 2], ())


def test_a_programs_counts_do_not_push_out_a_persons(world):
    world.fill(1)
    counted = count(world)
    for _ in range(jobs.REMEMBERED + 1):
        world.run("count")
    assert confirm(world, counted).count == 1


def test_a_job_from_before_a_restart_is_said_to_have_ended_with_it(world):
    world.fill(1)
    job = world.run("purge")
    world.crash()
    with pytest.raises(NotFound, match="has restarted"):
        world.operations.job(job.id)


@pytest.mark.parametrize("seed", range(4))
def test_each_message_is_met_once_while_keys_change_during_the_job(make_world, monkeypatch, seed):
    """The store is slow, and all the while some delays end and other messages are rejected."""
    chance = random.Random(seed)
    world = make_world("[queue:q]\nretry_delays = " + ", ".join(["10ms"] * 1000))
    monkeypatch.setattr("stompbroker.operations.inspect.reading.SLICE", 10)
    for n in range(100):
        group = {"JMSXGroupID": n} if n % 3 == 0 else {}
        world.fill(1, n=n, AMQ_SCHEDULED_DELAY=chance.randrange(1, 600), persistent="true", **group)
    worker = world.consumer(prefetch=0)

    def finish(job):
        while world.operations.job(job.id).state == "running":
            world.clock.advance(0.01)
            if world.store.jobs:
                world.store.work()
                world.store.reply()
            worker.pull(worker.subscription)
            for got in worker.take():
                worker.nack(got)
        return world.operations.job(job.id)

    rejected = []
    worker.on_delivery = rejected.append
    world.prompt = False
    counted = finish(world.operations.start("count", "q", Selection(selector="n >= 10"), "alice"))
    moved = finish(world.operations.confirm(counted.id, "move", "alice", "other"))
    world.prompt = True
    assert rejected and counted.count == moved.count == 90
    assert sorted(world.numbers("other")) == list(range(10, 100))
