"""Load that stompload cannot generate. It is written in batches, to keep Python cheap."""

import re
import time
from collections.abc import Iterable

from tests.support.peer import Peer

BODY_SIZE = 256
BATCH = 500

DELIVERY = re.compile(rb"\nack:([^\n]+)\n(?:[^\n]+\n)*\n(\d+) ")


def dial(port: int) -> Peer:
    peer: Peer = Peer.dial(port).connect(login="guest", passcode="guest")
    return peer


def check_once(numbers: Iterable[int], count: int) -> None:
    if sorted(numbers) != list(range(count)):
        raise RuntimeError("a message was lost or came twice")


def fill(port: int, queue: str, numbers: range) -> float:
    """Store numbered messages that stompload can drain, and return the seconds that it took."""
    frame = (
        f"SEND\ndestination:{queue}\npersistent:true\ncolor:red\ncorrelation-id:stale-%d\n%b"
        f"content-length:{BODY_SIZE}\n\n%-{BODY_SIZE}d\0"
    ).encode()
    with dial(port) as peer:
        began = time.monotonic()
        for start in range(0, len(numbers), BATCH):
            *most, last = numbers[start : start + BATCH]
            frames = [frame % (number, b"", number) for number in most]
            peer.link.sendall(b"".join(frames) + frame % (last, b"receipt:batch\n", last))
            if start:  # The sender stays one batch ahead of the receipts.
                peer.expect("RECEIPT")
        peer.expect("RECEIPT")
        return time.monotonic() - began


def drain_at_once(port: int, queue: str, count: int, prefetch: str) -> float:
    """Seconds for a consumer that acknowledges each message as soon as it has read it."""
    seen: list[int] = []
    unfinished = b""
    with dial(port) as peer:
        began = time.monotonic()
        headers = {"activemq.prefetchSize": prefetch}
        peer.write("SUBSCRIBE", headers, id="0", destination=queue, ack="client-individual")
        while len(seen) < count:
            if not (data := peer.link.recv(1 << 20)):
                raise ConnectionError("the broker closed the connection")
            whole, _, unfinished = (unfinished + data).rpartition(b"\0")
            deliveries = DELIVERY.findall(whole)
            peer.link.sendall(b"".join(b"ACK\nid:%b\n\n\0" % ack for ack, _ in deliveries))
            seen += [int(number) for _, number in deliveries]
        seconds = time.monotonic() - began
        peer.disconnect()
    check_once(seen, count)
    return seconds
