"""`kill -9` spares the kernel's cache, so only system calls show what a power cut would lose."""

import re

from tests.faults.support import tampered_syncs, traced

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


def test_each_receipt_and_delivery_follows_the_sync_of_its_change(start_broker, connect, queue):
    broker = start_broker()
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


def test_a_send_whose_sync_fails_is_neither_confirmed_nor_delivered(start_broker, connect, queue):
    broker = start_broker()
    producer, consumer = connect(broker), connect(broker)
    consumer.subscribe(queue)

    with tampered_syncs(broker, "error=EIO"):
        producer.write("SEND", {}, "doomed", destination=queue, receipt="never")
        answer = producer.read()
    broker.stop()

    assert answer is None or answer.command == "ERROR"
    assert consumer.read() is None
    assert "I/O error" in broker.log()
