"""Replay and erasing."""

import pytest

from stompbroker.operations import Conflict, Invalid, NotFound
from stompbroker.operations.archive.snapshots import ArchiveSelection, Filter
from tests.operations.archive.support import change, chosen, numbers, search, settle
from tests.postgres import postgres_server, postgres_url  # noqa: F401


@pytest.fixture
def settled(world):
    """Ten messages, which were acknowledged a second apart, the last one first."""
    world.fill(10)
    consumer = world.consumer(prefetch=10)
    world.sent = consumer.take()
    world.start = world.clock.wall()
    for got in reversed(world.sent):
        consumer.ack(got)
        world.wait(1)
    consumer.close()
    return world


class PowerCut(Exception):
    pass


def count(world, selection):
    job = world.operations.count_archived(selection, "alice", 3)
    return world.operations.job(job.id, wait=None)


def test_a_replay_makes_new_messages_in_the_first_order(settled):
    job = change(settled, "replay")
    assert (job.state, job.count, job.total, job.progress) == ("done", 10, 10, 1)
    settled.crash()
    again = settle(settled)
    assert [got.body for got in again] == [got.body for got in settled.sent]
    old_ids = [got.headers["message-id"] for got in settled.sent]
    assert [got.headers["original-message-id"] for got in again] == old_ids
    assert len({*old_ids, *(got.headers["message-id"] for got in again)}) == 20


def test_each_way_to_choose(settled):
    ids = tuple(settled.sent[n].headers["message-id"] for n in (7, 2, 7))
    keys = tuple(copy.key for copy in search(settled, selector="n IN (1, 5)").items)
    for to, selection, expected in [
        ("a", chosen(selector="n > 7"), [8, 9]),
        ("b", chosen(ids=(*ids, "unknown")), [2, 7]),
        ("c", chosen("", keys=keys), [1, 5]),
        ("d", chosen(since=settled.start + 1, until=settled.start + 3), [6, 7, 8]),
        ("e", chosen(ids=ids, since=settled.start + 5), [2]),
    ]:
        assert change(settled, "replay", selection, to).count == len(expected)
        assert settled.numbers(to) == expected
        assert settled.messages(to)[0].headers["destination"] == f"/queue/{to}"
    assert settled.numbers() == []


def test_a_replay_does_not_meet_its_own_messages(world):
    world.fill(1200)
    consumer = world.consumer(ack="auto")
    assert len(consumer.take()) == 1200
    assert change(world, "replay").count == 1200
    assert [int(got.body) for got in consumer.take()] == list(range(1200))


def test_it_stops_at_the_limit_of_its_target(make_world):
    world = make_world("[queue:q]\nretain = 1h\n[queue:small]\nmax_length = 3")
    world.fill(5)
    settle(world)
    job = change(world, "replay", to="small")
    assert (job.state, job.count) == ("failed", 3) and "max_length is 3" in job.error
    assert world.numbers("small") == [0, 1, 2]


def test_it_stops_at_a_full_store(settled):
    settled.store.room = 0
    job = change(settled, "replay")
    assert (job.state, job.count) == ("failed", 0) and "store is full" in job.error


def test_dedup_ids_and_unique_keys_do_not_hold_it_back(world):
    client = world.connect()
    for n in range(2):
        client.send("/queue/q", "", {"stompbroker.dedup-id": n, "stompbroker.unique-key": "k"}, n=n)
    settle(world)
    client.send("/queue/q", "", {"stompbroker.unique-key": "k"}, n=2)
    change(world, "replay")
    assert world.numbers() == [2, 0, 1]


def test_a_purge_is_undone_with_its_delays(world):
    world.fill(1)
    settle(world)
    client = world.connect()
    client.send("/queue/q", "later", n=1, AMQ_SCHEDULED_DELAY=60_000)
    client.send("/queue/q", "now", n=2, JMSXGroupID="g")
    world.wait(20)
    world.run("purge")
    assert change(world, "replay", chosen(state="purged")).count == 2
    consumer = world.consumer()
    world.wait(39)
    assert consumer.texts() == ["now"]
    world.wait(2)
    assert consumer.texts() == ["later"]


def test_it_starts_afresh_without_an_expiry_that_has_passed(world):
    world.fill(1, expires=int(world.clock.wall() * 1000) + 5000)
    consumer = world.consumer()
    consumer.close()
    world.wait(10)
    assert numbers(world, state="expired") == [0]
    change(world, "replay")
    (got,) = settle(world)
    assert got.headers["expires"] == "0" and "redelivered" not in got.headers


def test_only_a_dead_letter_keeps_its_reason_and_a_second_replay_names_the_first(world):
    world.fill(2)
    consumer = world.consumer()
    for got, requeue in zip(consumer.take(), ["true", "false"], strict=True):
        consumer.nack(got, **{"stompbroker.reason": "no stock", "requeue": requeue})
    world.wait(10)
    consumer.drain()
    consumer.close()
    world.run("purge", queue="ActiveMQ.DLQ")
    change(world, "replay", chosen("ActiveMQ.DLQ"))
    (letter,) = world.messages("ActiveMQ.DLQ")
    assert letter.headers["stompbroker.failure-reason"] == "no stock"
    assert world.run("retry", queue="ActiveMQ.DLQ").count == 1

    change(world, "replay", to="again")
    (first,) = settle(world, "/queue/again")
    assert not {"stompbroker.failure-reason", "JMSXDeliveryCount"} & set(first.headers)
    change(world, "replay", chosen("again"))
    (second,) = settle(world, "/queue/again")
    assert second.headers["original-message-id"] == first.headers["message-id"]


