"""One run: the rig, its clients and the oracle, with a transcript of all that passes."""

from itertools import count

from stompbroker.wire import encode_frame
from tests.simulation.archive import Archive, Visit
from tests.simulation.audit import Audit
from tests.simulation.clients import Client, Request
from tests.simulation.deliveries import Referee
from tests.simulation.ledger import Ledger
from tests.simulation.rig import Rig
from tests.simulation.scenario import Profile

CLIENTS = 4
# An ACK with no receipt is committed within this many seconds.
COMMITTED_WITHIN = 0.05
# A commit that failed is tried again within this many.
RETRIED_WITHIN = 1.05
_SHOWN = (
    "subscription",
    "destination",
    "n",
    "ack",
    "redelivered",
    "pull-count",
    "receipt-id",
    "duplicate",
)


class World:
    def __init__(self, scenario, folder, transcript):
        self.profile = Profile(scenario)
        self.ledger = Ledger(self.profile)
        self.clients = []
        self.referee = Referee(self.ledger, self.clients)
        self.archive = Archive(self)
        self.numbers = count(1)  # for messages, clients and subscriptions
        self.job_running = False
        self.last_receipt = 0  # when one came while the store had work to do
        self._transcript = transcript
        self.rig = Rig(folder, self.profile, self._observe)
        self.read_clocks()

    def note(self, line):
        self._transcript.append(f"{self.rig.now:8.3f}  {line}")

    def read_clocks(self):
        ledger, rig = self.ledger, self.rig
        moved = ledger.now != rig.now
        ledger.now, ledger.wall, self.referee.wall = rig.now, rig.wall, rig.wall
        if moved:
            self.referee.watch_leases()
        ledger.latest_wall = max(ledger.latest_wall, rig.wall)

    # Clients

    def open_clients(self):
        return [client for client in self.clients if not (client.closing or client.mistaken)]

    def some_client(self, random):
        clients = self.open_clients()
        if random.randrange(CLIENTS) < len(clients):
            return random.choice(clients)
        self.clients.append(client := Client(f"client{next(self.numbers)}"))
        client.socket = self.rig.connect(client)
        client.socket.session.receive(b"CONNECT\naccept-version:1.2\n\n\0")
        self.rig.observe()
        while not client.session:
            assert self.rig.move(), "CONNECT is not answered"
        return client

    def request(self, client, receipted=None):
        """For the frame that is written next. Tell the oracle what it means before that."""
        self.read_clocks()
        if receipted is None:
            receipted = self.rig.random.random() < self.profile.receipts
        client.pending.append(request := Request(client, self.ledger.tick(), receipted))
        return request

    def write(self, request, command, headers, body=b""):
        headers = {name: str(value) for name, value in headers.items() if value is not None}
        if request.receipted:
            headers["receipt"] = str(request.written)
        size = f" [{len(body)} bytes]" if body else ""
        self.note(f"{request.client.name} > {command} {_words(headers)}{size}")
        request.client.socket.session.receive(encode_frame(command, headers, body))
        self.rig.observe()

    def _observe(self, kind, client, detail):
        self.read_clocks()
        self.ledger.tick()
        if kind == "exception":
            raise detail
        if isinstance(client, Visit):
            client.observe(kind, detail)
            return
        if kind == "frame":
            self._read_frame(client, *detail)
            return
        self.note(f"{client.name}: {kind} {detail or ''}")
        if kind == "failing":
            self.referee.failing(client, detail)
        elif kind == "backed up":
            client.backed_up = True
        else:
            assert client.closing, f"{client.name} is closed with no reason"
            client.closed = True

    def _read_frame(self, client, command, headers, body):
        if command == "CONNECTED":
            client.session = headers["session"]
            return
        shown = {name: headers[name] for name in _SHOWN if name in headers}
        self.note(f"{client.name} < {command} {_words(shown)}")
        assert not client.told and not client.closed, "a frame follows the ERROR or the close"
        if command == "MESSAGE":
            self.referee.message(client, headers, body)
            if "n" in headers:
                subscription = client.subscriptions[headers["subscription"]]
                self.archive.note_delivery(subscription.deliveries[-1])
        elif command == "RECEIPT":
            self.referee.receipt(client, headers)
            self.last_receipt = self.ledger.events if self.rig.store.jobs else 0
        else:
            assert client.failure, "an ERROR comes that the log does not have"
            client.told = True

    # The whole broker

    def come_to_rest(self):
        """Heal the store, and wait until nothing has happened for as long as a commit lingers."""
        rig, ledger = self.rig, self.ledger
        rig.heal_store()
        if ledger.store_troubled:
            rig.wait(RETRIED_WITHIN)
        before = None
        while before != ledger.events or self._jobs_run():
            rig.settle()
            before = ledger.events
            rig.wait(COMMITTED_WITHIN)
        self.job_running = False
        self.read_clocks()

    def _jobs_run(self):
        jobs = self.rig.operations.jobs().items if self.job_running else ()
        return any(job.ended_at is None for job in jobs)

    def audit(self):
        self.come_to_rest()
        self.note("all is quiet, and the queues are listed")
        Audit(self.rig, self.ledger, self.referee, self.clients).run()
        self.archive.audit()

    def crash(self):
        self.note("the broker is killed, and starts again")
        self.rig.crash()
        self.archive.note_crash()
        self.ledger.running_since = self.rig.now
        self.ledger.crashed, self.job_running = True, False
        for client in self.clients:
            if client.failure not in (None, "crash"):
                client.left = client.failure
            client.failure = "crash"


def _words(headers):
    return " ".join(f"{name}:{value}" for name, value in headers.items())
