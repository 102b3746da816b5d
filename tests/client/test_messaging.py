"""Sending, receiving and transactions, against the real broker."""

import uuid

import pytest

from stompbroker.client import BrokerError, Connection, ConnectionLost, NotConnected
from tests.client.support import drain, in_background, take
from tests.support import PATIENCE


class TestSending:
    @pytest.mark.parametrize(
        "body",
        [b"", b"\0\xff\n\n", "é\n\nlines\n", bytes(range(256)) * 20_000],
        ids=["empty", "binary", "text", "large"],
    )
    def test_body_and_headers_arrive_as_sent(self, connection, queue, body):
        connection.send(queue, body, {"note": " a:b\\c\r\nd "})
        [message] = take(connection.subscribe(queue), 1)
        assert (message.text if isinstance(body, str) else message.body) == body
        assert message.headers["note"] == " a:b\\c\r\nd "

    def test_received_headers_can_be_sent_on(self, connection, queue):
        connection.send(queue, b"abc", {"note": "kept"})
        [message] = take(connection.subscribe(queue), 1)
        connection.send(f"{queue}.next", "longer", message.headers)
        [forwarded] = take(connection.subscribe(f"{queue}.next"), 1)
        assert (forwarded.text, forwarded.headers["note"]) == ("longer", "kept")

    def test_threads_share_a_connection_and_each_keeps_its_order(self, connection, queue):
        def produce(name):
            for number in range(100):
                connection.send(queue, f"{name}{number}", wait=number % 10 == 9)

        for producing in [in_background(produce, name) for name in "abc"]:
            producing.result(PATIENCE)
        texts = drain(connection, queue)
        for name in "abc":
            assert [t for t in texts if t[0] == name] == [f"{name}{n}" for n in range(100)]

    def test_refused_send_names_the_cause_and_the_next_one_works(self, connection, queue):
        with pytest.raises(BrokerError, match="max_body"):
            connection.send(queue, b"x" * 30_000_000)
        assert drain(connection, queue) == []

    @pytest.mark.parametrize(
        ("body", "headers", "error"),
        [(5, {}, TypeError), ("", {"n": 5}, TypeError), ("", {"n": "\0"}, ValueError)],
    )
    def test_what_stomp_cannot_carry_is_refused(self, connection, queue, body, headers, error):
        with pytest.raises(error):
            connection.send(queue, body, headers)

    def test_closed_connection_says_so(self, connection, queue):
        connection.close()
        with pytest.raises(NotConnected, match="closed"):
            connection.send(queue, "x")


class TestReceiving:
    def test_only_unacknowledged_messages_come_again(self, connection, queue):
        for text in "abc":
            connection.send(queue, text)
        with connection.subscribe(queue) as consumer:
            a, b, _ = take(consumer, 3)
            b.ack(wait=True)
            b.ack()
        with pytest.raises(ConnectionLost, match="gone back"):
            a.ack(wait=True)
        assert drain(connection, queue) == ["a", "c"]

    @pytest.mark.parametrize("prefetch", [0, 1])
    @pytest.mark.parametrize("timeout", [0, 0.05])
    def test_empty_queue_gives_none(self, connection, queue, prefetch, timeout):
        assert connection.subscribe(queue, prefetch=prefetch).receive(timeout) is None

    @pytest.mark.parametrize("options", [{"prefetch": 0}, {"window_size": 0}])
    def test_pull_buffers_nothing(self, connection, queue, options):
        one, other = (connection.subscribe(queue, **options) for _ in range(2))
        assert one.receive(0.01) is None
        for text in "abc":
            connection.send(queue, text)
        assert [each.receive(0).text for each in (other, one, one)] == ["a", "b", "c"]

    def test_long_poll_returns_a_message_that_comes_later(self, connection, queue):
        receiving = in_background(connection.subscribe(queue, prefetch=0).receive)
        connection.send(queue, "late", {"pull": "end", "pull-count": "1"})
        assert receiving.result(PATIENCE).text == "late"

    @pytest.mark.parametrize("options", [{"prefetch": 2}, {"window_size": 8}])
    def test_window_leaves_the_rest_to_others(self, connection, queue, options):
        for text in ("1111", "2222", "3333"):
            connection.send(queue, text)
        take(connection.subscribe(queue, **options), 2)
        assert drain(connection, queue) == ["3333"]

    @pytest.mark.parametrize(
        "options",
        [{"prefetch": "auto"}, {"max_rate": 500}, {"prefetch": 4, "optimize_acknowledge": True}],
    )
    def test_every_message_comes_once_in_order(self, connection, queue, options):
        texts = [str(number) for number in range(20)]
        for text in texts:
            connection.send(queue, text, wait=False)
        assert drain(connection, queue, **options) == texts
        assert drain(connection, queue) == []

    def test_selector_and_tags_both_apply(self, connection, queue):
        for tag, size in [("a", "1"), ("c", "9"), ("b", "9")]:
            connection.send(queue, tag, {"tag": tag, "size": size})
        consumer = connection.subscribe(queue, tags="a || b", selector="size > 5")
        assert take(consumer, 1)[0].text == "b"

    def test_bad_selector_is_refused_and_other_consumers_go_on(self, connection, queue):
        consumer = connection.subscribe(queue)
        with pytest.raises(BrokerError, match=r"(?i)selector"):
            connection.subscribe(queue, selector="color = ")
        connection.send(queue, "x")
        assert take(consumer, 1)[0].text == "x"

    def test_nack_without_requeue_dead_letters(self, connection, queue):
        connection.send(queue, "bad", {"origin": queue})
        take(connection.subscribe(queue), 1)[0].nack(requeue=False, wait=True)
        letters = connection.subscribe("/queue/ActiveMQ.DLQ", selector=f"origin = '{queue}'")
        assert take(letters, 1)[0].text == "bad"

    def test_durable_subscription_keeps_messages_until_deleted(self, broker, connection):
        name = uuid.uuid4().hex
        topic = f"/topic/{name}"
        with Connection(broker.address, client_id=name) as owner:
            owner.subscribe(topic, durable="audit").close()
            connection.send(topic, "kept")
            assert drain(owner, topic, durable="audit") == ["kept"]
            connection.send(topic, "deleted")
            owner.delete_durable("audit")
            with owner.subscribe(topic, durable="audit") as consumer:
                connection.send(topic, "fresh")
                assert take(consumer, 1)[0].text == "fresh"

    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            ({"prefetch": -1}, "prefetch"),
            ({"prefetch": "many"}, "prefetch"),
            ({"window_size": -2}, "window_size"),
            ({"max_rate": 0}, "max_rate"),
            ({"durable": "audit"}, "client_id"),
            ({"headers": {"ack": "auto"}}, "ack"),
            ({"prefetch": 0, "optimize_acknowledge": True}, "optimize_acknowledge"),
            ({"prefetch": "auto", "optimize_acknowledge": True}, "optimize_acknowledge"),
        ],
    )
    def test_bad_option_is_named(self, connection, queue, options, cause):
        with pytest.raises(ValueError, match=cause):
            connection.subscribe(queue, **options)


