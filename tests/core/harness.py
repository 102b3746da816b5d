"""The core on a real SQLite store, with a clock and store replies that the test controls."""

from collections import deque
from functools import partial
from itertools import count
from typing import NamedTuple

from stompbroker.config import loads
from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import Connection
from stompbroker.store import Database
from stompbroker.wire import FrameLimits, FrameReader, decode_headers
from tests.support.clock import ManualClock

START = 1_800_000_000  # a whole minute


class LateStore:
    """Does nothing until told to. Replies come in the order of the work, as the contract says."""

    def __init__(self, database):
        self.database = database
        self.jobs = []
        self.replies = deque()
        self.commits = 0
        self.scans = 0
        self.failure = None  # while set, commits fail with it
        self.size = 0
        self.capacity = None
        self.room = self.headroom = 2**60
        self.shortage = "max_size is reached"

    def holds_lock(self):
        return True

    def commit(self, batch, done):
        self.jobs.append((partial(self._commit, batch), done))

    def _commit(self, batch):
        self.commits += 1
        return self.failure or self.database.commit(batch)

    def scan(self, scan, done):
        self.scans += 1
        self.jobs.append((partial(self.database.scan, scan), done))

    def sweep(self, sweep, done):
        self.jobs.append((partial(self.database.sweep, sweep), done))

    def load_bodies(self, keys, done):
        self.jobs.append((partial(self.database.load_bodies, keys), done))

    def work(self, which=0):
        job, done = self.jobs.pop(which)
        self.replies.append(partial(done, job()))

    def reply(self):
        self.replies.popleft()()


class Got(NamedTuple):
    subscription: object
    token: str
    headers: dict
    body: bytes

    @property
    def text(self):
        return self.body.decode()


class Visitor:
    """A client and its outlet. Each request is one turn, and then the store catches up."""

    def __init__(self, world, headers, user=None):
        self.world = world
        self.inbox = []
        self.marks = []
        self.error = None
        self.on_delivery = None
        self._ids = count(1)
        self.connection = Connection(world.broker, self, headers, user)

    def writer(self, subscription):
        def write(message, token):
            got = Got(subscription, token, decode_headers(message.block), message.body)
            self.inbox.append(got)
            if self.on_delivery:
                self.on_delivery(got)

        return write

    def mark(self, subscription, headers):
        self.marks.append(headers)

    def flush(self):
        """Deliveries are in the inbox already."""

    def fail(self, reason, *, crashed=False):
        self.error = reason
        self.connection.close(crashed)

    refuse = fail

    def _ask(self, method, headers, more, *arguments):
        result = method({k: str(v) for k, v in {**dict(headers), **more}.items()}, *arguments)
        self.world.turn()
        return result

    def send(self, destination, body="", headers=(), /, **more):
        body = body.encode() if isinstance(body, str) else body
        self._ask(self.connection.send, headers, {"destination": destination, **more}, body)

    def subscribe(self, destination, headers=(), /, *, prefetch=None, **more):
        wanted = {"id": next(self._ids), "ack": "client-individual", "destination": destination}
        if prefetch is not None:
            wanted["activemq.prefetchSize"] = prefetch
        subscription = self._ask(self.connection.subscribe, {**wanted, **dict(headers)}, more)
        subscription.start()
        self.world.turn()
        return subscription

    def unsubscribe(self, subscription, headers=()):
        self._ask(self.connection.unsubscribe, headers, {"id": subscription.options.id})

    def ack(self, got, **more):
        self._ask(self.connection.ack, {"id": f"{got.token}.{got.subscription.number}"}, more)

    def nack(self, got, **more):
        self._ask(self.connection.nack, {"id": f"{got.token}.{got.subscription.number}"}, more)

    def pull(self, subscription, **more):
        self._ask(self.connection.pull, {"subscription": subscription.options.id}, more).start()
        self.world.turn()

    def begin(self, name="t"):
        self._ask(self.connection.begin, {"transaction": name}, {})

    def commit(self, name="t"):
        self._ask(self.connection.commit, {"transaction": name}, {})

    def abort(self, name="t"):
        self._ask(self.connection.abort, {"transaction": name}, {})

    def close(self, crashed=False):
        self.connection.close(crashed)
        self.world.turn()

    def take(self):
        """What has come since the last call."""
        taken, self.inbox = self.inbox, []
        return taken

    def texts(self):
        return [got.text for got in self.take()]

    def drain(self):
        """Acknowledge until nothing more comes. Returns the bodies."""
        texts = []
        while taken := self.take():
            for got in taken:
                texts.append(got.text)
                self.ack(got)
        return texts


class RecordingLink:
    """A session's transport, for what needs frames and late store replies together."""

    peer, kind, unsent = "127.0.0.1:1", "stomp", 0

    def __init__(self):
        self._reader = FrameReader(FrameLimits(2**30, 100, 2**20))

    def write(self, frames):
        self._reader.feed(b"".join(frames))

    def take(self):
        return list(self._reader.frames())

    def set_reading(self, reading):
        """The test decides when frames come."""

    def close(self):
        """What was written stays to be taken."""


class World:
    """With `prompt` off, the store works and replies only when the test says so."""

    def __init__(self, folder, settings=""):
        self.settings = loads(settings, folder=folder)
        self.prompt = True
        self._open(START)

    def _open(self, now):
        self.clock = ManualClock(wall=now, monotonic=now)
        database = Database.open(self.settings.store.url)
        self.store = LateStore(database)
        self.broker = Broker(self.settings, self.store, database.opening, self.clock)
        self.turn()

    def close(self):
        self.broker.stop()
        self.store.database.close()

    def crash(self):
        """Lose all that the store has not yet written, and start again."""
        self.close()
        self._open(self.clock.wall())

    def restart(self):
        for client in list(self.broker.connections.values()):
            client.close()
        self.broker.journal.hurry()
        self.settle()
        self.crash()

    def connect(self, headers=(), /, user=None):
        return Visitor(self, dict(headers), user)

    def queue(self, address):
        return self.broker.directory.queues[address]

    def turn(self):
        if self.prompt:
            self.settle()
        else:
            self.broker.advance()

    def settle(self):
        """Run until only the passing of time could change anything."""
        self.broker.advance()
        for _ in range(20_000):
            self.clock.advance(0)
            if self.store.replies:
                self.store.reply()
            elif self.store.jobs:
                self.store.work()
            else:
                return
        raise AssertionError("the core never comes to rest")

    def wait(self, seconds):
        """Let time pass, each timer firing at its own moment."""
        end = self.clock.monotonic() + seconds
        self.settle()
        while (due := self.clock.getDelayedCalls()[0].getTime()) <= end:
            self.clock.rightNow = due
            self.settle()
        self.clock.rightNow = end
