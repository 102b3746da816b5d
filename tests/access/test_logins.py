"""Logging in to a real broker."""

import select

import pytest

from stompbroker._process import BrokerProcess
from stompbroker.passwords import hash_password
from stompbroker.server.logins import MOST_WAITING_PER_HOST
from tests.support import PATIENCE, transports
from tests.support.peer import Peer

PASSWORDS = {"alice": "s3cret-a", "bob": r"s3cret:b\c", "carol": " s3cret ż "}
WRONG = "wrong login or passcode"


@pytest.fixture(scope="module")
def users():
    return "".join(
        f"[user:{name}]\npassword_hash = {hash_password(password)}\n"
        "send = /queue/>\nsubscribe = /queue/>\n"
        for name, password in PASSWORDS.items()
    )


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return transports.Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def broker(tmp_path_factory, certificates, users):
    settings = certificates.settings() + users + "[log]\nlevel = debug\n"
    with BrokerProcess(tmp_path_factory.mktemp("logins"), settings) as process:
        yield process
    assert "s3cret" not in process.log()
    assert "Traceback" not in process.log()


@pytest.mark.parametrize(
    ("login", "passcode"),
    [
        ("alice", "s3cret-a"),
        (" alice", " s3cret-a"),
        ("bob", r"s3cret:b\c"),
        ("bob", r"s3cret\cb\\c"),
        ("carol", " s3cret ż "),
    ],
)
def test_a_passcode_may_be_raw_escaped_or_padded(broker, attempt, login, passcode):
    for _ in ("checked", "remembered"):
        attempt(broker, login, passcode).expect("CONNECTED")


@pytest.mark.parametrize(
    ("login", "passcode"),
    [
        ("alice", "s3cret-A"),
        ("alice", ""),
        ("alice", PASSWORDS["bob"]),
        ("Alice", "s3cret-a"),
        ("carol", "s3cret ż"),
        ("s3cret-a", "alice"),
        ("", ""),
    ],
)
def test_every_wrong_login_gets_the_same_error(broker, attempt, login, passcode):
    attempt(broker, "alice", "s3cret-a").expect("CONNECTED")
    assert attempt(broker, login, passcode).error() == WRONG


@pytest.mark.parametrize("transport", transports.TRANSPORTS)
def test_frames_behind_a_connect_wait_for_its_verdict(
    broker, certificates, connect, transport, queue
):
    for passcode, answers in (("wrong", ["ERROR"]), ("s3cret-a", ["CONNECTED", "RECEIPT"])):
        with transports.dial(broker, transport, certificates.client_context()) as peer:
            peer.write("CONNECT", login="alice", passcode=passcode)
            peer.write("SEND", {"destination": queue, "receipt": "r"}, passcode)
            transports.half_close(peer)
            assert [frame.command for frame in iter(peer.read, None)] == answers
    reader = connect(broker, login="alice", passcode="s3cret-a")
    assert [each.text for each in reader.pull(reader.subscribe(queue, prefetch=0), 9)] == [passcode]


def test_a_client_that_logs_in_writes_and_closes_loses_nothing(broker, attempt, connect, queue):
    sends = f"SEND\ndestination:{queue}\nreceipt:r\n\nsent\0"
    attempt(broker, "bob", PASSWORDS["bob"], sends).close()
    reader = connect(broker, login="alice", passcode="s3cret-a")
    reader.subscribe(queue)
    assert reader.receive().text == "sent"


@pytest.mark.parametrize(
    "frame",
    [
        b"CONNECT\nlogin:alice\npasscode:s3cret-a\naccept-version:9\n\n\0",
        b"CONNECT\nlogin:alice\npasscode:s3cret\xff\n\n\0",
        b"CONNECT\nlogin:alice\npasscode:" + b"s3cret" * 3000 + b"\n\n\0",
        b"SEND\nlogin:alice\npasscode:s3cret-a\n\n\0",
        b"passcode:s3cret-a\n\n\0",
    ],
    ids=["version", "encoding", "length", "command", "no command"],
)
def test_no_error_repeats_a_password(broker, frame):
    with Peer.dial(broker.port) as peer:
        peer.link.sendall(frame)
        answer = transports.read_bytes(peer)
    assert answer.startswith(b"ERROR\n")
    assert b"s3cret" not in answer


def test_a_crowd_with_one_password_gets_in(start_broker, users, attempt):
    broker = start_broker(users)
    crowd = [attempt(broker, "alice", "s3cret-a") for _ in range(400)]
    assert {peer.read().command for peer in crowd} == {"CONNECTED"}


def test_a_rush_of_guesses_is_bounded_and_holds_up_no_one(
    start_broker, users, attempt, connect, queue
):
    broker = start_broker(users)
    worker = connect(broker, login="alice", passcode="s3cret-a")
    worker.subscribe(queue)
    guesses = [
        attempt(broker, f"user{number}", number) for number in range(3 * MOST_WAITING_PER_HOST)
    ]
    refusals = select.select([each.link for each in guesses[-50:]], [], [], PATIENCE)[0]
    assert "too many logins" in Peer(refusals[0]).error()
    worker.send(queue, "through")
    assert worker.receive().text == "through"
    connect(broker, login="alice", passcode="s3cret-a")
    assert broker.stop() == 0


def test_with_anonymous_clients_allowed_a_users_name_still_needs_its_password(
    start_broker, users, attempt, connect, topic
):
    broker = start_broker("[broker]\nallow_anonymous = yes\n" + users)
    connect(broker).send(topic)
    connect(broker, login="guest", passcode="guest").send(topic)
    assert attempt(broker, " alice", "wrong").error() == WRONG


def test_an_open_listener_with_no_users_refuses_to_start(start_broker):
    with pytest.raises(RuntimeError, match=r"websocket_listen.*allow_anonymous = yes"):
        start_broker("[broker]\nwebsocket_listen = 0.0.0.0:0\n")