@pytest.mark.parametrize("commits", [1, 2])
def test_progress_shows_and_a_crash_leaves_each_replayed_message_noted(world, commits):
    world.fill(1600)
    world.run("purge")
    commit, seen = world.store.database.commit, []

    def watch(batch):
        seen.extend(world.operations._caller.target.jobs.recent(None, 1).items)
        if len(seen) > commits:
            raise PowerCut
        return commit(batch)

    world.store.database.commit = watch
    with pytest.raises(PowerCut):
        change(world, "replay")
    assert seen[-1].state == "running" and 0 < seen[-1].progress < 1
    world.crash()
    replayed = world.queue("/queue/q").ready
    noted = world.operations.archived_confirmation(count(world, chosen()).id, "replay").replayed
    assert 0 < seen[-1].count <= replayed == noted < 1600


def test_a_deleted_queue_is_made_again_and_a_topic_needs_a_target(settled):
    settled.operations.delete_queue("q", "alice")
    assert change(settled, "replay").count == len(settled.numbers()) == 10
    settled.fill(2, "/topic/news")
    with pytest.raises(Invalid, match="needs to"):
        change(settled, "replay", chosen("topic,news"))
    change(settled, "replay", chosen("topic,news"), "r")
    assert settled.numbers("r") == [0, 1]


def test_a_confirmed_count_acts_once_on_what_it_counted(settled):
    operations, counting = settled.operations, count(settled, chosen())
    found = operations.archived_confirmation(counting.id, "replay")
    assert (found.count.count, len(found.sample), found.replayed) == (10, 3, 0)
    settled.fill(1)
    settle(settled)
    first = operations.confirm_archived(counting.id, "replay", "alice")
    second = operations.confirm_archived(counting.id, "replay", "alice")
    assert (second.id, second.expected, second.count) == (first.id, 10, 10)
    assert settled.numbers() == list(range(10))
    assert [job.id for job in operations.jobs().items] == [first.id]
    assert operations.archived_confirmation(count(settled, chosen()).id, "replay").replayed == 10

    with pytest.raises(Invalid, match="other messages"):
        operations.confirm_archived(counting.id, "erase", "alice", None, chosen(text="1"))
    with pytest.raises(Conflict, match="has already been replayed"):
        operations.confirm_archived(counting.id, "replay", "alice", "other")
    settled.wait(3600)
    with pytest.raises(NotFound, match="count again"):
        operations.confirm_archived(counting.id, "erase", "alice")


def test_erasing_takes_the_chosen_from_every_queue_and_spares_live_ones(world, caplog):
    client = world.connect()
    for n, queue in enumerate("aabbc"):
        client.send(f"/queue/{queue}", "bob" if n % 2 else "ada@example.com", n=n)
    erased = settle(world, "/queue/a")[0].headers["message-id"]
    settle(world, "/queue/b")
    job = change(world, "erase", chosen("", text="ADA@example"))
    assert (job.count, job.queue) == (2, None)
    world.crash()
    assert numbers(world) == [4, 3, 1]
    with pytest.raises(NotFound):
        world.operations.timeline(erased)
    assert "'alice' finished an erasure" in caplog.text
    assert "example" not in caplog.text


@pytest.mark.parametrize(
    ("selection", "error", "cause"),
    [
        (ArchiveSelection(Filter(queue="q")), Invalid, "or else all: true"),
        (ArchiveSelection(Filter(selector="a = 1"), all=True), Invalid, "only one of"),
        (chosen(state="ready"), Invalid, "no archived message has the state"),
        (chosen(keys=("zz",)), Invalid, "a key is not one"),
        (chosen("typo"), NotFound, "there is no queue 'typo'"),
    ],
)
@pytest.mark.parametrize("action", ["replay", "erase"])
def test_a_bad_choice_changes_nothing(settled, action, selection, error, cause):
    with pytest.raises(error, match=cause):
        change(settled, action, selection)
    assert len(numbers(settled)) == 10


def test_all_of_it_on_postgresql(make_world, postgres_url):  # noqa: F811
    world = make_world(f"[store]\nurl = {postgres_url}\n[queue:>]\nretain = 1h")
    world.fill(3, "/queue/q", {"correlation-id": "order:4711"})
    first = settle(world)[0].headers["message-id"]
    assert change(world, "replay", chosen(selector="n < 2")).count == 2
    assert numbers(world, text="order:4711") == numbers(world, text="ER:47") == [1, 0, 2, 1, 0]
    assert world.operations.timeline(first).items[-1].event == "replayed"
    assert change(world, "erase", chosen("", ids=(first,))).count == 1
    assert numbers(world, queue="q") == [1, 0, 2, 1]


def test_empty_lists_choose_nothing(settled):
    assert change(settled, "erase", chosen(ids=())).count == 0
    assert change(settled, "erase", chosen(keys=())).count == 0


def test_the_archives_size_and_reach(settled):
    settled.wait(2)
    info = settled.operations.archive()
    assert info.oldest_at == settled.start and 0 < info.size < info.capacity
    change(settled, "erase")
    settled.wait(2)
    assert settled.operations.archive().oldest_at is None
