import pytest

from tests.operations.support import QUEUE


def why(world, n=-1, queue="q"):
    message = world.messages(queue)[n]
    return world.operations.why(queue, message.id, message.key)


def verdicts(world, n=-1):
    return {each.consumer: each.verdict for each in why(world, n).consumers}


def test_no_consumers(world):
    world.fill(1)
    answer = why(world)
    assert (answer.state, answer.consumers) == ("ready", ())
    assert answer.summary == "The queue has no consumers."


def test_the_failed_clause_stands_beside_the_real_value(world):
    world.fill(1, tier="Gold")
    world.consumer(selector="n = 0 AND tier = 'gold' AND region = 'eu'")
    (verdict,) = why(world).consumers
    assert verdict.verdict == "selector-mismatch"
    assert [(each.clause, dict(each.values)) for each in verdict.failures] == [
        ("tier = 'gold'", {"tier": "Gold"}),
        ("region = 'eu'", {"region": None}),
    ]
    assert verdict.detail == (
        "tier = 'gold' fails: tier is 'Gold'; region = 'eu' fails: region is missing."
    )
    assert "the letter case differs" in why(world).advice


@pytest.mark.parametrize(
    ("headers", "verdict", "detail"),
    [
        ({"activemq.prefetchSize": 2}, "window-full", "its prefetch is 2"),
        ({"consumer-window-size": 2}, "byte-window-full", "2 B window"),
        ({"consumer-max-rate": 0.5}, "rate-limited", "0.5 a second"),
        ({"activemq.prefetchSize": 0}, "not-pulling", "never pulled"),
    ],
)
def test_a_refusal_is_the_dispatchers_own(world, headers, verdict, detail):
    world.fill(5)
    consumer = world.consumer(QUEUE, headers)
    (given,) = why(world).consumers
    assert given.verdict == verdict == world.operations.consumer(consumer.id).state
    assert detail in given.detail
    assert why(world).summary.startswith("Nobody can take it now: 1 consumer")


def test_a_small_message_waits_behind_one_too_large_for_the_window(world):
    producer = world.connect()
    for size in (5, 50, 1):
        producer.send(QUEUE, "x" * size)
    consumer = world.consumer(QUEUE, {"consumer-window-size": 10})
    assert verdicts(world) == {consumer.id: "byte-window-full"}


def test_a_backed_up_socket(world):
    consumer = world.consumer()
    consumer.connection.backed_up = True
    world.fill(1)
    assert verdicts(world) == {consumer.id: "socket-backed-up"}


def test_a_paused_queue(world):
    consumer = world.consumer()
    world.operations.set_paused("q", True, "alice")
    world.fill(1)
    assert verdicts(world) == {consumer.id: "paused"}
    assert why(world).advice == "Resume the queue."


def test_who_holds_it_and_since_when(world):
    world.fill(1)
    holder, other = world.consumer(), world.consumer()
    world.wait(7)
    assert verdicts(world) == {holder.id: "holding", other.id: "held-by-other"}
    assert why(world).summary == f"Consumer {holder.id} has held it for 7 s without an ACK."
    holder.begin()
    holder.ack(holder.take()[0], transaction="t")
    assert "transaction that is still open" in why(world).summary


def test_delayed_until_when(world):
    world.fill(1, AMQ_SCHEDULED_DELAY=90_000)
    consumer = world.consumer()
    assert verdicts(world) == {consumer.id: "delayed"}
    assert why(world).summary == "It is delayed until 2027-01-15 08:01:30 UTC, in 90 s."


def test_a_retry_says_how_often_it_failed(world):
    world.fill(1)
    consumer = world.consumer()
    consumer.nack(consumer.take()[0])
    assert why(world).summary.startswith("After 1 NACK it is delayed until")


def test_no_local(world):
    consumer = world.consumer(QUEUE, {"activemq.noLocal": "true"})
    consumer.send(QUEUE)
    assert verdicts(world) == {consumer.id: "no-local"}


def test_an_exclusive_consumer_shuts_out_the_others(world):
    first = world.consumer(QUEUE, {"activemq.exclusive": "true"}, prefetch=1)
    second = world.consumer()
    world.fill(2)
    assert verdicts(world) == {first.id: "window-full", second.id: "exclusive"}


def test_a_group_waits_for_its_owner(world):
    owner = world.consumer(prefetch=1)
    world.fill(2, JMSXGroupID="a")
    other = world.consumer()
    assert verdicts(world) == {owner.id: "window-full", other.id: "other-group-owner"}


def test_behind_the_page(make_world):
    world = make_world("[queue:q]\nselector_scan = page\npage_size = 5")
    world.fill(10)
    consumer = world.consumer(selector="n = 9")
    assert verdicts(world) == {consumer.id: "behind-page"}


def test_consumers_with_room_rank_by_priority_while_the_body_is_fetched(world):
    world.connect().send(QUEUE, "x" * 100_000)
    message = world.messages()[0]
    # Its body never comes, so the message stays where both could take it.
    world.store.load_bodies = lambda keys, done: None
    high = world.consumer(QUEUE, {"activemq.priority": 5})
    low = world.consumer()
    answer = world.operations.why("q", message.id)
    assert [(each.consumer, each.verdict) for each in answer.consumers] == [
        (high.id, "in-line"),
        (low.id, "lower-priority"),
    ]


def test_a_dead_letter_gives_its_cause(world):
    world.fill(1)
    consumer = world.consumer()
    consumer.nack(consumer.take()[0], requeue="false")
    assert "requeue:false" in why(world, queue="ActiveMQ.DLQ").summary


def test_a_durable_subscription_with_no_consumer_says_that_its_subscriber_is_away(world):
    world.consumer("/topic/t", {"activemq.subscriptionName": "s"}).close()
    world.fill(1, "/topic/t")
    (queue,) = world.operations.queues(topic="t").items
    (message,) = world.messages(queue.name)
    assert world.operations.why(queue.name, message.id).summary == "The durable subscriber is away."


def test_a_hint_speaks_of_this_message_only_and_prefers_the_surest_mistake(world):
    world.fill(1)
    world.fill(1, tier="Gold")
    for n in range(10):
        world.consumer(selector=f"region = '{n}'")
    world.consumer(selector="tier = 'gold'")
    assert why(world, 0).advice.startswith("This message has no 'region' header.")
    assert why(world).advice.startswith(
        "The selector wants tier 'gold', but this message has 'Gold': the letter case differs."
    )


def test_a_hint_shows_long_values_where_they_differ(world):
    world.fill(1, path="x" * 100 + "Gold")
    world.consumer(selector=f"path = '{'x' * 100}gold'")
    assert "xxgold', but this message has '...xx" in why(world).advice
    assert "xxGold': the letter case differs" in why(world).advice
    assert why(world).consumers[0].detail.endswith("xxGold'.")


def test_the_letter_case_warning_leads_to_a_message_that_shows_it(world):
    world.fill(1)
    world.fill(20, tier="Gold")
    world.consumer(selector="tier = 'gold'")
    world.wait(20)
    (warning,) = world.warnings("starved-selector")
    answer = world.operations.why("q", warning.message_id, warning.message_key)
    assert answer.message.headers["tier"] == "Gold"
    assert "the letter case differs" in answer.advice
