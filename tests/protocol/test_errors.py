"""A mistake gets the receipts that are owed, one ERROR that names it, and a close."""

import pytest

from tests.support.transports import read_bytes

MISTAKES = {
    "FROB": "FROB",
    "CONNECT": "already connected",
    "SEND": "destination",
    "SEND\ndestination:/queue/": "destination",
    "SEND\ndestination:/queue/a.>": "wildcard",
    "SEND\ndestination:/queue/a\ntransaction:none": "transaction 'none'",
    "SEND\ndestination:/queue/a\ncontent-length:x": "content-length",
    "SEND\ndestination:/queue/a\ncontent-length:999999999": "max_body",
    "SEND\ndestination:/pull": "subscription",
    "SEND\ndestination:/pull\nsubscription:none": "subscription 'none'",
    "SEND\ndestination:/pull\nsubscription:taken": "activemq.prefetchSize:0",
    "SEND\nk:" + "x" * 11_000: "max_header_size",
    "SEND" + "\nk:v" * 51: "max_headers",
    "SUBSCRIBE\nid:s": "destination",
    "SUBSCRIBE\ndestination:/queue/a": "id",
    "SUBSCRIBE\ndestination:/queue/a\nid:taken": "'taken'",
    "SUBSCRIBE\ndestination:/queue/a\nid:s\nack:sometimes": "'sometimes'",
    "SUBSCRIBE\ndestination:/queue/a\nid:s\nselector:a = = 1": "selector",
    "SUBSCRIBE\ndestination:/queue/a,/topic/a\nid:s": "mixes",
    "UNSUBSCRIBE": "id",
    "ACK": "id",
    "NACK": "id",
    "ACK\nid:1\ntransaction:none": "transaction 'none'",
    "BEGIN": "transaction",
    "BEGIN\ntransaction:open": "transaction 'open'",
    "COMMIT\ntransaction:none": "transaction 'none'",
    "ABORT\ntransaction:none": "transaction 'none'",
}
NOT_NUMBERS = ("many", "1x", "nan", "1\n2")
NOT_WHOLE = (*NOT_NUMBERS, "1.5", "\u0663")
FLOW = {
    "activemq.prefetchSize": (*NOT_WHOLE, "-1"),
    "prefetch-count": (*NOT_WHOLE, "-1"),
    "consumer-window-size": (*NOT_WHOLE, "-2"),
    "consumer-max-rate": (*NOT_NUMBERS, "0", "-2", "-inf"),
}
BAD_VALUES = {
    "SUBSCRIBE": {
        **FLOW,
        "activemq.priority": NOT_WHOLE,
        "activemq.exclusive": ("maybe",),
        "activemq.noLocal": ("maybe",),
        "browser": ("maybe",),
        "tags": ("a ||",),
    },
    "SEND": {
        **dict.fromkeys(("priority", "JMSXGroupSeq"), NOT_WHOLE),
        **dict.fromkeys(("expires", "timestamp"), NOT_NUMBERS),
        "AMQ_SCHEDULED_DELAY": NOT_NUMBERS,
        "AMQ_SCHEDULED_TIME": NOT_NUMBERS,
        "AMQ_SCHEDULED_PERIOD": (*NOT_NUMBERS, "-1"),
        "AMQ_SCHEDULED_REPEAT": (*NOT_WHOLE, "-2", "-1"),
        "AMQ_SCHEDULED_CRON": ("often", "* * * *", "61 * * * *", "0 0 30 2 *"),
    },
    "NACK": {"requeue": ("maybe",)},
}
# The transport has no part in reading a header, so one is enough for the long tables.
plain_only = pytest.mark.parametrize("transport", ["stomp"])


def assert_refused(peer, header):
    frame = peer.expect("ERROR")
    message = frame.headers["message"]
    assert header in message
    assert "\n" not in message and len(message) < 300
    assert frame.headers["receipt-id"] == "bad"
    assert peer.read() is None


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda text: text[:60])
def test_a_mistake_costs_nothing_before_it_and_stops_all_after_it(peer, queue, drain, mistake):
    peer.subscribe(f"{queue}.empty", id="taken")
    peer.request("BEGIN", transaction="open")
    command, newline, headers = mistake.partition("\n")
    peer.link.sendall(
        f"SEND\ndestination:{queue}\nreceipt:owed\n\nbefore\0"
        f"{command}\nreceipt:bad{newline}{headers}\n\n\0"
        f"SEND\ndestination:{queue}\nreceipt:late\n\nafter\0".encode()
    )
    assert peer.expect("RECEIPT").headers == {"receipt-id": "owed"}
    assert_refused(peer, MISTAKES[mistake])
    assert drain(queue) == [b"before"]


def test_an_error_is_exact(dial, version):
    peer = dial().connect(version=version)
    peer.write("FROB", receipt="r")
    assert read_bytes(peer) == b"ERROR\nmessage:unknown command 'FROB'\nreceipt-id:r\n\n\0\n"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\xff\xfe\n\n\0", "STOMP command"),
        (b"SEND\ndestination:/queue/\xff\n\n\0", "UTF-8"),
        (b"SEND\ndestination:/queue/a\ncontent-length:1\n\nab\0", "content-length"),
        (b"SEND\ndestination:/queue/a\n\n" + b"x" * 2_200_000, "max_body"),
        (b"".join(b"BEGIN\ntransaction:%d\n\n\0" % n for n in range(6)), "max_transactions"),
    ],
    ids=["junk", "encoding", "length", "endless", "transactions"],
)
def test_broken_input_is_named(peer, data, cause):
    peer.link.sendall(data)
    assert cause in peer.error()


@plain_only
@pytest.mark.parametrize(
    ("command", "header"),
    [(command, name) for command in BAD_VALUES for name in BAD_VALUES[command]],
)
def test_a_bad_value_is_refused_by_its_headers_name(dial, queue, drain, command, header):
    for value in BAD_VALUES[command][header]:
        peer = dial().connect()
        peer.write(command, {header: value}, destination=queue, id="s", receipt="bad")
        assert_refused(peer, header)
    assert drain(queue) == []


@plain_only
@pytest.mark.parametrize("header", ["priority", "AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_CRON"])
def test_a_bad_send_in_a_transaction_is_refused_at_once(peer, queue, header):
    peer.request("BEGIN", transaction="t")
    peer.write("SEND", {header: "often"}, destination=queue, transaction="t", receipt="bad")
    peer.write("COMMIT", transaction="t", receipt="commit")
    assert_refused(peer, header)


@plain_only
@pytest.mark.parametrize("header", [*FLOW, "heart-beat"])
def test_a_bad_value_on_connect_is_refused_by_its_headers_name(dial, header):
    for value in FLOW.get(header, ("1", "1,2,3", "a,b")):
        peer = dial()
        peer.write("CONNECT", {header: value}, receipt="bad")
        assert_refused(peer, header)


@plain_only
@pytest.mark.parametrize(("header", "too_small"), [("count", "0"), ("timeout", "-1")])
def test_a_bad_value_in_a_pull_is_refused_by_its_headers_name(dial, queue, header, too_small):
    for value in (*NOT_NUMBERS, too_small):
        peer = dial().connect()
        name = peer.subscribe(queue, prefetch=0)
        peer.write("SEND", {header: value}, destination="/pull", subscription=name, receipt="bad")
        assert_refused(peer, header)
