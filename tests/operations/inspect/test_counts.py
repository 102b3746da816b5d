"""What is shown of groups, durable subscriptions, wildcards, patterns and open transactions."""

from tests.operations.support import QUEUE, ack_some

DURABLE = {"activemq.subscriptionName": "s"}
PATTERN = "Consumer.A.VirtualTopic.v.>"


def settled_detail(world, name="q"):
    world.operations.queue(name)
    world.wait(2)
    return world.operations.queue(name)


def test_grouped_deliveries_count_for_their_selector_also_after_their_owner_has_left(world):
    workers = [world.consumer(prefetch=50) for _ in range(3)]
    for group in "abc":
        world.fill(300, JMSXGroupID=group)
    (waiting,) = world.operations.queue("q").selectors
    assert (waiting.delivered, waiting.matches) == (150, 750)
    assert waiting.buffered > 0
    assert sum(len(worker.drain()) for worker in workers) == 900
    assert world.operations.queue("q").selectors[0].delivered == 900
    workers[0].close()
    assert world.operations.queue("q").selectors[0].delivered == 900


def test_an_idle_consumer_says_that_its_matches_are_in_another_consumers_group(world):
    world.consumer(prefetch=1)
    world.fill(9, JMSXGroupID="a", color="red")
    other = world.consumer(selector="color = 'red'")
    unrelated = world.consumer(selector="color = 'blue'")
    assert "another consumer owns" in world.operations.consumer(other.id).detail
    _, red, blue = settled_detail(world).selectors
    assert (red.matches, red.complete, red.ever_matched) == (8, True, True)
    assert (blue.matches, blue.complete, blue.ever_matched) == (0, True, False)
    shown = world.operations.consumer(other.id)
    assert (shown.state, shown.detail) == (
        "idle",
        "The 8 waiting messages that it selects are in a group that another consumer owns.",
    )
    assert world.operations.consumer(unrelated.id).detail == "Nothing that it selects is waiting."


def test_a_group_that_waits_for_a_retry_is_neither_unmatched_nor_absent(make_world):
    world = make_world("[queue:q]\nretry_delays = 1m")
    worker = world.consumer(prefetch=1, selector="n >= 0")
    world.fill(4, JMSXGroupID="a")
    worker.nack(worker.take()[0])
    worker.close()
    worker = world.consumer(selector="n >= 0")
    detail = settled_detail(world)
    assert (detail.groups_waiting, detail.selectors[0].matches, detail.unmatched.count) == (1, 3, 0)
    assert world.operations.consumer(worker.id).detail == (
        "The 3 waiting messages that it selects are behind a failed message of the same group."
    )
    why = world.operations.why("q", world.messages()[0].id)
    assert why.summary.startswith(
        "An earlier message of group 'a' is to be retried, and goes first. "
        f"That is {world.messages()[-1].id}, which is due in "
    )
    assert [each.verdict for each in why.consumers] == ["group-waiting"]


def test_a_consumer_says_that_its_matches_lie_beyond_the_page(make_world):
    world = make_world("[queue:q]\nselector_scan = page\npage_size = 5")
    world.fill(10)
    consumer = world.consumer(selector="n = 9")
    settled_detail(world)
    assert world.operations.consumer(consumer.id).detail.startswith(
        "The 1 waiting message that it selects is beyond the first page"
    )


def test_a_suspect_message_says_whom_it_waits_for_and_counts_when_delivered(make_world):
    world = make_world("[queue:q]\nmax_crashes = 2")
    world.fill(1)
    victim = world.consumer()
    worker = world.consumer()
    world.fill(1)
    victim.close(crashed=True)
    assert world.operations.queue("q").set_aside == 1
    why = world.operations.why("q", world.messages()[0].id)
    assert why.summary.startswith(f"It may have killed 1 consumer, so it goes to {worker.id} alone")
    assert world.operations.consumer(worker.id).state == "isolating"
    ack_some(worker)
    detail = world.operations.queue("q")
    assert (detail.set_aside, detail.selectors[0].delivered) == (0, 3)


def test_a_message_that_sits_out_a_second_says_so(make_world):
    world = make_world("[queue:full]\nmax_length = 1")
    world.fill(1, "/queue/full")
    world.fill(1)
    first, second = world.consumer(), world.consumer()
    first.connection.input_ended("full")
    world.turn()
    why = world.operations.why("q", world.messages()[0].id)
    assert "sits out a second" in why.summary
    assert "set aside" in world.operations.consumer(second.id).detail
    world.wait(1)
    assert world.operations.queue("q").set_aside == 0
    assert len(second.inbox) == 1


