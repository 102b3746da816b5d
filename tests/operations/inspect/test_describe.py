import pytest

from stompbroker.operations import Invalid, NotFound
from tests.operations.support import QUEUE, ack_some


def test_every_kind_of_queue_has_a_name_of_its_own(world):
    client = world.connect({"client-id": "app"})
    client.subscribe("/topic/t", {"activemq.subscriptionName": "s"})
    client.subscribe("/temp-queue/replies")
    client.subscribe("/queue/Consumer.A.VirtualTopic.x")
    client.send("/topic/t", AMQ_SCHEDULED_DELAY=60_000)
    client.send("/queue//durable/app/s")
    listed = world.operations.queues().items
    assert {queue.name: (queue.kind, queue.topic) for queue in listed} == {
        "/durable/app/s": ("queue", None),
        "Consumer.A.VirtualTopic.x": ("virtual", "/topic/VirtualTopic.x"),
        "durable,app/s": ("durable", "/topic/t"),
        f"remote-temp-queue,{client.connection.id}-replies": ("temporary", None),
        "scheduled,topic/t": ("schedule", "/topic/t"),
    }
    for queue in listed:
        assert world.operations.queue(queue.name).queue.destination == queue.destination
    assert [queue.name for queue in world.operations.queues(topic="t").items] == ["durable,app/s"]
    assert world.operations.topic("t").scheduled == 1
    with pytest.raises(NotFound):
        world.operations.queue("queue,/durable/app/s")


@pytest.mark.parametrize(
    ("sort", "order"),
    [("name", "abcde"), ("-name", "edcba"), ("ready", "bdeac"), ("-ready", "cabde")],
)
def test_a_list_is_sorted_and_paged(world, sort, order):
    for name, depth in zip("abcde", (2, 1, 3, 1, 1), strict=True):
        world.fill(depth, f"/queue/{name}")
    names, after = "", None
    for _ in range(3):
        page = world.operations.queues(sort=sort, after=after, limit=2)
        names, after = names + "".join(queue.name for queue in page.items), page.next
    assert (names, after, page.total) == (order, None, 5)


def test_a_cursor_outlasts_its_entry_and_fits_only_its_order(world):
    for name in ("Orders.a", "orders.b", "other"):
        world.fill(1, f"/queue/{name}")
    page = world.operations.queues(search="ORDERS", limit=1)
    world.operations.delete_queue("Orders.a", "alice")
    (rest,) = world.operations.queues(search="ORDERS", after=page.next).items
    assert rest.name == "orders.b"
    for options in ({"sort": "ready", "after": page.next}, {"after": "é"}, {"sort": "color"}):
        with pytest.raises(Invalid):
            world.operations.queues(**options)


def test_a_consumer_shows_its_buffer_and_pace(world):
    world.fill(5)
    worker = world.consumer(prefetch=3, selector="n >= 0")
    world.consumer("/topic/t", ack="auto")
    world.wait(2)
    ack_some(worker)
    world.wait(1)
    (shown,) = world.operations.consumers(queue="q").items
    assert (shown.id, shown.destination, shown.selector) == (worker.id, QUEUE, "n >= 0")
    assert (shown.prefetch, shown.buffered, shown.buffered_bytes) == (3, 3, 3)
    assert (shown.oldest_unacked_seconds, shown.time_to_ack_seconds) == (3, 2)
    page = world.operations.held(worker.id, limit=2)
    held = page.items + world.operations.held(worker.id, after=page.next).items
    assert [each.held_seconds for each in held] == [3, 3, 1]
    assert world.operations.connection(worker.connection.id).buffered == 3
    (subscriber,) = world.operations.consumers(search="/TOPIC").items
    assert (subscriber.kind, subscriber.prefetch, subscriber.state) == ("topic", None, "idle")


def test_the_age_of_the_oldest_ready_message(make_world):
    world = make_world("[queue:q]\nprioritized = yes")
    world.fill(1, priority=1)
    world.wait(20)
    world.fill(2, priority=9)
    world.wait(10)
    assert world.operations.queue("q").queue.oldest_seconds == 30
    world.consumer(selector="priority = 1")
    world.wait(6)
    assert world.operations.queue("q").queue.oldest_seconds == 16


def test_matches_are_marked_until_they_are_counted(world):
    world.fill(1000, color="blue")
    world.fill(300, color="red")
    world.consumer(prefetch=1, selector="color = 'blue'")
    first = world.operations.queue("q")
    assert not first.selectors[0].complete
    assert not first.unmatched.complete
    world.wait(1)
    detail = world.operations.queue("q")
    (blue,) = detail.selectors
    assert (blue.matches, blue.complete, blue.paging) == (999, True, "page-full")
    assert 0.1 < blue.paged_share < 0.2
    assert (detail.unmatched.count, detail.unmatched.complete) == (300, True)
    assert detail.policy["page_size"] == 200


def test_a_wildcard_consumer_has_no_queue_of_its_own_unless_it_is_durable(world):
    world.fill(1, "/queue/a.b")
    wild = world.consumer("/queue/a.>")
    durable = world.consumer("/topic/a.>", {"activemq.subscriptionName": "s"})
    assert world.operations.consumer(wild.id).queue is None
    assert world.operations.consumer(durable.id).queue.startswith("durable,")
