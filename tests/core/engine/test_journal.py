from itertools import count

import pytest

from stompbroker.core.engine.journal import ALWAYS_MOVABLE
from stompbroker.core.errors import Refused
from stompbroker.core.ports import keys
from tests.core.harness import RecordingLink
from tests.support.front_door import FrontDoor

Q = "/queue/q"


def contents(world, destination=Q):
    reader = world.connect()
    reader.subscribe(destination, ack="auto")
    world.settle()
    return reader.texts()


def test_nothing_overtakes_an_uncommitted_message(world):
    client = world.connect()
    client.subscribe(Q)
    world.prompt = False
    client.send(Q, "stored")
    client.send(Q, "not stored", persistent="false")
    world.store.work()
    assert client.inbox == []
    world.store.reply()
    assert client.texts() == ["stored", "not stored"]


def test_sends_during_one_commit_share_the_next(world):
    client = world.connect()
    world.prompt = False
    for n in range(100):
        client.send(Q, str(n))
    world.settle()
    assert world.store.commits == 2


def test_an_ack_that_nobody_waits_for_is_committed_within_50_ms(world):
    client = world.connect()
    client.send(Q, "x")
    client.subscribe(Q)
    client.ack(*client.take())
    world.wait(0.05)
    world.crash()
    assert contents(world) == []


def test_a_transaction_shows_nothing_anywhere_before_its_commit(world):
    client = world.connect()
    client.subscribe("/topic/t")
    client.begin()
    client.send("/topic/t", "news", transaction="t")
    client.send(Q, "job", transaction="t")
    world.prompt = False
    client.commit()
    assert client.inbox == []
    world.settle()
    assert client.texts() == ["news"]


