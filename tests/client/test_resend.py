"""`resend=True`: what is repeated, and that all else raises as it does without."""

import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from stompbroker.client import BrokerError, Connection, ConnectionLost, NotConnected
from tests.client.support import drain, in_background, take
from tests.support import PATIENCE, wait_until

ID = "stompbroker.dedup-id"
WINDOW = 600_000


@pytest.fixture
def resending(connect_to_peer):
    return connect_to_peer(window=WINDOW, resend=True)


@pytest.fixture
def clocks(monkeypatch):
    """Seconds by which the two clocks that age a send are ahead."""
    ahead = SimpleNamespace(monotonic=0, wall=0)
    shifted = SimpleNamespace(
        monotonic=lambda: time.monotonic() + ahead.monotonic, time=lambda: time.time() + ahead.wall
    )
    monkeypatch.setattr("stompbroker.client.resend.time", shifted)
    return ahead


def send_unconfirmed(peer, connection, destination="/queue/q", headers=None, **options):
    receipt = connection.send(destination, "x", headers, wait=False, **options)
    return receipt, peer.expect("SEND")


def confirm_as_duplicate(peer):
    peer.write("RECEIPT", {"receipt-id": peer.expect("SEND")["receipt"], "duplicate": "true"})


def assert_nothing_is_repeated(peer, connection):
    connection.send("/queue/next", "x", wait=False)
    assert peer.confirm("SEND")["destination"] == "/queue/next"


class TestRepeats:
    def test_unconfirmed_sends_go_again_in_order_and_before_new_ones(self, peer, resending):
        confirmed = resending.send("/queue/q", "x", wait=False)
        peer.confirm("SEND")
        confirmed.wait()
        receipts, first = zip(*(send_unconfirmed(peer, resending) for _ in range(3)), strict=True)
        assert len({headers[ID] for headers in first}) == 3
        for _ in range(2):
            peer.accept(window=WINDOW)
            assert tuple(peer.expect("SEND") for _ in first) == first
        peer.hang_up()
        sending = in_background(resending.send, "/queue/new", "x")
        peer.accept(window=WINDOW)
        assert tuple(peer.confirm("SEND") for _ in first) == first
        assert peer.confirm("SEND")["destination"] == "/queue/new"
        for receipt in (*receipts, sending.result(PATIENCE)):
            receipt.wait()

    def test_waiting_send_outlasts_a_broker_that_never_answers(self, peer, connect_to_peer):
        connection = connect_to_peer(window=WINDOW, resend=True, timeout=1)
        sending = in_background(connection.send, "/queue/q", "x")
        first = peer.expect("SEND")
        assert peer.socket.recv(1) == b""
        peer.accept(window=WINDOW)
        assert peer.confirm("SEND") == first
        sending.result(PATIENCE)

    def test_close_waits_out_a_reconnect(self, peer, resending):
        _, first = send_unconfirmed(peer, resending)
        closing = in_background(resending.close)
        peer.accept(window=WINDOW)
        assert peer.confirm("SEND") == first
        peer.confirm("DISCONNECT")
        closing.result(PATIENCE)

    def test_ctrl_c_does_not(self, peer, resending):
        with pytest.raises(KeyboardInterrupt), resending:
            receipt, _ = send_unconfirmed(peer, resending)
            peer.close()
            wait_until(lambda: resending._session.link is None)
            raise KeyboardInterrupt
        with pytest.raises(ConnectionLost) as raised:
            receipt.wait()
        assert "gave up" not in str(raised.value)

    def test_senders_own_id_is_kept_unless_the_broker_would_ignore_it(self, peer, resending):
        assert send_unconfirmed(peer, resending, dedup_id="a")[1][ID] == "a"
        assert send_unconfirmed(peer, resending, headers={ID: "b"})[1][ID] == "b"
        assert len(send_unconfirmed(peer, resending, headers={ID: "None"})[1][ID]) == 32

    @pytest.mark.parametrize(
        ("options", "duplicate"),
        [
            ({}, False),
            ({"dedup_id": "a"}, True),
            ({"unique_key": "k", "unique_mode": "keep"}, True),
        ],
    )
    def test_our_own_repeat_is_no_duplicate(self, peer, resending, options, duplicate):
        receipt, _ = send_unconfirmed(peer, resending, **options)
        peer.accept(window=WINDOW)
        confirm_as_duplicate(peer)
        receipt.wait()
        assert receipt.duplicate is duplicate


