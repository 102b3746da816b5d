import pytest

from stompbroker.core.errors import Refused
from stompbroker.core.headers.flow import Refusal

Q = "/queue/q"


def fill(world, count, size=1, destination=Q, **headers):
    producer = world.connect()
    for n in range(count):
        producer.send(destination, str(n).ljust(size), headers)


def test_equal_consumers_take_turns(world):
    first, second = world.connect(), world.connect()
    first.subscribe(Q)
    second.subscribe(Q)
    fill(world, 6)
    assert (first.texts(), second.texts()) == (["0", "2", "4"], ["1", "3", "5"])


def test_consumers_with_different_selectors_take_turns_within_one_batch(world):
    everything, red = world.connect(), world.connect()
    everything.subscribe(Q)
    red.subscribe(Q, selector="color = 'red'")
    world.prompt = False
    fill(world, 6, color="red")
    world.settle()
    assert (everything.texts(), red.texts()) == (["0", "2", "4"], ["1", "3", "5"])


def test_a_higher_priority_is_served_until_its_window_is_full(world):
    low, high = world.connect(), world.connect()
    low.subscribe(Q)
    high.subscribe(Q, {"activemq.priority": 5}, prefetch=3, selector="a IS NULL")
    fill(world, 5)
    assert (high.texts(), low.texts()) == (["0", "1", "2"], ["3", "4"])


@pytest.mark.parametrize(
    ("headers", "delivered"),
    [
        ({}, 1000),
        ({"activemq.prefetchSize": 3}, 3),
        ({"prefetch-count": 4}, 4),
        ({"prefetch-count": 0}, 1005),
        ({"consumer-window-size": 25}, 2),
        ({"consumer-window-size": 0}, 1),
        ({"consumer-window-size": 5}, 1),
        ({"consumer-window-size": 100, "activemq.prefetchSize": 3}, 3),
        ({"consumer-window-size": 0, "activemq.prefetchSize": 1, "ack": "auto"}, 1005),
    ],
)
def test_all_limits_apply_together(world, headers, delivered):
    fill(world, 1005, size=10, persistent="false")
    consumer = world.connect()
    consumer.subscribe(Q, headers)
    assert len(consumer.take()) == delivered


def test_subscribe_overrides_connect_which_overrides_the_settings(make_world):
    world = make_world("[queue:q]\nprefetch = 2")
    fill(world, 20)
    plain, eager = world.connect(), world.connect({"activemq.prefetchSize": "3"})
    plain.subscribe(Q)
    eager.subscribe(Q)
    assert (len(plain.take()), len(eager.take())) == (2, 3)
    eager.subscribe(Q, prefetch=4)
    assert len(eager.take()) == 4


def test_a_small_message_is_not_stranded_behind_a_large_one_that_another_took(world):
    narrow, other = world.connect(), world.connect()
    narrow.subscribe(Q, {"consumer-window-size": 10})
    for body in ("a", "b" * 50, "c"):
        other.send(Q, body)
    other.subscribe(Q, prefetch=1)
    assert (narrow.texts(), other.texts()) == (["a", "c"], ["b" * 50])


@pytest.mark.parametrize("rate", [0.5, 4, 2000])
def test_a_rate_spaces_messages_evenly(world, rate):
    fill(world, 10)
    consumer, times = world.connect(), []
    consumer.on_delivery = lambda got: times.append(world.clock.wall())
    consumer.subscribe(Q, {"consumer-max-rate": rate}, ack="auto")
    world.wait(10 / rate)
    assert [round((time - times[0]) * rate, 2) for time in times] == list(range(10))


def test_an_idle_spell_earns_no_burst(world):
    consumer = world.connect()
    consumer.subscribe(Q, {"consumer-max-rate": 1})
    fill(world, 1)
    world.wait(60)
    fill(world, 5)
    assert len(consumer.take()) == 2


def work(world, consumer, jobs, seconds):
    for _ in range(jobs):
        world.wait(seconds)
        consumer.ack(consumer.inbox.pop(0))


@pytest.mark.parametrize(("seconds", "least", "most"), [(1, 1, 1), (0.1, 1, 1), (0.002, 45, 51)])
def test_auto_holds_about_a_tenth_of_a_second_of_work(world, seconds, least, most):
    fill(world, 300, persistent="false")
    consumer = world.connect()
    subscription = consumer.subscribe(Q, prefetch="auto")
    assert len(consumer.inbox) == 1
    work(world, consumer, 200, seconds)
    assert least <= len(subscription.held) <= most


