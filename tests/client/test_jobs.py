"""Dedup ids, unique keys, failure reasons, leases and pulling by the broker's settings."""

import math
import subprocess
import sys
import time

import pytest

from stompbroker.client import BrokerError, Connection
from tests.client.support import drain, in_background, take
from tests.support import PATIENCE

REASON = "stompbroker.failure-reason"


class TestSending:
    def test_second_send_with_an_id_adds_nothing(self, connection, queue):
        receipts = [connection.send(queue, text, dedup_id="é" * 256) for text in "ab"]
        assert [receipt.duplicate for receipt in receipts] == [False, True]
        assert drain(connection, queue) == ["a"]

    @pytest.mark.parametrize(
        ("mode", "left"), [("replace", ["new"]), ("keep", ["old"]), ("cancel", [])]
    )
    def test_unique_modes(self, connection, queue, mode, left):
        connection.send(queue, "old", unique_key="k")
        receipt = connection.send(queue, "new", unique_key="k", unique_mode=mode)
        assert (receipt.duplicate, drain(connection, queue)) == (mode == "keep", left)

    def test_transaction_takes_them_too(self, connection, queue):
        connection.send(queue, "old", dedup_id="a", unique_key="k")
        with connection.transaction() as transaction:
            transaction.send(queue, "again", dedup_id="a")
            transaction.send(queue, "new", unique_key="k")
        assert drain(connection, queue) == ["new"]

    @pytest.mark.parametrize(
        ("name", "value"),
        [
            ("dedup_id", ""),
            ("dedup_id", "None"),
            ("dedup_id", 7),
            ("dedup_id", "é" * 257),
            ("unique_key", "k" * 513),
            ("unique_mode", "cancel"),
            ("unique_mode", "drop"),
        ],
    )
    def test_bad_argument_is_named_and_sends_nothing(self, connection, queue, name, value):
        with pytest.raises((ValueError, TypeError), match=name):
            connection.send(queue, "x", **{name: value})
        assert drain(connection, queue) == []

    def test_unique_keys_work_where_detection_is_off(self, start_broker, queue):
        broker = start_broker("[topic:>]\ndedup_window =")
        with Connection(broker.address, resend=True) as connection:
            for text in "ab":
                connection.send(queue, text, unique_key="k")
            assert drain(connection, queue) == ["b"]

    def test_older_broker_is_not_given_what_it_would_ignore(self, connect_to_peer):
        connection = connect_to_peer()
        with pytest.raises(BrokerError, match="unique keys"):
            connection.send("/queue/q", "", unique_key="k", unique_mode="cancel")
        with pytest.raises(BrokerError, match="leases"):
            connection.subscribe("/queue/q", lease=1)


class TestFailures:
    @pytest.fixture
    def consumer(self, connection, queue):
        connection.send(queue, "job")
        return connection.subscribe(queue)

    def test_retry_has_the_reason_and_waits_for_the_delay(self, consumer):
        started = time.monotonic()
        take(consumer, 1)[0].nack(reason="busy:\nlater", delay=0.3)
        assert take(consumer, 1)[0].headers[REASON] == "busy:\nlater"
        assert time.monotonic() - started > 0.29

    def test_nack_in_a_transaction_has_a_reason(self, connection, consumer):
        with connection.transaction() as transaction:
            transaction.nack(*take(consumer, 1), reason="no", delay=-1)
        assert take(consumer, 1)[0].headers[REASON] == "no"

    @pytest.mark.parametrize(
        ("error", "reason"),
        [
            (KeyError("size"), "KeyError: 'size'"),
            (TimeoutError(), "TimeoutError"),
            (ValueError("\0\udcff"), r"ValueError: \0\udcff"),
            (ValueError("é" * 100_000), "ValueError: " + "é" * 506),
        ],
        ids=["plain", "no text", "not for STOMP", "long"],
    )
    def test_listeners_exception_is_the_reason(self, consumer, error, reason, caplog):
        # pytest-xdist cannot pass on a captured log that has a lone surrogate.
        caplog.set_level("CRITICAL", "stompbroker")

        def fail(message):
            consumer.stop()
            raise error

        consumer.listen(fail)
        assert take(consumer, 1)[0].headers[REASON] == reason

    def test_bad_nack_settles_nothing(self, consumer):
        [message] = take(consumer, 1)
        for bad in ({"delay": math.nan}, {"delay": 1, "requeue": False}, {"reason": KeyError()}):
            with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
                message.nack(**bad)
        message.ack(wait=True)


