import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stompbroker.wire import FrameError, FrameLimits, FrameReader

VERSIONS = ["1.0", "1.1", "1.2"]
SMALL = FrameLimits(max_body=8, max_headers=3, max_header_size=24)
seeded = settings(derandomize=True, deadline=None, max_examples=400)


def outcome(chunks, version="1.2", limits=None):
    """The frames that were read, and the error that ended them."""
    reader = FrameReader(limits or FrameLimits())
    reader.version = version
    frames = []
    try:
        for chunk in chunks:
            reader.feed(chunk)
            frames.extend(reader.frames())
    except FrameError as error:
        return frames, (str(error), error.receipt)
    return frames, None


def bytewise(data):
    return [data[i : i + 1] for i in range(len(data))]


@pytest.mark.parametrize("cut", [lambda data: [data], bytewise], ids=["whole", "bytewise"])
class TestTranscripts:
    @pytest.mark.parametrize(
        ("version", "data", "frame"),
        [
            ("1.2", b"SEND\na:1\nb:2\n\nhi\0", ("SEND", {"a": "1", "b": "2"}, b"hi")),
            ("1.0", b"CONNECT\n\n\0", ("CONNECT", {}, b"")),
            ("1.2", b"\n\r\n\nSEND\n\n\n\nx\0\n\n", ("SEND", {}, b"\n\nx")),
            ("1.2", b"SEND\r\na:1\r\n\r\nx\r\n\0\r\n", ("SEND", {"a": "1"}, b"x\r\n")),
            ("1.1", b"SEND\r\na:1\r\n\r\n\0", ("SEND", {"a": "1"}, b"")),
            ("1.1", b"SEND\na:1\r\n\n\0", ("SEND", {"a": "1\r"}, b"")),
            ("1.2", b"SEND\na:1\na:2\n\n\0", ("SEND", {"a": "1"}, b"")),
            ("1.2", b"SEND\nbare\nb:\n\n\0", ("SEND", {"bare": "", "b": ""}, b"")),
            ("1.1", b"DISCONNECT\nreceipt:r\n\0\n", ("DISCONNECT", {"receipt": "r"}, b"")),
            ("1.1", b"DISCONNECT\nreceipt:r\0", ("DISCONNECT", {"receipt": "r"}, b"")),
            ("1.0", b"SEND\na: x\t\nb:\\n\n\n\0", ("SEND", {"a": "x", "b": "\\n"}, b"")),
            ("1.1", b"SEND\na: x \n\n\0", ("SEND", {"a": " x "}, b"")),
            ("1.2", b"SEND\na\\cb:\\r\\n\\\\c\n\n\0", ("SEND", {"a:b": "\r\n\\c"}, b"")),
            ("1.1", b"SEND\na:\\r\\n\\c\n\n\0", ("SEND", {"a": "\\r\n:"}, b"")),
            ("1.2", b"SEND\nk:C:\\tmp\\0\\\n\n\0", ("SEND", {"k": "C:\\tmp\\0\\"}, b"")),
            ("1.2", b"STOMP\npasscode:p\\ca\n\n\0", ("STOMP", {"passcode": "p\\ca"}, b"")),
            ("1.0", b"CONNECT\npasscode: p \n\n\0", ("CONNECT", {"passcode": " p "}, b"")),
            ("1.2", "SEND\né:\u2028€\n\n\0".encode(), ("SEND", {"é": "\u2028€"}, b"")),
            ("1.2", b"\n\n\n\0SEND\n\nx\0\n\n\n\0", ("SEND", {}, b"x")),
            ("1.0", b"ACK\ncontent-length:5\n\n\0\n", ("ACK", {"content-length": "5"}, b"")),
            ("1.0", b"ABORT\ncontent-length:\n\n\0", ("ABORT", {"content-length": ""}, b"")),
            ("1.2", b"SEND\ncontent-length:+1\n\n\0\0", ("SEND", {"content-length": "+1"}, b"\0")),
            ("1.2", b"frobnicate\n\n\0", ("frobnicate", {}, b"")),
            (
                "1.2",
                b"SEND\ncontent-length:3\n\n\0\xff\0\0",
                ("SEND", {"content-length": "3"}, b"\0\xff\0"),
            ),
        ],
    )
    def test_frame_is_read(self, cut, version, data, frame):
        assert outcome(cut(data * 2), version) == ([frame, frame], None)

    @pytest.mark.parametrize(
        ("data", "cause", "receipt"),
        [
            (b"GET /", "HTTP", None),
            (b"\x16", "TLS", None),
            (b"\1", "command", None),
            (b"A" * 33, "command", None),
            (b"SEND\na:\xff\nreceipt:r\n\n", "UTF-8", "r"),
            (b"SEND\ncontent-length:-1\nreceipt:r\n\n", "content-length", "r"),
            (b"SEND\ncontent-length:\n\n", "content-length", None),
            ("SEND\ncontent-length:²\n\nxx\0".encode(), "content-length", None),
            (b"SEND\ncontent-length:1\nreceipt:r\n\nxy", "content-length", "r"),
            (b"SEND\ncontent-length:1\n\0", "content-length", None),
            (b"SEND\ncontent-length:9\nreceipt:r\n\n", "max_body", "r"),
            (b"SEND\nreceipt:r\n\n123456789", "max_body", "r"),
            (b"SEND\n\n123456789\0", "max_body", None),
            (b"SEND\na:\na:\na:\na:\n", "max_headers", None),
            (b"SEND\na\nb\nc\nd\n\n\0", "max_headers", None),
            (b"CONNECT\npasscode:secretsecretsecr", "max_header_size", None),
        ],
    )
    def test_bad_input_is_refused_on_sight_after_the_good(self, cut, data, cause, receipt):
        frames, error = outcome(cut(b"SEND\n\nok\0" + data), limits=SMALL)
        assert frames == [("SEND", {}, b"ok")]
        assert cause in error[0]
        assert "secret" not in error[0]
        assert error[1] == receipt

    def test_frame_exactly_at_every_limit_passes(self, cut):
        data = b"SEND\r\na:" + b"x" * 22 + b"\r\nb:\r\nc:\r\n\r\n12345678\0"
        frame = ("SEND", {"a": "x" * 22, "b": "", "c": ""}, b"12345678")
        assert outcome(cut(data), limits=SMALL) == ([frame], None)


