import pytest

from stompbroker.config import loads
from stompbroker.core.errors import Refused
from tests.config.support import HASH
from tests.core.archive.support import RETAIN, archived, trim
from tests.core.support import consumer, fill, reconfigure

T = "/topic/prices.a"
ALL = {"replay-from": 0}


@pytest.fixture
def world(make_world):
    return make_world(RETAIN)


def numbers(start, stop):
    return [str(n) for n in range(start, stop)]


def after(got):
    return {"replay-after": got.headers["message-id"]}


def with_gaps(client):
    return [got.text + "!" * ("replay-gap" in got.headers) for got in client.take()]


def seen(world, texts, destination=T):
    """Publishes them, and gives what a subscriber got before it left."""
    client = consumer(world, destination)
    fill(world, destination, texts)
    client.close()
    return client.take()


@pytest.mark.parametrize("headers", [ALL, {"activemq.retroactive": "true"}])
def test_all_that_was_kept_comes_first_and_as_it_was(world, headers):
    live = seen(world, "ab")
    fill(world, T, "c", persistent="false")
    world.restart()
    client = consumer(world, T, headers)
    fill(world, T, "d")
    assert [got.headers for got in client.inbox[:2]] == [got.headers for got in live]
    assert with_gaps(client) == list("abcd")
    assert {row.state for row in archived(world)} == {"published"}
    assert consumer(world, T).texts() == []


def test_from_a_time(world):
    fill(world, T, "a")
    world.wait(5)
    fill(world, T, "b")
    now = int(world.clock.wall() * 1000)
    world.wait(1)
    clients = [consumer(world, T, {"replay-from": time}) for time in (now, now + 10**6)]
    assert consumer(world, T, {"replay-from": now + 1}).texts() == []
    fill(world, T, "c")
    assert [client.texts() for client in clients] == [["b", "c"], ["c"]]
    with pytest.raises(Refused, match="replay-from"):
        consumer(world, T, {"replay-from": "yesterday"})


def test_after_a_message_over_a_restart(world):
    got = seen(world, "abc")
    world.crash()
    fill(world, T, "d")
    assert with_gaps(consumer(world, T, after(got[1]))) == ["c", "d"]


def test_a_message_that_is_no_longer_kept_gives_all_and_says_so(make_world):
    world = make_world("[topic:>]\nretain = 10s")
    (got,) = seen(world, "a")
    trim(world, after=12)
    early = consumer(world, T, after(got))
    fill(world, T, "bc")
    assert with_gaps(early) == with_gaps(consumer(world, T, after(got))) == ["b!", "c"]


def test_a_time_without_retain_is_a_gap(world):
    got = seen(world, "ab")
    reconfigure(world, "")
    fill(world, T, "x")
    meanwhile = consumer(world, T, after(got[0]))
    reconfigure(world, RETAIN)
    world.restart()
    assert with_gaps(meanwhile) == ["b"]
    fill(world, T, "cd")
    assert with_gaps(consumer(world, T, after(got[0]))) == ["b", "c!", "d"]


def test_a_subscriber_that_trimming_overtakes_is_told(make_world):
    world = make_world("[topic:>]\nretain = 10s")
    fill(world, T, numbers(0, 100))
    client = consumer(world, T, ALL, prefetch=1)
    trim(world, after=12)
    fill(world, T, ["new"])
    got = []
    while taken := client.take():
        got += taken
        client.ack(taken[0])
    assert [each.text for each in got] == [*numbers(0, len(got) - 1), "new"]
    assert [each.text for each in got if "replay-gap" in each.headers] == ["new"]


def test_it_holds_little_while_the_topic_runs_ahead(make_world):
    world = make_world(RETAIN + "max_lag = 1KB")
    fill(world, T, numbers(0, 100))
    client = consumer(world, T, ALL, prefetch=3)
    held = world.broker.memory.used
    fill(world, T, numbers(100, 400))
    assert (len(client.inbox), world.broker.memory.used) == (3, held)
    assert client.drain() == numbers(0, 400)
    assert world.broker.memory.used == 0


def test_one_that_falls_behind_again_goes_back_to_the_archive(make_world):
    world = make_world(RETAIN + "max_lag = 1KB")
    client = consumer(world, T, ALL, prefetch=3)
    for start in (0, 100):
        fill(world, T, numbers(start, start + 100))
        assert client.subscription.lag < 1024
        assert client.drain() == numbers(start, start + 100)


def test_topics_go_out_in_the_order_of_the_archive(world):
    client, producer = consumer(world, "/topic/prices.*", ALL), world.connect()
    producer.begin()
    for number, name in enumerate("abab"):
        producer.send(f"/topic/prices.{name}", str(number), transaction="t")
    producer.commit()
    assert client.texts() == list("0123")


@pytest.mark.parametrize("first", ["read", "commit"])
def test_a_send_that_crosses_the_last_read_comes_once(world, first):
    fill(world, T, "a")
    producer, client = world.connect(), world.connect()
    world.prompt = False
    client.subscribe(T, ALL)
    producer.send(T, "b")
    world.store.work(0 if first == "read" else 1)
    world.settle()
    assert client.texts() == ["a", "b"]


def test_a_send_that_waits_out_failing_commits_is_not_missed(world):
    world.store.failure = "disk I/O error"
    world.connect().send(T, "refused")
    world.connect().send(T, "late")
    client = consumer(world, T, ALL)
    world.store.failure = None
    world.wait(2)
    assert client.texts() == ["late"]


def test_selector_expiry_and_large_bodies(world):
    large = "x" * 3_000_000
    fill(world, T, ["a", large], kind="wanted")
    fill(world, T, ["b"], kind="other")
    fill(world, T, ["c"], kind="wanted", expires=int(world.clock.wall() * 1000) + 10)
    world.wait(1)
    assert consumer(world, T, ALL, selector="kind = 'wanted'").texts() == ["a", large]


def test_a_wildcard_gives_the_topics_that_it_may_read_in_their_order(world, tmp_path):
    for number, name in enumerate(["prices.a", "prices.b", "prices.a.x", "other", "prices.a"]):
        fill(world, f"/topic/{name}", [str(number)])
    fill(world, "/queue/prices.a", "q")
    consumer(world, "/queue/prices.a").drain()
    world.restart()
    got = consumer(world, "/topic/prices.*", ALL).take()
    assert [each.text for each in got] == list("014")
    assert consumer(world, "/topic/prices.>,/topic/other", after(got[1])).texts() == list("234")
    assert T not in world.broker.directory.topics

    client = consumer(world, "/topic/prices.b", {"replay-after": got[0].headers["message-id"]})
    assert with_gaps(client) == ["1!"]
    user = loads(
        f"[user:u]\npassword_hash = {HASH}\nsubscribe = /topic/prices.*", folder=tmp_path
    ).users
    limited = world.connect(user=user["u"])
    limited.subscribe("/topic/prices.*", ALL)
    assert limited.texts() == list("014")
    with pytest.raises(Refused, match="may not"):
        limited.subscribe("/topic/>", ALL)


def test_a_pull_waits_for_the_archive(world):
    fill(world, T, "abc")
    client = consumer(world, T, ALL, prefetch=0)
    client.pull(client.subscription, count=2, timeout=0)
    assert client.texts() == ["a", "b"]
    client.pull(client.subscription, count=2, timeout=0)
    assert client.texts() == ["c"]
    assert [mark["pull-count"] for mark in client.marks] == ["2", "1"]
