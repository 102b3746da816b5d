import signal

import pytest

from tests.faults.support import MB, accepts_connections, drain, numbered, numbers, send_many
from tests.support import wait_until


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name)
def test_a_signal_commits_what_is_pending_and_exits_cleanly(
    store, start_broker, connect, queue, number
):
    broker = start_broker(store.settings + "[queue:>]\nmax_crashes = 1")
    send_many(connect(broker), queue, 10, 100)
    consumer = connect(broker)
    subscription = consumer.subscribe(queue, prefetch=0)
    held = consumer.pull(subscription, 10)
    consumer.write("BEGIN", transaction="open")
    consumer.write("SEND", {}, numbered(99, 10), destination=queue, transaction="open")
    for message in held[:4]:
        consumer.write("ACK", consumer.naming(message))
    # The pull's answer shows that the ACKs were read, and does not wait for their commit.
    assert consumer.pull(subscription) == []

    broker.send_signal(number)

    assert consumer.read() is None
    wait_until(lambda: not broker.running)
    assert broker.stop() == 0
    assert not accepts_connections(broker.port)
    assert "Traceback" not in broker.log()
    assert numbers(drain(connect(broker.start()), queue)) == [4, 5, 6, 7, 8, 9]


def test_a_stop_amid_sends_confirms_exactly_those_that_it_keeps(
    store, start_broker, connect, queue
):
    broker = start_broker(store.settings)
    producer = connect(broker)
    for number in range(3000):
        producer.write("SEND", {}, numbered(number, 256), destination=queue, receipt=number)
        if number == 1500:
            receipts = [producer.expect("RECEIPT")]

    assert broker.stop() == 0

    receipts += iter(producer.read, None)
    confirmed = [int(receipt.headers["receipt-id"]) for receipt in receipts]
    assert numbers(drain(connect(broker.start()), queue)) == confirmed


def test_a_stop_lets_a_busy_ack_auto_consumer_read_what_was_settled(start_broker, connect, queue):
    broker = start_broker()
    send_many(connect(broker), queue, 8000, 1000)
    consumer = connect(broker)
    consumer.subscribe(queue, ack="auto")
    before = [consumer.receive()]

    broker.send_signal(signal.SIGTERM)
    wait_until(lambda: not accepts_connections(broker.port))
    before += iter(consumer.read, None)

    wait_until(lambda: not broker.running)
    after = drain(connect(broker.start()), queue)
    assert numbers(before) + numbers(after) == list(range(8000))


def test_a_second_signal_leaves_the_stop_clean(start_broker, connect, queue):
    broker = start_broker()
    consumer, idle = connect(broker), connect(broker)
    consumer.subscribe(queue, ack="auto")
    send_many(connect(broker), queue, 1, 16 * MB)  # the stop waits until it has been read
    broker.send_signal(signal.SIGTERM)
    assert idle.read() is None

    broker.send_signal(signal.SIGTERM)

    assert len(consumer.receive().body) == 16 * MB
    wait_until(lambda: not broker.running)
    assert broker.stop() == 0
    assert "Traceback" not in broker.log()
