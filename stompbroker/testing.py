"""A real broker for your tests, on free ports and with a store that is thrown away.

Use `temporary_broker`, or the `stomp_broker` fixture after
`pytest_plugins = ["stompbroker.testing"]`.
"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stompbroker._process import BrokerProcess

__all__ = ["Broker", "temporary_broker"]


@dataclass(frozen=True)
class Broker:
    """Where a running broker listens."""

    host: str
    port: int
    console_url: str

    @property
    def address(self) -> str:
        """`host:port`, as `stompbroker.client.Connection` takes it."""
        return f"{self.host}:{self.port}"


@contextmanager
def temporary_broker(settings: str = "") -> Iterator[Broker]:
    """Run a broker in a child process. `settings` is the text of an ini file."""
    with (
        tempfile.TemporaryDirectory(prefix="stompbroker-") as folder,
        BrokerProcess(Path(folder), settings) as process,
    ):
        yield Broker(process.host, process.port, process.console_url)


# pytest is loaded before any of its plugins, and nobody else needs it installed.
if sys.modules.get("pytest"):
    import pytest

    @pytest.fixture
    def stomp_broker_settings() -> str:
        """The ini text for `stomp_broker`. Override this fixture to change it."""
        return ""

    @pytest.fixture
    def stomp_broker(stomp_broker_settings: str) -> Iterator[Broker]:
        """A broker of this test's own."""
        with temporary_broker(stomp_broker_settings) as broker:
            yield broker
