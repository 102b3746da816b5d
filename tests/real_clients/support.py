import os
import subprocess
from contextlib import contextmanager

from tests.support import PATIENCE, need_program, unavailable

JOBS = ["one", "two", "three", "four"]


class Observer:
    """A second consumer of the queue, which takes only what it pulls."""

    def __init__(self, peer, queue):
        self.peer = peer
        self._queue = queue
        self._subscription = peer.subscribe(queue, prefetch=0, ack="auto")

    def send(self, body, headers=()):
        self.peer.send(self._queue, body, headers)

    def waiting(self):
        return [message.text for message in self.peer.pull(self._subscription, 100)]

    def next(self):
        [message] = self.peer.pull(self._subscription, timeout=PATIENCE * 1000 // 2)
        return message

    def check_worker(self, held):
        """`held` sends `JOBS`, subscribes with prefetch 1, and yields each job before its ACK.

        It leaves with the third job that it gets unacknowledged.
        """
        assert next(held) == "one"
        assert self.next().text == "two"  # so it was not prefetched
        assert list(held) == ["three", "four"]
        # All that a connection holds returns together, so the other two were settled.
        returned = self.next()
        assert (returned.text, returned.headers["redelivered"]) == ("four", "true")
        assert self.waiting() == []


class Language:
    """Runs scripts that find PORT, QUEUE and VERSION in their environment."""

    def __init__(self, command, library, probe, prelude, port, queue):
        need_program(command[0])
        if subprocess.run([*command, probe], capture_output=True).returncode:
            unavailable(library)
        self._command = command
        self._prelude = prelude
        self._environment = {**os.environ, "PORT": str(port), "QUEUE": queue}

    def lines(self, script, version="1.0"):
        """What it prints. Its `say` stops after each line, until the next is asked for."""
        with self._running(script, version) as process:
            for line in process.stdout:
                yield line.removesuffix("\n")
                process.stdin.write("\n")
                process.stdin.flush()

    def run(self, script, version="1.0"):
        return list(self.lines(script, version))

    @contextmanager
    def _running(self, script, version):
        with subprocess.Popen(
            [*self._command, self._prelude + script],
            env={**self._environment, "VERSION": version},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        ) as process:
            try:
                yield process
                assert process.wait(PATIENCE) == 0
            finally:
                process.kill()
