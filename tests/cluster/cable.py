"""A proxy on loopback, which stands for a piece of network that a test can cut."""

import socket
import threading
from contextlib import contextmanager, suppress


class Cable:
    """Its own `port` leads to the one that it is given."""

    def __init__(self, port):
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = set()
        self._refusing = False
        self._passing = threading.Event()
        self._passing.set()
        _run(self._accept)

    def close(self):
        _end(self._listener)
        self._listener.close()
        self._passing.set()
        self._reset()

    @contextmanager
    def silent(self):
        """Neither end learns anything. As with TCP, all that was sent arrives afterwards."""
        self._passing.clear()
        try:
            yield
        finally:
            self._passing.set()

    @contextmanager
    def broken(self):
        """Both ends of each connection see it close, and so do those of any new one."""
        self._refusing = True
        self._reset()
        try:
            yield
        finally:
            self._refusing = False

    def _reset(self):
        for each in self._sockets.copy():
            _end(each)

    def _accept(self):
        with suppress(OSError):
            while True:
                _run(self._join, self._listener.accept()[0])

    def _join(self, near):
        self._passing.wait()
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as far:
            self._sockets |= {near, far}
            try:
                if not self._refusing:
                    back = _run(self._carry, far, near)
                    self._carry(near, far)
                    back.join()
            finally:
                self._sockets -= {near, far}

    def _carry(self, source, sink):
        try:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self._passing.wait()
                sink.sendall(data)
            self._passing.wait()
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            self._passing.wait()
            _end(source)
            _end(sink)


def _end(link):
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)


def _run(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