class TestWhereItCannotBeSure:
    @pytest.mark.parametrize(
        ("destination", "headers"),
        [
            ("/queue/q", {"persistent": " False"}),
            ("/queue/q", {"JMSDeliveryMode": "NON_PERSISTENT"}),
            ("/temp-queue/q", {}),
            ("/queue/q, /temp-topic/t", {}),
            ("/remote-temp-queue/1-q", {}),
            ("/queue/q", {"reply-to": "/temp-queue/r"}),
            ("/pull", {"subscription": "1"}),
        ],
    )
    def test_send_that_does_not_outlast_a_loss(self, peer, resending, destination, headers):
        receipt, sent = send_unconfirmed(peer, resending, destination, headers)
        assert ID not in sent
        peer.accept(window=WINDOW)
        with pytest.raises(ConnectionLost):
            receipt.wait()
        assert_nothing_is_repeated(peer, resending)

    def test_own_id_without_resend(self, peer, connect_to_peer):
        connection = connect_to_peer(window=WINDOW)
        assert ID not in send_unconfirmed(peer, connection)[1]
        receipt, _ = send_unconfirmed(peer, connection, dedup_id="a")
        peer.accept(window=WINDOW)
        with pytest.raises(ConnectionLost):
            receipt.wait()

    @pytest.mark.parametrize(("before", "after"), [(None, WINDOW), (WINDOW, None)])
    def test_broker_that_does_not_detect(self, peer, connect_to_peer, caplog, before, after):
        connection = connect_to_peer(window=before, resend=True)
        receipt, _ = send_unconfirmed(peer, connection)
        peer.accept(window=after)
        with pytest.raises(ConnectionLost):
            receipt.wait()
        assert_nothing_is_repeated(peer, connection)
        assert wait_until(lambda: "does not detect duplicates" in caplog.text)

    @pytest.mark.parametrize(
        ("clock", "seconds", "windows"),
        [
            ("monotonic", 580, (WINDOW, WINDOW)),
            ("wall", 580, (WINDOW, WINDOW)),
            ("monotonic", 6, (10_000, WINDOW)),
            ("monotonic", 6, (WINDOW, 10_000)),
        ],
    )
    def test_end_of_the_window(self, peer, connect_to_peer, clocks, clock, seconds, windows):
        connection = connect_to_peer(window=windows[0], resend=True)
        old, _ = send_unconfirmed(peer, connection)
        setattr(clocks, clock, seconds)
        young, _ = send_unconfirmed(peer, connection)
        peer.accept(window=windows[1])
        for receipt in (old, young):
            with pytest.raises(ConnectionLost, match="dedup_window"):
                receipt.wait()
        assert_nothing_is_repeated(peer, connection)

    def test_repeat_that_is_taken_as_new_after_the_window(self, peer, resending, clocks):
        known, new = (send_unconfirmed(peer, resending)[0] for _ in range(2))
        peer.accept(window=WINDOW)
        repeats = [peer.expect("SEND")["receipt"] for _ in range(2)]
        clocks.monotonic = 601
        peer.write("RECEIPT", {"receipt-id": repeats[0], "duplicate": "true"})
        peer.write("RECEIPT", {"receipt-id": repeats[1]})
        known.wait()
        with pytest.raises(ConnectionLost, match="stored twice"):
            new.wait()

    def test_broker_that_connects_and_never_confirms(self, peer, resending, clocks):
        receipt, _ = send_unconfirmed(peer, resending)
        peer.accept(window=WINDOW)
        peer.expect("SEND")
        clocks.monotonic = 61
        peer.accept(window=WINDOW)
        with pytest.raises(ConnectionLost, match="tried for 60 s"):
            receipt.wait()

    def test_broker_that_stays_away(self, peer, connect_to_peer):
        connection = connect_to_peer(window=WINDOW, resend=True, reconnect_timeout=0.3)
        send_unconfirmed(peer, connection)
        peer.close()
        with pytest.raises(ConnectionLost, match=r"1 of the sends failed.*gave up"):
            connection.close()
        with pytest.raises(NotConnected):
            connection.send("/queue/q", "x")

    def test_refusal_ends_its_own_threads_pipeline_only(self, peer, resending):
        refused, headers = send_unconfirmed(peer, resending)
        behind, _ = send_unconfirmed(peer, resending)
        others = in_background(resending.send, "/queue/other", "x")
        peer.expect("SEND")
        peer.write("ERROR", {"receipt-id": headers["receipt"], "message": "it is full"})
        peer.accept(window=WINDOW)
        assert peer.confirm("SEND")["destination"] == "/queue/other"
        others.result(PATIENCE)
        with pytest.raises(BrokerError, match="full"):
            refused.wait()
        with pytest.raises(ConnectionLost, match="full"):
            behind.wait()

    def test_refused_repeat_may_have_been_stored(self, peer, resending):
        receipt, _ = send_unconfirmed(peer, resending)
        peer.accept(window=WINDOW)
        peer.refuse("SEND", "no longer allowed")
        with pytest.raises(ConnectionLost, match="no longer allowed"):
            receipt.wait()

    def test_commit(self, peer, resending):
        def commit():
            with resending.transaction() as transaction:
                transaction.send("/queue/q", "x")

        committing = in_background(commit)
        peer.confirm("BEGIN")
        assert ID not in peer.confirm("SEND")
        peer.expect("COMMIT")
        peer.accept(window=WINDOW)
        with pytest.raises(ConnectionLost, match="COMMIT"):
            committing.result(PATIENCE)
        assert_nothing_is_repeated(peer, resending)


