import io
import json
import sys
from typing import NamedTuple

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.cli import main
from tests.api.support import Api

SETTINGS = """
[admin]
warn_after = 0s
[limits]
max_body = 4MB
[queue:small.>]
max_length = 3
[queue:kept.>]
retain = 1h
"""


class Outcome(NamedTuple):
    status: int
    data: bytes
    error: str

    @property
    def out(self):
        return self.data.decode()

    @property
    def json(self):
        return json.loads(self.data)

    @property
    def records(self):
        assert (self.status, self.error) == (0, "")
        return [json.loads(line) for line in self.data.splitlines()]


class Keyboard(io.TextIOWrapper):
    def isatty(self):
        return True


@pytest.fixture(scope="package")
def broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("shell"), SETTINGS) as process:
        yield process
    assert "Traceback" not in process.log()


@pytest.fixture
def api(broker):
    return Api(broker)


@pytest.fixture
def peer(broker, connect):
    return connect(broker)


@pytest.fixture
def name(queue):
    return queue.removeprefix("/queue/")


@pytest.fixture
def shell(broker, capsysbinary, monkeypatch):
    """Runs a command in this process. `typed` is input from a terminal, and `stdin` from a pipe."""

    def run(*words, stdin=b"", typed=None, url=broker.console_url):
        kind = io.TextIOWrapper if typed is None else Keyboard
        monkeypatch.setattr(sys, "stdin", kind(io.BufferedReader(io.BytesIO(typed or stdin))))
        try:
            status = main([*map(str, words), "--url", url])
        except SystemExit as leaving:
            status = leaving.code
        out, error = capsysbinary.readouterr()
        return Outcome(status, out, error.decode())

    return run
