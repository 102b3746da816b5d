"""What can befall three nodes. Each fault holds for its `with` block, and is then mended."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support import PATIENCE, wait_until

# Asking more often would take the processor from the nodes.
POLL = 0.2


class Faults:
    """Each takes a node that serves some host. `spared` is a node that no fault touches."""

    def __init__(self, postgres, random, spared, alone):
        self._postgres = postgres
        self._random = random
        self._spared = spared
        self._alone = alone  # No other fault holds at the same time.

    def _linger(self, most):
        time.sleep(self._random.uniform(0, most))

    def _await_takeover(self, node):
        gone = {node.name, None}
        wait_until(lambda: gone.isdisjoint(self._spared.owners().values()), PATIENCE, POLL)

    @contextmanager
    def kill(self, node):
        node.kill()
        yield
        self._linger(1)
        node.start()

    @contextmanager
    def stop(self, node):
        node.send_signal(signal.SIGTERM)
        yield
        node.stop()
        node.start()

    @contextmanager
    def move(self, node):
        """Three hosts at once, which are on their way when the next fault comes."""

        def ask(host):
            target = self._spared if owners[host] == node.name else node
            body = json.dumps({"node": target.name})
            return self._spared.api.request("POST", f"/hosts/{host}/move", body)

        owners = self._spared.owners()
        with ThreadPoolExecutor() as pool:
            replies = pool.map(ask, self._random.sample(sorted(owners), 3))
            self._linger(0.4)
            yield
        for reply in replies:
            assert reply.status in ((200,) if self._alone else (200, 404, 409, 503)), reply

    @contextmanager
    def pause(self, node):
        """It is woken at any time, even just as its lease ends."""
        node.send_signal(signal.SIGSTOP)
        yield
        self._linger(self._random.choice([2, 2, 11]))
        node.send_signal(signal.SIGCONT)

    @contextmanager
    def freeze(self, node):
        node.send_signal(signal.SIGSTOP)
        yield
        self._await_takeover(node)
        node.send_signal(signal.SIGCONT)

    @contextmanager
    def restart_postgres(self, node):
        self._postgres.stop()
        try:
            self._linger(1)
        finally:
            self._postgres.start()
        yield

    @contextmanager
    def silence_database(self, node):
        with node.to_database.silent():
            yield
            self._await_takeover(node)

    @contextmanager
    def break_database(self, node):
        with node.to_database.broken():
            yield
            self._linger(3)

    @contextmanager
    def silence_nodes(self, node):
        with node.from_nodes.silent():
            yield
            self._linger(self._random.choice([2, 2, 15]))

    @contextmanager
    def break_nodes(self, node):
        with node.from_nodes.broken():
            yield
            self._linger(2)


KINDS = [name for name in vars(Faults) if not name.startswith("_")]
