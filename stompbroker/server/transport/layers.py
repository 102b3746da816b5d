"""STOMP inside TLS, WebSocket or both. Plain TCP pays nothing for this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

from twisted.internet.protocol import connectionDone
from twisted.python.failure import Failure

from stompbroker.server.transport.large_frame import LargeFrame
from stompbroker.server.transport.link import Home, OpenSession, Receiver
from stompbroker.server.transport.stream import StreamLink

Send = Callable[[list[bytes]], None]

# A client that has sent more than this before it is attached cannot be relayed.
MOST_HEARD = 2 * 1024 * 1024


class Layer(ABC):
    """A protocol between the socket and STOMP. It does no I/O, but hands its output `below`."""

    wraps_frames = False  # It must be told where each frame ends.

    def __init__(self, below: Send) -> None:
        self._below = below
        self.open = False  # This is true from the end of the handshake while it can send.
        self.ended = False  # This is true once it will yield no more input.
        self.fault: str | None = None  # This says why it ended, unless the client chose to.

    @abstractmethod
    def receive(self, data: bytes) -> bytes:
        """What the data carries for the layer above."""

    @abstractmethod
    def send(self, pieces: list[bytes]) -> None:
        """The pieces are dropped unless the layer is open."""

    def send_large(self, frame: LargeFrame) -> Iterator[int]:
        """Each step sends a piece at most, and yields how many of the frame's bytes that was."""
        for piece in frame.pieces():
            self.send([piece])
            yield len(piece)

    @abstractmethod
    def close(self) -> None:
        """Send the protocol's closing message, if the layer is open."""

    def set_backed_up(self, backed_up: bool) -> None:  # noqa: B027
        """While the socket is backed up, a layer must not add to it of its own accord."""

    def certificate_names(self) -> tuple[str, ...]:
        return ()

    def fail(self, fault: str) -> None:
        self.ended, self.fault = True, fault


class PlainLayer(Layer):
    """It stands where a layer could be, and changes nothing."""

    def __init__(self, below: Send) -> None:
        super().__init__(below)
        self.open = True

    def receive(self, data: bytes) -> bytes:
        return data

    def send(self, pieces: list[bytes]) -> None:
        if self.open:
            self._below(pieces)

    def close(self) -> None:
        self.open = False


class LayeredLink(StreamLink):
    """The session exists from the first byte, so the handshakes are within its limits."""

    def __init__(
        self,
        open_session: OpenSession,
        home: Home,
        kind: str,
        makers: Sequence[Callable[[Send], Layer]],
    ) -> None:
        """`makers` go from the socket upwards."""
        super().__init__(open_session, home, kind)
        self._layers: list[Layer] = []
        self._send: Send = self._send_bytes
        for make in makers:
            self._layers.append(make(self._send))
            self._send = self._layers[-1].send
        # A connection that is refused at once has its ERROR kept here until the handshakes end.
        self._refusal: list[bytes] | None = None
        self._listening = True
        self.is_wrapped = self._layers[-1].wraps_frames
        # Until the link is attached, this is all that the wrapping layer got after its handshake.
        self._heard = bytearray() if self.is_wrapped else None

    def attach(self, receiver: Receiver, home: Home) -> None:
        self._heard = None
        super().attach(receiver, home)

    def unwrap(self) -> bytes | None:
        """Leaves the wrapping to another node, and gives what that must read first."""
        if self._heard is None:
            return None
        if self._layers:
            below = self._layers[-2].send if len(self._layers) > 1 else self._send_bytes
            self._layers[-1] = PlainLayer(below)
            self._send = self._layers[-1].send
        return bytes(self._heard)

    def connectionMade(self) -> None:
        self._refusal = []
        super().connectionMade()
        self._refusal = self._refusal or None

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        super().connectionLost(reason)
        # The layers refer back to this link, so their buffers would wait for the collector.
        self._layers, self._send = [], self._send_bytes

    @property
    def certificate_names(self) -> tuple[str, ...]:
        return tuple(name for layer in self._layers for name in layer.certificate_names())

    def dataReceived(self, data: bytes) -> None:
        if not self._listening:
            return
        for layer in self._layers:
            if self._heard is not None and layer.wraps_frames and layer.open:
                self._heard += data
                self._heard = self._heard if len(self._heard) <= MOST_HEARD else None
            data = layer.receive(data) if data else b""
        ended = [layer for layer in self._layers if layer.ended]
        if self._refusal is not None:
            if ended or self._layers[-1].open:
                self._send(self._refusal)
                self._refusal = None
                self._close_output()
            return
        self._session.receive(data)
        if ended:
            self._listening = False
            if (fault := ended[0].fault) is None:
                self._session.input_ended()
            else:
                self._session.fail(fault, crashed=True)

    def _send_frames(self, pieces: list[bytes]) -> None:
        if self._refusal is None:
            self._send(pieces)
        else:
            self._refusal += pieces

    def _send_large(self, frame: LargeFrame) -> Iterator[int]:
        return self._layers[-1].send_large(frame)

    def _set_backed_up(self, backed_up: bool) -> None:
        self._layers[-1].set_backed_up(backed_up)
        super()._set_backed_up(backed_up)

    def _close_output(self) -> None:
        if self._refusal is None:
            self._listening = False
            for layer in reversed(self._layers):
                layer.close()
            super()._close_output()