def test_a_failed_commit_refuses_its_senders_and_keeps_everyone_elses_acks(world):
    consumer, producer = world.connect(), world.connect()
    producer.send(Q, "old")
    consumer.subscribe(Q)
    world.store.failure = "the disk is full"
    consumer.ack(*consumer.take())
    producer.send(Q, "new")
    assert "the disk is full" in producer.error
    assert (consumer.error, consumer.inbox) == (None, [])
    with pytest.raises(Refused, match="the disk is full"):
        world.connect().send(Q, "later")
    world.store.failure = None
    world.wait(1.1)
    world.connect().send(Q, "recovered")
    world.crash()
    assert contents(world) == ["recovered"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_failed_commit_undoes_a_whole_transaction(world, restart):
    worker = world.connect()
    for body in ("acked", "nacked"):
        worker.send(Q, body)
    worker.subscribe(Q)
    acked, nacked = worker.take()
    worker.begin()
    worker.ack(acked, transaction="t")
    worker.nack(nacked, transaction="t")
    worker.send("/queue/results", "result", transaction="t")
    world.store.failure = "the disk is full"
    worker.commit()
    world.store.failure = None
    world.wait(10)
    if restart:
        world.crash()
    assert (contents(world), contents(world, "/queue/results")) == (["acked", "nacked"], [])


def test_a_transaction_past_max_length_is_refused_whole(make_world):
    world = make_world("[queue:q]\nmax_length = 2")
    client = world.connect()
    client.begin()
    for destination in ("/queue/other", Q, Q, Q):
        client.send(destination, "x", transaction="t")
    with pytest.raises(Refused, match="max_length"):
        client.commit()
    assert contents(world) == contents(world, "/queue/other") == []


def test_a_run_that_outlasts_its_epoch_reuses_no_number_after_a_restart(world):
    world.broker.context.sequence = count(keys.first_sequence(2) - 5)
    world.wait(2)
    client = world.connect()
    for n in range(10):
        client.send(Q, str(n))
    world.crash()
    world.connect().send(Q, "last")
    assert contents(world) == [*map(str, range(10)), "last"]


def test_a_failed_transaction_is_refused_even_if_its_destination_has_gone(world):
    requester, worker = world.connect(), world.connect()
    requester.send(Q, "job", {"reply-to": "/temp-queue/r"})
    worker.subscribe(Q)
    (job,) = worker.take()
    worker.begin()
    worker.ack(job, transaction="t")
    worker.send(job.headers["reply-to"], "reply", transaction="t")
    world.prompt, world.store.failure = False, "the disk is full"
    worker.commit()
    requester.close()
    world.settle()
    assert "the disk is full" in worker.error


def test_nothing_piles_up_behind_a_commit_that_keeps_failing(world):
    client = world.connect()
    client.send(Q, "x")
    client.subscribe(Q)
    world.store.failure = "the disk is full"
    client.nack(*client.take())
    with pytest.raises(Refused, match="the disk is full"):
        world.connect().send(Q, "would wait in memory", persistent="false")
    world.connect().send("/queue/other", "flows", persistent="false")
    assert contents(world, "/queue/other") == ["flows"]


def test_a_sender_knows_which_commit_its_unstored_message_waits_behind(world):
    first, second = world.connect(), world.connect()
    world.prompt = False
    first.send(Q, "stored")
    second.send(Q, "not stored", persistent="false")
    assert (
        second.connection.send_ticket
        == first.connection.send_ticket
        > world.broker.journal.committed
    )


class TestWithNoRoomOnTheDisk:
    """Messages still move, but never so many at once that their commit could not fit."""

    SIZE = 100 * 1024

    def fill(self, world, count, destination=Q, size=SIZE, **headers):
        client = world.connect()
        for n in range(count):
            client.send(destination, str(n).ljust(size), headers)

    def run_out(self, world):
        commit = world.store.commit

        def commit_within_the_reserve(batch, done):
            # Copies with one `bytes` object are stored as one body.
            sizes = {id(row.body or row): row.size for row in batch.inserts}
            assert sum(sizes.values()) <= ALWAYS_MOVABLE
            commit(batch, done)

        world.store.commit = commit_within_the_reserve
        world.store.room = world.store.headroom = 0

    def test_a_nack_of_too_much_is_refused_and_loses_nothing(self, world):
        self.fill(world, 20)
        self.run_out(world)
        client = world.connect()
        client.subscribe(Q, ack="client")
        held = client.take()
        client.nack(held[0])
        with pytest.raises(Refused, match="the store is full"):
            client.nack(held[-1])
        client.close()
        world.wait(2)
        assert [int(text) for text in contents(world)] == [*range(1, 20), 0]

    @pytest.mark.parametrize("transacted", [False, True])
    def test_a_nack_that_fits_after_the_next_commit_waits_for_it(self, world, transacted):
        self.fill(world, 6)
        self.run_out(world)
        busy, link = world.connect(), RecordingLink()
        busy.subscribe(Q, prefetch=5, ack="client")
        session = FrontDoor(world.broker).open(link)
        session.receive(b"CONNECT\naccept-version:1.2\n\n\0")
        session.receive(b"SUBSCRIBE\nid:1\ndestination:/queue/q\nack:client\n\n\0")
        world.settle()
        _, (_, last, _) = link.take()
        *_, client = world.broker.peers.values()
        frame = f"NACK\nid:{last['ack']}\nrequeue:false\n"
        if transacted:
            session.receive(f"BEGIN\ntransaction:t\n\n\0{frame}transaction:t\n\n\0".encode())
            session.receive(b"SEND\ndestination:/queue/out\npersistent:false\ntransaction:t\n\nx\0")
            frame = "COMMIT\ntransaction:t\n"
        world.prompt = False
        busy.nack(busy.take()[-1], requeue="false")

        session.receive(f"{frame}receipt:nack\n\n\0DISCONNECT\nreceipt:bye\n\n\0".encode())
        assert link.take() == []
        world.settle()

        assert [headers for _, headers, _ in link.take()] == [
            {"receipt-id": "nack"},
            {"receipt-id": "bye"},
        ]
        assert (world.queue(Q).depth, world.queue("/queue/ActiveMQ.DLQ").depth) == (0, 6)
        sent = ["x"] if transacted else []
        world.prompt = True
        assert (client.sent, contents(world, "/queue/out")) == (len(sent), sent)

    def test_a_nack_does_not_wait_for_a_commit_that_keeps_failing(self, world):
        self.fill(world, 6)
        self.run_out(world)
        client = world.connect()
        client.subscribe(Q, ack="client")
        *_, fifth, sixth = client.take()
        world.store.failure = "the disk is full"
        client.nack(fifth)
        with pytest.raises(Refused, match="the disk is full"):
            client.nack(sixth)

    def test_expiry_goes_in_small_steps_and_leaves_what_is_too_large_until_later(self, world):
        expires = int(world.clock.wall() * 1000) + 1000
        self.fill(world, 1, size=2 * ALWAYS_MOVABLE, persistent="true", expires=expires)
        self.fill(world, 20, persistent="true", expires=expires)
        commit = world.store.commit
        self.run_out(world)
        world.wait(3)
        assert contents(world) == []
        assert (world.queue(Q).depth, world.queue("/queue/ActiveMQ.DLQ").depth) == (1, 20)
        world.store.commit, world.store.headroom = commit, 2**60
        world.wait(3)
        assert world.queue("/queue/ActiveMQ.DLQ").depth == 21

    def test_scheduled_copies_come_as_consumers_take_them(self, world):
        queues = [f"/queue/Consumer.{name}.VirtualTopic.T" for name in "ABC"]
        client = world.connect()
        for queue in queues:
            client.subscribe(queue, prefetch=1)
        self.fill(world, 6, "/topic/VirtualTopic.T", AMQ_SCHEDULED_DELAY=1000)
        self.run_out(world)
        texts = []
        for _ in range(6):
            world.wait(5)
            assert [world.queue(queue).depth for queue in queues] == [1, 1, 1]
            texts += client.drain()
        assert sorted(map(int, texts)) == sorted([*range(6)] * 3)


def test_the_next_commit_starts_before_the_last_one_is_answered(world, monkeypatch):
    client = world.connect()
    client.subscribe(Q)
    world.prompt = False
    client.send(Q, "first")
    client.send(Q, "second")
    world.store.work()
    delivered_by_then, commit = [], world.store.commit

    def note(batch, done):
        delivered_by_then.append(world.broker.context.delivered)
        commit(batch, done)

    monkeypatch.setattr(world.store, "commit", note)
    world.store.reply()
    assert delivered_by_then == [0]
    assert client.texts() == ["first"]
