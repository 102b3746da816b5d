"""Starts the other servers: ActiveMQ and RabbitMQ through the `peer` script, and PostgreSQL."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from benchmarks.bulk import dial
from tests.postgres import PostgresServer
from tests.support import free_port

START_SECONDS = 120


@contextmanager
def peer_broker(kind: str, folder: Path) -> Iterator[int]:
    """Run ActiveMQ or RabbitMQ, and yield its STOMP port."""
    port = _three_free_ports()
    log_file = folder / f"{kind}.log"
    command = [str(Path(__file__).with_name("peer")), kind, str(port), str(folder / kind)]
    with (
        log_file.open("wb") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _answers(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(
                        f"{kind} did not start. It needs Debian's activemq and rabbitmq-server.\n"
                        + log_file.read_text(errors="replace")[-2000:]
                    )
                time.sleep(0.2)
            yield port
        finally:
            process.terminate()


@contextmanager
def postgres() -> Iterator[PostgresServer]:
    try:
        server = PostgresServer()
    except (pytest.skip.Exception, pytest.fail.Exception):
        raise RuntimeError("PostgreSQL is not installed") from None
    with server:
        os.sync()  # Otherwise the first commits would wait for its new files.
        yield server


def _answers(port: int) -> bool:
    try:
        dial(port).disconnect()
    except (OSError, AssertionError):
        return False
    return True


def _three_free_ports() -> int:
    """The first of three free ports in a row, because RabbitMQ also uses the next two."""
    while True:
        first: int = free_port()
        with suppress(OSError, OverflowError), ExitStack() as stack:
            for port in range(first, first + 3):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
