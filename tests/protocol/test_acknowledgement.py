"""Ack modes, NACK, transactions and pull."""

import pytest


@pytest.fixture
def peer(dial, version, queue):
    """Of each version, with three messages waiting in `queue`."""
    peer = dial().connect(version=version)
    for body in "abc":
        peer.send(queue, body)
    return peer


def receive_all(peer, queue, **headers):
    peer.subscribe(queue, **headers)
    return [peer.receive() for _ in "abc"]


@pytest.mark.parametrize(
    ("mode", "left"), [("auto", []), ("client", [b"c"]), ("client-individual", [b"a", b"c"])]
)
def test_an_ack_settles_what_its_mode_says(peer, queue, drain, mode, left):
    second = receive_all(peer, queue, ack=mode)[1]
    if mode != "auto":
        peer.ack(second)
    peer.disconnect()
    assert drain(queue) == left


def test_either_id_is_accepted_in_either_header(peer, queue, drain):
    first, second, third = (each.headers for each in receive_all(peer, queue))
    peer.request("ACK", {"id": first["message-id"]})
    peer.request("ACK", {"message-id": second.get("ack", second["message-id"])})
    peer.request("ACK", {"message-id": third["message-id"], "destination": queue, "other": "x"})
    peer.disconnect()
    assert drain(queue) == []


def test_prefetch_holds_the_next_message_back_until_an_ack(peer, queue, drain):
    peer.subscribe(queue, prefetch=1)
    peer.ack(peer.receive())
    assert peer.receive().text == "b"
    assert drain(queue) == [b"c"]


def test_a_lost_connection_returns_messages_in_order_and_marked(peer, dial, queue):
    before = receive_all(peer, queue)
    assert "redelivered" not in before[0].headers
    peer.close()
    for old, new in zip(before, receive_all(dial().connect(), queue), strict=True):
        assert new.headers["message-id"] == old.headers["message-id"]
        assert (new.headers["redelivered"], new.headers["JMSXDeliveryCount"]) == ("true", "2")


def test_a_nack_is_retried_and_then_dead_lettered(peer, queue):
    first = receive_all(peer, queue)[0]
    peer.nack(first)
    again = peer.receive()
    assert (again.text, again.headers["redelivered"]) == ("a", "true")
    peer.nack(again)
    peer.subscribe("/queue/ActiveMQ.DLQ", selector=f"original-destination = '{queue}'")
    assert peer.receive().headers["message-id"] == first.headers["message-id"]


def test_harmless_mistakes_are_forgiven_with_a_receipt(peer, queue, drain):
    first = receive_all(peer, queue)[0]
    peer.ack(first)
    peer.ack(first)
    peer.nack(first)
    for command in ("ACK", "NACK"):
        peer.request(command, {"id": "unknown", "message-id": "unknown"})
    peer.request("UNSUBSCRIBE", id="unknown")
    peer.subscribe(f"{queue}.other", {"activemq.subscriptionName": "durable"}, ack="auto")
    peer.send(f"{queue}.other")
    automatic = {"message-id": peer.receive().headers["message-id"]}
    peer.request("ACK", automatic)
    peer.request("NACK", automatic)
    peer.disconnect()
    assert (drain(queue), drain(f"{queue}.other")) == ([b"b", b"c"], [])


@pytest.mark.parametrize(
    ("end", "left", "sent"),
    [
        ("COMMIT", [b"b", b"c"], [b"1", b"2"]),
        ("ABORT", [b"a", b"b", b"c"], []),
        (None, [b"a", b"b", b"c"], []),
    ],
)
def test_a_transactions_sends_and_acks_count_only_at_commit(peer, queue, drain, end, left, sent):
    first = receive_all(peer, queue)[0]
    peer.request("BEGIN", transaction="t")
    peer.ack(first, transaction="t")
    for body in "12":
        peer.send(f"{queue}.out", body, transaction="t")
    assert drain(f"{queue}.out") == []
    if end:
        peer.request(end, transaction="t")
    peer.disconnect()
    assert (drain(queue), drain(f"{queue}.out")) == (left, sent)


def test_an_ack_in_a_transaction_frees_its_slot_and_abort_keeps_the_message(peer, queue, drain):
    peer.subscribe(queue, prefetch=1)
    first = peer.receive()
    peer.request("BEGIN", transaction="t")
    peer.ack(first, transaction="t")
    assert peer.receive().text == "b"
    peer.request("ABORT", transaction="t")
    assert drain(queue) == [b"c"]
    peer.ack(first)
    peer.disconnect()
    assert drain(queue) == [b"b"]


def test_a_pull_gives_up_to_its_count_and_an_end_marker(peer, queue):
    for mode, count, bodies in (
        ("auto", 1, "a"),
        ("client", 5, "bc"),
        ("client-individual", 1, ""),
    ):
        subscription = peer.subscribe(queue, prefetch=0, ack=mode)
        assert "".join(each.text for each in peer.pull(subscription, count)) == bodies


def test_a_pull_waits_for_a_message_a_new_pull_or_its_time(peer, queue):
    empty = f"{queue}.empty"
    subscription = peer.subscribe(empty, prefetch=0)
    assert peer.pull(subscription, timeout=20) == []
    for _ in range(2):
        peer.send("/pull", subscription=subscription, timeout=600_000)
    assert peer.receive().headers["pull-count"] == "0"
    peer.send(empty, "late")
    assert peer.receive().text == "late"
    marker = peer.receive()
    assert (marker.headers["pull"], marker.headers["pull-count"], marker.body) == ("end", "1", b"")


def test_unsubscribe_returns_what_was_held(peer, queue, drain):
    receive_all(peer, queue, id="s")
    assert drain(queue) == []
    peer.request("UNSUBSCRIBE", id="s")
    assert drain(queue) == [b"a", b"b", b"c"]
