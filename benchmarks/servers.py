"""Starts the other servers: ActiveMQ and RabbitMQ through the `peer` script, and PostgreSQL."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from benchmarks.bulk import dial
from tests.postgres import PostgresServer
from tests.support.other_broker import three_free_ports

START_SECONDS = 120


@contextmanager
def peer_broker(kind: str, folder: Path) -> Iterator[int]:
    """Run ActiveMQ or RabbitMQ, and yield its STOMP port."""
    port = three_free_ports()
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
                        f"{kind} did not start. benchmarks/peer says what it needs.\n"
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
