"""Up to a limit all is well. Past it comes an ERROR that names it, before the input has ended."""

import select
from dataclasses import fields
from random import Random

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.config import Limits
from tests.api.support import Api
from tests.faults.support import KB, MB, STALL_SECONDS, assert_flows, drain, numbers, send_many
from tests.support import wait_until
from tests.support.peer import Peer

SETTINGS = """
[limits]
max_body = 100KB
max_headers = 20
max_header_size = 1KB
max_subscriptions = 3
max_transactions = 2
max_transaction_size = 200KB
max_transaction_messages = 6
max_dedup_ids = 2
max_selector_length = 100
max_selector_depth = 5
[queue:short.>]
max_length = 3
[topic:short.>]
max_length = 3
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("limits"), SETTINGS) as process:
        yield process


def test_every_limit_has_a_test_here(request):
    source = request.path.read_text()
    assert [field.name for field in fields(Limits) if f"{field.name} = " not in source] == []


@pytest.mark.parametrize(
    ("limit", "unfinished"),
    [
        ("max_body", b"content-length:102401\n\n"),
        ("max_body", b"\n" + b"x" * 101 * KB),
        ("max_headers", b"".join(b"h%d:v\n" % number for number in range(21))),
        ("max_header_size", b"long:" + b"x" * 2 * KB),
    ],
    ids=["declared body", "undeclared body", "headers", "header"],
)
def test_a_frame_past_a_limit_is_refused_before_it_ends(broker, connect, queue, limit, unfinished):
    peer = connect(broker)
    peer.send(queue, bytes(100 * KB), {f"h{number}": "x" * 1000 for number in range(17)})

    peer.link.sendall(f"SEND\ndestination:{queue}\n".encode() + unfinished)

    assert limit in peer.error()
    assert len(drain(connect(broker), queue)) == 1


def test_max_subscriptions_counts_those_that_are_open(broker, connect, queue):
    peer = connect(broker)
    peer.request("UNSUBSCRIBE", id=peer.subscribe(queue))
    for _ in range(3):
        peer.subscribe(queue)
    peer.write("SUBSCRIBE", id="one more", destination=queue)
    assert "max_subscriptions" in peer.error()


def test_max_transactions_counts_those_that_are_open(broker, connect):
    peer = connect(broker)
    for command, name in (("BEGIN", "a"), ("BEGIN", "b"), ("ABORT", "a"), ("BEGIN", "c")):
        peer.request(command, transaction=name)
    peer.write("BEGIN", transaction="d")
    assert "max_transactions" in peer.error()


def test_max_transaction_size_covers_all_that_a_connection_has_open(broker, connect, queue):
    peer = connect(broker)
    for name in ("committed", "a", "b"):
        peer.write("BEGIN", transaction=name)
        peer.send(queue, bytes(90 * KB), transaction=name)
        if name == "committed":
            peer.request("COMMIT", transaction=name)
    peer.write("SEND", {}, bytes(90 * KB), destination=queue, transaction="a")
    assert "max_transaction_size" in peer.error()
    assert len(drain(connect(broker), queue)) == 1


def test_max_dedup_ids_bounds_memory_and_forgets_nothing(broker, connect, queue):
    peer = connect(broker)
    for number in [*range(20)] * 2:
        peer.write("SEND", {"stompbroker.dedup-id": number}, str(number), destination=queue)
    assert [message.text for message in drain(peer, queue)] == [str(n) for n in range(20)]


def test_max_transaction_messages_counts_the_copies(broker, connect, queue):
    peer = connect(broker)
    for name, sends in (("within", 3), ("past", 4)):
        peer.write("BEGIN", transaction=name)
        for _ in range(sends):
            peer.send(f"{queue}.a,{queue}.b", name, transaction=name)
    peer.request("COMMIT", transaction="within")
    peer.write("COMMIT", transaction="past")
    assert "max_transaction_messages" in peer.error()
    assert [message.text for message in drain(connect(broker), f"{queue}.a")] == ["within"] * 3


@pytest.mark.parametrize(
    ("limit", "within", "past"),
    [
        ("max_selector_length", f"a = '{'x' * 94}'", f"a = '{'x' * 95}'"),
        ("max_selector_depth", "((a = 1))", "((((((a = 1))))))"),
    ],
    ids=["length", "depth"],
)
def test_a_selector_past_a_limit_is_refused(broker, connect, queue, limit, within, past):
    peer = connect(broker)
    peer.subscribe(queue, selector=within)
    peer.write("SUBSCRIBE", id="past", destination=queue, selector=past)
    assert limit in peer.error()


def test_max_length_refuses_sends_until_a_message_is_acknowledged(broker, connect):
    queue = "/queue/short.jobs"
    consumer = connect(broker)
    consumer.subscribe(queue, prefetch=1)
    producer = connect(broker)
    send_many(producer, queue, 3, 10)

    producer.write("SEND", {}, "refused", destination=queue, persistent="false")

    assert "max_length" in producer.error()
    consumer.ack(consumer.receive())
    consumer.disconnect()
    connect(broker).send(queue, "3 fits")
    assert numbers(drain(connect(broker), queue)) == [1, 2, 3]


def test_a_full_durable_subscription_refuses_sends_to_its_topic(broker, connect):
    topic, durable = "/topic/short.news", {"activemq.subscriptionName": "away"}
    producer = connect(broker)
    drain(producer, topic, durable)
    send_many(producer, topic, 3, 10)

    producer.write("SEND", {}, "refused", destination=topic)

    assert "max_length" in producer.error()
    assert numbers(drain(connect(broker), topic, durable)) == [0, 1, 2]


def test_max_connections_admits_another_when_one_leaves(start_broker, connect, queue):
    broker = start_broker("[limits]\nmax_connections = 2")
    first, second = connect(broker), connect(broker)

    with Peer.dial(broker.port) as third:
        assert "max_connections" in third.error()
    assert_flows(first, queue)

    def admitted():
        with Peer.dial(broker.port) as peer:
            peer.write("CONNECT", {"accept-version": "1.2"})
            return peer.read().command == "CONNECTED"

    second.close()
    wait_until(admitted)


def test_connect_timeout_closes_only_those_that_have_not_connected(start_broker, connect, queue):
    broker = start_broker("[limits]\nconnect_timeout = 1s")
    connected = connect(broker)
    with Peer.dial(broker.port) as silent, Peer.dial(broker.port) as unfinished:
        unfinished.link.sendall(b"CONNECT\naccept-version:1.2\n")
        assert "connect_timeout" in silent.error()
        assert "connect_timeout" in unfinished.error()
    assert_flows(connected, queue)


def test_max_buffered_pauses_a_later_upload_until_the_first_ends(start_broker, connect, queue):
    broker = start_broker("[limits]\nmax_buffered = 3MB")
    first, second = connect(broker), connect(broker)
    head = b"SEND\ndestination:/topic/nobody\nreceipt:done\n\n"
    first.link.sendall(head + b"x" * 4 * MB)
    wait_until(lambda: Api(broker).get("/overview")["memory_used"] > 4 * MB)
    second.link.sendall(head)

    while select.select([], [second.link], [], STALL_SECONDS)[1]:
        second.link.send(b"x" * 16 * KB)

    assert Api(broker).get("/overview")["memory_used"] < 6 * MB
    assert_flows(connect(broker), queue)
    for peer in (first, second):
        peer.link.sendall(b"\0")
        peer.expect("RECEIPT")


def test_max_destinations_refuses_only_new_ones(start_broker, connect):
    broker = start_broker("[limits]\nmax_destinations = 2")
    connect(broker).send("/queue/a")
    connect(broker).subscribe("/topic/b")

    for command, name in (("SEND", "/queue/c"), ("SUBSCRIBE", "/topic/d")):
        peer = connect(broker)
        peer.write(command, id="s", destination=name)
        assert "max_destinations" in peer.error()
    connect(broker).send("/queue/a")


def test_idle_destinations_are_forgotten_and_others_kept(sqlite_store, start_broker, connect):
    broker = start_broker(sqlite_store.settings + "[limits]\nidle_destination_timeout = 50ms")
    peer = connect(broker)
    peer.send("/queue/holding", "kept")
    peer.send("/queue/delayed", "kept", AMQ_SCHEDULED_DELAY=3_600_000)
    peer.subscribe("/queue/watched")
    assert_flows(peer, "/queue/used")

    def saved():
        return {name.decode() for (name,) in sqlite_store.run("SELECT address FROM queues")}

    wait_until(lambda: "/queue/used" not in saved())
    assert saved() == {"/queue/holding", "/queue/delayed", "/queue/watched"}
    assert_flows(peer, "/queue/used")


def test_past_max_groups_idle_groups_are_forgotten_and_nothing_is_refused(
    start_broker, connect, queue
):
    broker = start_broker("[limits]\nmax_groups = 2")
    producer, owner, other = connect(broker), connect(broker), connect(broker)
    owning = owner.subscribe(queue, prefetch=0)
    for group in ("a", "b", "c", "d"):
        producer.send(queue, group, JMSXGroupID=group)
        owner.ack(*owner.pull(owning))

    for group in ("a", "d"):
        producer.send(queue, group, JMSXGroupID=group)

    assert [message.text for message in drain(other, queue)] == ["a"]
    assert [message.text for message in owner.pull(owning)] == ["d"]


def test_the_largest_message_survives_a_kill_and_dead_lettering(
    store, start_broker, connect, queue
):
    body = Random(0).randbytes(MB) * 100
    broker = start_broker(store.settings + "[queue:>]\nretry_delays =")
    connect(broker).send(queue, body)
    broker.kill()
    peer = connect(broker.start())
    peer.subscribe(queue)

    message = peer.receive()
    intact = [message.body == body]  # a failed comparison of these must not be printed
    peer.nack(message)
    intact += [letter.body == body for letter in drain(peer, "/queue/ActiveMQ.DLQ")]

    assert intact == [True, True]
    assert store.rows() == 0
