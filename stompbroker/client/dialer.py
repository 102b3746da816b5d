"""Finding the broker that serves, among several addresses.

A frozen broker's kernel still accepts connections, so trying addresses in turn would wait out a
timeout on it each round. Each address gets a thread instead, and the first CONNECTED wins.
"""

import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from stompbroker.client.errors import BrokerError, NotConnected, refusal
from stompbroker.client.frames import VERSION, pack
from stompbroker.client.link import Link
from stompbroker.keepalive import enable_keepalive
from stompbroker.wire import FrameError

DEFAULT_PORT = 61613
RETRY_INTERVAL = 0.25
# A refused login is retried less often, because each check costs the broker a password hash.
_RETRY_INTERVAL_WHEN_REFUSED = 1.0
# Each address is first dialled this many seconds after the one before it.
_STAGGER = 0.1
_CANCEL_CHECK_INTERVAL = 0.1


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        if not isinstance(text, str):
            raise TypeError(f"an address is a str, 'HOST:PORT', not {type(text).__name__}")
        if "@" in text:  # The error must not quote this text, which may hold a passcode.
            raise ValueError("an address is HOST:PORT; give the login and passcode separately")
        try:
            parts = urlsplit("//" + text.strip())
            if parts.hostname and parts.netloc == text.strip() and parts.port != 0:
                return cls(parts.hostname, parts.port or DEFAULT_PORT)
        except ValueError:
            pass
        raise ValueError(f"an address is HOST:PORT, not {text!r}")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Dialer:
    addresses: Sequence[Endpoint]
    identity: Mapping[str, str] = field(repr=False)
    tls: ssl.SSLContext | None
    heartbeat_ms: int
    timeout: float

    def dial(self, retry_for: float, cancelled: threading.Event) -> Link:
        """Try every address: once if `retry_for` is 0, or else for that many seconds."""
        return _ParallelDial(self, retry_for).run(cancelled)

    def connect_frame(self, address: Endpoint) -> bytes:
        beats = f"{self.heartbeat_ms},{self.heartbeat_ms}"
        headers = {"accept-version": VERSION, "host": address.host, "heart-beat": beats}
        headers["stompbroker.tell-dedup-window"] = "true"
        return pack("CONNECT", {**headers, **self.identity})

    def open(self, address: Endpoint, abandoned: Callable[[], bool]) -> Link:
        deadline = time.monotonic() + self.timeout
        sock = socket.create_connection((address.host, address.port), self.timeout)
        try:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            enable_keepalive(sock)
            if self.tls:
                sock = self.tls.wrap_socket(sock, server_hostname=address.host)
            link = Link(sock, str(address))
            if not abandoned():  # A late CONNECT could take the client-id from the winner.
                link.write(self.connect_frame(address))
            while time.monotonic() < deadline and not abandoned():
                for command, headers, body in link.read(_CANCEL_CHECK_INTERVAL):
                    if command == "ERROR":
                        raise BrokerError(refusal(headers, body))
                    self._accept(link, command, headers)
                    return link
            raise TimeoutError("no answer to CONNECT")
        except BaseException:
            sock.close()
            raise

    def _accept(self, link: Link, command: str, headers: dict[str, str]) -> None:
        if command != "CONNECTED" or headers.get("version") != VERSION:
            raise ConnectionError(f"the server does not speak STOMP {VERSION}")
        link.server = headers.get("server", "")
        link.native = link.server.startswith("stompbroker/")
        link.has_jobs = headers.get("stompbroker.jobs") == "true"
        link.dedup_window = int(headers.get("stompbroker.dedup-window", "0")) / 1000 or None
        link.negotiate_heartbeats(self.heartbeat_ms, headers.get("heart-beat", "0,0"))


class _ParallelDial:
    """Dials every address at once, and keeps the first link that is accepted."""

    def __init__(self, dialer: Dialer, retry_for: float) -> None:
        self._dialer = dialer
        self._retries = retry_for > 0
        self._deadline = time.monotonic() + (retry_for or dialer.timeout)
        self._lock = threading.Lock()
        self._over = threading.Event()
        self._winner: Link | None = None
        self._failures: dict[Endpoint, Exception] = {}

    def run(self, cancelled: threading.Event) -> Link:
        for place, address in enumerate(self._dialer.addresses):
            threading.Thread(
                target=self._keep_trying,
                args=(address, place * _STAGGER),
                name=f"stompbroker-dial-{address}",
                daemon=True,
            ).start()
        try:
            while not self._over.wait(_CANCEL_CHECK_INTERVAL):
                if cancelled.is_set() or time.monotonic() > self._deadline:
                    break
        finally:
            with self._lock:
                self._over.set()
        if self._winner is None:
            raise self._failure()
        return self._winner

    def _keep_trying(self, address: Endpoint, delay: float) -> None:
        while not self._over.wait(delay):
            try:
                link = self._dialer.open(address, self._over.is_set)
            except (OSError, ValueError, FrameError, BrokerError) as error:
                self._note_failure(address, error)
                if not self._retries:
                    return
                refused = isinstance(error, BrokerError)
                delay = _RETRY_INTERVAL_WHEN_REFUSED if refused else RETRY_INTERVAL
            else:
                self._finish(link)

    def _note_failure(self, address: Endpoint, error: Exception) -> None:
        with self._lock:
            if not self._over.is_set():
                self._failures[address] = error
            if not self._retries and self._failures.keys() == set(self._dialer.addresses):
                self._over.set()

    def _finish(self, link: Link) -> None:
        with self._lock:
            if self._over.is_set():
                link.close()
            else:
                self._winner = link
                self._over.set()

    def _failure(self) -> BrokerError | NotConnected:
        for error in self._failures.values():
            if isinstance(error, BrokerError):
                return error
        causes = (
            f"{address} ({describe(self._failures.get(address, TimeoutError('no answer')))})"
            for address in self._dialer.addresses
        )
        return NotConnected(f"cannot connect to {' or '.join(causes)}")


def describe(error: Exception) -> str:
    """The cause without its errno."""
    return getattr(error, "strerror", None) or str(error)
