"""A client or a disk that does not keep up costs bounded memory, and stalls nobody else."""

import socket

import pytest

from tests.faults.support import (
    KB,
    MB,
    assert_flows,
    drain,
    memory,
    numbered,
    numbers,
    send_many,
    tampered_syncs,
    write_until_stalled,
)

SMALL_MEMORY = "[broker]\nmemory_limit = 4MB\n"
# The loads below are well over this, so a broker that kept them would fail.
MOST_GROWTH = 64 * MB


@pytest.mark.parametrize("ack", ["auto", "client-individual"])
@pytest.mark.parametrize("persistent", ["true", "false"])
def test_a_consumer_that_stops_reading_leaves_the_queue_to_others(
    start_broker, connect, queue, ack, persistent
):
    broker = start_broker(SMALL_MEMORY)
    stuck = connect(broker)
    stuck.subscribe(queue, ack=ack, prefetch=10_000)
    before = memory(broker)

    for _ in range(20):
        send_many(connect(broker), queue, 100, 64 * KB, persistent=persistent)

    assert memory(broker) - before < MOST_GROWTH
    taken = len(drain(connect(broker), queue))
    assert taken > 1500
    stuck.write("DISCONNECT", receipt="bye")
    commands = [frame.command for frame in iter(stuck.read, None)]
    assert commands == ["MESSAGE"] * (2000 - taken) + ["RECEIPT"]


def test_a_producer_that_never_reads_its_receipts_is_held_back(start_broker, connect, queue, topic):
    broker = start_broker()
    deaf = connect(broker)
    before = memory(broker)

    headers = {"destination": topic, "receipt": "r" * 1000}
    written = write_until_stalled(deaf, "SEND", headers, b"", most=128 * MB)

    assert memory(broker) - before < MOST_GROWTH
    assert_flows(connect(broker), queue)
    for _ in range(written):
        deaf.expect("RECEIPT")


@pytest.mark.parametrize("persistent", ["true", "false"])
def test_a_producer_that_outruns_the_disk_is_held_back(start_broker, connect, queue, persistent):
    broker = start_broker(SMALL_MEMORY)
    producer, sender, receiver = connect(broker), connect(broker), connect(broker)
    receiver.subscribe("/topic/other", ack="auto")
    before = memory(broker)

    with tampered_syncs(broker, "delay_enter=60s"):
        headers = {"destination": queue, "persistent": persistent}
        written = write_until_stalled(producer, "SEND", headers, bytes(16 * KB), most=128 * MB)
        assert memory(broker) - before < MOST_GROWTH
        sender.write("SEND", {}, "needs no disk", destination="/topic/other", persistent="false")
        assert receiver.receive().text == "needs no disk"

    producer.link.shutdown(socket.SHUT_WR)
    assert producer.read() is None
    assert len(drain(connect(broker), queue)) == written


def publish(peer, topic, keeping_up):
    for number in range(1600):
        peer.write("SEND", {}, numbered(number, 64 * KB), destination=topic)
        assert numbers([keeping_up.receive()]) == [number]


@pytest.mark.parametrize("limit", ["[topic:>]\nmax_lag = 1MB", SMALL_MEMORY])
def test_a_lagging_subscriber_loses_its_oldest_messages(start_broker, connect, topic, limit):
    broker = start_broker(limit)
    slow, quick = connect(broker), connect(broker)
    for peer in (slow, quick):
        peer.subscribe(topic, ack="auto")
    before = memory(broker)

    publish(connect(broker), topic, quick)

    assert memory(broker) - before < MOST_GROWTH
    seen = numbers([slow.receive()])
    while seen[-1] != 1599:
        seen += numbers([slow.receive()])
    assert seen == sorted(set(seen))
    assert len(seen) < 800
    assert seen[-10:] == list(range(1590, 1600))


def test_a_lagging_subscriber_is_disconnected_by_policy(start_broker, connect, topic):
    broker = start_broker("[topic:>]\nmax_lag = 1MB\nslow_subscriber = disconnect")
    slow, quick = connect(broker), connect(broker)
    slow.subscribe(topic, prefetch=2)
    quick.subscribe(topic, ack="auto")

    publish(connect(broker), topic, quick)

    assert numbers([slow.receive(), slow.receive()]) == [0, 1]
    assert "max_lag" in slow.error()
