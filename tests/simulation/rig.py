"""The broker under test, with its sockets, store and clocks in the simulation's hands."""

import logging
from collections import deque
from contextlib import ExitStack
from random import Random
from unittest.mock import patch

from stompbroker.config import loads
from stompbroker.core.broker import Broker
from stompbroker.core.engine import agenda
from stompbroker.operations import Operations
from stompbroker.operations.thread_call import Answer
from stompbroker.server import outbox
from stompbroker.store import Database
from stompbroker.wire import FrameLimits, FrameReader
from tests.core.harness import START, LateStore
from tests.support.clock import ManualClock
from tests.support.front_door import FrontDoor

MOST_MOVES = 50_000
PLENTY = 2**60


class Socket:
    """A session's link. What the broker writes to it becomes events, in the order of writing."""

    kind, unsent, certificate_names = "stomp", 0, ()

    def __init__(self, rig, client):
        self.peer = f"{client.name}:1"
        self.client = client
        self.room = None  # for this many more frames, and then it is backed up
        self._events = rig.events
        self._reader = FrameReader(FrameLimits(2**30, 100, 2**20))
        self.session = rig.door.open(self)

    def attach(self, receiver, home):
        self.receiver = receiver

    def write(self, frames):
        self._reader.feed(b"".join(frames))
        for frame in self._reader.frames():
            self._events.append(("frame", self.client, frame))
            if self.room is not None:
                self.room -= 1
                if self.room == 0:
                    self.session.socket_backed_up()
                    self._events.append(("backed up", self.client, None))

    def set_reading(self, reading):
        """The frames of a run are too few to fill a socket."""

    def close(self):
        self._events.append(("closed", self.client, None))

    abort = close


class Log(logging.Handler):
    """An operator learns here why a connection is closed, before its client is told."""

    def __init__(self, rig):
        super().__init__(logging.WARNING)
        self._rig = rig

    def emit(self, record):
        if record.exc_info:
            self._rig.events.append(("exception", None, record.exc_info[1]))
        elif record.msg.startswith("closing the connection"):
            peer, error = record.args
            self._rig.events.append(("failing", self._rig.sockets[peer].client, str(error)))


class Rig:
    """Nothing moves unless it is told to. After each move `observe` is given what happened."""

    def __init__(self, folder, profile, observe):
        self._settings = loads(profile.settings(), folder=folder)
        self._folder = folder
        self._slowness = profile.slowness
        self._observe = observe
        self.random = Random(0)
        self.events = deque()
        self.sockets = {}
        self.now = 0.0  # unlike the broker's monotonic clock, this runs on over a restart
        self.wall = START
        self._starts = 0
        self._cleanups = ExitStack()
        logger = logging.getLogger("stompbroker")
        for change in (
            patch.object(logger, "handlers", [Log(self)]),
            patch.object(logger, "propagate", False),
            patch.object(agenda, "FEW_TASKS", 1 if self._slowness else agenda.FEW_TASKS),
            # Each frame is written as it is made, so frames to different clients keep their order.
            patch.object(outbox, "WRITE_AT", 0),
            patch.object(Answer, "wait", lambda answer: self._wait_for(answer._future)),
        ):
            self._cleanups.enter_context(change)
        self._open()

    def _open(self):
        self._starts += 1
        self._work_time = 0.0
        self._origin = 4096 * self._starts - self.now
        self.clock = ManualClock(wall=self.wall, monotonic=self._origin + self.now)
        database = Database.open(self._settings.store.url, clock=self.clock.monotonic)
        self.store = LateStore(database)
        broker = Broker(self._settings, self.store, database.opening, self.clock)
        self.agenda, self.journal = broker.agenda, broker.journal
        if self._slowness:
            self.agenda.few = self.agenda.stride = 1
            self.agenda._now = self._read_work_time
        self.door = FrontDoor(broker)
        self.operations = Operations(self._settings, lambda call: call())
        self.operations.attach(broker)
        self.agenda.advance()

    def _read_work_time(self):
        """Any step of a task may take a whole slice, so tasks are cut wherever they can be."""
        within_share = self._work_time <= self.agenda._deadline
        if within_share and self.random.random() < self._slowness:
            self._work_time += 2.1 * agenda.TIME_SLICE
        return self._work_time

    def close(self):
        self.agenda.stop()
        self.store.database.close()
        self._cleanups.close()

    def crash(self):
        """All that the store has not yet written is lost."""
        self.agenda.stop()
        self.store.database.close()
        self.sockets.clear()
        self._open()

    def reload(self, text):
        self._settings = loads(text, folder=self._folder)
        self.operations.reconfigure(self._settings)
        self.door.sessions.broker.reconfigure(self._settings, self.door.sessions.reconfigure())
        self.agenda.advance()

    def connect(self, client):
        socket = Socket(self, client)
        self.sockets[socket.peer] = socket
        return socket

    # The store

    def fail_commits(self):
        self.store.failure = "disk I/O error"

    def fill_store(self):
        self.store.room = 0

    def heal_store(self):
        self.store.failure, self.store.room = None, PLENTY

    # Moves

    def observe(self):
        while self.events:
            self._observe(*self.events.popleft())

    def move(self):
        """Run a timer that is due, or have the store work or reply. False if there is none."""
        store, calls = self.store, self.clock.calls
        moves = []
        if calls and calls[0].getTime() <= self.clock.rightNow:
            moves.append(self._ring)
        if store.replies:
            moves.append(store.reply)
        if store.jobs:
            moves.append(lambda: store.work(self.random.randrange(len(store.jobs))))
        if moves:
            self.random.choice(moves)()
            self.observe()
        return bool(moves)

    def _ring(self):
        call = self.clock.calls.pop(0)
        call.called = 1
        call.func(*call.args, **call.kw)

    def settle(self):
        """Move until only the passing of time could change anything."""
        self.observe()
        for _ in range(MOST_MOVES):
            if not self.move():
                return
        raise AssertionError("the broker never comes to rest")

    def _wait_for(self, future):
        self.observe()
        for _ in range(MOST_MOVES):
            if future.done():
                return future.result()
            if not self.move():
                assert self.now < 10_000, "an operator's request is never answered"
                self._set_time(self.clock.calls[0].getTime())
        raise AssertionError("an operator's request is never answered")

    # Time

    def wait(self, seconds):
        """Let time pass, with each timer ringing at its own moment."""
        end = self.clock.rightNow + seconds
        self.settle()
        while (due := self.clock.calls[0].getTime()) <= end:
            self._set_time(due)
            self.settle()
        self._set_time(end)

    def stall(self, seconds):
        """Time passes while the broker and its store get nothing done."""
        self._set_time(self.clock.rightNow + seconds)

    def step_wall_clock(self, seconds):
        self.clock.step(seconds)
        self.wall = self.clock.wall()

    def _set_time(self, monotonic):
        self.clock.rightNow = monotonic
        self.now, self.wall = monotonic - self._origin, self.clock.wall()
