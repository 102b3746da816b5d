"""Timeouts, together with back-pressure: a client is not blamed for the broker's delays."""

import pytest

from stompbroker.core.engine.journal import CONGESTED_AT
from stompbroker.server.greeter import READ_AHEAD
from stompbroker.server.session import MOST_UNREAD
from stompbroker.wire import encode_frame
from tests.core.harness import RecordingLink
from tests.core.support import DLQ, Q, consumer, contents, fill
from tests.support.front_door import FrontDoor


class Worker:
    """A session that holds one message."""

    def __init__(self, world, heart_beat="0,0"):
        self.world, self.link = world, RecordingLink()
        self.session = FrontDoor(world.broker).open(self.link)
        self.write("CONNECT", {"accept-version": "1.2", "heart-beat": heart_beat})
        self.write("SUBSCRIBE", {"id": "1", "destination": Q, "ack": "client"})
        fill(world, Q, ["job"])
        self.ack_id = self.link.take()[-1][1]["ack"]

    def write(self, command, headers, body=b""):
        self.session.receive(encode_frame(command, headers, body))

    def errors(self):
        return [headers["message"] for name, headers, _ in self.link.take() if name == "ERROR"]

    def leave_receipts_unread(self):
        """So many that the broker stops reading."""
        self.session.socket_backed_up()
        for _ in range((MOST_UNREAD + 2 * READ_AHEAD) // 8000):
            self.write("ACK", {"id": "unknown", "receipt": "r" * 8000})
        self.world.settle()
        assert self.session.connection.suspended


def pass_time_with_the_store_stalled(world, seconds):
    for _ in range(seconds * 10):
        world.clock.advance(0.1)


def test_an_ack_that_waits_behind_a_slow_disk_is_not_late(make_world):
    world = make_world("[queue:q]\nack_timeout = 2s")
    worker = Worker(world, "500,0")
    worker.write("SEND", {"destination": "/queue/out"}, b"x" * CONGESTED_AT)
    worker.write("ACK", {"id": worker.ack_id})
    worker.write("SEND", {"destination": "/queue/out"}, b"x" * 2 * READ_AHEAD)
    pass_time_with_the_store_stalled(world, 10)
    assert world.queue(Q).in_flight == 1
    world.settle()
    assert (worker.errors(), world.queue(Q).depth) == ([], 0)


def test_a_hung_consumer_still_times_out_once_the_disk_is_back(make_world):
    world = make_world("[queue:q]\nack_timeout = 2s")
    worker = Worker(world)
    worker.write("SEND", {"destination": "/queue/out"}, b"x" * CONGESTED_AT)
    pass_time_with_the_store_stalled(world, 10)
    world.wait(4.1)
    assert worker.errors() == ["no ACK within ack_timeout (2 s)"]


def test_a_client_with_unread_receipts_lives_as_long_as_it_reads(world):
    worker = Worker(world, "500,0")
    worker.leave_receipts_unread()
    for unsent in range(10, 0, -1):
        worker.link.unsent = unsent
        world.wait(0.9)
    assert worker.errors() == []
    world.wait(2.1)
    assert (worker.errors(), contents(world, Q)) == (["no heart-beat for two intervals"], ["job"])


@pytest.mark.parametrize("interrupted", [False, True])
def test_unread_receipts_do_not_put_off_ack_timeout(make_world, monkeypatch, interrupted):
    world = make_world("[queue:q]\nack_timeout = 2s")
    worker = Worker(world)
    monkeypatch.setattr(world.broker.agenda, "out_of_time", lambda: interrupted)
    worker.leave_receipts_unread()
    world.wait(2.1)
    assert contents(world, Q) == ["job"]


@pytest.mark.parametrize("how", ["no room", "a failed commit"])
def test_a_full_store_does_not_count_and_lets_the_next_pass(make_world, how):
    world = make_world("[queue:q]\nmax_crashes = 1")
    worker = Worker(world)
    fill(world, Q, ["next"])
    if how == "no room":
        world.store.room = 0
    else:
        world.store.failure = "the disk is full"
    worker.write("SEND", {"destination": "/queue/out"})
    world.settle()
    world.store.failure = None
    heir = consumer(world)
    assert (len(worker.errors()), heir.texts()) == (1, ["next"])
    world.wait(1.1)
    assert (heir.texts(), contents(world, DLQ)) == (["job"], [])
