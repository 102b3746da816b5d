"""What is frozen is still freed: at once if it is no cycle, or else by a thaw."""

import gc
import weakref

import pytest

from stompbroker.server import collector
from stompbroker.server.collector import INTERVAL, Collector
from tests.core.conftest import make_world, world  # noqa: F401
from tests.core.harness import RecordingLink
from tests.support.clock import ManualClock
from tests.support.front_door import FrontDoor


class Reactor(ManualClock):
    def callFromThread(self, work):
        self.callLater(0, work)


@pytest.fixture
def reactor(world, monkeypatch):  # noqa: F811
    monkeypatch.setattr(collector, "FEW_DEPARTED", 5)
    thresholds, callbacks, reactor = gc.get_threshold(), list(gc.callbacks), Reactor()
    policy = Collector(reactor)
    policy.start()
    policy.attach(world.broker)
    yield reactor
    gc.callbacks[:] = callbacks
    gc.set_threshold(*thresholds)
    gc.unfreeze()


def open_sessions(broker, count):
    sessions = FrontDoor(broker)
    opened = [sessions.open(RecordingLink()) for _ in range(count)]
    for session in opened:
        session.receive(b"CONNECT\n\n\0")
    return opened


def test_frozen_connections_are_freed_once_they_outnumber_the_living(world, reactor):  # noqa: F811
    sessions = open_sessions(world.broker, 20)
    connections = weakref.WeakSet(session.connection for session in sessions)
    gc.freeze()
    left = []
    for _ in range(2):
        for _ in range(8):
            sessions.pop().connection_lost()
        world.settle()
        reactor.advance(INTERVAL)
        left.append(len(connections) - len(sessions))
    assert left == [8, 0]


def test_the_departed_that_are_still_referred_to_cause_one_thaw(world, reactor):  # noqa: F811
    kept = open_sessions(world.broker, 20)
    for session in kept:
        session.connection_lost()
    world.settle()
    reactor.advance(INTERVAL)
    full_collections = gc.get_stats()[2]["collections"]

    reactor.pump([INTERVAL] * 5)

    assert gc.get_stats()[2]["collections"] - full_collections <= 1


@pytest.mark.parametrize("destination", ["/queue/q", "/queue/q.>", "/topic/t"])
def test_an_ended_subscription_leaves_no_cycle(world, reactor, destination):  # noqa: F811
    world.connect().send("/queue/q.a")
    (session,) = open_sessions(world.broker, 1)

    def come_and_go():
        session.receive(f"SUBSCRIBE\nid:1\ndestination:{destination}\nselector:a=1\n\n\0".encode())
        world.settle()
        assert len(session.connection.subscriptions) == 1
        session.receive(b"UNSUBSCRIBE\nid:1\n\n\0")
        world.settle()
        return gc.collect()

    come_and_go()  # This makes the destination.
    assert come_and_go() == 0


@pytest.mark.parametrize("destination", ["/queue/q", "/topic/t"])
def test_a_forgotten_destination_needs_no_collection(world, reactor, destination):  # noqa: F811
    (session,) = open_sessions(world.broker, 1)
    session.receive(f"SUBSCRIBE\ndestination:{destination}\n\n\0DISCONNECT\n\n\0".encode())
    world.settle()
    directory = world.broker.directory
    forgotten = weakref.ref({**directory.queues, **directory.topics}[destination])
    gc.freeze()

    world.wait(2 * world.settings.limits.idle_destination_timeout + 1)

    assert forgotten() is None
