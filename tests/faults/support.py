"""Looking at a broker from outside: its store, its memory, its system calls, its sockets."""

import re
import select
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from stompbroker.wire import encode_frame
from tests.postgres import run_sql
from tests.support import PATIENCE, need_program, unavailable

KB = 1024
MB = 1024 * KB
# A socket that takes nothing for this long counts as no longer read from.
STALL_SECONDS = 1.0


class Store:
    def __init__(self, url):
        self.url = url
        self.settings = f"[store]\nurl = {url}\n"
        self.path = Path(url.removeprefix("sqlite:///")) if url.startswith("sqlite") else None

    def run(self, sql):
        if self.path is None:
            return run_sql(self.url, sql)
        connection = sqlite3.connect(self.path, timeout=PATIENCE, isolation_level=None)
        with closing(connection):
            return connection.execute(sql).fetchall()

    def rows(self):
        return self.run("SELECT count(*) FROM messages")[0][0]


def drain(peer, destination, headers=()):
    """Take and acknowledge all that waits there. Returns the messages."""
    subscription = peer.subscribe(destination, headers, prefetch=0, ack="client")
    taken = []
    while batch := peer.pull(subscription, 200):
        peer.ack(batch[-1])
        taken += batch
    peer.request("UNSUBSCRIBE", id=subscription)
    return taken


def numbered(number, size):
    return f"{number} ".encode().ljust(size, b"x")


def numbers(messages):
    return [int(message.body.partition(b" ")[0]) for message in messages]


def send_many(peer, destination, count, size, **headers):
    """Pipelined, with a receipt for the last."""
    for number in range(count - 1):
        peer.write("SEND", headers, numbered(number, size), destination=destination)
    peer.send(destination, numbered(count - 1, size), headers)


def assert_flows(peer, queue, **headers):
    peer.send(queue, "still flowing", headers)
    assert [message.text for message in drain(peer, queue)] == ["still flowing"]


def write_until_stalled(peer, command, headers, body, most):
    """Repeat a frame until the broker stops reading. Returns how many were written whole."""
    frame = encode_frame(command, headers, body, peer.version)
    chunk = memoryview(frame * (1 + 64 * KB // len(frame)))
    written = 0
    while select.select([], [peer.link], [], STALL_SECONDS)[1]:
        written += peer.link.send(chunk[written % len(chunk) :])
        assert written < most, "the broker never stopped reading"
    return written // len(frame)


def memory(broker, field="VmHWM"):
    """In bytes. By default the most that it has had resident."""
    status = Path(f"/proc/{broker.pid}/status")
    if not status.exists():
        unavailable("/proc")
    return int(re.search(rf"{field}:\s*(\d+) kB", status.read_text())[1]) * KB


def accepts_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def traced(broker, *options):
    """strace on all of a running broker's threads. The file is complete after the block."""
    trace = broker.folder / "trace"
    command = [need_program("strace"), "-f", "-o", trace, "-p", str(broker.pid), *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        try:
            if "attached" not in (greeting := tracer.stderr.readline()):
                unavailable(f"leave to trace a process ({greeting.strip()})")
            yield trace
        finally:
            tracer.terminate()


def tampered_syncs(broker, tampering):
    return traced(broker, "--trace=fsync,fdatasync", f"--inject=fsync,fdatasync:{tampering}")
