"""STOMP straight over a byte stream."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from twisted.internet.interfaces import IHalfCloseableProtocol, IPullProducer
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure
from zope.interface import implementer

from stompbroker.config import HostPort
from stompbroker.core.ports.clock import Timer
from stompbroker.keepalive import enable_keepalive
from stompbroker.server.transport import tcp
from stompbroker.server.transport.large_frame import LargeFrame
from stompbroker.server.transport.link import Home, OpenSession, Receiver
from stompbroker.server.transport.send_queue import SendQueue

log = logging.getLogger("stompbroker.server")

# A closing connection is aborted if it takes none of its output for this many seconds.
LINGER = 10.0
# A socket counts as backed up once more than this many bytes wait for it.
BACKED_UP_AT = 64 * 1024
# A frame that comes in one read is copied only once. Each read first takes a buffer of this size,
# and from 128 KB on malloc would map and unmap it every time.
READ_SIZE = 120 * 1024


@implementer(IHalfCloseableProtocol, IPullProducer)
class StreamLink(Protocol):
    """It registers as a pull producer, so that Twisted says when its write buffer is empty."""

    transport: Any
    _session: Receiver

    def __init__(self, open_session: OpenSession, home: Home, kind: str) -> None:
        self._open_session = open_session
        self._clock = home.clock
        self._agenda = home.agenda
        self._memory = home.memory
        self.kind = kind
        self.peer = ""
        self._abort_timer: Timer | None = None
        self._peer_timer: Timer | None = None
        self._queued = 0  # This counts the bytes given to Twisted since its buffer was last empty.
        self._waiting: SendQueue | None = None  # It exists while a large frame is going out.
        self._backed_up = False
        self._reading = True
        self._closing = False
        self._input_ended = False

    def connectionMade(self) -> None:
        if not self.peer:  # A PROXY header may have named it.
            peer = self.transport.getPeer()
            self.peer = str(HostPort(peer.host, peer.port))
        self.transport.setTcpNoDelay(True)
        self.transport.bufferSize = READ_SIZE
        self._socket = self.transport.getHandle()
        enable_keepalive(self._socket)
        self.transport.registerProducer(self, False)
        self._session = self._open_session(self)

    def attach(self, receiver: Receiver, home: Home) -> None:
        self._memory.unsent -= self._queued
        self._session, self._agenda, self._memory = receiver, home.agenda, home.memory
        self._memory.unsent += self._queued
        if self._backed_up:
            receiver.socket_backed_up()

    @property
    def certificate_names(self) -> tuple[str, ...]:
        return ()

    def dataReceived(self, data: bytes) -> None:
        self._session.receive(data)

    def readConnectionLost(self) -> None:
        self._input_ended = True
        if self._closing and self._waiting is None:
            self.transport.loseConnection()
        self._session.input_ended()

    def writeConnectionLost(self) -> None:
        self._count_queued(-self._queued)
        if self._input_ended:
            self.transport.loseConnection()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self._closing = True
        self._count_queued(-self._queued)
        self._drop_waiting()
        self.transport = None  # Its write buffer goes with it.
        for timer in (self._abort_timer, self._peer_timer):
            if timer is not None:
                timer.cancel()
        self._session.connection_lost()

    def resumeProducing(self) -> None:
        self._count_queued(-self._queued)
        if self._waiting is not None:
            self._agenda.resume_later(self)
            self._agenda.advance()
        elif self._backed_up:
            self._set_backed_up(False)

    def _count_queued(self, change: int) -> None:
        self._queued += change
        self._memory.unsent += change

    def _set_backed_up(self, backed_up: bool) -> None:
        self._backed_up = backed_up
        if backed_up:
            self._session.socket_backed_up()
        else:
            self._session.socket_drained()

    def stopProducing(self) -> None:
        """The connection is lost, but the socket is not yet closed.

        After a failed write it may hold frames that have arrived, and those must be acted on.
        """
        self._drop_waiting()
        if not self._closing:
            self._closing = True
            with suppress(OSError):
                while data := self._socket.recv(self.transport.bufferSize):
                    self.dataReceived(data)

    def write(self, frames: list[bytes]) -> None:
        if self._waiting is None:
            self._send_frames(frames)
        else:
            size = sum(map(len, frames))
            self._waiting.add(self._frames_in_turn(frames, size), size, size)

    def write_large(self, frame: LargeFrame) -> None:
        if self._waiting is None:
            self._waiting = SendQueue(self._memory)
            self._set_backed_up(True)
            self._agenda.resume_later(self)
        self._waiting.add(self._send_large(frame), frame.size, len(frame.head))

    def serve(self) -> None:
        """Sending a large frame counts as long work from its start, so it delays no short work."""
        while self._waiting is not None and not self._queued:
            if not self._waiting.send_next():
                self._waiting = None
                if self._closing:
                    self._finish_closing()
                else:
                    self._set_backed_up(False)
            elif self._agenda.out_of_time():
                self._agenda.resume_later(self)
                return

    def _drop_waiting(self) -> None:
        if self._waiting is not None:
            self._waiting.clear()
            self._waiting = None

    def _frames_in_turn(self, frames: list[bytes], size: int) -> Iterator[int]:
        self._send_frames(frames)
        yield size

    def _send_large(self, frame: LargeFrame) -> Iterator[int]:
        for piece in frame.pieces():
            self._send_bytes([piece])
            yield len(piece)

    def _send_bytes(self, pieces: list[bytes]) -> None:
        """Writes straight to the socket if it can, so the client need not wait for the reactor."""
        if self._peer_timer is None:
            self._watch_peer()
        data = b"".join(pieces)
        if not self._queued and not self._closing:
            sent = self.transport.writeSomeData(data)
            if isinstance(sent, int):  # Anything else is an error, which Twisted will meet too.
                data = data[sent:]
        if data:
            self.transport.write(data)
            self._count_queued(len(data))
            if self._queued > BACKED_UP_AT:
                self._set_backed_up(True)

    # With no layer in between, frames are just bytes.
    _send_frames = _send_bytes

    def set_reading(self, reading: bool) -> None:
        if self._closing or self._input_ended:
            return
        self._reading = reading
        if reading:
            self.transport.resumeProducing()
        else:
            self.transport.pauseProducing()
            self._watch_peer()

    def _watch_peer(self) -> None:
        """Keep-alive covers only a socket that has nothing to send and is being read."""
        if self._peer_timer is None and not self._closing:
            self._peer_timer = self._clock.call_later(tcp.CHECK_INTERVAL, self._check_peer)

    def _check_peer(self) -> None:
        self._peer_timer = None
        if tcp.peer_has_vanished(self._socket):
            log.info("closing the connection from %s: its machine no longer answers", self.peer)
            self.transport.abortConnection()
        elif self.unsent or not self._reading:
            self._watch_peer()

    def close(self) -> None:
        """Closing with input unread would reset the connection, and could destroy the ERROR.

        So only our side closes, and the rest is read and dropped until the client closes too.
        """
        if self._closing:
            return
        self.set_reading(True)
        self._closing = True
        self._linger(None)
        if self._waiting is None:
            self._finish_closing()

    def _finish_closing(self) -> None:
        self.transport.unregisterProducer()
        self._close_output()

    def _close_output(self) -> None:
        if self._input_ended:
            self.transport.loseConnection()
        else:
            self.transport.loseWriteConnection()

    @property
    def unsent(self) -> int:
        waiting = 0 if self._waiting is None else self._waiting.unsent
        return waiting + self._queued + tcp.unacknowledged_bytes(self._socket)

    def _linger(self, unsent_before: int | None) -> None:
        """Waits while the client reads, since an abort would drop messages settled by ack:auto."""
        self._abort_timer = None
        if (unsent := self.unsent) == unsent_before:
            self.abort()
        else:
            self._abort_timer = self._clock.call_later(LINGER, lambda: self._linger(unsent))

    def abort(self) -> None:
        self._closing = True
        self._drop_waiting()
        if self.transport is not None:
            self.transport.abortConnection()
