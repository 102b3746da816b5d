"""A wildcard consumer of virtual topics misses nothing, and gets all in the order first sent."""

import pytest

from tests.core.support import consumer, contents, fill, take_one

QUEUES = "/queue/Consumer.A.VirtualTopic.v"
PATTERN = f"{QUEUES}.>"
TOPICS = ["seen", "new", "seen", "new", "other"]


def publish(world, topics=TOPICS, **headers):
    for number, topic in enumerate(topics, 1):
        fill(world, f"/topic/VirtualTopic.v.{topic}", [str(number)], **headers)


@pytest.fixture
def away(world):
    worker = consumer(world, PATTERN)
    publish(world, ["seen"])
    assert worker.drain() == ["1"]
    worker.close()


@pytest.mark.usefixtures("away")
class TestWhileItIsAway:
    @pytest.mark.parametrize("prefetch", [1, 1000])
    @pytest.mark.parametrize("crash", ["never", "before", "after"])
    def test_old_and_new_topics_are_collected(self, world, crash, prefetch):
        world.wait(1)
        if crash == "before":
            world.crash()
        publish(world)
        if crash == "after":
            world.crash()
        assert consumer(world, PATTERN, prefetch=prefetch).drain() == list("12345")

    def test_it_is_not_forgotten_as_idle(self, world):
        world.wait(2000)
        publish(world)
        assert contents(world, PATTERN) == list("12345")

    def test_other_topics_make_no_queue(self, world):
        fill(world, "/topic/VirtualTopic.w.x,/topic/v.x", "x")
        assert set(world.broker.directory.queues) == {PATTERN, f"{QUEUES}.seen"}

    def test_a_transaction_and_a_schedule_reach_new_topics(self, world):
        publish(world, ["scheduled"], AMQ_SCHEDULED_DELAY=1000)
        producer = world.connect()
        producer.begin()
        producer.send("/topic/VirtualTopic.v.a,/topic/VirtualTopic.v.b", "t", transaction="t")
        producer.commit()
        world.crash()
        world.wait(2)
        assert contents(world, PATTERN) == ["t", "t", "1"]

    def test_an_overlapping_pattern_makes_no_second_copy(self, world):
        consumer(world, f"{QUEUES}.*").close()
        consumer(world, "/queue/Consumer.B.VirtualTopic.>").close()
        publish(world)
        assert (contents(world, f"{QUEUES}.*"), contents(world, PATTERN)) == (list("12345"), [])
        assert contents(world, "/queue/Consumer.B.VirtualTopic.>") == list("12345")

    def test_deleting_the_pattern_leaves_its_queues_and_makes_no_more(self, world):
        publish(world, ["kept"])
        world.broker.directory.delete(world.queue(PATTERN))
        publish(world, ["new"])
        world.restart()
        publish(world, ["newer", "kept"])
        assert set(world.broker.directory.queues) == {f"{QUEUES}.seen", f"{QUEUES}.kept"}
        assert contents(world, f"{QUEUES}.kept") == ["1", "2"]


def test_a_browser_leaves_no_pattern(world):
    consumer(world, PATTERN, browser="true").close()
    publish(world)
    assert world.broker.directory.queues == {}


@pytest.mark.parametrize("state", ["connected", "away", "restarted"])
def test_a_deleted_queue_is_made_again(world, state):
    worker = consumer(world, PATTERN)
    publish(world, ["seen"])
    worker.drain()
    if state != "connected":
        worker.close()
    world.broker.directory.delete(world.queue(f"{QUEUES}.seen"))
    if state == "restarted":
        world.restart()
    publish(world, ["seen"])
    assert (worker.texts() if state == "connected" else contents(world, PATTERN)) == ["1"]


def test_a_connected_consumer_is_served_after_its_pattern_is_deleted(world):
    worker = consumer(world, PATTERN)
    world.broker.directory.delete(world.queue(PATTERN))
    publish(world)
    assert worker.texts() == list("12345")


@pytest.mark.parametrize("persistent", ["true", "false"])
def test_the_order_holds_over_many_pages_and_a_lost_connection(make_world, persistent):
    world = make_world("[queue:>]\npage_size = 2")
    consumer(world, PATTERN).close()
    publish(world, [n * n % 7 for n in range(40)], persistent=persistent)
    consumer(world, PATTERN, prefetch=9).close(crashed=True)
    assert consumer(world, PATTERN, prefetch=3).drain() == [str(n) for n in range(1, 41)]


def test_workers_share_the_messages(world):
    first, second = consumer(world, PATTERN), consumer(world, PATTERN)
    publish(world)
    assert (first.texts(), second.texts()) == (list("135"), list("24"))


def test_a_paused_or_slow_queue_holds_up_no_other(make_world):
    world = make_world("[queue:Consumer.A.VirtualTopic.v.seen]\nmax_rate = 1")
    consumer(world, PATTERN).close()
    publish(world)
    world.queue(f"{QUEUES}.new").set_paused(True)
    worker = consumer(world, PATTERN)
    assert worker.texts() == ["1", "5"]
    world.wait(1.1)
    assert worker.texts() == ["3"]
    world.queue(f"{QUEUES}.new").set_paused(False)
    world.settle()
    assert worker.texts() == ["2", "4"]


def test_poison_in_one_queue_is_isolated_and_the_rest_follow(make_world):
    world = make_world("[queue:>]\nmax_crashes = 2")
    consumer(world, PATTERN).close()
    publish(world, ["seen", "seen"])
    consumer(world, PATTERN).close(crashed=True)
    victim = consumer(world, PATTERN)
    take_one(victim, "1")
    fill(world, "/topic/VirtualTopic.v.new", "x")
    take_one(victim, "x")
    victim.close(crashed=True)
    assert consumer(world, PATTERN).drain() == ["2", "x"]
