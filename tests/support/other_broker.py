"""Another make of broker in a child process, with the methods of `BrokerProcess` that tests use."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support import free_port, wait_until
from tests.support.peer import Peer

LAUNCHER = Path(__file__).parents[2] / "benchmarks" / "peer"
STARTUP_PATIENCE = 180
# RabbitMQ takes only this login, and ActiveMQ takes any.
GUEST = {"login": "guest", "passcode": "guest"}


def three_free_ports() -> int:
    """The first of three free ports in a row, because RabbitMQ also uses the next two."""
    while True:
        first: int = free_port()
        with suppress(OSError, OverflowError), ExitStack() as stack:
            for port in range(first, first + 3):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


class OtherBroker:
    """`benchmarks/peer KIND`. It keeps its port and its data over `kill` or `stop`, and `start`."""

    def __init__(self, kind, folder, environment):
        folder.mkdir(parents=True, exist_ok=True)
        self.kind = kind
        self.port = three_free_ports()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = folder
        self._environment = environment
        self._log_file = folder / f"{kind}.log"

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        with self._log_file.open("ab") as log:
            self._process = subprocess.Popen(
                ["bash", LAUNCHER, self.kind, str(self.port), self.folder],
                env={**os.environ, **self._environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(self._answers, STARTUP_PATIENCE)
        except BaseException:
            self.kill()
            raise
        return self

    def _answers(self):
        assert self._process.poll() is None, f"{self.kind} did not start:\n{self.log()}"
        try:
            with Peer.dial(self.port) as peer:
                peer.connect(GUEST).disconnect()
        except (OSError, AssertionError):
            time.sleep(0.1)
            return False
        return True

    def log(self):
        return self._log_file.read_text(errors="replace")

    def kill(self):
        """`kill -9`."""
        self._process.kill()
        self._process.wait()

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def restart(self):
        """Stop if still running, then start."""
        self.stop()
        return self.start()