class TestLeases:
    def test_hung_job_goes_to_another_and_its_late_calls_do_no_harm(self, connection, queue):
        connection.send(queue, "job")
        [hung] = take(connection.subscribe(queue, lease=0.05), 1)
        [again] = take(connection.subscribe(queue), 1)
        assert again.headers[REASON] == "lease expired"
        hung.extend_lease()
        hung.ack(wait=True)
        again.ack(wait=True)

    def test_extended_job_outlasts_one_that_was_delivered_after_it(self, connection, queue):
        for text in ("long", "hung"):
            connection.send(queue, text)
        long, _ = take(connection.subscribe(queue, lease=1.5, prefetch=2), 2)
        other = connection.subscribe(queue)
        while (taken := other.receive(0.05)) is None:
            long.extend_lease()
        assert taken.text == "hung"

    @pytest.mark.parametrize(
        "options", [{"lease": 0}, {"lease": math.inf}, {"lease": 1, "optimize_acknowledge": True}]
    )
    def test_bad_lease_is_named(self, connection, queue, options):
        with pytest.raises(ValueError, match="lease"):
            connection.subscribe(queue, **options)


class TestPrefetchZeroInTheSettings:
    @pytest.fixture
    def queue(self, queue):
        return queue.replace("/queue/", "/queue/pulled.")

    def test_receive_pulls_one_at_a_time(self, connection, queue):
        consumer = connection.subscribe(queue)
        assert consumer.receive(0) is None
        for text in "ab":
            connection.send(queue, text)
        assert consumer.receive(0).text == "a"
        assert drain(connection, queue, prefetch=5) == ["b"]

    @pytest.mark.parametrize("interval", [None, 0])
    def test_listener_needs_no_interval(self, connection, queue, interval):
        consumer, texts = connection.subscribe(queue), []
        connection.send(queue, "job")
        consumer.listen(lambda m: (texts.append(m.text), consumer.stop()), pull_interval=interval)
        assert texts == ["job"]

    def test_each_broker_is_asked_anew(self, peer, connect_to_peer):
        def answer(pull_only):
            headers = peer.expect("SUBSCRIBE")
            peer.write("RECEIPT", {"receipt-id": headers["receipt"], "pull-only": pull_only})
            return headers["id"]

        subscribing = in_background(connect_to_peer().subscribe, "/queue/q")
        answer("false")
        receiving = in_background(subscribing.result(PATIENCE).receive)
        peer.accept()
        answer("true")
        assert peer.expect("SEND")["destination"] == "/pull"
        peer.accept()
        peer.deliver(answer("false"), "pushed")
        receiving.result(PATIENCE).ack()
        assert peer.expect("ACK") == {"id": "pushed"}


class TestSendCommand:
    @pytest.fixture
    def send(self, broker, queue):
        def run(*words):
            command = [sys.executable, "-m", "stompbroker", "send", queue, *words]
            result = subprocess.run(
                [*command, "--broker", broker.address], input="x", capture_output=True, text=True
            )
            return result.returncode, result.stderr

        return run

    def test_second_run_with_an_id_adds_only_what_is_new(self, send, connection, queue):
        assert send("a", "b", "--dedup-id", "run") == (0, "")
        again = send("a", "b", "c", "--dedup-id", "run")
        assert again == (0, "stompbroker: the broker already had 2 of 3\n")
        assert drain(connection, queue) == ["a", "b", "c"]

    def test_unique_key_replaces_and_cancels(self, send, connection, queue):
        for key in "ab":
            connection.send(queue, "old", unique_key=key)
        assert send("new", "--unique-key", "a") == (0, "")
        assert send("--unique-key", "b", "--unique-mode", "cancel") == (0, "")
        assert drain(connection, queue) == ["new"]

    @pytest.mark.parametrize("words", [["keep"], ["cancel", "--unique-key", "k", "body"]])
    def test_mode_that_makes_no_sense_is_a_bad_command_line(self, send, words):
        status, errors = send("--unique-mode", *words)
        assert (status, "--unique-mode" in errors) == (2, True)
