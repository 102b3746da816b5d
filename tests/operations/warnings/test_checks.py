"""Each kind is raised after warn_after (10 s), is logged once, and ends with its cause."""

import pytest

from stompbroker.operations import Selection
from tests.operations.support import QUEUE, ack_some, assert_cleared


def test_unmatched_messages_give_count_age_and_commonest_values(world, raised):
    world.fill(700, color="red")
    world.fill(30, color="green")
    world.fill(2)
    world.fill(1, color="blue")
    world.consumer(selector="color = 'blue'")
    warning = raised(world, "unmatched-messages")
    assert (warning.destination, warning.queue) == (QUEUE, "q")
    assert warning.summary == (
        "732 waiting messages match no consumer's selector. The oldest has waited 17 s. "
        "Commonest: color = 'red' (700), color = 'green' (30), color missing (2)."
    )
    why = world.operations.why("q", warning.message_id, warning.message_key)
    assert why.summary == "No consumer's selector matches it."
    world.consumer(prefetch=1, selector="color IS NULL OR color <> 'blue'")
    assert_cleared(world, "unmatched-messages")


def test_unmatched_messages_are_found_behind_a_slow_consumers_backlog(world, raised):
    world.fill(1500, color="blue")
    world.fill(40, color="red")
    blue = world.consumer(prefetch=1, selector="color = 'blue'")
    warning = raised(world, "unmatched-messages", lambda: ack_some(blue))
    assert warning.summary.startswith("40 waiting messages")
    world.run("purge", Selection(selector="color = 'red'"))
    assert_cleared(world, "unmatched-messages", within=1)


def test_unmatched_messages_end_when_they_expire_behind_a_backlog(world, raised):
    world.fill(600, color="blue")
    world.fill(5, color="red", expires=int(world.clock.wall() + 25) * 1000)
    world.consumer(prefetch=1, selector="color = 'blue'")
    raised(world, "unmatched-messages")
    assert_cleared(world, "unmatched-messages", within=7)


def test_unmatched_messages_stand_while_some_are_left(world, raised):
    world.fill(10, color="red")
    world.consumer(selector="color = 'blue'")
    since = raised(world, "unmatched-messages").since
    world.run("purge", Selection(selector="n < 3"))
    world.consumer(selector="n = 3")
    world.wait(3)
    (warning,) = world.warnings("unmatched-messages")
    assert (warning.since, warning.summary[:9]) == (since, "6 waiting")


def test_stale_replies_are_found_among_replies_that_come_and_go(world, raised):
    world.fill(3, reply="stale")
    client, requests = world.consumer(selector="reply = 'never'"), iter(range(1000))

    def step():
        number = next(requests)
        world.fill(1, reply=number + 6)
        client.subscribe(QUEUE, selector=f"reply = '{number}'", ack="auto")

    assert "reply = 'stale' (3)" in raised(world, "unmatched-messages", step).summary


def test_a_queue_without_consumers_has_no_unmatched_messages(world):
    world.fill(5, color="red")
    assert world.repeat(lambda: None, 20) == {"no-consumer"}


def test_replies_that_each_wait_a_moment_are_not_unmatched(world):
    client, requests = world.consumer(selector="turn = 'none'", prefetch=5), iter(range(1000))
    world.fill(1, turn="none")
    client.drain()

    def step():
        turn = next(requests)
        world.fill(1, turn=turn + 2)
        client.subscribe(QUEUE, selector=f"turn = '{turn}'", ack="auto")

    assert "unmatched-messages" not in world.repeat(step, 40, every=1)


@pytest.mark.parametrize(
    ("selector", "hint"),
    [
        ("tier = 'gold'", "the letter case differs"),
        ("tier = 'Glod'", "misspelling"),
        ("teir = 'Gold'", "misspelling of 'tier'"),
        ("plan = 'Gold'", "No waiting message has a 'plan' header"),
        ("tier = Gold", "Without quotes"),
    ],
)
def test_a_starved_selector_names_its_near_miss(world, raised, selector, hint):
    world.fill(20, tier="Gold")
    starved = world.consumer(selector=selector)
    warning = raised(world, "starved-selector")
    assert selector in warning.summary
    assert hint in warning.summary
    assert warning.consumer == starved.id
    starved.close()
    world.consumer(selector="tier = 'Gold'").drain()
    assert_cleared(world, "starved-selector")


