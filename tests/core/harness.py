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
UPTIME = 4096  # far from the wall clock, so that mixing the two readings shows


class LateStore:
    """Does nothing until told to. Replies come in the order of the work, as the contract says."""

    def __init__(self, database):
        self.database = database
        self.jobs = []
        self.replies = deque()
        self.commits = 0
        self.scans = self.lookups = 0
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

    def search(self, scan, done):
        self.jobs.append((partial(self.database.search, scan), done))

    def sweep(self, sweep, done):
        self.jobs.append((partial(self.database.sweep, sweep), done))

    def load_bodies(self, keys, done):
        self.jobs.append((partial(self.database.load_bodies, keys), done))

    def find_unique(self, queue, marks, done):
        self.lookups += 1
        self.jobs.append((partial(self.database.find_unique, queue, marks), done))

    def find_ids(self, generations, digests, done):
        self.lookups += 1
        self.jobs.append((partial(self.database.find_ids, generations, digests), done))

    def load_id_prefixes(self, generation, done):
        self.jobs.append((partial(self.database.load_id_prefixes, generation), done))

    @property
    def archive_size(self):
        return self.database.space.archive_size

    def scan_archive(self, scan, done):
        self.jobs.append((partial(self.database.scan_archive, scan), done))

    def load_archived_bodies(self, positions, done):
        self.jobs.append((partial(self.database.load_archived_bodies, positions), done))

    def archived_destinations(self, done):
        self.jobs.append((self.database.archived_destinations, done))

    def limit_archive(self, limits):
        self.database.limit_archive(limits)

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
    """A client and its outlet. Each request is one turn, and then the store catches up.

    Requests bypass the frame loop, so a refusal is raised here and the connection stays open.
    """

    def __init__(self, world, headers, user=None):
        self.world = world
        self.inbox = []
        self.marks = []
        self.error = None
        self.on_delivery = None
        self._ids = count(1)
        self.connection = Connection(world.broker, self, self, headers, user)
        self._requests = self.connection.requests

    def writer(self, subscription):
        def write(message, token):
            got = Got(subscription, token, decode_headers(message.block), message.body)
            self.inbox.append(got)
            if self.on_delivery:
                self.on_delivery(got)

        return write

    def mark(self, subscription, headers):
        self.marks.append(headers)

    def frames(self):
        return iter(())

    def caught_up(self):
        """There is no socket to read on."""

    def write_receipts(self, receipts):
        """Requests bypass the frame loop, so they earn none."""

    def ending(self, error):
        self.error = error and str(error)

    def close(self, error=None, receipt=None, *, crashed=False):
        """The test ends the connection with this, and the core calls it when that is done."""
        if not self.connection.closed:
            self.connection.input_ended("lost" if crashed else "orderly")
            self.world.turn()

    def request(self, command, headers, body=b""):
        """Carry out one frame to its end, with no turn after it."""
        headers = {name: str(value) for name, value in headers.items()}
        for wait in self._requests.act(command, headers, body) or ():
            if wait is not None:
                wait(lambda: None)
                self.world.settle()
        self._requests.publisher.wait = None
        step, self._requests.after_receipt = self._requests.after_receipt, None
        return step

    def _ask(self, command, headers, more, body=b""):
        step = self.request(command, {**dict(headers), **more}, body)
        self.world.turn()
        if step is not None:
            step()
            self.world.turn()

    def send(self, destination, body="", headers=(), /, **more):
        body = body.encode() if isinstance(body, str) else body
        self._ask("SEND", headers, {"destination": destination, **more}, body)

    def subscribe(self, destination, headers=(), /, *, prefetch=None, **more):
        wanted = {"id": next(self._ids), "ack": "client-individual", "destination": destination}
        if prefetch is not None:
            wanted["activemq.prefetchSize"] = prefetch
        start = self.request("SUBSCRIBE", {**wanted, **dict(headers), **more})
        self.world.turn()
        start()
        self.world.turn()
        return start.__self__

    def unsubscribe(self, subscription, headers=()):
        self._ask("UNSUBSCRIBE", headers, {"id": subscription.options.id})

    def ack(self, got, **more):
        self._ask("ACK", {"id": f"{got.token}.{got.subscription.number}"}, more)

    def nack(self, got, **more):
        self._ask("NACK", {"id": f"{got.token}.{got.subscription.number}"}, more)

    def pull(self, subscription, **more):
        self._ask("SEND", {"destination": "/pull", "subscription": subscription.options.id}, more)

    def begin(self, name="t"):
        self._ask("BEGIN", {"transaction": name}, {})

    def commit(self, name="t"):
        self._ask("COMMIT", {"transaction": name}, {})

    def abort(self, name="t"):
        self._ask("ABORT", {"transaction": name}, {})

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

    peer, kind, unsent, certificate_names = "127.0.0.1:1", "stomp", 0, ()

    def __init__(self):
        self._reader = FrameReader(FrameLimits(2**30, 100, 2**20))

    def attach(self, receiver, home):
        self.receiver = receiver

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
        self.failures = []
        self._open(START)

    def _open(self, now):
        self.clock = ManualClock(wall=now, monotonic=UPTIME)
        database = Database.open(self.settings.store.url)
        self.store = LateStore(database)
        self.broker = Broker(self.settings, self.store, database.opening, self.clock)
        self.broker.agenda.on_failure = self.failures.append
        self.turn()

    def close(self):
        self.broker.agenda.stop()
        self.store.database.close()
        self.check()

    def check(self):
        """The agenda survives a task that raises, but a test must not."""
        if self.failures:
            raise self.failures.pop(0)

    def crash(self):
        """Lose all that the store has not yet written, and start again."""
        self.close()
        self._open(self.clock.wall())

    def restart(self):
        for connection in list(self.broker.peers.values()):
            connection.input_ended("orderly")
        self.settle()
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
            self.broker.agenda.advance()

    def settle(self):
        """Run until only the passing of time could change anything."""
        self.broker.agenda.advance()
        for _ in range(20_000):
            self.clock.advance(0)
            if self.store.replies:
                self.store.reply()
            elif self.store.jobs:
                self.store.work()
            else:
                return self.check()
        raise AssertionError("the core never comes to rest")

    def wait(self, seconds):
        """Let time pass, each timer firing at its own moment."""
        end = self.clock.monotonic() + seconds
        self.settle()
        while (due := self.clock.getDelayedCalls()[0].getTime()) <= end:
            self.clock.rightNow = due
            self.settle()
        self.clock.rightNow = end
