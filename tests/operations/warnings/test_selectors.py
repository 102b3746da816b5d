"""Selectors that leave messages behind, where no plain backlog shows it."""

import pytest

from tests.operations.support import QUEUE, assert_cleared

GOLD = "tier = 'gold'"
DURABLE = {"activemq.subscriptionName": "s"}


def causes(world):
    return [(each.kind, each.destination) for each in world.warnings() if not each.part_of]


@pytest.mark.parametrize("other", [{}, {"selector": "color = 'red'"}])
def test_what_an_exclusive_consumer_leaves_behind(world, raised, other):
    exclusive = world.consumer(QUEUE, {"activemq.exclusive": "true"}, selector="color = 'blue'")
    second = world.consumer(QUEUE, other)
    world.fill(30, color="red")
    world.fill(5, color="blue")
    exclusive.drain()
    warning = raised(world, "unmatched-messages")
    assert warning.summary.startswith("30 waiting messages match no consumer that may have them")
    assert f"{exclusive.id} has the queue exclusively" in warning.summary
    assert (warning.consumer, causes(world)) == (exclusive.id, [("unmatched-messages", QUEUE)])
    exclusive.close()
    assert len(second.drain()) == 30
    assert_cleared(world, "unmatched-messages")


def test_what_a_groups_owner_leaves_behind(world, raised):
    owner = world.consumer(selector="color = 'blue'")
    world.fill(1, color="blue", JMSXGroupID="g")
    owner.drain()
    world.consumer()
    world.fill(4, color="red", JMSXGroupID="g")
    warning = raised(world, "unmatched-messages")
    assert warning.summary.startswith("4 waiting messages")
    assert f"{owner.id} owns their group" in warning.summary


def test_a_group_that_waits_for_a_retry_is_not_unmatched(make_world):
    world = make_world("[queue:q]\nretry_delays = 1m")
    worker = world.consumer(prefetch=1, selector="color = 'blue'")
    world.fill(3, color="blue", JMSXGroupID="g")
    worker.nack(worker.take()[0])
    assert world.repeat(lambda: None, 30, every=1) == set()


@pytest.mark.parametrize("subscribed_to", ["/topic/t.a", "/topic/t.>"])
@pytest.mark.parametrize("steadily", [False, True])
def test_a_mistyped_selector_on_a_topic(world, raised, subscribed_to, steadily):
    subscriber = world.consumer(subscribed_to, selector=GOLD, ack="auto")
    world.fill(20, "/topic/t.a", tier="Gold")
    step = lambda: world.fill(int(steadily), "/topic/t.a", tier="Gold")  # noqa: E731
    warning = raised(world, "starved-selector", step)
    assert (warning.destination, warning.consumer) == ("/topic/t.a", subscriber.id)
    assert "recent messages have 'Gold': the letter case differs" in warning.summary
    world.fill(1, "/topic/t.a", tier="gold")
    assert_cleared(world, "starved-selector")


@pytest.mark.parametrize("online", [False, True])
def test_a_mistyped_selector_on_a_durable_subscription(world, raised, online):
    client = world.connect({"client-id": "app"})
    client.subscribe("/topic/t", DURABLE, selector=GOLD)
    if not online:
        client.close()
    warning = raised(world, "starved-selector", lambda: world.fill(1, "/topic/t", tier="Gold"))
    assert warning.queue == "durable,app/s"
    assert "letter case" in warning.summary
    assert len(world.warnings()) == 1


@pytest.mark.parametrize("selector", ["level = 'fatal'", "user = 'user17'", "alarm IS NOT NULL"])
def test_a_selector_that_seldom_matches_is_normal_on_a_topic(world, selector):
    world.consumer("/topic/t", selector=selector)
    world.connect({"client-id": "app"}).subscribe("/topic/t", DURABLE, selector=selector)
    step = lambda: world.fill(1, "/topic/t", level="info", user="user18")  # noqa: E731
    assert world.repeat(step, 30, every=1) == set()


def test_one_mistyped_selector_is_found_among_many(world):
    client = world.connect()
    for n in range(200):
        client.subscribe("/topic/t", selector=f"user = 'user{n}'", ack="auto")
    client.subscribe("/topic/t", selector=GOLD, ack="auto")
    world.repeat(lambda: world.fill(1, "/topic/t", tier="Gold", user="nobody"), 30, every=1)
    (warning,) = world.warnings()
    assert GOLD in warning.summary


@pytest.mark.parametrize("steadily", [False, True])
def test_a_mistyped_selector_on_messages_that_expire_in_8_seconds(world, steadily):
    world.consumer(selector=GOLD)

    def send(count):
        world.fill(count, tier="Gold", expires=int((world.clock.wall() + 8) * 1000))

    send(20)
    world.repeat(lambda: send(int(steadily)), 22, every=1)
    assert causes(world) == [("starved-selector", QUEUE)]
    assert "letter case" in world.warnings()[0].summary
    (dropped,) = world.warnings("messages-dropped")
    assert dropped.part_of == "starved-selector"


@pytest.mark.parametrize(("stays", "away"), [(0, 0.5), (0, 7), (0.4, 0.1), (3, 0.2), (3, 3)])
def test_a_mistyped_selector_that_keeps_reconnecting(world, stays, away):
    world.fill(20, tier="Gold")

    def visit():
        client = world.consumer(selector=GOLD)
        world.wait(stays)
        client.close()
        world.wait(away)

    for _ in range(round(25 / (stays + away))):
        visit()
    since = world.warnings()[0].since
    for _ in range(3):
        visit()
        assert causes(world) == [("starved-selector", QUEUE)]
        assert "letter case" in world.warnings()[0].summary
        assert world.warnings()[0].since == since


def test_a_topic_subscriber_that_keeps_reconnecting(world):
    seen = set()
    for _ in range(6):
        client = world.consumer("/topic/t", selector=GOLD)
        seen |= world.repeat(lambda: world.fill(1, "/topic/t", tier="Gold"), 3, every=1)
        client.close()
        world.wait(1)
    assert seen == {"starved-selector"}


def test_a_poller_with_nothing_to_do_beside_a_busy_worker_is_not_starved(world):
    world.fill(200, color="blue")
    worker = world.consumer(prefetch=1, selector="color = 'blue'")

    def step():
        world.consumer(selector="color = 'red'").close()
        worker.ack(worker.take()[0])

    assert world.repeat(step, 40, every=1) == set()


def test_the_warning_leads_to_a_message_that_shows_the_mistake(world):
    world.fill(1)
    world.fill(20, tier="Gold")
    world.consumer(selector=GOLD)
    world.wait(15)
    assert causes(world) == [("starved-selector", QUEUE)]
    warning = world.warnings()[0]
    found = world.operations.message("q", warning.message_id, warning.message_key)
    assert found.message.headers["tier"] == "Gold"


def test_a_warning_does_not_lead_to_a_message_that_is_about_to_expire(world):
    world.consumer(selector="tier = 'gold'")

    def send():
        world.fill(1, tier="Gold", expires=int(1000 * (world.broker.context.clock.wall() + 8)))

    world.repeat(send, 25)
    found = world.operations.warnings(queue="q").items
    assert {"starved-selector", "unmatched-messages"} <= {each.kind for each in found}
    assert [each.message_id for each in found] == [None] * len(found)
