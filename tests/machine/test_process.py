"""Signals, the descriptor limit, and systems other than Linux."""

import resource
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

from stompbroker.admin.hosting import MAX_CONNECTIONS
from tests.console.support import Visitor, queue_path
from tests.support import PATIENCE, need_program, wait_until
from tests.support.peer import Peer
from tests.support.transports import Certificates

LIKE_WINDOWS = """
import select, signal, sys
del select.poll, select.epoll, signal.SIGPIPE, signal.SIGHUP, signal.SIGCONT, signal.SIGKILL
sys.modules.update(dict.fromkeys(["fcntl", "termios", "resource", "pwd", "grp"]))
sys.modules.pop("selectors", None)
from stompbroker.cli import main
sys.exit(main())
"""
# Linux has no kqueue, so only the choice of reactor can be checked here.
LIKE_MACOS = """
import select, sys
from unittest.mock import Mock
import twisted.internet.posixbase
from stompbroker.server.clock import install_reactor
select.kqueue = select.kevent = Mock()
select.KQ_EV_ADD = select.KQ_EV_DELETE = select.KQ_EV_EOF = 0
select.KQ_FILTER_READ = select.KQ_FILTER_WRITE = 0
sys.platform = "darwin"
print(type(install_reactor()).__name__)
"""


def python(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def allow_many_files():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def test_sighup_reloads_and_drops_nobody(start_broker, connect, queue):
    broker = start_broker()
    peer = connect(broker)
    broker.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded (SIGHUP): no setting has changed" in broker.log())
    peer.send(queue)
    assert broker.stop() == 0


def test_a_crowd_at_the_descriptor_limit_leaves_room_for_files(start_broker, connect, queue):
    broker = start_broker(wrapper=[need_program("prlimit"), "--nofile=128:128"])
    peer = connect(broker)
    with ExitStack() as stack:
        crowd = [stack.enter_context(Peer.dial(broker.port)) for _ in range(200)]
        assert crowd[-1].read() is None

        peer.subscribe(queue, selector="REGEX('^a+$', name)")
        peer.send(queue, "matched", name="aaa")
        assert peer.receive().text == "matched"
        visitor = Visitor(broker.console_url)
        for path in ("/", queue_path(queue), "/send", "/static/icon.svg", "/metrics"):
            assert visitor.get(path).status == 200

    def admitted():
        with suppress(AssertionError, ConnectionError):
            return connect(broker)

    wait_until(admitted).send(queue)
    assert broker.log().count("the limit of 128 open files") == 1
    assert "Traceback" not in broker.log()


def test_connections_past_what_select_can_watch_are_served(start_broker, connect, queue):
    allow_many_files()
    broker = start_broker()
    peers = [connect(broker) for _ in range(1100)]
    peers[0].subscribe(queue)
    peers[-1].send(queue, "from the last")
    assert peers[0].receive().text == "from the last"


def test_macos_gets_the_kqueue_reactor():
    assert python(LIKE_MACOS) == "KQueueReactor\n"


def test_a_full_tls_console_closes_new_connections_quietly(start_broker, tmp_path):
    allow_many_files()
    certificates = Certificates(tmp_path)
    broker = start_broker(f"{certificates.settings()}\n[admin]\ntls = yes")
    visitor = Visitor(broker.console_url, certificates.client_context())
    address = visitor.place.hostname, visitor.place.port
    with ExitStack() as stack:
        crowd = [
            stack.enter_context(socket.create_connection(address, PATIENCE / 2))
            for _ in range(MAX_CONNECTIONS + 5)
        ]
        assert [each.recv(1) for each in crowd[MAX_CONNECTIONS:]] == [b""] * 5

    def answers():
        with suppress(OSError):
            return visitor.get("/").status == 200

    wait_until(answers)
    assert "Traceback" not in broker.log()


def test_the_client_and_its_commands_need_nothing_that_windows_lacks(start_broker, queue):
    where = ["--broker", start_broker().address]
    python(LIKE_WINDOWS, "send", queue, "hello", *where)
    assert python(LIKE_WINDOWS, "receive", queue, "--count", "1", *where) == "hello\n"
