"""The clock-driven core, with operations attached."""

from stompbroker.operations import Operations, Selection
from tests.core.harness import World

QUEUE = "/queue/q"
ALL = Selection(all=True)


class OperatedWorld(World):
    """The test's thread plays the broker's too, so each answer is there before it is awaited."""

    def _open(self, now):
        super()._open(now)
        self.operations = Operations(self.settings, self._call)
        self.operations.attach(self.broker)

    def _call(self, function):
        function()
        self.turn()

    def fill(self, count, destination=QUEUE, headers=(), /, **more):
        """Numbered from 0, in the body and in the header n."""
        client = self.connect()
        for n in range(count):
            frame = {"destination": destination, "n": n, **dict(headers), **more}
            client.request("SEND", frame, b"%d" % n)
        client.close()

    def consumer(self, destination=QUEUE, headers=(), /, **more):
        visitor = self.connect()
        visitor.subscription = visitor.subscribe(destination, headers, **more)
        visitor.id = f"{visitor.connection.id}.{visitor.subscription.number}"
        return visitor

    def run(self, action, selection=ALL, queue="q", to=None):
        job = self.operations.start(action, queue, selection, "alice", to)
        return self.operations.job(job.id, wait=None)

    def messages(self, queue="q", **options):
        return self.operations.messages(queue, limit=1000, patience=60, **options).items

    def numbers(self, queue="q", **options):
        return [int(message.headers["n"]) for message in self.messages(queue, **options)]

    def warnings(self, kind=None):
        return [each for each in self.operations.warnings().items if kind in (None, each.kind)]

    def repeat(self, step, seconds, every=0.25):
        """Returns the kinds of all the warnings that stood at any moment."""
        seen = set()
        for _ in range(round(seconds / every)):
            step()
            self.wait(every)
            seen.update(warning.kind for warning in self.warnings())
        return seen


def ack_some(visitor, count=1):
    taken, visitor.inbox = visitor.inbox[:count], visitor.inbox[count:]
    for got in taken:
        visitor.ack(got)


def assert_cleared(world, kind, within=2):
    world.wait(within)
    assert world.warnings(kind) == []
