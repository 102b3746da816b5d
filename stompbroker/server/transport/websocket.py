"""WebSocket as a layer. Incoming messages are one byte stream; each outgoing one is one frame."""

import struct
from collections.abc import Collection, Iterator

from wsproto import WSConnection
from wsproto.connection import Connection, ConnectionState, ConnectionType
from wsproto.events import AcceptConnection, CloseConnection, Message, Ping, Request
from wsproto.frame_protocol import CloseReason, Opcode
from wsproto.utilities import ProtocolError

from stompbroker.config import is_loopback_url
from stompbroker.core.errors import quoted
from stompbroker.server.transport.large_frame import LargeFrame
from stompbroker.server.transport.layers import Layer, Send

SUBPROTOCOLS = ("v12.stomp", "v11.stomp", "v10.stomp", "stomp")  # in order of preference
_FINAL = 0x80


def admits_origin(allowed: Collection[str], origin: str) -> bool:
    """Any page can make a browser connect, even to loopback, and only Origin tells which did."""
    if allowed:
        return "*" in allowed or origin.lower() in allowed
    return is_loopback_url(origin)


class WebSocketLayer(Layer):
    """wsproto hands over a message in pieces as they come, so the STOMP limits bound it."""

    wraps_frames = True

    def __init__(self, origins: Collection[str], below: Send) -> None:
        super().__init__(below)
        self._origins = origins
        self._parser: WSConnection | Connection = WSConnection(ConnectionType.SERVER)
        self._close_code: int = CloseReason.NORMAL_CLOSURE
        self._ping: bytes | None = None  # the latest, if it is not yet answered
        self._backed_up = False

    @classmethod
    def past_handshake(cls, below: Send) -> "WebSocketLayer":
        """For a client whose handshake another node has answered."""
        layer = cls((), below)
        layer._parser, layer.open = Connection(ConnectionType.SERVER), True
        return layer

    def receive(self, data: bytes) -> bytes:
        try:
            self._parser.receive_data(data)
        except (ProtocolError, ValueError) as error:
            self._reject("426 Upgrade Required", f"not a WebSocket handshake: {quoted(str(error))}")
            return b""
        stream = []
        for event in self._parser.events():
            if isinstance(event, Message):
                stream.append(event.data.encode() if isinstance(event.data, str) else event.data)
            elif isinstance(event, Ping):
                self._ping = bytes(event.payload)
            elif isinstance(event, Request):
                self._shake_hands(event)
            elif isinstance(event, CloseConnection):
                self._closed_by_client(event)
                break
        self._pong()
        return b"".join(stream)

    def _shake_hands(self, request: Request) -> None:
        for name, value in request.extra_headers:
            origin = value.decode("latin-1")
            if name == b"origin" and not admits_origin(self._origins, origin):
                self._reject("403 Forbidden", f"{quoted(origin)} is not in websocket_origins")
                return
        # A browser fails the connection unless one of its offers comes back exactly as spelt.
        offered = {each.lower(): each for each in request.subprotocols}
        chosen = next((offered[each] for each in SUBPROTOCOLS if each in offered), None)
        self._below([self._parser.send(AcceptConnection(subprotocol=chosen))])
        self.open = True

    def _reject(self, status: str, reason: str) -> None:
        self.fail(reason)
        body = f"This port speaks STOMP over WebSocket. Refused: {reason}\n".encode()
        head = (
            f"HTTP/1.1 {status}\r\n"
            "Connection: Upgrade, close\r\n"
            "Upgrade: websocket\r\n"
            "Sec-WebSocket-Version: 13\r\n"
            "Content-Type: text/plain; charset=utf-8\r\n"
            "X-Content-Type-Options: nosniff\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        self._below([head.encode(), body])

    def _closed_by_client(self, event: CloseConnection) -> None:
        """wsproto reports bad input as a close too, but then leaves the connection open."""
        self.ended = True
        if self._parser.state is ConnectionState.OPEN:
            self._close_code = event.code
            self.fail(f"bad WebSocket message: {event.reason}")

    def send(self, pieces: list[bytes]) -> None:
        if self.open:
            output: list[bytes] = []
            for frame in pieces:
                output += _header(_opcode(frame), len(frame)), frame
            self._below(output)

    def send_large(self, frame: LargeFrame) -> Iterator[int]:
        """No pong can come between its pieces, because the link is backed up meanwhile."""
        text = yield from frame.is_text()
        if self.open:
            self._below([_header(Opcode.TEXT if text else Opcode.BINARY, frame.size)])
            for piece in frame.pieces():
                self._below([piece])
                yield len(piece)

    def set_backed_up(self, backed_up: bool) -> None:
        self._backed_up = backed_up
        self._pong()

    def _pong(self) -> None:
        """Answering only the latest ping is allowed, and bounds what a client can make us hold."""
        if self._ping is not None and self.open and not self._backed_up:
            payload, self._ping = self._ping, None
            self._below([_header(Opcode.PONG, len(payload)), payload])

    def close(self) -> None:
        if self.open:
            self.open = False
            self._below([_header(Opcode.CLOSE, 2), self._close_code.to_bytes(2)])


def _opcode(frame: bytes) -> Opcode:
    try:
        if not frame.isascii():
            frame.decode()
    except UnicodeDecodeError:
        return Opcode.BINARY
    return Opcode.TEXT


def _header(opcode: Opcode, length: int) -> bytes:
    """wsproto would copy each frame twice, and sends nothing once the client has sent Close."""
    if length < 126:
        return struct.pack("!BB", _FINAL | opcode, length)
    if length < 2**16:
        return struct.pack("!BBH", _FINAL | opcode, 126, length)
    return struct.pack("!BBQ", _FINAL | opcode, 127, length)
