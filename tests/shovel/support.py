import os
import subprocess
import sys

from tests.support import wait_until
from tests.support.other_broker import GUEST, OtherBroker
from tests.support.peer import Peer

PATIENCE = 120
PASSCODES = {"STOMP_FROM_PASSCODE": "guest", "STOMP_TO_PASSCODE": "guest"}
UNTIL_EMPTY = ("--until-empty", "--idle", "1")


def dial(broker, **headers):
    login = GUEST if isinstance(broker, OtherBroker) else {}
    return Peer.dial(broker.port).connect(login, **headers)


def sides(source, target, *, through=None):
    """The flags that name two brokers."""
    flags = ["--from", source.address, "--to", (through or target).address]
    for side, broker in (("from", source), ("to", target)):
        if isinstance(broker, OtherBroker):
            flags += [f"--{side}-login", "guest"]
    return flags


def fill(broker, queue, numbers):
    """Each message has its number as its body, and in the header `number`."""
    with dial(broker) as peer:
        for each in numbers:
            headers = {"persistent": "true", "number": each, "receipt": each}
            peer.write("SEND", headers, str(each), destination=queue)
        for _ in numbers:
            peer.expect("RECEIPT")
        peer.disconnect()


def take_all(broker, queue):
    """Empties a queue, up to a last message that is sent for the purpose."""
    with dial(broker) as peer:
        peer.send(queue, "the end", persistent="true")
        peer.subscribe(queue, ack="auto")
        messages = []
        while (message := peer.receive()).body != b"the end":
            messages.append(message)
        peer.disconnect()
    return messages


def numbers_in(broker, queue):
    return [int(message.body) for message in take_all(broker, queue)]


class ShovelProcess:
    def __init__(self, folder, arguments, environment):
        folder.mkdir()
        self._out, self._errors = folder / "out", folder / "errors"
        self._command = [sys.executable, "-m", "stompbroker", "shovel", *map(str, arguments)]
        self._environment = {**os.environ, **environment}
        self.start()

    def start(self):
        with self._out.open("wb") as out, self._errors.open("ab") as errors:
            self.process = subprocess.Popen(
                self._command,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
            )

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def errors(self):
        return self._errors.read_text()

    @property
    def out(self):
        return self._out.read_text()

    def wait_for(self, condition):
        def holds():
            assert self.process.poll() is None, self.errors
            return condition()

        wait_until(holds, PATIENCE)

    def ends_with(self, status):
        assert self.process.wait(PATIENCE) == status, self.errors
        return self
