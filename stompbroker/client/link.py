"""One socket to one broker, from CONNECT until it is lost.

The socket never blocks, and one lock covers every call on it, because TLS state must not be
touched by two threads at once. Only the session's thread reads. A failed write does not end the
link: the broker's last ERROR may still be there to read, and the end of the stream follows it.
"""

import math
import selectors
import socket
import ssl
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from stompbroker.client.frames import VERSION
from stompbroker.wire import Frame, FrameLimits, FrameReader

# What may be sent is the broker's decision; refusing a message here would only get it redelivered.
_LIMITS = FrameLimits(max_body=sys.maxsize, max_headers=sys.maxsize, max_header_size=2**30)
_CHUNK = 256 * 1024
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
# ActiveMQ lets up to two intervals pass before it beats.
_SILENT_INTERVALS = 2.5
# Windows has only select, which elsewhere fails on a descriptor above 1,023. The default selector
# will not do, because it would open a descriptor of its own for every wait.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Link:
    def __init__(self, sock: socket.socket, address: str) -> None:
        sock.setblocking(False)
        self.address = address
        self.server = ""  # This is CONNECTED's header, such as "ActiveMQ/5.17.2".
        self.native = False  # This is true if the broker is stompbroker.
        self.has_jobs = False  # It knows dedup ids, unique keys and leases.
        self.dedup_window: float | None = None  # It knows a repeated send for this many seconds.
        self._socket = sock
        self._descriptor = sock.fileno()
        self._lock = threading.RLock()
        self._reader = FrameReader(_LIMITS)
        self._reader.version = VERSION
        self._outbox: deque[memoryview] = deque()
        self._abort_reason: str | None = None
        self._last_read = self._last_write = time.monotonic()
        self._beat_after = self._dead_after = math.inf

    def fileno(self) -> int:
        return self._descriptor

    @property
    def writing(self) -> bool:
        """Whether something waits for the socket to take it."""
        return bool(self._outbox)

    @property
    def mid_frame(self) -> bool:
        """Whether a frame has begun to arrive."""
        return self._reader.buffered > 0

    def negotiate_heartbeats(self, offered_ms: int, answer: str) -> None:
        """Set both intervals from our offer and CONNECTED's `heart-beat`."""
        sends_ms, wants_ms = map(int, answer.split(","))
        if offered_ms and wants_ms:
            self._beat_after = max(offered_ms, wants_ms) / 1000 / 2
        if offered_ms and sends_ms:
            self._dead_after = max(offered_ms, sends_ms) / 1000 * _SILENT_INTERVALS

    def write(self, data: bytes) -> None:
        """Queue `data` and write what the socket takes now. Never blocks."""
        with self._lock:
            self._outbox.append(memoryview(data))
            self._flush()

    def drain(self, timeout: float) -> None:
        """Block until all is written. Aborts the link if nothing moves for `timeout` seconds."""
        started = time.monotonic()
        while self._outbox:
            if time.monotonic() - max(started, self._last_write) > timeout:
                self.abort(f"the broker took no data for {timeout:g} s")
            self._poll(selectors.EVENT_WRITE, 0.1)
            self._flush()

    def read(self, timeout: float) -> Iterator[Frame]:
        """Wait for input, at most until a beat is due. Raises `OSError` once the link is dead."""
        timeout = min(timeout, self._last_read + self._dead_after - time.monotonic())
        if self._outbox:
            self._poll(selectors.EVENT_READ | selectors.EVENT_WRITE, timeout)
        else:
            beat_due = self._last_write + self._beat_after - time.monotonic()
            self._poll(selectors.EVENT_READ, min(timeout, beat_due))
        with self._lock:
            # The time is taken first, so that a pause of this process does not count as silence.
            now = time.monotonic()
            self._receive()
            if now - self._last_read >= self._dead_after:
                raise ConnectionError(f"no heart-beat for {self._dead_after:g} s")
            if not self._outbox and now - self._last_write >= self._beat_after:
                self._outbox.append(memoryview(b"\n"))
            self._flush()
        return self._reader.frames()

    def abort(self, reason: str) -> None:
        """Make `read` fail with `reason`. Any thread may call this."""
        with self._lock:
            self._abort_reason = self._abort_reason or reason
            self._outbox.clear()
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._lock:
            self.abort("the connection is closed")
            self._socket.close()

    def _receive(self) -> None:
        if self._abort_reason:
            raise ConnectionError(self._abort_reason)
        with suppress(*_WOULD_BLOCK):
            data = self._socket.recv(_CHUNK)
            if not data:
                raise ConnectionError("the broker closed the connection")
            self._reader.feed(data)
            self._last_read = time.monotonic()

    def _flush(self) -> None:
        with self._lock:
            try:
                while self._outbox and not self._abort_reason:
                    sent = self._socket.send(self._outbox[0][:_CHUNK])
                    self._last_write = time.monotonic()
                    if rest := self._outbox.popleft()[sent:]:
                        self._outbox.appendleft(rest)
            except _WOULD_BLOCK:
                return
            except OSError:
                self._last_write = time.monotonic()
            except BaseException:
                # After Ctrl-C nobody knows how much of the frame went out.
                self.abort("interrupted while writing")
                raise
            self._outbox.clear()

    def _poll(self, events: int, timeout: float) -> None:
        # If another thread has closed the socket, the next read or write reports it.
        with _Selector() as selector, suppress(OSError):
            selector.register(self._descriptor, events)
            selector.select(timeout)
