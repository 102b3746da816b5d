"""The exact frames that the client writes, and what it makes of a broker that misbehaves."""

import pytest

from stompbroker.client import BrokerError, Connection, ConnectionLost, NotConnected
from tests.client.support import in_background, take
from tests.support import PATIENCE


def subscribe(peer, connection, **options):
    subscribing = in_background(connection.subscribe, "/queue/q", **options)
    headers = peer.confirm("SUBSCRIBE")
    return subscribing.result(PATIENCE), headers


class TestUnconfirmedSends:
    def test_send_that_loses_its_connection_raises_and_is_not_repeated(self, peer, connect_to_peer):
        connection = connect_to_peer()
        sending = in_background(connection.send, "/queue/lost", "x")
        peer.expect("SEND")
        peer.accept()
        with pytest.raises(ConnectionLost, match="SEND was not confirmed"):
            sending.result(PATIENCE)
        connection.send("/queue/next", "x", wait=False)
        assert peer.expect("SEND")["destination"] == "/queue/next"

    def test_each_receipt_tells_its_own_outcome(self, peer, connect_to_peer):
        connection = connect_to_peer()
        stored, refused, unknown = (connection.send("/queue/q", "x", wait=False) for _ in range(3))
        peer.confirm("SEND")
        peer.refuse("SEND", "the store is full")
        stored.wait()
        with pytest.raises(BrokerError, match="the store is full"):
            refused.wait()
        with pytest.raises(ConnectionLost):
            unknown.wait()
        connection.close()

    def test_close_raises_for_a_send_that_nobody_waited_for(self, peer, connect_to_peer):
        connection = connect_to_peer()
        connection.send("/queue/q", "x", wait=False)
        peer.close()
        with pytest.raises(ConnectionLost, match="1 of the sends failed"):
            connection.close()

    @pytest.mark.parametrize("size", [1, 32 * 2**20], ids=["unanswered", "unread"])
    def test_send_does_not_wait_for_ever(self, connect_to_peer, size):
        connection = connect_to_peer(timeout=1)
        with pytest.raises(ConnectionLost, match="for 1 s"):
            connection.send("/queue/q", b"x" * size)


class TestHeartBeats:
    def test_beats_go_out_while_the_caller_is_busy(self, peer, connect_to_peer):
        connect_to_peer(beats="0,20", heartbeat=0.02)
        assert [peer.socket.recv(1) for _ in range(3)] == [b"\n"] * 3

    @pytest.mark.parametrize("size", [1, 32 * 2**20], ids=["unanswered", "unread"])
    def test_silent_broker_fails_the_send(self, connect_to_peer, size):
        body = b"x" * size
        connection = connect_to_peer(beats="400,0", heartbeat=0.4)
        with pytest.raises(ConnectionLost, match="no heart-beat"):
            connection.send("/queue/q", body)


class TestReconnecting:
    def test_subscription_is_restored_without_its_old_messages(self, peer, connect_to_peer):
        connection = connect_to_peer()
        consumer, first = subscribe(peer, connection, selector="a = 'x:y'", max_rate=0.5)
        peer.deliver(first["id"], "taken", "buffered")
        [old] = take(consumer, 1)
        peer.accept()
        again = peer.confirm("SUBSCRIBE")
        assert again | {"receipt": ""} == first | {"receipt": ""}
        assert (again["selector"], again["consumer-max-rate"]) == ("a = 'x:y'", "0.5")
        with pytest.raises(ConnectionLost, match="gone back"):
            old.ack(wait=True)
        old.ack()
        peer.deliver(again["id"], "new")
        take(consumer, 1)[0].ack()
        assert peer.expect("ACK") == {"id": "new"}

    def test_subscription_refused_on_return_ends_only_that_consumer(self, peer, connect_to_peer):
        connection = connect_to_peer()
        consumer, _ = subscribe(peer, connection)
        peer.accept()
        peer.refuse("SUBSCRIBE", "no longer allowed")
        with pytest.raises(BrokerError, match="no longer allowed"):
            consumer.receive(PATIENCE)
        peer.accept()
        connection.send("/queue/q", "x", wait=False)
        peer.expect("SEND")

    @pytest.mark.parametrize(("timeout", "asked"), [(None, "15000"), (0, "0")])
    def test_unanswered_pull_is_made_again(self, peer, connect_to_peer, timeout, asked):
        consumer, headers = subscribe(peer, connect_to_peer(), prefetch=0)
        receiving = in_background(consumer.receive, timeout)
        pull = {"destination": "/pull", "subscription": headers["id"], "timeout": asked}
        assert peer.expect("SEND") == pull
        peer.accept()
        peer.confirm("SUBSCRIBE")
        assert peer.expect("SEND") == pull
        peer.deliver(headers["id"], "job")
        peer.write("MESSAGE", {"subscription": headers["id"], "pull": "end", "message-id": "0"})
        assert receiving.result(PATIENCE).text == "job"

    def test_client_gives_up_and_says_why(self, peer, connect_to_peer):
        connection = connect_to_peer(reconnect_timeout=0.5)
        consumer, _ = subscribe(peer, connection)
        peer.close()
        with pytest.raises(NotConnected, match=f"gave up reconnecting.*{peer.address}"):
            consumer.receive()

    def test_address_that_accepts_but_never_answers_holds_nothing_up(self, peer, broker, queue):
        with Connection([peer.address, broker.address], timeout=600) as connection:
            connection.send(queue, "x")
            assert take(connection.subscribe(queue), 1)[0].text == "x"

    def test_transaction_with_a_refused_step_is_never_committed(self, peer, connect_to_peer):
        connection = connect_to_peer()
        with pytest.raises(BrokerError, match="no"), connection.transaction() as transaction:
            transaction.send("/queue/q", "x")
            peer.confirm("BEGIN")
            peer.refuse("SEND", "no")
        assert peer.socket.recv(100) == b""


