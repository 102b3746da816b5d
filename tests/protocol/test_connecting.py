"""CONNECT, DISCONNECT and heart-beats."""

import re

import pytest

from stompbroker import __version__
from tests.support.transports import read_bytes


@pytest.mark.parametrize(
    ("frame", "agreed"),
    [
        (b"CONNECT\n\n\0", "1.0"),
        (b"STOMP\naccept-version:1.1\nlogin:u\npasscode:p:a\\b\n\n\0", "1.1"),
        (b"CONNECT\naccept-version:1.2,1.1,1.0\n\n\0", "1.2"),
        (b"CONNECT\naccept-version:1.0, 1.1, 2.0\nhost:\nx-extra:1\n\n\0", "1.1"),
        (b"\n\r\nCONNECT\r\naccept-version:1.2\r\ncontent-length:0\r\n\r\n\0\n", "1.2"),
    ],
)
def test_connected_is_exact_and_has_the_highest_common_version(dial, frame, agreed):
    peer = dial()
    peer.link.sendall(frame)
    answer = re.sub(rb"session:\w+\n", b"session:S\n", read_bytes(peer, b"\0\n"))
    assert answer.decode() == (
        f"CONNECTED\nversion:{agreed}\nsession:S\n"
        f"server:stompbroker/{__version__} (ActiveMQ-compatible)\nheart-beat:0,0\n\n\0\n"
    )


def test_each_connection_has_a_session_of_its_own(dial):
    assert len({dial().connect().connected.headers["session"] for _ in range(3)}) == 3


def test_no_common_version_is_refused_with_those_we_have(dial):
    peer = dial()
    peer.write("CONNECT", {"accept-version": "2.0"})
    headers = peer.expect("ERROR").headers
    assert headers["version"] == "1.0,1.1,1.2"
    assert "accept-version" in headers["message"]
    assert peer.read() is None


def test_nothing_is_acted_on_before_connect(dial, queue, drain):
    peer = dial()
    peer.write("SEND", {"destination": queue}, "early")
    assert "must be CONNECT" in peer.error()
    assert drain(queue) == []


def test_a_client_id_is_refused_only_while_its_holder_lives(dial, queue):
    holder, rival = dial().connect({"client-id": queue}), dial()
    rival.write("CONNECT", {"client-id": queue})
    assert "client-id" in rival.error()
    holder.disconnect()
    dial().connect({"client-id": queue})


@pytest.mark.parametrize("frame", [b"DISCONNECT\nreceipt:r\n\n\0", b"DISCONNECT\nreceipt:r\n\0\n"])
def test_disconnect_is_answered_by_its_receipt_and_a_close(dial, version, frame):
    peer = dial().connect(version=version)
    peer.link.sendall(frame)
    assert read_bytes(peer) == b"RECEIPT\nreceipt-id:r\n\n\0\n"


def test_frames_after_disconnect_are_ignored(peer, queue, drain):
    peer.link.sendall(f"DISCONNECT\n\n\0SEND\ndestination:{queue}\nreceipt:r\n\nlate\0".encode())
    assert read_bytes(peer) == b""
    assert drain(queue) == []


@pytest.mark.parametrize(
    ("offered", "granted"),
    [("0,0", "0,0"), ("60000,0", "0,60000"), ("0,9000", "9000,0"), ("70000,80000", "80000,70000")],
)
def test_offered_beats_are_granted(dial, offered, granted):
    assert dial().connect({"heart-beat": offered}).connected.headers["heart-beat"] == granted


def test_a_silent_client_is_dropped_but_not_one_that_beats_or_agreed_to_none(dial, queue):
    idle = dial().connect()
    beating = dial().connect({"heart-beat": "500,100"})
    silent = dial().connect({"heart-beat": "100,0"})
    # The broker's beats pace ours, for longer than the two intervals that it allows.
    beats = b""
    while len(beats) < 24:
        beating.link.sendall(b"\n")
        beats += read_bytes(beating, b"\n")
    assert set(beats) == set(b"\n")
    beating.send(queue)
    assert "heart-beat" in silent.error()
    idle.write("DISCONNECT", receipt="r")
    assert read_bytes(idle) == b"RECEIPT\nreceipt-id:r\n\n\0\n"
