"""Frames written and read in bulk, so that the load takes little CPU time from the broker."""

import selectors
from collections.abc import Iterable, Sequence
from itertools import islice

from benchmarks.bulk import BATCH, DELIVERY, check_once
from tests.support.peer import Peer


def send(destination: str, number: int, headers: str = "", size: int = 256) -> bytes:
    """A SEND whose body starts with `number`. Each line of `headers` ends in a newline."""
    return f"SEND\ndestination:{destination}\n{headers}\n{number:<{size}}\0".encode()


def subscribe(destination: str, number: int, prefetch: int, headers: str = "") -> bytes:
    return (
        f"SUBSCRIBE\nid:{number}\ndestination:{destination}\nack:client-individual\n"
        f"activemq.prefetchSize:{prefetch}\n{headers}\n\0"
    ).encode()


def write_confirmed(peer: Peer, frames: Iterable[bytes]) -> None:
    """Write frames in batches, and wait for a receipt for the last frame of each batch."""
    frames = iter(frames)
    while batch := list(islice(frames, BATCH)):
        batch[-1] = batch[-1].replace(b"\n", b"\nreceipt:batch\n", 1)
        peer.link.sendall(b"".join(batch))
        peer.expect("RECEIPT")


class Consumers:
    """Reads the messages of many connections in one thread, and keeps their numbers."""

    def __init__(self, peers: Sequence[Peer], *, ack: bool = True) -> None:
        self._ack = ack
        self._numbers: list[int] = []
        self._unfinished = dict.fromkeys(peers, b"")
        self._selector = selectors.PollSelector()
        for peer in peers:
            self._selector.register(peer.link, selectors.EVENT_READ, peer)

    def read_until(self, count: int) -> None:
        while len(self._numbers) < count:
            self.read(None)

    def read_all(self, count: int) -> None:
        """Read until the messages from 0 to `count` - 1 have come, and check that none repeats."""
        self.read_until(count)
        check_once(self._numbers, count)
        self._numbers.clear()

    def read(self, timeout: float | None) -> bool:
        """Read what has arrived. Returns False if nothing came within `timeout`."""
        ready = self._selector.select(timeout)
        for key, _ in ready:
            peer = key.data
            if not (data := peer.link.recv(1 << 18)):
                raise ConnectionError("the broker closed a consumer's connection")
            whole, _, self._unfinished[peer] = (self._unfinished[peer] + data).rpartition(b"\0")
            deliveries = DELIVERY.findall(whole)
            self._numbers += [int(number) for _, number in deliveries]
            if self._ack:
                peer.link.sendall(b"".join(b"ACK\nid:%b\n\n\0" % ack for ack, _ in deliveries))
        return bool(ready)
