"""SEND, SUBSCRIBE and MESSAGE: bodies, headers and receipts."""

import re

import pytest

from tests.support.transports import read_bytes


def delivered_bytes(dial, queue, version="1.2"):
    """The queue's only message, as a subscriber of this version gets it."""
    reader = dial().connect(version=version)
    reader.write("SUBSCRIBE", destination=queue, id="s", ack="client")
    return read_bytes(reader, b"\0\n")


def test_a_message_is_exact(dial, peer, queue, version):
    peer.send(queue, "hello", colour="red")
    frame = delivered_bytes(dial, queue, version).decode()
    ack = r"ack:[\w.-]+\n" if version == "1.2" else ""
    assert re.fullmatch(
        rf"MESSAGE\nmessage-id:[\w-]+\ndestination:{queue}\nexpires:0\npriority:4\n"
        rf"timestamp:\d+\npersistent:true\ncolour:red\nsubscription:s\n{ack}\nhello\x00\n",
        frame,
    ), frame


def test_bodies_arrive_unchanged(dial, queue, version):
    peer = dial().connect(version=version)
    peer.subscribe(queue, ack="auto")
    for body in (b"", b"\n\n x \r\n", "żółw 🐢".encode(), bytes(range(256)), b"\0\xff" * 300_000):
        peer.send(queue, body, {"content-length": len(body)})
        assert peer.receive().body == body


def test_content_length_is_passed_on_only_if_it_was_sent_and_comes_first(dial, peer, queue):
    peer.link.sendall(f"SEND\ndestination:{queue}.a\n\nabc\0".encode())
    peer.send(f"{queue}.b", "abc", {"x-content-length": 9, "content-length": 3})
    assert b"content-length" not in delivered_bytes(dial, f"{queue}.a")
    lengths = re.findall(rb"content-length:(\d+)", delivered_bytes(dial, f"{queue}.b", "1.0"))
    assert lengths == [b"3", b"9"]


@pytest.mark.parametrize(
    ("sender", "sent", "lines"),
    [
        ("1.2", rb"k:a\cb\nc\\d", (rb"k:a:b\nc\d", rb"k:a\cb\nc\\d", rb"k:a\cb\nc\\d")),
        ("1.2", rb"k:a\rb", (rb"k:a\rb", b"k:a\rb", rb"k:a\rb")),
        ("1.1", rb"k:C:\tmp", (rb"k:C:\tmp", rb"k:C\c\\tmp", rb"k:C\c\\tmp")),
        ("1.0", rb"k:a\cb", (rb"k:a\cb", rb"k:a\\cb", rb"k:a\\cb")),
        ("1.0", b"k: padded ", (b"k:padded",) * 3),
        ("1.1", b"k: padded ", (b"k: padded ",) * 3),
        ("1.2", b"k:first\nk:second", (b"k:first",) * 3),
        ("1.2", "k:żółw".encode(), ("k:żółw".encode(),) * 3),
        ("1.2", b"k:", (None, b"k:", b"k:")),
    ],
)
def test_a_header_is_written_as_each_version_reads_it(dial, queue, sender, sent, lines):
    peer = dial().connect(version=sender)
    for version, line in zip(("1.0", "1.1", "1.2"), lines, strict=True):
        peer.link.sendall(b"SEND\ndestination:%b\n%b\n\n\0" % (f"{queue}{version}".encode(), sent))
        frame = delivered_bytes(dial, queue + version, version)
        assert re.findall(rb"\n(k:[^\n]*)", frame) == ([line] if line else [])


def test_frames_may_have_crlf_and_come_a_byte_at_a_time(peer, queue):
    peer.subscribe(queue)
    for byte in f"SEND\r\ndestination:{queue}\r\nk:v\r\n\r\nżółw\0\r\n".encode():
        peer.link.sendall(bytes([byte]))
    message = peer.receive()
    assert (message.headers["k"], message.text) == ("v", "żółw")


def test_a_sender_cannot_forge_the_brokers_headers(peer, queue):
    forged = {"message-id": "x", "subscription": "x", "ack": "x", "redelivered": "x"}
    peer.subscribe(queue)
    peer.request("BEGIN", transaction="x")
    peer.send(queue, "", forged, transaction="x")
    peer.request("COMMIT", transaction="x")
    headers = peer.receive().headers
    assert "x" not in headers.values()
    assert "receipt" not in headers


def test_receipts_are_exact_and_keep_their_order_whatever_each_waits_for(dial, queue, version):
    frames = [
        f"SEND\ndestination:{queue}\n",
        f"SEND\ndestination:{queue}\npersistent:false\n",
        "BEGIN\ntransaction:t\n",
        f"SEND\ndestination:{queue}\ntransaction:t\n",
        "COMMIT\ntransaction:t\n",
        f"SUBSCRIBE\ndestination:{queue}.empty\nid:s\n",
        "ACK\nid:0\nmessage-id:0\n",
        "NACK\nid:0\nmessage-id:0\n",
        "UNSUBSCRIBE\nid:s\n",
        "BEGIN\ntransaction:t\n",
        "ABORT\ntransaction:t\n",
    ] * 20 + ["DISCONNECT\n"]
    peer = dial().connect(version=version)
    peer.link.sendall("".join(f"{f}receipt:{n}\n\n\0" for n, f in enumerate(frames)).encode())
    expected = "".join(f"RECEIPT\nreceipt-id:{n}\n\n\0\n" for n in range(len(frames)))
    assert read_bytes(peer).decode() == expected


def test_a_receipt_id_comes_back_as_it_went(dial, queue, version):
    peer = dial().connect(version=version)
    peer.write("SEND", destination=queue, receipt="a:b\\c ż")
    assert peer.read() == ("RECEIPT", {"receipt-id": "a:b\\c ż"}, b"")


def test_messages_lie_between_the_receipts_of_subscribe_and_unsubscribe(peer, queue):
    peer.send(queue, "waiting")
    peer.write("SUBSCRIBE", destination=queue, id="s", receipt="in")
    assert peer.expect("RECEIPT").headers == {"receipt-id": "in"}
    assert peer.receive().text == "waiting"
    sends = f"SEND\ndestination:{queue}\n\n\0" * 50
    peer.link.sendall(f"{sends}UNSUBSCRIBE\nid:s\nreceipt:out\n\n\0{sends}".encode())
    while (frame := peer.read()).command == "MESSAGE":
        pass
    assert frame.headers == {"receipt-id": "out"}
    peer.write("DISCONNECT", receipt="end")
    assert peer.expect("RECEIPT").headers == {"receipt-id": "end"}


def test_version_1_0_needs_no_subscription_id_and_may_pad(dial, queue, drain):
    peer = dial().connect(version="1.0")
    peer.link.sendall(f"SUBSCRIBE\ndestination: {queue}\nack: client\n\n\0".encode())
    peer.send(queue, "one")
    headers = peer.receive().headers
    assert "subscription" not in headers
    peer.link.sendall(f"ACK\nmessage-id: {headers['message-id']}\n\n\0".encode())
    peer.request("UNSUBSCRIBE", destination=queue)
    peer.send(queue, "two")
    assert drain(queue) == [b"two"]


def test_a_topic_reaches_every_subscription_with_an_ack_id_of_its_own(peer, topic):
    names = {peer.subscribe(topic), peer.subscribe(topic)}
    peer.send(topic, "news")
    first, second = peer.receive().headers, peer.receive().headers
    assert {first["subscription"], second["subscription"]} == names
    assert first["message-id"] == second["message-id"]
    assert first["ack"] != second["ack"]
