"""One connection between two nodes. It carries one client's bytes, or one call."""

from collections.abc import Callable, Sequence

from twisted.internet.protocol import connectionDone
from twisted.python.failure import Failure

from stompbroker.server.transport.layers import Layer, LayeredLink, PlainLayer, Send
from stompbroker.server.transport.link import Home, OpenSession, Receiver
from stompbroker.server.transport.tls import ServerContext, TlsLayer
from stompbroker.server.transport.websocket import WebSocketLayer


class Channel(LayeredLink):
    def __init__(
        self,
        open_session: Callable[["Channel"], Receiver],
        home: Home,
        tls: ServerContext | None,
        dialled: bool,
    ) -> None:
        def layer(below: Send) -> Layer:
            return PlainLayer(below) if tls is None else TlsLayer(tls, below, dialling=dialled)

        super().__init__(lambda _: open_session(self), home, "cluster", [layer])
        self.dialled = dialled
        self.last_heard = home.clock.monotonic()
        self.on_lost: Callable[[], None] | None = None
        self.seen_off = False  # The node that relays its client is leaving, and has been heeded.
        self._names: tuple[str, ...] = ()

    @property
    def receiver(self) -> Receiver:
        return self._session

    @property
    def is_open(self) -> bool:
        return bool(self._layers) and self._layers[0].open

    @property
    def is_read(self) -> bool:
        return self._reading

    @property
    def is_backed_up(self) -> bool:
        return self._backed_up

    @property
    def binding(self) -> bytes:
        """The same at both ends only if nobody stands between them. Empty without TLS."""
        layer = self._layers[0]
        return layer.binding() if isinstance(layer, TlsLayer) else b""

    @property
    def certificate_names(self) -> tuple[str, ...]:
        return self._names

    def connectionMade(self) -> None:
        super().connectionMade()
        if self.dialled:
            if isinstance(layer := self._layers[0], TlsLayer):
                layer.begin()
            self._session.receive(b"")

    def dataReceived(self, data: bytes) -> None:
        self.last_heard = self._clock.monotonic()
        super().dataReceived(data)

    def set_reading(self, reading: bool) -> None:
        self.last_heard = self._clock.monotonic()
        super().set_reading(reading)

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        super().connectionLost(reason)
        on_lost, self.on_lost = self.on_lost, None
        if on_lost is not None:
            on_lost()

    def end_output(self) -> None:
        """As a client that has sent its last frame: all that comes back is still read."""
        if not self._closing:
            self.transport.unregisterProducer()
            self.transport.loseWriteConnection()

    def stand_in(
        self, open_session: OpenSession, peer: str, kind: str, names: Sequence[str]
    ) -> None:
        """From now on it is that client's link, and gets all that the client has sent."""
        self.peer, self.kind, self._names = peer, kind, tuple(names)
        if "websocket" in kind:
            self._layers.append(WebSocketLayer.past_handshake(self._send))
            self._send = self._layers[-1].send
        self._session = open_session(self)
