"""Frames and header values as real clients, and their languages, write them."""

import time

import pytest

from stompbroker.core.errors import Refused
from stompbroker.core.headers import schedule
from stompbroker.core.headers.flow import flow_from_headers
from stompbroker.core.headers.values import flag, milliseconds, whole_number
from stompbroker.server.handshake import agree

NULLS = ["None", "null", "undefined", "nil", "NULL"]
HOUR = 3_600_000


@pytest.fixture
def transport():
    return "websocket"  # React Native, which cuts off the NUL, speaks only this.


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1500", 1500),
        (" +1500 ", 1500),
        ("1500.0", 1500),
        ("1.0E+3", 1000),
        ("0.15e4", 1500),
        ("1.7982e12", 1_798_200_000_000),
        ("-0.0", 0),
        ("4611686018427387903.0", 2**62 - 1),
        *((huge, 2**62) for huge in ("1e21", "1e+21", "Infinity", "INF", "9" * 5000, "1e9999999")),
        ("-1e21", -(2**63)),
    ],
    ids=lambda value: str(value)[:24],
)
@pytest.mark.parametrize("read", [whole_number, milliseconds])
def test_a_number_is_read_however_it_is_spelt(read, text, number):
    assert read("n", text) == number


@pytest.mark.parametrize("text", ["soon", "NaN", "1,5", "1_0", "0x10", "5s", "true", "²", "1e"])
@pytest.mark.parametrize("read", [whole_number, milliseconds])
def test_what_is_no_number_is_refused_by_name(read, text):
    with pytest.raises(Refused, match=f"^size must be .*, not '{text}'"):
        read("size", text)


def test_a_time_may_have_a_fraction_but_a_count_may_not():
    assert [milliseconds("n", text) for text in ("1798200000000.25", "0.1")] == [1798200000001, 1]
    with pytest.raises(Refused, match="whole number"):
        whole_number("n", "0.5")


def test_booleans():
    assert [flag("b", text) for text in ("true", "True", "1")] == [True] * 3
    assert [flag("b", text) for text in ("false", "False", "0", "")] == [False] * 4


@pytest.mark.parametrize("null", [*NULLS, ""])
def test_a_null_is_a_header_left_out(peer, queue, null):
    names = ("priority", "expires", "timestamp", "JMSXGroupSeq", *schedule.HEADERS)
    peer.send(queue, "now", dict.fromkeys(names, null))
    names = ("activemq.prefetchSize", "prefetch-count", "consumer-window-size", "consumer-max-rate")
    names += ("activemq.priority", "activemq.exclusive", "activemq.noLocal", "browser")
    peer.subscribe(queue, dict.fromkeys(names, null))
    headers = peer.receive().headers
    assert (headers["priority"], headers["expires"]) == ("4", "0")
    assert not {"JMSXGroupSeq", "scheduledJobId", "browser"} & set(headers)


@pytest.mark.parametrize(("count", "timeout"), [("None", "0.5"), ("", "null"), ("1.0", "")])
def test_a_pull_takes_nulls_and_floats(peer, queue, count, timeout):
    for body in "ab":
        peer.send(queue, body)
    pulled = peer.pull(peer.subscribe(queue, prefetch=0), count, timeout)
    assert [message.text for message in pulled] == ["a"]


def test_a_nack_with_a_null_requeue_is_retried(peer, queue):
    peer.send(queue, "again")
    peer.subscribe(queue)
    peer.nack(peer.receive(), requeue="undefined")
    assert peer.receive().text == "again"


def test_floats_on_a_send_reach_the_consumer_as_integers(peer, queue):
    expires = int(time.time() * 1000) + HOUR
    peer.send(queue, expires=f"{expires}.4", priority=7.0, timestamp="1.7982e12", JMSXGroupSeq=2.0)
    peer.subscribe(queue, prefetch=1.0)
    headers = peer.receive().headers
    values = [headers[name] for name in ("expires", "priority", "timestamp", "JMSXGroupSeq")]
    assert values == [str(expires + 1), "7", "1798200000000", "2"]


def test_an_infinite_rate_is_no_limit():
    assert flow_from_headers({"consumer-max-rate": "Infinity"}) == {"max_rate": None}


@pytest.mark.parametrize(
    ("name", "value", "due"),
    [
        (schedule.DELAY, "1500.0", HOUR + 1500),
        (schedule.DELAY, "-3.5", HOUR),
        (schedule.TIME, "-1", HOUR),
        (schedule.TIME, "7.2e6", 2 * HOUR),
        (schedule.CRON, "0 12 * * ?", 12 * HOUR),
        (schedule.CRON, "0 12 ? * FRI", 36 * HOUR),  # 1 January 1970 was a Thursday.
    ],
)
def test_schedules(name, value, due):
    headers = {name: value}
    assert schedule.check(headers)
    assert schedule.first_due(headers, HOUR) == due


@pytest.mark.parametrize(
    ("offer", "beats"),
    [("500.0,1e3", (1000, 500)), ("-1,-1", (0, 0)), ("None,500", (500, 0)), ("undefined", (0, 0))],
)
def test_heart_beats(offer, beats):
    assert agree({"heart-beat": offer})[1:3] == beats


def test_exclusive_as_php_writes_it(peer, queue):
    peer.subscribe(queue)
    exclusive = peer.subscribe(queue, {"activemq.exclusive": 1})
    for _ in range(2):
        peer.send(queue)
        assert peer.receive().headers["subscription"] == exclusive


def test_the_misspelt_durable_name_is_durable(peer, queue):
    topic, name = queue.replace("/queue/", "/topic/"), {"activemq.subcriptionName": queue}
    peer.request("UNSUBSCRIBE", id=peer.subscribe(topic, name))
    peer.send(topic, "while away")
    peer.subscribe(topic, name)
    assert peer.receive().text == "while away"


def test_an_ack_that_repeats_content_length_settles(peer, queue, drain):
    peer.send(queue, "hello", {"content-length": 5})
    peer.subscribe(queue)
    ack = peer.receive().headers["ack"]
    peer.link.sendall(f"ACK\nid:{ack}\ncontent-length:5\n\n\0\n".encode())
    peer.disconnect()
    assert drain(queue) == []


def test_a_heart_beat_that_ends_in_nul_is_skipped(peer, queue, drain):
    peer.link.sendall(b"\n\n\n\0")
    peer.send(queue, "after")
    assert drain(queue) == [b"after"]


def test_a_comma_after_the_last_destination_is_ignored(peer, queue, drain):
    peer.send(f"{queue},", "once")
    assert drain(queue) == [b"once"]


def test_a_connect_without_its_nul_is_told_so(start_broker, certificates, dial):
    broker = start_broker(certificates.settings() + "[limits]\nconnect_timeout = 2s\n")
    cut_off, silent = dial(broker), dial(broker)
    cut_off.link.sendall(b"CONNECT\naccept-version:1.2\n\n")
    assert "no NUL" in cut_off.error()
    assert "NUL" not in silent.error()
