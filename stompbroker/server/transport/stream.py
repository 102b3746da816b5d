"""STOMP straight over a byte stream."""

import fcntl
import sys
import termios
from contextlib import suppress
from typing import Any

from twisted.internet.interfaces import IHalfCloseableProtocol, IPullProducer
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure
from zope.interface import implementer

from stompbroker.config import HostPort
from stompbroker.core.ports.clock import Timer
from stompbroker.server.session import Session
from stompbroker.server.sessions import Sessions

# How long a closing connection may go without taking any of what it is owed.
LINGER = 10.0
# Bytes that the socket has not taken, past which it counts as backed up.
BACKED_UP_AT = 64 * 1024


@implementer(IHalfCloseableProtocol, IPullProducer)
class StreamLink(Protocol):
    """A pull producer, because that is how Twisted tells that all that was written has gone."""

    transport: Any
    _session: Session

    def __init__(self, sessions: Sessions, kind: str) -> None:
        self._sessions = sessions
        self.kind = kind
        self.peer = ""
        self._abort_timer: Timer | None = None
        self._queued = 0  # bytes left with Twisted since its buffer was last empty
        self._closing = False
        self._input_ended = False

    def connectionMade(self) -> None:
        peer = self.transport.getPeer()
        self.peer = str(HostPort(peer.host, peer.port))
        self.transport.setTcpNoDelay(True)
        self.transport.setTcpKeepAlive(True)
        self.transport.registerProducer(self, False)
        self._session = self._sessions.open(self)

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
        if self._abort_timer is not None:
            self._abort_timer.cancel()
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
                while data := self.transport.getHandle().recv(self.transport.bufferSize):
                    self.dataReceived(data)

    def write(self, frames: list[bytes]) -> None:
        """Straight to the socket where it can, so that the client works while this turn goes on."""
        data = b"".join(frames)
        if not self._queued and not self._closing:
            sent = self.transport.writeSomeData(data)
            if isinstance(sent, int):  # otherwise the connection is lost, as Twisted will find
                data = data[sent:]
        if data:
            self.transport.write(data)
            self._queued += len(data)
            if self._queued > BACKED_UP_AT:
                self._set_backed_up(True)

    def set_reading(self, reading: bool) -> None:
        if self._closing or self._input_ended:
            return
        if reading:
            self.transport.resumeProducing()
        else:
            self.transport.pauseProducing()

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
        in_kernel = bytes(4)
        with suppress(OSError, ValueError):
            in_kernel = fcntl.ioctl(self.transport.fileno(), termios.TIOCOUTQ, in_kernel)
        return self._queued + int.from_bytes(in_kernel, sys.byteorder)

    def _linger(self, unsent_before: int | None) -> None:
        """Aborting drops what the kernel has yet to send, which ack:auto has already settled."""
        self._abort_timer = None
        if (unsent := self.unsent) == unsent_before:
            self.abort()
        else:
            clock = self._sessions.broker.clock
            self._abort_timer = clock.call_later(LINGER, lambda: self._linger(unsent))

    def abort(self) -> None:
        self._closing = True
        self.transport.abortConnection()
