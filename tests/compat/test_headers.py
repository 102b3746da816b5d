import pytest

from tests.compat.support import now

VERSIONS = ["1.0", "1.1", "1.2"]


@pytest.fixture
def echo(client, queue):
    """Send one message with exactly these headers, and return it as it arrives."""
    client.subscribe(queue)

    def send(headers=(), body="body"):
        client.send(queue, body, headers)
        return client.receive()

    return send


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("kind", ["queue", "topic"])
def test_message_has_the_standard_headers(join, name, kind, version):
    client, destination, before = join(version=version), f"/{kind}/{name}", now()
    subscription = client.subscribe(destination)
    client.send(destination, "body", persistent="false")
    headers = client.receive().headers
    assert before <= int(headers.pop("timestamp")) <= now()
    assert headers.pop("message-id")
    assert bool(headers.pop("ack", None)) is (version == "1.2")
    assert headers == {
        "destination": destination,
        "subscription": subscription,
        "expires": "0",
        "priority": "4",
    }


def test_senders_headers_are_passed_on(echo):
    sent = {
        "correlation-id": "42",
        "type": "order",
        "reply-to": "/queue/replies",
        "timestamp": "1000",
        "content-type": "application/json",
        "persistent": "true",
        "expires": str(now() + 3_600_000),
        "note": " a:b\\c\nd é ",
    }
    assert echo(sent).headers.items() >= sent.items()


def test_brokers_headers_cannot_be_forged(echo):
    names = ["message-id", "redelivered", "subscription", "JMSXUserID"]
    headers = echo(dict.fromkeys(names, "true")).headers
    assert "true" not in [headers.get(name) for name in [*names, "receipt"]]


def test_jms_names_set_the_standard_headers(echo):
    sent = {"JMSType": "a", "JMSCorrelationID": "b", "JMSPriority": 7, "JMSDeliveryMode": 2}
    standard = {"type": "a", "correlation-id": "b", "priority": "7", "persistent": "true"}
    headers = echo(sent).headers
    assert headers.items() >= standard.items()
    assert headers.keys().isdisjoint(sent)


@pytest.mark.parametrize(("sent", "seen"), [("-3", "0"), ("6", "6"), ("42", "9")])
def test_priority_is_clamped(echo, sent, seen):
    assert echo({"priority": sent}).headers["priority"] == seen


def test_content_length_comes_only_when_asked_for(echo):
    assert "content-length" not in echo().headers
    assert echo({"content-length": 4}).headers["content-length"] == "4"
    assert echo({"amq-msg-type": "bytes"}).headers["content-length"] == "4"


def test_binary_body_is_untouched(echo):
    body = bytes(range(256)) * 1000
    assert echo(body=body).body == body


def test_first_of_a_repeated_header_wins(client, queue):
    client.subscribe(queue)
    client.link.sendall(f"SEND\r\ndestination:{queue}\r\nk:first\r\nk:second\r\n\r\n\0".encode())
    assert client.receive().headers["k"] == "first"


@pytest.mark.parametrize(
    ("version", "seen"), [("1.0", "C:\\tmp"), ("1.1", " C:\\tmp "), ("1.2", " C:\\tmp ")]
)
def test_padding_goes_only_on_1_0_and_unknown_escapes_stay(join, client, queue, version, seen):
    client.subscribe(queue)
    join(version=version).link.sendall(f"SEND\ndestination:{queue}\nk: C:\\tmp \n\n\0".encode())
    assert client.receive().headers["k"] == seen


def test_escapes_from_a_1_0_client(join, client, queue, differs):
    client.subscribe(queue)
    join(version="1.0").link.sendall(f"SEND\ndestination:{queue}\nk:C:\\new\n\n\0".encode())
    assert client.receive().headers["k"] == differs(ours="C:\\new", activemq="C:\new")


def test_empty_header_for_a_1_0_client(join, client, queue, differs):
    old = join(version="1.0")
    old.subscribe(queue)
    client.send(queue, "body", note="")
    assert old.receive().headers.get("note") == differs(ours=None, activemq="")


@pytest.mark.parametrize("sent", [{}, {"persistent": "TRUE"}], ids=["absent", "upper case"])
def test_default_persistence(echo, differs, sent):
    assert echo(sent).headers.get("persistent") == differs(ours="true", activemq=None)


def test_message_id_form(echo, differs):
    assert echo().headers["message-id"].startswith("ID:") is differs(ours=False, activemq=True)


def test_name_without_a_known_prefix_is_a_queue(client, name):
    client.fill(name, ["bare"])
    client.fill(f"/other/{name}", ["odd"])
    assert client.drain(f"/queue/{name}") == ["bare"]
    assert client.drain(f"/queue//other/{name}") == ["odd"]


def test_consumer_options_are_stripped(client, queue):
    client.subscribe(f"{queue}?consumer.prefetchSize=1")
    client.fill(queue, "ab")
    assert [message.headers["destination"] for message in client.hold(2)] == [queue, queue]


def test_other_options_in_a_name(client, queue, differs):
    client.fill(f"{queue}?a=b", ["with options"])
    assert client.drain(queue) == differs(ours=[], activemq=["with options"])


def test_priority_does_not_reorder_by_default(client, queue):
    client.fill(queue, ["low"], priority=0)
    client.fill(queue, ["high"], priority=9)
    assert client.drain(queue) == ["low", "high"]


def test_senders_ack_and_end_marker(join, queue, differs):
    client, sent = join(version="1.1"), {"ack": "mine", "browser": "end"}
    client.subscribe(queue)
    client.send(queue, "body", sent)
    seen = {name: value for name, value in client.receive().headers.items() if name in sent}
    assert seen == differs(ours={}, activemq=sent)


def test_jms_timestamp_on_a_send(echo, differs):
    headers = echo({"JMSTimestamp": 5}).headers
    assert headers.get("JMSTimestamp") == differs(ours="5", activemq=None)


def test_escape_in_a_header_name_survives(echo):
    assert echo({"a:b": "c"}).headers["a:b"] == "c"