class TestListening:
    @pytest.mark.parametrize(
        ("options", "interval"),
        [
            ({}, None),
            ({"optimize_acknowledge": True}, None),
            ({"prefetch": 0}, 0),
            ({"prefetch": 0}, 0.01),
        ],
    )
    def test_return_acks_and_an_exception_nacks(self, connection, queue, options, interval):
        seen = []

        def work(message):
            seen.append(message.text)
            if len(seen) == 3:
                consumer.stop()
            elif message.text == "fails once":
                raise RuntimeError("try again")

        connection.send(queue, "fine")
        connection.send(queue, "fails once")
        with connection.subscribe(queue, **options) as consumer:
            consumer.listen(work, pull_interval=interval)
        assert seen == ["fine", "fails once", "fails once"]
        assert drain(connection, queue) == []

    def test_prefetch_0_needs_a_pull_interval(self, connection, queue):
        with pytest.raises(ValueError, match="pull_interval"):
            connection.subscribe(queue, prefetch=0).listen(print)

    @pytest.mark.parametrize("end", ["stop", "close", "disconnect"])
    @pytest.mark.parametrize(("prefetch", "interval"), [(1, None), (0, 0), (0, 600)])
    def test_another_thread_can_end_it(self, connection, queue, end, prefetch, interval):
        consumer = connection.subscribe(queue, prefetch=prefetch)
        listening = in_background(consumer.listen, print, pull_interval=interval)
        connection.send(f"{queue}.other", "gives the listener time to start")
        {"stop": consumer.stop, "close": consumer.close, "disconnect": connection.close}[end]()
        assert listening.result(PATIENCE) is None


class TestTransactions:
    def test_sends_and_acks_take_effect_at_the_commit(self, connection, queue):
        connection.send(queue, "job")
        with connection.subscribe(queue) as consumer, connection.transaction() as transaction:
            transaction.ack(*take(consumer, 1))
            transaction.send(f"{queue}.done", "result")
            assert drain(connection, f"{queue}.done") == []
        assert drain(connection, f"{queue}.done") == ["result"]
        assert drain(connection, queue) == []
        with pytest.raises(ValueError, match="ended"):
            transaction.send(queue, "too late")

    def test_exception_aborts_and_the_message_can_be_settled_again(self, connection, queue):
        connection.send(queue, "job")
        with connection.subscribe(queue) as consumer:
            [job] = take(consumer, 1)
            with pytest.raises(KeyError), connection.transaction() as transaction:
                transaction.nack(job)
                transaction.send(queue, "result")
                raise KeyError
            job.ack(wait=True)
        assert drain(connection, queue) == []

    def test_message_of_another_connection_is_refused(self, broker, connection, queue):
        connection.send(queue, "job")
        [job] = take(connection.subscribe(queue), 1)
        with (
            Connection(broker.address) as other,
            other.transaction() as transaction,
            pytest.raises(ValueError, match="another connection"),
        ):
            transaction.ack(job)
