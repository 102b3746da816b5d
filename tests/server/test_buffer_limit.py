"""`max_buffered`, on real sessions with a clock that the test moves."""

import pytest

from stompbroker.config import loads
from stompbroker.server.buffer_limit import PATIENCE
from tests.core.conftest import make_world  # noqa: F401
from tests.core.harness import RecordingLink
from tests.support.front_door import FrontDoor

MB = 1024 * 1024
SETTINGS = "[limits]\nmax_buffered = 5MB\n[queue:timed]\nack_timeout = 5s\n"
UPLOAD = b"SEND\ndestination:/topic/nobody\nreceipt:done\n\n"


class Socket(RecordingLink):
    def __init__(self, world, sessions, headers):
        super().__init__()
        self.world, self.reading = world, True
        self.session = sessions.open(self)
        self.say(f"CONNECT\naccept-version:1.2\n{headers}\n\0".encode())
        self.take()

    def set_reading(self, reading):
        self.reading = reading

    def say(self, data):
        assert self.reading
        self.session.receive(data)
        self.world.settle()
        return self

    def upload(self, size):
        return self.say(UPLOAD + b"x" * size)

    def transact(self, name, size):
        send = f"SEND\ndestination:/topic/nobody\ntransaction:{name}\n\n".encode()
        return self.say(f"BEGIN\ntransaction:{name}\n\n\0".encode() + send + b"x" * size + b"\0")

    def commit(self, name):
        return self.say(f"COMMIT\ntransaction:{name}\n\n\0".encode())

    def errors(self):
        return [headers["message"] for command, headers, _ in self.take() if command == "ERROR"]


@pytest.fixture
def world(make_world):  # noqa: F811
    return make_world(SETTINGS)


@pytest.fixture
def dial(world):
    sessions = FrontDoor(world.broker)
    return lambda headers="": Socket(world, sessions, headers)


def pass_seconds(world, seconds, each_second=lambda: None):
    for _ in range(int(seconds)):
        each_second()
        world.wait(1)


@pytest.mark.parametrize(
    ("settings", "megabytes"),
    [("", 1024), ("max_body = 300MB", 4 * 428), ("max_body = 300MB\nmax_buffered = 7MB", 7)],
)
def test_the_default_follows_the_largest_frame_and_transaction(tmp_path, settings, megabytes):
    assert loads(f"[limits]\n{settings}", folder=tmp_path).limits.most_buffered == megabytes * MB


def test_past_the_limit_only_the_oldest_and_the_small_are_read(world, dial):
    oldest, second = dial().upload(2 * MB), dial().transact("t", 2 * MB)
    assert oldest.reading and second.reading

    third, small = dial().upload(2 * MB), dial().upload(MB // 2)
    second.say(b"\n")
    oldest.say(b"x" * 4 * MB)

    assert [each.reading for each in (oldest, second, third, small)] == [True, False, False, True]
    assert world.broker.memory.total == pytest.approx(10.5 * MB, abs=2000)
    oldest.say(b"\0")
    assert second.reading and third.reading


def test_the_next_in_line_goes_on_while_the_limit_is_still_passed(dial):
    first, second, third = (dial().upload(3 * MB) for _ in range(3))
    first.say(b"\0")
    assert [each.reading for each in (first, second, third)] == [True, True, False]


@pytest.mark.parametrize("hold", [Socket.upload, lambda peer, size: peer.transact("t", size)])
def test_a_lost_connection_makes_way_and_is_no_longer_counted(world, dial, hold):
    first, second = hold(dial(), 3 * MB), dial().upload(3 * MB)
    first.session.connection_lost()
    world.settle()
    assert second.reading
    assert world.broker.memory.total == 3 * MB + len(UPLOAD)


def test_the_oldest_gets_an_error_if_it_only_beats_and_sends_beside_its_transaction(world, dial):
    oldest, waiting = dial().transact("t", 3 * MB), dial().upload(3 * MB)

    pass_seconds(world, PATIENCE - 1, lambda: oldest.say(b"\n" + UPLOAD + b"\0"))
    assert (oldest.errors(), waiting.reading) == ([], False)
    pass_seconds(world, 2)

    (error,) = oldest.errors()
    assert "max_buffered (5242880 bytes)" in error
    assert (waiting.errors(), waiting.reading) == ([], True)


def test_within_the_limit_a_sender_may_rest(world, dial):
    resting = dial().upload(4 * MB)
    pass_seconds(world, 2 * PATIENCE)
    assert resting.errors() == []


def test_the_paused_miss_no_heart_beat_and_no_ack_timeout_beside_a_slow_sender(world, dial):
    worker = dial("heart-beat:1000,0\n")
    worker.say(b"SUBSCRIBE\nid:1\ndestination:/queue/timed\nack:client\n\n\0")
    world.connect().send("/queue/timed")
    slow = dial().upload(3 * MB)
    worker.upload(3 * MB)

    pass_seconds(world, 2 * PATIENCE, lambda: slow.say(b"x"))
    slow.say(b"\0")
    worker.say(b"\0")
    assert (slow.errors(), worker.errors()) == ([], [])

    pass_seconds(world, 11, lambda: worker.say(b"\n"))
    assert worker.errors() == ["no ACK within ack_timeout (5 s)"]


def test_overlapping_transactions_do_not_keep_the_others_waiting_for_ever(dial):
    busy, waiting = dial().transact("a", 3 * MB), dial().upload(4 * MB)
    busy.transact("b", 2 * MB)
    assert not waiting.reading

    busy.commit("a")

    assert (busy.reading, waiting.reading) == (False, True)
