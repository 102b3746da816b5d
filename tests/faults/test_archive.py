"""The archive in a broker process, on both databases: a kill, a full store, and trimming."""

from tests.faults.support import KB, drain, numbered, numbers, send_many
from tests.faults.test_full_store import SIZE, fill
from tests.store.support import stored
from tests.support import wait_until

TOPIC = "/topic/prices"


def retaining(store, more="", retain="1h"):
    return f"{store.settings}{more}\n[queue:>]\nretain = {retain}\n[topic:>]\nretain = {retain}\n"


def test_a_subscriber_catches_up_over_a_kill_while_more_is_published(store, start_broker, connect):
    broker = start_broker(retaining(store))
    subscriber = connect(broker)
    subscriber.subscribe(TOPIC, prefetch=10)
    send_many(connect(broker), TOPIC, 300, KB)
    seen = [subscriber.receive() for _ in range(10)]
    broker.kill()

    publisher, subscriber = connect(broker.start()), connect(broker)
    subscriber.subscribe(TOPIC, {"replay-after": seen[-1].headers["message-id"]}, prefetch=10)
    for number in range(300, 600):
        publisher.write("SEND", {}, numbered(number, KB), destination=TOPIC)
    while len(seen) < 600:
        seen.append(subscriber.receive())
        subscriber.write("ACK", subscriber.naming(seen[-1]))

    assert numbers(seen) == list(range(600))
    assert not any("replay-gap" in message.headers for message in seen)


def test_the_archive_gives_way_before_a_send_is_refused(store, start_broker, connect, queue):
    broker = start_broker(retaining(store, "max_size = 4MB"))
    most, _ = fill(connect(broker), queue)
    send_many(connect(broker), TOPIC, 300, SIZE)
    assert numbers(drain(connect(broker), queue)) == list(range(most))
    wait_until(lambda: stored(store.url, "archive") > most / 2)

    again, reason = fill(connect(broker), queue)

    assert "max_size" in reason
    assert again >= 0.95 * most
    assert "Traceback" not in broker.log()


def test_an_idle_broker_trims_by_the_retain_that_it_starts_with(store, start_broker, connect):
    broker = start_broker(retaining(store))
    send_many(connect(broker), TOPIC, 50, KB)
    broker.stop()
    assert stored(store.url, "archive") == 50

    start_broker(retaining(store, retain="1s"))

    wait_until(lambda: stored(store.url, "archive") == 0)
