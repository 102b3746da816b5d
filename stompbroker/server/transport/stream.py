"""STOMP straight over a byte stream."""

import logging
from contextlib import suppress
from typing import Any

from twisted.internet.interfaces import IHalfCloseableProtocol, IPullProducer
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure
from zope.interface import implementer

from stompbroker.config import HostPort
from stompbroker.core.ports.clock import Clock, Timer
from stompbroker.keepalive import enable_keepalive
from stompbroker.server.transport import tcp
from stompbroker.server.transport.link import OpenSession, Receiver

log = logging.getLogger("stompbroker.server")

# A closing connection is aborted if it takes none of its output for this many seconds.
LINGER = 10.0
# A socket counts as backed up once more than this many bytes wait for it.
BACKED_UP_AT = 64 * 1024


@implementer(IHalfCloseableProtocol, IPullProducer)
class StreamLink(Protocol):
    """It registers as a pull producer, so that Twisted says when its write buffer is empty."""

    transport: Any
    _session: Receiver

    def __init__(self, open_session: OpenSession, clock: Clock, kind: str) -> None:
        self._open_session = open_session
        self._clock = clock
        self.kind = kind
        self.peer = ""
        self._abort_timer: Timer | None = None
        self._peer_timer: Timer | None = None
        self._queued = 0  # This counts the bytes given to Twisted since its buffer was last empty.
        self._reading = True
        self._closing = False
        self._input_ended = False

    def connectionMade(self) -> None:
        peer = self.transport.getPeer()
        self.peer = str(HostPort(peer.host, peer.port))
        self.transport.setTcpNoDelay(True)
        self._socket = self.transport.getHandle()
        enable_keepalive(self._socket)
        self.transport.registerProducer(self, False)
        self._session = self._open_session(self)

    def dataReceived(self, data: bytes) -> None:
        self._session.receive(data)

    def readConnectionLost(self) -> None:
        self._input_ended = True
        if self._closing:
            self.transport.loseConnection()
        self._session.input_ended()

    def writeConnectionLost(self) -> None:
        self._queued = 0
        if self._input_ended:
            self.transport.loseConnection()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self._closing, self._queued = True, 0
        for timer in (self._abort_timer, self._peer_timer):
            if timer is not None:
                timer.cancel()
        self._session.connection_lost()

    def resumeProducing(self) -> None:
        queued, self._queued = self._queued, 0
        if queued > BACKED_UP_AT:
            self._set_backed_up(False)

    def _set_backed_up(self, backed_up: bool) -> None:
        if backed_up:
            self._session.socket_backed_up()
        else:
            self._session.socket_drained()

    def stopProducing(self) -> None:
        """The connection is lost, but the socket is not yet closed.

        After a failed write it may hold frames that have arrived, and those must be acted on.
        """
        if not self._closing:
            self._closing = True
            with suppress(OSError):
                while data := self._socket.recv(self.transport.bufferSize):
                    self.dataReceived(data)

    def write(self, frames: list[bytes]) -> None:
        """Writes straight to the socket if it can, so the client need not wait for the reactor."""
        if self._peer_timer is None:
            self._watch_peer()
        data = b"".join(frames)
        if not self._queued and not self._closing:
            sent = self.transport.writeSomeData(data)
            if isinstance(sent, int):  # Anything else is an error, which Twisted will meet too.
                data = data[sent:]
        if data:
            self.transport.write(data)
            self._queued += len(data)
            if self._queued > BACKED_UP_AT:
                self._set_backed_up(True)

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
        self.transport.unregisterProducer()
        self._linger(None)
        self._close_output()

    def _close_output(self) -> None:
        if self._input_ended:
            self.transport.loseConnection()
        else:
            self.transport.loseWriteConnection()

    @property
    def unsent(self) -> int:
        return self._queued + tcp.unacknowledged_bytes(self._socket)

    def _linger(self, unsent_before: int | None) -> None:
        """Waits while the client reads, since an abort would drop messages settled by ack:auto."""
        self._abort_timer = None
        if (unsent := self.unsent) == unsent_before:
            self.abort()
        else:
            self._abort_timer = self._clock.call_later(LINGER, lambda: self._linger(unsent))

    def abort(self) -> None:
        self._closing = True
        self.transport.abortConnection()