def test_length_of_thousands_of_digits_is_too_large():
    _, error = outcome([b"SEND\ncontent-length:" + b"9" * 9000 + b"\n\n\0"])
    assert "max_body" in error[0]


def test_new_version_and_limits_apply_to_the_very_next_frame():
    reader = FrameReader(SMALL)
    reader.feed(b"CONNECT\n\n\0SEND\na:\\c\n\n123456789\0")
    frames = reader.frames()
    next(frames)
    reader.version, reader.limits = "1.2", FrameLimits()
    assert list(frames) == [("SEND", {"a": ":"}, b"123456789")]


def test_stopping_early_neither_loses_nor_repeats():
    reader = FrameReader()
    reader.feed(b"SEND\n\n1\0\nSEND\r\n\r\n2\0SEND\n\n")
    reader.feed(b"3\0SEND\n\n4\0")
    assert [next(reader.frames())[2] for _ in range(4)] == [b"1", b"2", b"3", b"4"]
    assert list(reader.frames()) == []


def test_buffered_counts_unfinished_frames_but_not_beats():
    reader = FrameReader()
    reader.feed(b"SEND\n\n1\0\n\nSEND\n\n2")
    assert reader.buffered == 17
    list(reader.frames())
    assert reader.buffered == 7
    reader.feed(b"\0\n\n")
    list(reader.frames())
    assert reader.buffered == 0


def test_nothing_is_read_after_an_error():
    reader = FrameReader()
    for data in (b"?\0", b"SEND\n\n\0"):
        reader.feed(data)
        with pytest.raises(FrameError, match="command"):
            next(reader.frames())


@pytest.mark.parametrize("head", [b"SEND\n\n", b"SEND\ncontent-length:16777216\n\n"])
def test_large_body_is_held_once(head):
    chunks = [head, *[b"x" * 65536] * 256, b"\0"]
    tracemalloc.start()
    try:
        frames, _ = outcome(chunks)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert frames[0][2] == b"x" * 2**24
    assert peak < 1.5 * 2**24


lines = st.lists(
    st.sampled_from(
        [b"a", b":", b" ", b"\t", b"\r", b"\\", b"c", b"n", b"1", b"\xc3\xa9", b"\xff", b"\0"]
    ),
    max_size=6,
).map(b"".join) | st.sampled_from(
    [b"content-length:0", b"content-length:2", b"content-length: 2", b"receipt:r", b"x" * 24]
)
near_frames = st.builds(
    lambda command, headers, eol, body, tail: eol.join([command, *headers, b"", body]) + tail,
    st.sampled_from([b"SEND", b"SEND", b"ACK", b"CONNECT", b"odd"]),
    st.lists(lines, max_size=4),
    st.sampled_from([b"\n", b"\n", b"\r\n"]),
    st.sampled_from([b"", b"xy", b"\0\0", b"\n\n", b"123456789"]),
    st.sampled_from([b"\0", b"\0\n", b"\0\n\r\n", b""]),
)


@seeded
@given(
    st.lists(near_frames | st.binary(max_size=20), max_size=4).map(b"".join),
    st.lists(st.integers(0, 120), max_size=5),
    st.sampled_from(VERSIONS),
    st.sampled_from([SMALL, FrameLimits()]),
)
def test_any_bytes_have_one_outcome_however_they_are_cut(data, cuts, version, limits):
    chunks = [data[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    whole = outcome([data], version, limits)
    assert outcome(chunks, version, limits) == whole
    assert outcome(bytewise(data), version, limits) == whole


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
@pytest.mark.parametrize(
    "rest", ["1-2.3", "", " a ", "a\t", "a\r", "a:b", r"a\cb", "é", "a\nreceipt:r", "a\n\nbody"]
)
def test_an_ack_reads_the_same_whole_and_byte_by_byte(rest, version):
    data = f"ACK\nid:{rest}\n\n\0".encode()
    assert outcome([data], version) == outcome(bytewise(data), version)
