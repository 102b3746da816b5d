"""Debian's ActiveMQ in a child process, with the methods of `BrokerProcess` that tests use."""

import os
import subprocess
from pathlib import Path

from tests.support import free_port, need_program, unavailable, wait_until
from tests.support.peer import Peer

LAUNCHER = Path(__file__).parents[2] / "benchmarks" / "peer"
# For a quick start on few cores. Nothing here is measured.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
STARTUP_PATIENCE = 120


class ActiveMQ:
    """`policy` is attributes for every queue's policy entry, such as `maxPageSize="100"`."""

    def __init__(self, folder, policy=""):
        if not Path("/usr/share/activemq").is_dir():
            unavailable("Debian's activemq")
        need_program("java")
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._folder = folder
        self._policy = policy

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        with (self._folder / "activemq.log").open("ab") as log:
            self._process = subprocess.Popen(
                ["bash", LAUNCHER, "activemq", str(self.port), self._folder],
                env={"JAVA_TOOL_OPTIONS": JAVA_OPTIONS, **os.environ}
                | {"ACTIVEMQ_POLICY": self._policy},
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
        assert self._process.poll() is None, f"ActiveMQ did not start:\n{self.log()}"
        try:
            with Peer.dial(self.port) as peer:
                peer.connect().disconnect()
        except ConnectionError:
            return False
        return True

    def log(self):
        return (self._folder / "activemq.log").read_text(errors="replace")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def restart(self):
        self._process.terminate()
        self._process.wait()
        return self.start()
