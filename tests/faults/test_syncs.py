"""`kill -9` spares the kernel's cache, so only system calls show what a power cut would lose."""

import os
import re
import select
import signal

import pytest

from tests.faults.support import tampered_syncs, traced
from tests.support import wait_until

WATCHING = (
    "--decode-fds=path",
    "--string-limit=70000",
    "--trace=write,pwrite64,sendto,fsync,fdatasync",
    # A slow sync gives anything that does not wait for it the time to overtake.
    "--inject=fsync,fdatasync:delay_enter=100ms",
)


def steps(trace):
    """Writes to the log of the store, finished syncs, and frames sent, with repeats folded."""
    patterns = {
        "write": r"pwrite64\(\d+<[^>]*-wal>",
        "sync": r"f(data)?sync(\(\d+<[^>]*-wal>| resumed>)\) += 0",
        "answer": r'(sendto|write)\(\d+<socket[^>]*>, "(RECEIPT|MESSAGE)',
    }
    found = []
    for line in trace.read_text().splitlines():
        found += [n for n, p in patterns.items() if re.search(p, line) and found[-1:] != [n]]
    return found


@pytest.fixture
def fast_disk_broker(start_broker, connect, tmp_path):
    """It takes any disk for fast, and so does its small commits on the reactor's thread."""
    (tmp_path / "sitecustomize.py").write_text(
        "from stompbroker.store import thread\n"
        "thread.FAST_COMMIT = thread.TICK_SECONDS = 600  # A chore would keep the database.\n"
    )
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    broker = start_broker(environment={"PYTHONPATH": path})
    connect(broker).send("/queue/first", "This commit is timed.")
    return broker


@pytest.fixture(params=["as measured", "fast disk"])
def broker(request, start_broker):
    fast = request.param == "fast disk"
    return request.getfixturevalue("fast_disk_broker") if fast else start_broker()


def test_each_receipt_and_delivery_follows_the_sync_of_its_change(broker, connect, queue):
    peer = connect(broker)
    peer.subscribe(queue)

    with traced(broker, *WATCHING) as trace:
        peer.send(queue, "a body to look for")
        peer.ack(peer.receive())
        peer.write("BEGIN", transaction="t")
        peer.write("SEND", {}, "in a transaction", destination=queue, transaction="t")
        peer.request("COMMIT", transaction="t")
        peer.nack(peer.receive(), requeue="false")

    assert steps(trace) == ["write", "sync", "answer"] * 4
    assert "a body to look for" in trace.read_text().partition("sync(")[0]


def test_a_send_whose_sync_fails_is_neither_confirmed_nor_delivered(broker, connect, queue):
    producer, consumer = connect(broker), connect(broker)
    consumer.subscribe(queue)

    with tampered_syncs(broker, "error=EIO"):
        producer.write("SEND", {}, "doomed", destination=queue, receipt="never")
        answer = producer.read()
    broker.stop()

    assert answer is None or answer.command == "ERROR"
    assert consumer.read() is None
    assert "I/O error" in broker.log()


def test_all_else_goes_on_while_the_reactors_thread_waits_for_a_sync(
    fast_disk_broker, connect, queue, topic
):
    broker = fast_disk_broker
    producer = connect(broker)

    with tampered_syncs(broker, "delay_enter=600s") as trace:

        def sync_is_under_way():
            return re.search(rf"^{broker.pid} +f(data)?sync", trace.read_text(), re.MULTILINE)

        producer.write("SEND", {}, "slow", destination=queue, receipt="late")
        wait_until(sync_is_under_way)

        newcomer = connect(broker, {"heart-beat": "0,100"})
        assert [newcomer.link.recv(1) for _ in range(5)] == [b"\n"] * 5
        newcomer.subscribe(topic)
        newcomer.send(topic, "not stored")
        assert newcomer.receive().text == "not stored"
        assert not select.select([producer.link], [], [], 0)[0]
        broker.send_signal(signal.SIGTERM)

    assert producer.expect("RECEIPT").headers["receipt-id"] == "late"
    assert broker.stop() == 0
