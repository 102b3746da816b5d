"""What large bodies and many changes cost the store."""

import pytest

from stompbroker.core.engine import journal
from stompbroker.core.errors import Full
from stompbroker.core.ports.store import Scan
from stompbroker.selector import Term

KB = 1024
Q, TOPIC = "/queue/q", "/topic/VirtualTopic.news"
QUEUES = [f"/queue/Consumer.c{n}.VirtualTopic.news" for n in range(80)]


def body_bytes(world):
    world.wait(0.1)
    sql = "SELECT total(length(body)) FROM messages"
    return world.store.database._backend.execute(sql)[0][0]


def make_queues(world):
    client = world.connect()
    for queue in QUEUES:
        client.subscribe(queue)
    client.close()


def consume(world, queues=QUEUES):
    client = world.connect()
    for queue in queues:
        client.subscribe(queue)
    return client


@pytest.mark.parametrize("size", [10 * KB, 100 * KB])
@pytest.mark.parametrize("way", ["virtual topic", "composite", "transaction", "scheduled"])
def test_a_body_is_stored_once_through_retries_and_dead_letters(make_world, way, size):
    world, body = make_world("[queue:>]\nretry_delays = 1s"), b"x" * size
    make_queues(world)
    sender = world.connect()
    if way == "transaction":
        sender.begin()
        sender.send(TOPIC, body, transaction="t")
        sender.commit()
    elif way == "scheduled":
        sender.send(TOPIC, body, AMQ_SCHEDULED_DELAY=1000)
        world.wait(2)
    else:
        sender.send(TOPIC if way == "virtual topic" else ",".join(QUEUES), body)
    assert body_bytes(world) == size
    world.restart()
    client = consume(world)
    for _ in range(2):
        taken = client.take()
        assert [got.body for got in taken] == [body] * len(QUEUES)
        assert len({id(got.body) for got in taken}) == 1
        for got in taken:
            client.nack(got)
        assert body_bytes(world) == size
        world.wait(2)
    assert consume(world, ["/queue/ActiveMQ.DLQ"]).drain() == [body.decode()] * len(QUEUES)
    assert body_bytes(world) == 0


def test_copies_that_spill_one_by_one_share_their_body(make_world):
    world, body = make_world("[broker]\nmemory_limit = 1MB"), b"x" * 2000 * KB
    make_queues(world)
    world.connect().send(TOPIC, body, persistent="false")
    world.wait(100)
    assert 0 < body_bytes(world) <= 2 * len(body)
    assert consume(world).drain() == [body.decode()] * len(QUEUES)


@pytest.mark.parametrize("copies", [5, len(QUEUES)])
def test_room_is_needed_for_one_body_only(world, copies):
    client, address = world.connect(), ",".join(QUEUES[:copies])
    world.store.room = 1500 * KB
    with pytest.raises(Full):
        client.send(address, bytes(1500 * KB))
    world.prompt = False
    client.send(address, bytes(1000 * KB))
    assert 1000 * KB < world.broker.journal.uncommitted_bytes < 1500 * KB
    world.settle()
    assert world.broker.journal.uncommitted_bytes == world.broker.journal.reserved == 0
    assert world.queue(QUEUES[0]).depth == 1


@pytest.fixture
def batches(world, monkeypatch):
    seen, commit = [], world.store.database.commit

    def note(batch):
        seen.append(max(len(batch.amendments), len(batch.deletes)))
        return commit(batch)

    monkeypatch.setattr(world.store.database, "commit", note)
    monkeypatch.setattr(journal, "PACED_BYTES", 10 * (journal.PACED_ROW + 20 * KB))
    return seen


def holding(world, count, **headers):
    client = world.connect()
    for number in range(count):
        client.send(Q, b"%02d" % number + bytes(20 * KB - 2))
    client.subscribe(Q, **headers)
    return client


@pytest.mark.parametrize("way", ["leave", "nack"])
def test_long_work_is_cut_into_short_commits(world, batches, way):
    client = holding(world, 45, ack="client")
    batches.clear()
    if way == "leave":
        client.close()
    else:
        client.nack(client.take()[-1])
    world.wait(0.1)
    assert batches == [10, 10, 10, 10, 5]


@pytest.mark.parametrize("mode", ["client", "client-individual"])
def test_large_bodies_are_deleted_in_short_commits(world, batches, mode):
    client = holding(world, 90, ack=mode)
    batches.clear()
    for got in client.take()[-1 if mode == "client" else 0 :]:
        client.request("ACK", {"id": f"{got.token}.{got.subscription.number}"})
    world.wait(0.1)
    assert batches == [46, 44]


def test_messages_go_back_in_order_even_if_commits_fail_meanwhile(world, batches):
    client = holding(world, 45)
    world.store.failure = "the disk is full"
    client.close()
    world.wait(2)
    assert [got.body[:2] for got in consume(world, [Q]).take()] == [b"%02d" % n for n in range(45)]


def test_a_queue_with_many_searches_delays_anothers_read_by_only_a_few(world):
    reads, answered = world.broker.context.reads, []
    search = Scan(1, 0, 9, 1, 0, (Term("a", frozenset("b")),))
    for scan in (*[search] * 100, Scan(2, 0, 9, 1, 0)):
        reads.scan(scan, 100_000, lambda page, scan=scan: answered.append(scan.queue))
    world.settle()
    assert len(answered) == 101
    assert answered.index(2) <= 5
