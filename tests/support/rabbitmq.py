"""RabbitMQ in a child process. Connect with `other_broker.GUEST`."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import free_port, unavailable
from tests.support.other_broker import OtherBroker

# Erlang's schedulers would otherwise spin while idle. Nothing here is measured.
ERLANG_OPTIONS = "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none"
# A node that imports definitions makes none of these by itself.
DEFAULT_DEFINITIONS = {
    "vhosts": [{"name": "/"}],
    "users": [{"name": "guest", "password": "guest", "tags": []}],
    "permissions": [
        {"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}
    ],
}


class RabbitMQ(OtherBroker):
    """`kind` is `rabbitmq` for Debian's, or `rabbitmq4` or `quorum` for the one in `$RABBITMQ4`.

    `definitions` has exchanges, queues and bindings, as RabbitMQ exports them.
    """

    def __init__(self, folder, kind="rabbitmq", definitions=None, *, websocket=False):
        if kind == "rabbitmq":
            if not Path("/usr/lib/rabbitmq/bin/rabbitmq-server").exists():
                unavailable("Debian's rabbitmq-server")
        elif "RABBITMQ4" not in os.environ:
            pytest.skip("needs RABBITMQ4, as benchmarks/peer describes")
        super().__init__(kind, folder, {"ERL_FLAGS": ERLANG_OPTIONS})
        self._pid_file = folder / "pid"
        if websocket:
            self._environment["PEER_WEBSOCKET_PORT"] = port = str(free_port())
            self.websocket = f"127.0.0.1:{port}"
        if definitions is not None:
            file = folder / "definitions.json"
            file.write_text(json.dumps(DEFAULT_DEFINITIONS | definitions))
            self._environment["PEER_DEFINITIONS"] = str(file)

    def control(self, *arguments):
        """Runs Debian's rabbitmqctl on this node."""
        program = ["/usr/lib/rabbitmq/bin/rabbitmqctl", "--node", f"peer{self.port}@localhost"]
        own = {"HOME": str(self.folder), "ERL_EPMD_PORT": str(self.port + 1), **self._environment}
        subprocess.run([*program, *arguments], env={**os.environ, **own}, check=True)

    def kill(self):
        """`kill -9` for the Erlang machine. The launcher then ends its helpers."""
        with suppress(FileNotFoundError, ProcessLookupError):
            if self._process.poll() is None:
                os.kill(int(self._pid_file.read_text()), signal.SIGKILL)
                self._process.wait()
        self.stop()
        self._pid_file.unlink(missing_ok=True)
