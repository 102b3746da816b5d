"""Compiled code keeps a small integer in a machine word, and must agree with Python beyond it."""

import pytest

HUGE = [2**31, 2**53 + 1, 2**62 - 1, 2**62, 2**63, 2**64 + 1, 10**400]
LARGEST = 2**62

pytestmark = pytest.mark.parametrize("number", HUGE, ids=lambda number: f"{number.bit_length()}")


@pytest.fixture
def peer(broker, connect):
    return connect(broker)


def test_in_a_send(peer, queue, number):
    far = max(number, 2**53)
    peer.subscribe(queue)
    peer.send(queue, expires=far, timestamp=-number, priority=number, JMSXGroupSeq=number)

    headers = peer.receive().headers
    assert int(headers["expires"]) == min(far, LARGEST)
    assert int(headers["timestamp"]) == max(-number, -(2**63))
    assert int(headers["JMSXGroupSeq"]) == min(number, LARGEST)
    assert headers["priority"] == "9"


@pytest.mark.parametrize("name", ["AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_TIME"])
def test_in_a_schedule(peer, queue, name, number):
    peer.send(queue, "far off", {name: max(number, 2**53)})
    peer.send(queue, "once", AMQ_SCHEDULED_PERIOD=number, AMQ_SCHEDULED_REPEAT=number)
    peer.subscribe(queue)
    assert peer.receive().text == "once"


def test_in_a_subscription_and_its_nack(broker, connect, queue, number):
    peer = connect(broker, {"heart-beat": f"{number},{number}"})
    names = "activemq.priority", "consumer-window-size", "consumer-max-rate", "lease"
    peer.subscribe(queue, dict.fromkeys(names, number), prefetch=number)
    peer.send(queue, "first")
    peer.nack(peer.receive(), **{"stompbroker.delay": number})
    peer.send(queue, "second")

    assert peer.connected.headers["heart-beat"] == f"{2**31},{2**31}"
    assert peer.receive().text == "second"


def test_in_a_pull(peer, queue, number):
    subscription = peer.subscribe(queue, prefetch=0)
    peer.send(queue, "only")
    assert [each.text for each in peer.pull(subscription, count=number)] == ["only"]
    peer.send(queue, "next")
    assert [each.text for each in peer.pull(subscription, timeout=number)] == ["next"]


def test_in_a_selector(peer, queue, number):
    number = min(number, 10**30)  # A selector keeps 50 digits.
    peer.subscribe(queue, selector=f"n = {number}")
    for n in (number - 1, number + 1, number):
        peer.send(queue, n=n)
    assert peer.receive().headers["n"] == str(number)


def test_as_a_content_length(peer, queue, number):
    peer.link.sendall(f"SEND\ndestination:{queue}\ncontent-length:{number}\n\n\0".encode())
    assert "larger than max_body" in peer.error()
