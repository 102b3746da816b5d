"""Policies, each changed for a destination that exists, and for consumers that are there."""

from tests.production.reload.cases import case
from tests.production.reload.support import refusal
from tests.support import wait_until


def beside(site, **keys):
    site.reload(f"queue:{site.name}", **keys)


def held_becomes(site, count):
    wait_until(lambda: site.figure("in_flight") == count)


def _widens(site, change, narrow, wide, **options):
    change(narrow)
    site.send(*["x" * 100] * 5)
    site.consumer(**options)
    held_becomes(site, 1)
    change(wide)
    held_becomes(site, 3)


@case("queue", "prefetch")
def consumer_is_given_more(site, change):
    _widens(site, change, 1, 3)


@case("queue", "max_prefetch")
def consumers_own_prefetch_is_capped(site, change):
    _widens(site, change, 1, 3, prefetch=100)


@case("queue", "window_size")
def consumer_is_given_more_bytes(site, change):
    _widens(site, change, 100, 300)


@case("queue", "max_rate")
def paced_consumer_speeds_up(site, change):
    change(0.001)
    site.send(*"abc")
    site.consumer()
    held_becomes(site, 1)
    change(1000)
    held_becomes(site, 3)


def _hidden_behind_a_page(site):
    beside(site, selector_scan="page", page_size=2)
    site.send(*"abc")
    site.send("wanted", colour="red")
    peer = site.connect()
    subscription = peer.subscribe(site.queue, selector="colour = 'red'", prefetch=0)
    assert peer.pull(subscription) == []
    return lambda: [each.text for each in peer.pull(subscription)]


@case("queue", "page_size")
def larger_page_shows_a_match(site, change):
    pull = _hidden_behind_a_page(site)
    change(10)
    assert wait_until(pull) == ["wanted"]


@case("queue", "page_size")
def smaller_page_hides_a_match(site, change):
    beside(site, selector_scan="page", page_size=10)
    peer = site.connect()
    subscription = peer.subscribe(site.queue, selector="colour = 'red'", prefetch=0)
    site.send(*"abc")
    site.send("hidden", colour="red")
    change(2)
    assert peer.pull(subscription) == []


@case("queue", "selector_scan")
def selector_sees_past_the_page(site, change):
    pull = _hidden_behind_a_page(site)
    change("all")
    assert wait_until(pull) == ["wanted"]


@case("queue", "persistent")
def later_messages_are_not_stored(site, change):
    peer = site.connect()
    peer.send(site.queue)
    change("no")
    peer.send(site.queue)
    listed = site.api.items(f"/queues/{site.name}/messages")
    assert [each["persistent"] for each in listed] == [True, False]


@case("queue", "prioritized")
def urgent_message_goes_first(site, change):
    site.send("first")
    change("yes")
    site.send("urgent", priority=9)
    assert site.consumer().receive().text == "urgent"


def _holding(site, **headers):
    peer = site.consumer()
    site.send("held", **headers)
    return peer, peer.receive()


@case("queue", "retry_delays")
def nack_dead_letters_at_once(site, change):
    peer, message = _holding(site)
    change("")
    peer.nack(message)
    assert site.figure("dead_lettered") == 1


@case("queue", "group_retry")
def group_goes_past_a_retry(site, change):
    beside(site, retry_delays="1h", prefetch=1)
    peer, message = _holding(site, JMSXGroupID="g")
    site.send("next", JMSXGroupID="g")
    change("skip")
    peer.nack(message)
    assert peer.receive().text == "next"


@case("queue", "max_crashes")
def crash_dead_letters(site, change):
    peer, _ = _holding(site)
    change(1)
    peer.close()
    wait_until(lambda: site.figure("dead_lettered") == 1)


@case("queue", "ack_timeout")
def consumer_that_holds_on_is_closed(site, change):
    peer, _ = _holding(site)
    change("100ms")
    assert "ack_timeout" in peer.error()


@case("queue", "lease")
def next_delivery_is_leased(site, change):
    peer = site.consumer()
    change("100ms")
    site.send("held")
    peer.receive()
    wait_until(lambda: site.figure("leases_expired"))


@case("queue", "dedup_window")
def ids_are_ignored(site, change):
    assert [site.is_duplicate(1), site.is_duplicate(1)] == [False, True]
    change("off")
    assert not site.is_duplicate(1)


@case("queue", "ttl")
def later_messages_expire(site, change):
    site.send("stays")
    change("100ms")
    site.send("goes")
    wait_until(lambda: site.figure("expired") == 1)
    assert site.figure("ready") == 1


@case("queue", "retain")
def settled_message_is_archived(site, change):
    peer, message = _holding(site)
    change("1h")
    peer.ack(message)
    assert site.archived() == 1
    change("1ms")
    wait_until(lambda: site.archived() == 0)


@case("queue", "dead_letter_queue")
def dead_letter_goes_elsewhere(site, change):
    peer, message = _holding(site)
    change("dead.{queue}")
    peer.nack(message, requeue="false")
    assert site.consumer(f"/queue/dead.{site.name}").receive().text == "held"


@case("queue", "max_length")
def long_queue_refuses(site, change):
    peer = site.connect()
    peer.send(site.queue)
    change(1)
    assert "max_length" in refusal(peer, "SEND", destination=site.queue)


@case("queue", "max_bytes")
def large_queue_refuses(site, change):
    peer = site.connect()
    peer.send(site.queue, "x" * 100)
    change(150)
    assert "max_bytes" in refusal(peer, "SEND", {}, "x" * 100, destination=site.queue)


@case("queue", "overflow")
def oldest_is_dropped(site, change):
    beside(site, max_length=1)
    site.send("old")
    change("drop-oldest")
    site.send("new")
    wait_until(lambda: site.figure("dropped") == 1)
    assert site.consumer().receive().text == "new"


@case("queue", "delete_after")
def unused_queue_is_deleted(site, change):
    site.send("waits")
    change("100ms")
    wait_until(lambda: not site.has_queue(site.queue))


@case("queue", "max_wait")
def held_message_becomes_overdue(site, change):
    site.reload("admin", warn_after="0")
    _holding(site)
    change("100ms")
    wait_until(lambda: "overdue" in site.warnings())


@case("queue", "ignore_warnings")
def warning_goes(site, change):
    site.reload("admin", warn_after="0")
    site.send("waits")
    wait_until(lambda: "no-consumer" in site.warnings())
    change("no-consumer")
    wait_until(lambda: "no-consumer" not in site.warnings())


def _lagging(site):
    peer, sender = site.consumer(site.topic, prefetch=1), site.connect()
    for _ in range(5):
        sender.send(site.topic, "x" * 1000)
    peer.receive()
    return peer, sender


@case("topic", "max_lag")
def lagging_subscriber_loses_its_oldest(site, change):
    _lagging(site)
    change("3KB")
    wait_until(lambda: site.api.get(f"/topics/{site.name}")["dropped"] == 2)


@case("topic", "slow_subscriber")
def lagging_subscriber_is_closed(site, change):
    site.reload(f"topic:{site.name}", max_lag="3KB")
    peer, sender = _lagging(site)
    change("disconnect")
    sender.send(site.topic, "x" * 1000)
    assert "max_lag" in peer.error()


@case("topic", "max_length")
def durable_subscription_follows_its_topic(site, change):
    peer = site.connect({"client-id": site.name})
    peer.subscribe(site.topic, {"activemq.subscriptionName": "kept"})
    peer.disconnect()
    sender = site.connect()
    sender.send(site.topic)
    change(1)
    assert "max_length" in refusal(sender, "SEND", destination=site.topic)