FORKING = """
import os, sys
from stompbroker.client import Connection, ConnectionLost

address, queue = sys.argv[1:]
with Connection(address, resend=True) as connection:
    connection.send(queue, "before")
    if not os.fork():
        try:
            connection.send(queue, "inherited")
        except ConnectionLost:
            connection.close()
            with Connection(address, resend=True) as own:
                own.send(queue, "child")
        os._exit(0)
    os.wait()
    connection.send(queue, "after")
"""


def test_forked_child_needs_its_own_connection_and_spares_its_parents(broker, connection, queue):
    command = [sys.executable, "-W", "ignore", "-c", FORKING, broker.address, queue]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (0, "")
    assert drain(connection, queue) == ["before", "child", "after"]


def test_resend_needs_reconnects(broker):
    with pytest.raises(ValueError, match="reconnect_timeout"):
        Connection(broker.address, resend=True, reconnect_timeout=0)


class TestCommand:
    def start(self, peer, *flags):
        words = ["send", "/queue/q", "--lines", "--resend", "--broker", peer.address, *flags]
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([sys.executable, "-m", "stompbroker", *words], **pipes)
        peer.accept(window=WINDOW)
        process.stdin.write(b"first\n")
        process.stdin.flush()
        return process

    def test_it_goes_on_after_a_loss(self, peer):
        with self.start(peer) as process:
            first = peer.expect("SEND")
            peer.accept(window=WINDOW)
            assert peer.confirm("SEND") == first
            ending = in_background(process.communicate, b"second\n")
            peer.confirm("SEND")
            peer.confirm("DISCONNECT")
            ending.result(PATIENCE)
        assert process.returncode == 0

    def test_it_sends_nothing_after_a_message_that_may_be_lost(self, peer):
        with self.start(peer, "-H", "persistent:false") as process:
            peer.expect("SEND")
            peer.accept(window=WINDOW)
            ending = in_background(process.communicate, b"second\n")
            # It says DISCONNECT if it has taken up the new link by then, and otherwise nothing.
            heard = b""
            with suppress(ConnectionResetError):
                heard = peer.socket.recv(65536)
            peer.hang_up()
            _, errors = ending.result(PATIENCE)
        assert (process.returncode, b"SEND was not confirmed" in errors) == (1, True)
        assert b"SEND" not in heard


class TestWithABrokerThatStaysUp:
    def test_cut_connections_add_nothing(self, broker, connection, queue):
        """The broker may still be reading the old connection when the repeats come."""
        texts = [str(number) for number in range(1000)]
        with Connection(broker.address, resend=True) as producer:
            for number, text in enumerate(texts):
                producer.send(queue, text, wait=False)
                if number % 200 == 199:
                    producer._session.await_link().abort("cut")
        assert drain(connection, queue) == texts

    def test_full_queue_refuses_once_and_keeps_the_start_of_a_pipeline(self, start_broker, queue):
        broker = start_broker("[queue:>]\nmax_length = 5")
        words = ["send", queue, "--lines", "--resend", "--broker", broker.address]
        lines = "".join(f"{number}\n" for number in range(3000))
        command = [sys.executable, "-m", "stompbroker", *words]
        result = subprocess.run(command, input=lines, capture_output=True, text=True, timeout=60)
        assert result.returncode == 1
        assert "is full" in result.stderr and "(5 confirmed)" in result.stderr
        assert broker.log().count("is full") == 1
        with Connection(broker.address) as connection:
            assert [each.text for each in take(connection.subscribe(queue), 5)] == list("01234")