def test_stopped_listener_leaves_no_pull_waiting(peer, connect_to_peer):
    consumer, headers = subscribe(peer, connect_to_peer(), prefetch=0)
    end = {"subscription": headers["id"], "pull": "end", "message-id": "0"}
    listening = in_background(consumer.listen, print, pull_interval=0)
    assert peer.expect("SEND")["timeout"] == "15000"
    consumer.stop()
    assert peer.expect("SEND")["timeout"] == "0"
    peer.write("MESSAGE", end)
    peer.write("MESSAGE", end)
    listening.result(PATIENCE)

    receiving = in_background(consumer.receive)
    peer.expect("SEND")
    peer.deliver(headers["id"], "job")
    peer.write("MESSAGE", end)
    assert receiving.result(PATIENCE).text == "job"


class TestOptimizedAcknowledgement:
    @pytest.fixture
    def held(self, peer, connect_to_peer, monkeypatch):
        monkeypatch.setattr("stompbroker.client.acknowledger._BATCH_DELAY", 600)
        consumer, headers = subscribe(
            peer, connect_to_peer(), prefetch=10, optimize_acknowledge=True
        )
        assert headers["ack"] == "client"
        peer.deliver(headers["id"], *"0123456789")
        return consumer, take(consumer, 10)

    def test_one_ack_covers_65_percent_of_the_prefetch_and_close_the_rest(self, peer, held):
        consumer, messages = held
        for message in messages:
            message.ack()
        closing = in_background(consumer.close)
        assert [peer.expect("ACK"), peer.expect("ACK")] == [{"id": "6"}, {"id": "9"}]
        peer.confirm("UNSUBSCRIBE")
        closing.result(PATIENCE)

    def test_small_batch_goes_out_by_itself(self, peer, held, monkeypatch):
        monkeypatch.undo()
        held[1][0].ack()
        assert peer.expect("ACK") == {"id": "0"}

    def test_no_verdict_covers_a_message_that_is_still_in_hand(self, peer, held):
        _, messages = held
        messages[2].nack(requeue=False)
        messages[1].ack()
        messages[0].ack()
        assert peer.expect("ACK") == {"id": "1"}
        assert peer.expect("NACK") == {"id": "2", "requeue": "false"}

    def test_confirmed_ack_is_refused(self, held):
        with pytest.raises(ValueError, match="optimize_acknowledge"):
            held[1][0].ack(wait=True)


class TestOtherBrokers:
    @pytest.fixture
    def connection(self, connect_to_peer):
        return connect_to_peer(server="ActiveMQ/5.17.2")

    def test_messages_are_persistent_unless_they_say_otherwise(self, peer, connection):
        connection.send("/queue/q", "x", wait=False)
        connection.send("/queue/q", "x", {"persistent": "false"}, wait=False)
        assert [peer.expect("SEND")["persistent"] for _ in range(2)] == ["true", "false"]

    def test_tags_become_a_selector(self, peer, connection):
        _, headers = subscribe(peer, connection, tags="a || it's", selector="x = 1 OR y = 2")
        assert headers["selector"] == "(x = 1 OR y = 2) AND tag IN ('a', 'it''s')"

    def test_pull_is_refused(self, connection):
        with pytest.raises(BrokerError, match="no pull"):
            connection.subscribe("/queue/q", prefetch=0)
