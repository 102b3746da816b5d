"""The headers for jobs, as they look on the wire in each version of STOMP."""

import pytest

from stompbroker.passwords import hash_password
from tests.core.jobs.support import because, keyed, once


@pytest.fixture
def worker(broker, connect, version):
    return connect(broker, version=version)


def test_only_the_receipt_of_a_dropped_send_says_duplicate(worker, queue, drain):
    sends = [once("a:b"), once("a:b"), keyed("k"), keyed("k", "keep"), keyed("k"), {}]
    for n, headers in enumerate(sends):
        worker.write("SEND", headers, str(n), destination=queue, receipt=n)
    assert [worker.expect("RECEIPT").headers for _ in sends] == [
        {"receipt-id": str(n)} | ({"duplicate": "true"} if n in (1, 3) else {}) for n in range(6)
    ]
    assert drain(queue) == [b"0", b"4", b"5"]


def test_a_composite_is_no_duplicate_while_its_topic_takes_the_message(worker, queue):
    worker.send(queue, "alone", once("a"))
    for n in range(2):
        worker.write("SEND", once("a"), destination=f"{queue},/topic/{queue}", receipt=n)
    assert [worker.expect("RECEIPT").headers.get("duplicate") for _ in range(2)] == [None, "true"]


def test_a_nack_gives_its_reason_to_the_next_delivery(worker, queue):
    worker.subscribe(queue)
    worker.send(queue)
    worker.nack(worker.receive(), **because("no route"), **{"stompbroker.delay": 0})
    assert worker.receive().headers["stompbroker.failure-reason"] == "no route"


def test_a_late_ack_leaves_the_next_delivery_alone(worker, broker, connect, queue, drain):
    subscription = worker.subscribe(queue, lease=100, prefetch=0)
    worker.send(queue, "a")
    (old,) = worker.pull(subscription)
    other = connect(broker)
    other.subscribe(queue)
    assert other.receive().headers["stompbroker.failure-reason"] == "lease expired"
    worker.send("/pull", extend=old.headers["message-id"])
    worker.ack(old)
    other.disconnect()
    assert drain(queue) == [b"a"]


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_before_1_2_a_worker_that_owes_the_answer_does_not_get_the_message(
    worker, broker, connect, queue
):
    worker.subscribe(queue, lease=300, prefetch=5)
    worker.send(queue, "a")
    old = worker.receive()
    other = connect(broker)
    assert [each.text for each in other.pull(other.subscribe(queue, prefetch=0), 1, 9000)] == ["a"]
    other.disconnect()
    worker.send(queue, "b")
    second = worker.receive()
    assert second.text == "b"
    worker.ack(second)
    worker.ack(old)
    assert worker.receive().text == "a"


@pytest.mark.parametrize(
    ("command", "header", "value"),
    [
        ("SEND", "stompbroker.dedup-id", "x" * 513),
        ("SEND", "stompbroker.unique-key", "x" * 513),
        ("SEND", "stompbroker.unique-mode", "swap"),
        ("NACK", "stompbroker.delay", "soon"),
        ("SUBSCRIBE", "lease", "soon"),
        ("SUBSCRIBE", "stompbroker.tell-pull-only", "maybe"),
    ],
    ids=lambda value: value[:30],
)
def test_a_malformed_value_gets_an_error_that_names_its_header(
    worker, queue, command, header, value
):
    worker.write(command, {header: value}, destination=queue, id="1")
    assert header in worker.error()


def test_the_broker_tells_its_window_and_who_must_pull_only_when_asked(
    worker, broker, connect, version, queue
):
    assert "stompbroker.dedup-window" not in worker.connected.headers
    asking = connect(broker, {"stompbroker.tell-dedup-window": "true"}, version=version)
    assert asking.connected.headers["stompbroker.dedup-window"] == "600000"
    for prefetch, answer in ((0, "true"), (1, "false")):
        headers = {"stompbroker.tell-pull-only": "true", "activemq.prefetchSize": prefetch}
        asking.write("SUBSCRIBE", headers, destination=queue, id=prefetch, ack="client", receipt=1)
        assert asking.expect("RECEIPT").headers["pull-only"] == answer


@pytest.mark.parametrize("in_flight", [False, True])
def test_a_confirmed_cancel_and_a_confirmed_id_outlast_a_kill(start_broker, connect, in_flight):
    broker = start_broker()
    client = connect(broker)
    client.subscribe("/queue/q", prefetch=int(in_flight))
    client.send("/queue/q", "cancelled", keyed("k") | once("a"))
    client.send("/queue/q", "", keyed("k", "cancel"))
    broker.kill()
    broker.start()
    client = connect(broker)
    client.write("SEND", once("a"), destination="/queue/q", receipt="r")
    assert client.expect("RECEIPT").headers["duplicate"] == "true"
    assert client.pull(client.subscribe("/queue/q", prefetch=0)) == []


def test_extending_a_lease_needs_no_right_to_send(start_broker, connect):
    user = f"[user:w]\npassword_hash = {hash_password('secret')}\nsend =\nsubscribe = /queue/q\n"
    worker = connect(start_broker(user), login="w", passcode="secret")
    worker.send("/pull", extend="an-expired-id")
    worker.write("SEND", destination="/queue/q")
    assert "/queue/q" in worker.error()
