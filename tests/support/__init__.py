"""What the tests share: waiting on conditions, outside programs, and a plain STOMP peer."""

import os
import shutil
import socket
import sys
import time
from contextlib import contextmanager

import pytest

PATIENCE = 30


def wait_until(condition, timeout=PATIENCE, pause=0.01):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
    return value


def unavailable(what):
    """Skip for want of something outside the project. CI installs it all, so there this fails."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def need_program(name):
    return shutil.which(name) or unavailable(name)


@contextmanager
def reserved_port():
    """For a server that restarts, whose port an outgoing connection might take meanwhile."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        if sys.platform != "linux":  # Only there can the server listen beside this socket.
            holder.close()
        yield port


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
