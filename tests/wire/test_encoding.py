import pytest
from hypothesis import given
from hypothesis import strategies as st

from stompbroker.wire import decode_headers, encode_frame, encode_headers, escape
from tests.wire.test_reader import VERSIONS, outcome, seeded

texts = st.text("ac0nr:\\\n\r\0 é", max_size=6) | st.text(max_size=6)
header_sets = st.dictionaries(texts, texts, max_size=4)


@pytest.mark.parametrize(
    ("version", "escaped"),
    [("1.0", "a:\\\\r\\n\\0"), ("1.1", "a\\c\\\\\r\\n\\0"), ("1.2", "a\\c\\\\\\r\\n\\0")],
)
def test_each_version_has_its_escapes(version, escaped):
    assert escape("a:\\\r\n\0", version) == escaped


@pytest.mark.parametrize(
    ("arguments", "data"),
    [
        (("RECEIPT", {"receipt-id": "a:b"}), b"RECEIPT\nreceipt-id:a\\cb\n\n\0\n"),
        (("DISCONNECT", {}), b"DISCONNECT\n\n\0\n"),
        (("CONNECTED", {"server": "a:b\\"}), b"CONNECTED\nserver:a:b\\\n\n\0\n"),
        (("CONNECT", {"login": "a\nb:c"}), b"CONNECT\nlogin:a\\nb:c\n\n\0\n"),
        (("SEND", {"a": "1"}, b"x"), b"SEND\na:1\n\nx\0\n"),
        (("SEND", {"a": "1"}, b"\0"), b"SEND\ncontent-length:1\na:1\n\n\0\0\n"),
        (("SEND", {"a": "", "content-length": "9"}, b"x"), b"SEND\ncontent-length:1\na:\n\nx\0\n"),
        (("SEND", {"a": "", "b:c": "d:e"}, b"", "1.0"), b"SEND\nb\\cc:d:e\n\n\0\n"),
    ],
)
def test_frame_is_written(arguments, data):
    assert encode_frame(*arguments) == data


@seeded
@given(header_sets)
def test_stored_headers_come_back_exactly_and_in_order(headers):
    decoded = decode_headers(encode_headers(headers, "1.2"))
    assert list(decoded.items()) == list(headers.items())


@seeded
@given(header_sets, st.binary(max_size=8), st.sampled_from(["1.1", "1.2"]))
def test_frame_survives_the_wire(headers, body, version):
    headers = {name.replace("\0", ""): value.replace("\0", "") for name, value in headers.items()}
    [(command, read, read_body)], _ = outcome(
        [encode_frame("SEND", headers, body, version)], version
    )
    read.pop("content-length", None)
    assert (command, read, read_body) == ("SEND", headers, body)


@seeded
@given(header_sets, st.sampled_from(VERSIONS), st.sampled_from(["MESSAGE", "CONNECTED"]))
def test_no_header_breaks_a_frame_or_adds_a_line(headers, version, command):
    headers = {name: value or "x" for name, value in headers.items()}
    data = encode_frame(command, headers, b"body", version)
    [(_, read, body)], error = outcome([data], version)
    assert (body, error) == (b"body", None)
    assert len(read) <= len(headers)
    assert data.count(b"\n") <= len(headers) + 3
