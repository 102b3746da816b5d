"""Messages that nobody wants, ahead of one that somebody does."""

import pytest

REDS = 50_000
BLUE = "color = 'blue'"
RED = "color = 'red'"


def send_reds(peer, queue, count, persistent):
    head = f"SEND\ndestination:{queue}\ncolor:red\npersistent:{persistent}\n\n"
    peer.link.sendall("".join(f"{head}{number}\0" for number in range(count)).encode())


def pulled(peer, subscription):
    return [message.text for message in peer.pull(subscription, count=10)]


def stored_bytes(broker):
    files = [broker.folder / name for name in ("stompbroker.db", "stompbroker.db-wal")]
    return sum(path.stat().st_size for path in files)


@pytest.mark.parametrize(
    ("persistent", "memory_limit", "stored"),
    [("true", "128MB", True), ("false", "128MB", False), ("false", "2MB", True)],
    ids=["persistent", "in memory", "spilled"],
)
def test_blue_arrives_from_behind_the_reds_which_all_keep(
    start_broker, connect, queue, persistent, memory_limit, stored
):
    broker = start_broker(f"[broker]\nmemory_limit = {memory_limit}\n")
    producer, early, late, red = (connect(broker) for _ in range(4))
    subscription = early.subscribe(queue, selector=BLUE, prefetch=1)
    send_reds(producer, queue, REDS, persistent)
    for text in "first blue", "second blue":
        producer.send(queue, text, color="blue", persistent=persistent)
    assert (stored_bytes(broker) > 50 * REDS) is stored

    # One consumer was there as the reds came. The other has to search through them.
    first = early.receive()
    assert first.text == "first blue"
    late.subscribe(queue, selector=BLUE)
    second = late.receive()
    assert second.text == "second blue"
    early.ack(first)
    late.ack(second)
    early.request("UNSUBSCRIBE", id=subscription)
    late.disconnect()

    subscription = red.subscribe(queue, selector=RED, ack="client")
    for number in range(REDS):
        message = red.receive()
        assert message.text == str(number)
        if number % 500 == 499:
            red.write("ACK", red.naming(message))
    red.request("UNSUBSCRIBE", id=subscription)
    assert pulled(red, red.subscribe(queue, prefetch=0)) == []


def test_page_scan_hangs_at_exactly_page_size(start_broker, connect):
    broker = start_broker("[queue:>]\nselector_scan = page\n[queue:small.>]\npage_size = 7\n")
    for prefix, page_size in ("default", 200), ("small", 7):
        for persistent in "true", "false":
            for consumer_first in True, False:
                for reds in page_size - 1, page_size:
                    queue = f"/queue/{prefix}.{persistent}.{consumer_first}.{reds}"
                    hung = hangs(connect(broker), queue, reds, persistent, consumer_first)
                    assert hung is (reds == page_size), queue


def hangs(peer, queue, reds, persistent, consumer_first):
    """Whether the blue message is out of reach. If so, taking one red must free it."""
    if consumer_first:
        blue = peer.subscribe(queue, selector=BLUE, prefetch=0)
    send_reds(peer, queue, reds, persistent)
    peer.send(queue, "blue", color="blue", persistent=persistent)
    if not consumer_first:
        blue = peer.subscribe(queue, selector=BLUE, prefetch=0)
    if found := pulled(peer, blue):
        assert found == ["blue"]
        return False
    [red] = peer.pull(peer.subscribe(queue, selector=RED, prefetch=0))
    peer.ack(red)
    assert pulled(peer, blue) == ["blue"]
    return True