def test_what_is_answered_in_an_open_transaction_is_held(world):
    world.fill(2)
    worker = world.consumer()
    first, second = worker.take()
    world.wait(3)
    worker.begin()
    worker.ack(first, transaction="t")
    shown = world.operations.consumer(worker.id)
    assert (shown.buffered, shown.buffered_bytes, shown.uncommitted) == (2, 2, 1)
    assert [each.uncommitted for each in world.operations.held(worker.id).items] == [True, False]
    worker.ack(second)
    shown = world.operations.consumer(worker.id)
    assert (shown.state, shown.oldest_unacked_seconds) == ("working", 3)
    worker.unsubscribe(worker.subscription)
    (connection,) = world.operations.connections(sort="-buffered").items
    assert (connection.buffered, connection.buffered_bytes) == (1, 1)
    worker.commit()
    assert world.operations.connection(connection.id).buffered == 0


def test_a_durable_subscription_keeps_its_selector_online_offline_and_over_a_restart(world):
    client = world.connect({"client-id": "a/pp"})
    client.subscribe("/topic/t", DURABLE, selector="n > 0", prefetch=1)
    world.fill(3, "/topic/t", persistent="true")
    (queue,) = world.operations.queues(topic="t").items
    (selector,) = world.operations.queue(queue.name).selectors
    assert (selector.selector, selector.matches, selector.ever_matched) == ("n > 0", 1, True)
    last = world.messages(queue.name)[-1]
    assert world.operations.why(queue.name, last.id).consumers[0].selector == "n > 0"
    world.restart()
    detail = world.operations.queue(queue.name)
    assert (detail.feed_selector, detail.durable.client_id, detail.durable.name) == (
        "n > 0",
        "a/pp",
        "s",
    )
    assert "client-id 'a/pp', the subscription name 's' and the selector n > 0." in (
        world.operations.why(queue.name, last.id).advice
    )


def test_a_topics_consumers_include_those_of_the_queues_that_it_feeds(world):
    topic = "/topic/VirtualTopic.v.x"
    expected = {
        world.consumer(topic).id,
        world.consumer(topic, DURABLE).id,
        world.consumer("/queue/Consumer.B.VirtualTopic.v.x").id,
        world.consumer(f"/queue/{PATTERN}").id,
    }
    world.consumer("/topic/other")
    listing = world.operations.consumers(topic="VirtualTopic.v.x")
    assert ({each.id for each in listing.items}, listing.total) == (expected, 4)


def test_a_pattern_shows_its_consumers_and_outlasts_them(world):
    workers = [world.consumer(f"/queue/{PATTERN}", selector=f"n = {n}") for n in range(2)]
    assert world.operations.queue(PATTERN).queue.consumers == 2
    listed = world.operations.consumers(queue=PATTERN).items
    assert {each.id for each in listed} == {worker.id for worker in workers}
    world.restart()
    world.fill(1, "/topic/VirtualTopic.v.new")
    found = world.operations.queues(search=f"/queue/{PATTERN}").items
    assert [(each.kind, each.ready, each.consumers) for each in found] == [
        ("pattern", 0, 0),
        ("virtual", 1, 0),
    ]


def test_a_queue_tells_its_wildcard_consumers_from_the_others(world):
    world.consumer("/queue/a.b")
    for _ in range(2):
        world.consumer("/queue/a.*")
    detail = world.operations.queue("a.b")
    assert [(each.wildcard, each.consumers) for each in detail.selectors] == [
        (None, 1),
        ("/queue/a.*", 2),
    ]
    assert detail.queue.consumers == world.operations.consumers(queue="a.b").total == 3


def test_a_wildcard_consumer_names_the_queue_that_holds_it_up_unless_it_is_full(world):
    world.fill(1, "/queue/a.paused")
    world.operations.set_paused("a.paused", True, "alice")
    worker = world.consumer("/queue/a.*", prefetch=1)
    assert world.operations.consumer(worker.id).detail == (
        "About 'a.paused', one of its queues: The queue is paused."
    )
    world.fill(2, "/queue/a.open")
    assert world.operations.consumer(worker.id).state == "window-full"


def test_a_queue_names_its_exclusive_consumer(world):
    first = world.consumer(QUEUE, {"activemq.exclusive": "true"})
    second = world.consumer()
    assert world.operations.queue("q").exclusive == first.id
    assert world.operations.consumer(second.id).state == "exclusive"
    first.close()
    assert world.operations.queue("q").exclusive is None
