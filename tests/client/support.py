"""A scripted peer for what a healthy broker never does, and small helpers."""

import socket
from concurrent.futures import ThreadPoolExecutor

from stompbroker.wire import FrameReader, encode_frame
from tests.support import PATIENCE


def in_background(function, *arguments, **keywords):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments, **keywords)
    pool.shutdown(wait=False)
    return future


def take(consumer, count):
    messages = [consumer.receive(PATIENCE) for _ in range(count)]
    assert None not in messages
    return messages


def drain(connection, queue, **options):
    """The bodies that wait in `queue`, up to a last one sent now. They are acknowledged."""
    connection.send(queue, "the end")
    texts = []
    with connection.subscribe(queue, **options) as consumer:
        while "the end" not in texts:
            [message] = take(consumer, 1)
            message.ack()
            texts.append(message.text)
    return texts[:-1]


class ScriptedBroker:
    """A listening socket. The test itself reads each frame and decides on the answer."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(PATIENCE)
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.socket = None

    def accept(self, beats="0,0", server="stompbroker/0", window=None):
        """With a dedup `window`, in milliseconds, it is a broker that has the job headers."""
        self.hang_up()
        self.socket, _ = self.listener.accept()
        self.socket.settimeout(PATIENCE)
        self.reader = FrameReader()
        self.reader.version = "1.2"
        headers = self.expect("CONNECT")
        answer = {"version": "1.2", "heart-beat": beats, "server": server}
        if window is not None:
            answer |= {"stompbroker.jobs": "true", "stompbroker.dedup-window": str(window)}
        self.write("CONNECTED", answer)
        return headers

    def expect(self, command):
        while (frame := next(self.reader.frames(), None)) is None:
            data = self.socket.recv(65536)
            assert data, f"the client hung up before {command}"
            self.reader.feed(data)
        assert frame[0] == command
        return frame[1]

    def confirm(self, command):
        headers = self.expect(command)
        self.write("RECEIPT", {"receipt-id": headers["receipt"]})
        return headers

    def refuse(self, command, message):
        self.write("ERROR", {"receipt-id": self.expect(command)["receipt"], "message": message})

    def deliver(self, subscription, *names):
        for name in names:
            self.write("MESSAGE", {"subscription": subscription, "ack": name}, name.encode())

    def write(self, command, headers, body=b""):
        self.socket.sendall(encode_frame(command, headers, body))

    def hang_up(self):
        if self.socket:
            self.socket.close()

    def close(self):
        self.listener.close()
        self.hang_up()
