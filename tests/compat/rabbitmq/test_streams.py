import pytest

from tests.compat.support import texts

STREAM = {"x-queue-type": "stream", "prefetch-count": 10}


@pytest.fixture
def stream(client, name):
    """It holds a, b and c, each in a chunk of its own."""
    client.declare(f"/queue/stream.{name}", STREAM)
    for body in "abc":
        client.send(f"/amq/queue/stream.{name}", body)
    return f"/amq/queue/stream.{name}"


def read(client, stream, offset):
    client.subscribe(stream, {"prefetch-count": 10, "x-stream-offset": offset})
    return client.held(stream)


@pytest.mark.parametrize(
    ("offset", "expected"),
    [("first", "abc"), ("last", "c"), ("next", ""), ("offset=1", "bc"), ("timestamp=1", "abc")],
)
def test_where_a_reader_starts(join, stream, offset, expected):
    assert texts(read(join(), stream, offset)) == list(expected)


def test_a_reader_resumes_after_the_offset_that_it_saw(join, stream):
    first = read(join(), stream, "first")[0]
    offset = int(first.headers["x-stream-offset"]) + 1
    assert texts(read(join(), stream, f"offset={offset}")) == ["b", "c"]


def test_the_connection_that_declared_a_stream_may_send_to_it_as_a_queue(client, join, stream):
    client.send(stream.removeprefix("/amq"), "d")
    assert texts(read(join(), stream, "first")) == list("abcd")