def test_auto_shrinks_at_the_first_slow_job(world):
    fill(world, 300, persistent="false")
    consumer = world.connect()
    subscription = consumer.subscribe(Q, prefetch="auto")
    work(world, consumer, 100, 0.002)
    work(world, consumer, 1, 1)
    assert subscription.prefetch == 1


def test_a_wildcard_has_one_window_and_starves_no_queue(world):
    for name in "abc":
        fill(world, 3, destination=f"/queue/jobs.{name}")
    consumer, order = world.connect(), []
    consumer.subscribe("/queue/jobs.*", prefetch=1)
    for _ in range(9):
        (got,) = consumer.take()
        order.append(got.headers["destination"][-1])
        consumer.ack(got)
    assert [sorted(order[start : start + 3]) for start in (0, 3, 6)] == [list("abc")] * 3


def test_a_paused_queue_delivers_nothing_even_after_a_restart(world):
    fill(world, 2)
    world.queue(Q).set_paused(True)
    world.restart()
    consumer = world.connect()
    subscription = consumer.subscribe(Q)
    assert subscription.refusal(1, world.queue(Q)) is Refusal.PAUSED
    assert consumer.take() == []
    world.queue(Q).set_paused(False)
    world.settle()
    assert consumer.texts() == ["0", "1"]


def test_ack_timeout_counts_from_the_last_answer(make_world):
    world = make_world("[queue:q]\nack_timeout = 10s")
    consumer = world.connect()
    consumer.subscribe(Q)
    world.wait(60)
    fill(world, 2)
    work(world, consumer, 1, 9)
    world.wait(9)
    assert consumer.error is None
    world.wait(1.1)
    assert "ack_timeout" in consumer.error
    assert world.queue(Q).ready == 1


class TestPull:
    @pytest.fixture
    def puller(self, world):
        return world.connect()

    def test_gives_what_is_stored_even_with_no_timeout(self, make_world):
        world = make_world("[queue:q]\npage_size = 2")
        fill(world, 30, color="red")
        fill(world, 5, color="blue")
        puller = world.connect()
        world.prompt = False
        puller.pull(puller.subscribe(Q, prefetch=0, selector="color LIKE 'b%'"), count=9, timeout=0)
        world.settle()
        assert len(puller.take()) == 5
        assert puller.marks == [{"pull": "end", "pull-count": "5"}]

    def test_waits_without_polling_and_ends_with_the_first_arrival(self, world, puller):
        puller.pull(puller.subscribe(Q, prefetch=0), count=5)
        scans = world.store.scans
        world.wait(14)
        assert (puller.marks, world.store.scans) == ([], scans)
        fill(world, 2)
        assert (puller.texts(), puller.marks) == (["0"], [{"pull": "end", "pull-count": "1"}])

    def test_ends_empty_when_the_time_is_up(self, world, puller):
        subscription = puller.subscribe(Q, prefetch=0)
        puller.pull(subscription)
        world.wait(15)
        assert puller.marks == [{"pull": "end", "pull-count": "0"}]
        assert (subscription.pulls, subscription.empty_pulls) == (1, 1)

    def test_a_new_one_ends_the_one_that_waits(self, world, puller):
        subscription = puller.subscribe(Q, prefetch=0)
        puller.pull(subscription)
        puller.pull(subscription)
        fill(world, 2)
        assert [mark["pull-count"] for mark in puller.marks] == ["0", "1"]

    def test_keeps_to_the_rate_until_its_time_is_up(self, world, puller):
        fill(world, 10)
        subscription = puller.subscribe(Q, {"consumer-max-rate": 1}, prefetch=0)
        puller.pull(subscription, count=10, timeout=2500)
        world.wait(10)
        assert puller.marks == [{"pull": "end", "pull-count": "3"}]

    def test_works_on_a_topic(self, world, puller):
        subscription = puller.subscribe("/topic/t", prefetch=0)
        fill(world, 3, destination="/topic/t")
        puller.pull(subscription, count=2)
        assert puller.texts() == ["0", "1"]

    def test_is_refused_on_a_subscription_that_is_pushed_to(self, puller):
        with pytest.raises(Refused, match="prefetchSize:0"):
            puller.pull(puller.subscribe(Q))
