"""Stands between the shovel and its target, so that a test decides where the shovel is stuck."""

import math
import select
import socket
import threading
from contextlib import suppress


class Relay:
    """Passes on `allowed` receipts, and holds back the rest. The target gets every SEND."""

    def __init__(self, port):
        self.allowed = math.inf
        self.passed = 0
        self.holding = False
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._carry, args=(near,), daemon=True).start()

    def _carry(self, near):
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as far:
            for each in (near, far):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = b""
            while True:
                for ready in select.select([near, far], [], [], 0.02)[0]:
                    if not (data := ready.recv(65536)):
                        return
                    if ready is near:
                        far.sendall(data)
                    else:
                        answers += data
                answers = self._pass_on(answers, near)

    def _pass_on(self, answers, near):
        while b"\0" in answers:
            frame, _, rest = answers.partition(b"\0")
            if frame.lstrip().startswith(b"RECEIPT"):
                self.holding = self.passed >= self.allowed
                if self.holding:
                    near.sendall(b"\n")  # In place of the heart-beats that wait behind it.
                    return answers
                self.passed += 1
            near.sendall(frame + b"\0")
            answers = rest
        if not answers.strip():
            near.sendall(answers)
            return b""
        return answers
