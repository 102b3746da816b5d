"""ActiveMQ answers a mistake in four ways. Here it is forgiven, or gets one ERROR and a close."""

import pytest

QUEUE = {"destination": "/queue/mistakes"}
SUBSCRIPTION = {**QUEUE, "id": "1"}

REFUSED = {
    "unknown command": ("FETCH", {}, "error and close"),
    "command with a suffix": ("SENDX", QUEUE, "receipt"),
    "no destination": ("SEND", {}, "error"),
    "empty name": ("SEND", {"destination": "/queue/"}, "close"),
    "wildcard send": ("SEND", {"destination": "/topic/mistakes.*"}, "receipt"),
    "word for priority": ("SEND", {**QUEUE, "priority": "high"}, "close"),
    "word for expires": ("SEND", {**QUEUE, "expires": "soon"}, "close"),
    "word for delay": ("SEND", {**QUEUE, "AMQ_SCHEDULED_DELAY": "soon"}, "close"),
    "bad cron": ("SEND", {**QUEUE, "AMQ_SCHEDULED_CRON": "daily"}, "close"),
    "send in unknown transaction": ("SEND", {**QUEUE, "transaction": "t"}, "error"),
    "unknown transaction": ("COMMIT", {"transaction": "t"}, "error"),
    "no subscription id": ("SUBSCRIBE", QUEUE, "error"),
    "bad selector": ("SUBSCRIBE", {**SUBSCRIPTION, "selector": "a =="}, "error"),
    "unknown ack mode": ("SUBSCRIBE", {"destination": "/topic/m", "id": 1, "ack": "x"}, "receipt"),
    "word for prefetch": (
        "SUBSCRIBE",
        {"destination": "/topic/m", "id": 1, "activemq.prefetchSize": "many"},
        "receipt",
    ),
    "word for a flag": (
        "SUBSCRIBE",
        {"destination": "/topic/m", "id": 1, "activemq.noLocal": "yes"},
        "receipt",
    ),
    "queue and topic in one subscription": (
        "SUBSCRIBE",
        {"destination": "/queue/m,/topic/m", "id": 1},
        "receipt",
    ),
}


@pytest.mark.parametrize(("command", "headers", "activemq"), REFUSED.values(), ids=REFUSED)
def test_mistake_is_refused(client, differs, command, headers, activemq):
    assert client.outcome(command, headers) == differs(ours="error and close", activemq=activemq)


def test_duplicate_subscription_id(client, queue, differs):
    subscription = client.subscribe(queue)
    outcome = client.outcome("SUBSCRIBE", destination=queue, id=subscription)
    assert outcome == differs(ours="error and close", activemq="receipt")


def test_repeated_begin(client, differs):
    client.begin()
    outcome = client.outcome("BEGIN", transaction="t")
    assert outcome == differs(ours="error and close", activemq="error")


@pytest.mark.parametrize("command", ["ACK", "NACK"])
def test_repeated_answer(client, queue, differs, command):
    client.fill(queue, ["once"])
    client.subscribe(queue)
    message = client.receive()
    client.ack(message)
    outcome = client.outcome(command, client.naming(message))
    assert outcome == differs(ours="receipt", activemq="error")


def test_ack_on_an_auto_subscription(join, queue, differs):
    client = join(version="1.1")
    client.fill(queue, ["settled"])
    client.subscribe(queue, ack="auto")
    outcome = client.outcome("ACK", client.naming(client.receive()))
    assert outcome == differs(ours="receipt", activemq="error")


def test_unsubscribe_of_an_unknown_id(client, differs):
    assert client.outcome("UNSUBSCRIBE", id="nobody") == differs(ours="receipt", activemq="error")


def test_durable_name_on_a_queue(client, queue, differs):
    headers = {"destination": queue, "id": 1, "activemq.subscriptionName": "audit"}
    assert client.outcome("SUBSCRIBE", headers) == differs(ours="receipt", activemq="error")


def test_error_names_the_receipt(client, differs):
    client.write("COMMIT", transaction="unknown", receipt="7")
    error = client.expect("ERROR")
    assert error.headers["receipt-id"] == "7"
    assert "unknown" in error.headers["message"]
    assert (b"\tat org.apache" in error.body) is differs(ours=False, activemq=True)
