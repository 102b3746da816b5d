"""A STOMP client that does nothing by itself, so that a test sees every frame."""

import socket
from itertools import count
from typing import NamedTuple

from stompbroker.wire import FrameLimits, FrameReader, encode_frame
from tests.support import PATIENCE


class Frame(NamedTuple):
    command: str
    headers: dict
    body: bytes

    @property
    def text(self):
        return self.body.decode()


class Peer:
    """`link` is a socket, or anything with its `sendall`, `recv`, `settimeout` and `close`.

    Headers are given as a dict, as keywords, or both; values are turned into text.
    """

    def __init__(self, link):
        self.link = link
        self.link.settimeout(PATIENCE)
        self.version = "1.2"
        self.connected = None
        self._reader = FrameReader(FrameLimits(max_body=2**31, max_header_size=2**20))
        self._early = []  # frames that came while a receipt was awaited
        self._numbers = count(1)

    @classmethod
    def dial(cls, port):
        link = socket.create_connection(("127.0.0.1", port), PATIENCE)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return cls(link)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        """Without DISCONNECT, so the broker sees a lost connection."""
        self.link.close()

    def write(self, command, headers=(), body=b"", /, **more):
        text = {name: str(value) for name, value in {**dict(headers), **more}.items()}
        body = body.encode() if isinstance(body, str) else body
        self.link.sendall(encode_frame(command, text, body, self.version))

    def read(self):
        """The next frame, or None once the broker has closed."""
        return self._early.pop(0) if self._early else self._read()

    def _read(self):
        while (frame := next(self._reader.frames(), None)) is None:
            try:
                data = self.link.recv(65536)
            except ConnectionResetError:
                return None
            if not data:
                return None
            self._reader.feed(data)
        return Frame(*frame)

    def expect(self, command):
        frame = self.read()
        assert frame is not None and frame.command == command, frame
        return frame

    def request(self, command, headers=(), body=b"", /, **more):
        """Write a frame and wait for its receipt. Messages that come first are kept for `read`."""
        receipt = f"r{next(self._numbers)}"
        self.write(command, headers, body, receipt=receipt, **more)
        while (frame := self._read()) is not None and frame.command == "MESSAGE":
            self._early.append(frame)
        assert frame == ("RECEIPT", {"receipt-id": receipt}, b""), frame

    def connect(self, headers=(), /, version="1.2", **more):
        self.write("CONNECT", {"accept-version": version, "host": "/", **dict(headers)}, **more)
        self.connected = self.expect("CONNECTED")
        self.version = self._reader.version = self.connected.headers["version"]
        return self

    def send(self, destination, body=b"", headers=(), /, **more):
        self.request("SEND", headers, body, destination=destination, **more)

    def subscribe(self, destination, headers=(), /, *, prefetch=None, **more):
        """In client-individual mode unless told otherwise. Returns the subscription's id."""
        wanted = {"id": f"s{next(self._numbers)}", "ack": "client-individual"}
        if prefetch is not None:
            wanted["activemq.prefetchSize"] = prefetch
        wanted |= {**dict(headers), **more, "destination": destination}
        self.request("SUBSCRIBE", wanted)
        return wanted["id"]

    def receive(self):
        return self.expect("MESSAGE")

    def ack(self, message, /, **more):
        self.request("ACK", self.naming(message), **more)

    def nack(self, message, /, **more):
        self.request("NACK", self.naming(message), **more)

    def naming(self, message):
        """The headers by which this protocol version acknowledges a message."""
        if self.version == "1.2":
            return {"id": message.headers["ack"]}
        names = ("message-id", "subscription")
        return {name: message.headers[name] for name in names if name in message.headers}

    def pull(self, subscription, count=1, timeout=0):
        """The messages up to the end marker. At timeout 0 that is all there is, with no wait."""
        self.write(
            "SEND", destination="/pull", subscription=subscription, count=count, timeout=timeout
        )
        messages = []
        while (message := self.receive()).headers.get("pull") != "end":
            messages.append(message)
        assert message.headers["pull-count"] == str(len(messages))
        return messages

    def error(self):
        """The ERROR's message. It must be the next frame, and the last."""
        frame = self.expect("ERROR")
        assert self.read() is None
        return frame.headers["message"]

    def disconnect(self):
        self.request("DISCONNECT")
        self.close()