def test_a_near_miss_is_found_behind_many_other_messages(world, raised):
    world.fill(900, tier="tin")
    world.fill(1, tier="Gold")
    world.consumer(selector="tier = 'gold'")
    assert "letter case" in raised(world, "starved-selector").summary


def test_a_selector_that_has_matched_is_not_starved(world):
    world.fill(5, tier="Gold")
    world.fill(1, tier="gold")
    world.consumer(selector="tier = 'gold'").drain()
    assert world.repeat(lambda: None, 20) == {"unmatched-messages"}


def test_a_match_beyond_the_page_is_blocked(make_world, raised):
    world = make_world("[queue:q]\nselector_scan = page\npage_size = 10")
    world.fill(25, color="red")
    world.fill(3, color="blue")
    blue = world.consumer(selector="color = 'blue'")
    warning = raised(world, "blocked-behind-page")
    assert "matches 3 messages beyond the first page of 10" in warning.summary
    assert "selector_scan = all" in warning.advice
    assert world.warnings("starved-selector") == []
    world.run("purge", Selection(selector="color = 'red'"))
    assert len(blue.drain()) == 3
    assert_cleared(world, "blocked-behind-page")


def test_a_consumer_that_hoards_beside_an_idle_one(world, raised):
    hoarder = world.consumer()
    world.fill(100)
    idle = world.consumer()
    warning = raised(world, "hoarding-consumer", lambda: ack_some(hoarder))
    assert warning.consumer == hoarder.id
    assert idle.id in warning.summary
    assert "from 1000" in warning.advice
    assert "activemq.prefetchSize:1" in warning.advice
    hoarder.close()
    assert_cleared(world, "hoarding-consumer")


@pytest.mark.parametrize(
    ("sent", "subscribed"), [({"JMSXGroupID": "a"}, {}), ({}, {"selector": "n < 0"})]
)
def test_what_the_idle_consumer_could_not_take_is_not_hoarded(world, sent, subscribed):
    world.consumer()
    world.fill(50, QUEUE, sent)
    world.consumer(QUEUE, subscribed)
    assert world.repeat(lambda: None, 25) == {"stalled-consumer"}


@pytest.mark.parametrize("window", [{"activemq.prefetchSize": 2}, {"consumer-window-size": 2}])
def test_a_consumer_with_a_full_window_that_stops_acknowledging(world, raised, window):
    world.fill(9)
    worker = world.consumer(QUEUE, window)
    world.repeat(lambda: ack_some(worker), 1)
    warning = raised(world, "stalled-consumer")
    assert "full window of 2 messages" in warning.summary
    assert "it usually takes" in warning.summary
    worker.drain()
    assert_cleared(world, "stalled-consumer")


def test_a_consumer_that_never_acknowledges_is_stalled(world, raised):
    world.fill(2)
    world.consumer(prefetch=1)
    assert "never sent one" in raised(world, "stalled-consumer", not_for=18).summary


def test_a_consumer_that_always_takes_long_is_not_stalled(world):
    world.fill(10)
    worker = world.consumer(prefetch=1)
    world.wait(40)
    for _ in range(4):
        ack_some(worker)
        assert world.repeat(lambda: None, 60, every=2) == set()


def test_prefetch_zero_without_a_pull(world, raised):
    puller = world.consumer(prefetch=0)
    assert world.repeat(lambda: None, 15) == set()
    world.fill(3)
    assert "/pull" in raised(world, "idle-puller").advice
    puller.pull(puller.subscription, timeout=0)
    assert_cleared(world, "idle-puller")


def test_many_empty_pulls(world, raised):
    puller = world.consumer(prefetch=0)
    warning = raised(world, "empty-polling", lambda: puller.pull(puller.subscription, timeout=0))
    assert "4 pulls a second" in warning.summary
    assert "timeout" in warning.advice
    assert_cleared(world, "empty-polling", within=10)


def test_long_polls_that_come_back_empty_are_fine(world):
    puller = world.consumer(prefetch=0)
    assert world.repeat(lambda: puller.pull(puller.subscription), 90, every=15) == set()


