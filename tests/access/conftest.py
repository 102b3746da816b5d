from contextlib import ExitStack

import pytest

from tests.support.peer import Peer


@pytest.fixture
def attempt():
    """Sends a CONNECT with the login and passcode exactly as given, and does not wait."""

    def send(broker, login, passcode, then=""):
        peer = stack.enter_context(Peer.dial(broker.port))
        peer.link.sendall(f"CONNECT\nlogin:{login}\npasscode:{passcode}\n\n\0{then}".encode())
        return peer

    with ExitStack() as stack:
        yield send