def test_a_subscription_per_message(world, raised):
    client, requests = world.connect(), iter(range(1000))

    def ask():
        number = next(requests)
        subscription = client.subscribe(QUEUE, selector=f"reply = '{number}'", ack="auto")
        world.fill(1, reply=number)
        client.unsubscribe(subscription)

    assert "temporary reply queue" in raised(world, "selector-churn", ask).advice
    assert_cleared(world, "selector-churn", within=10)


def test_many_consumers_that_come_and_go_once_are_no_churn(world):
    client = world.connect()
    for _ in range(100):
        client.subscribe(QUEUE)
    client.close()
    assert world.repeat(lambda: None, 25) == set()


def test_a_topic_subscriber_that_loses_messages(make_world, raised):
    world = make_world("[topic:t]\nmax_lag = 2KB")
    slow = world.consumer("/topic/t", prefetch=1)
    world.fill(100, "/topic/t")
    warning = raised(world, "slow-subscriber")
    assert (warning.destination, warning.queue) == ("/topic/t", None)
    assert f"lost {slow.subscription.dropped} messages" in warning.summary
    slow.drain()
    assert_cleared(world, "slow-subscriber")


def test_dead_letters(world, raised):
    world.fill(2)
    worker = world.consumer()
    for got in worker.take():
        worker.nack(got, requeue="false")
    warning = raised(world, "dead-letters")
    assert warning.destination == "/queue/ActiveMQ.DLQ"
    assert warning.summary == "2 dead letters wait here. The oldest came 17 s ago."
    world.run("retry", queue="ActiveMQ.DLQ")
    assert_cleared(world, "dead-letters")


def test_a_store_near_its_limit(world, raised):
    world.store.capacity, world.store.size = 100 << 20, 70 << 20
    assert world.repeat(lambda: None, 15) == set()
    world.store.size = 90 << 20
    warning = raised(world, "store-pressure")
    assert warning.destination is None
    assert "90% full: 90 MB of 100 MB" in warning.summary
    world.store.size = 10 << 20
    assert_cleared(world, "store-pressure")


def test_a_store_that_refuses_messages(world, raised):
    world.store.room = 0
    assert "max_size is reached" in raised(world, "store-pressure").summary


def test_a_condition_that_breaks_off_starts_its_wait_again(world):
    world.store.capacity = 100
    for size in (90, 10, 90, 10):
        world.store.size = size
        assert world.repeat(lambda: None, 8) == set()


def test_many_alike_are_cut_short(world):
    world.fill(30)
    for _ in range(20):
        world.consumer(prefetch=1)
    world.wait(25)
    assert [warning.kind for warning in world.warnings()] == ["stalled-consumer"] * 5
    assert world.operations.queue("q").queue.warnings == 5


@pytest.mark.parametrize("scan", ["all", "page"])
@pytest.mark.parametrize("backlog", [0, 400])
def test_a_healthy_busy_broker_raises_nothing(make_world, scan, backlog):
    world = make_world(
        f"[admin]\nwarn_after = 2s\n[queue:>]\nselector_scan = {scan}\npage_size = 50"
    )
    world.store.capacity, world.store.size = 1000, 100

    def produce():
        for destination in (QUEUE, "/queue/plain", "/queue/pulled", "/topic/t"):
            for color in ("red", "blue"):
                world.fill(2, destination, color=color)

    for _ in range(backlog // 4):
        world.fill(2, color="red")
        world.fill(2, color="blue")
    world.fill(backlog, "/queue/plain")
    puller = world.consumer("/queue/pulled", prefetch=0)
    workers = [
        world.consumer(selector="color = 'red'", prefetch=5),
        world.consumer(selector="color = 'blue'", prefetch=5),
        world.consumer("/queue/plain", prefetch=10),
        world.consumer("/queue/plain", prefetch=10),
        world.consumer("/topic/t", selector="color = 'red'", prefetch=2),
    ]

    def step():
        produce()
        puller.pull(puller.subscription, count=4)
        puller.drain()
        for worker in workers:
            ack_some(worker, 2)

    assert world.repeat(step, 12) == set()
