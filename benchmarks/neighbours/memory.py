"""Rows in which clients make the broker hold large frames."""

import socket
from collections.abc import Sequence
from selectors import EVENT_WRITE, PollSelector

from benchmarks.neighbours.traffic import send, subscribe, write_confirmed
from benchmarks.neighbours.trial import Trial
from benchmarks.report import at_most
from tests.faults.support import MB
from tests.support.peer import Peer

# A topic without subscribers keeps nothing, so only the unfinished input takes memory.
NOWHERE = "/topic/nobody"
UPLOAD_MB = 50
TRANSACTION_MB = 100
MAX_BUFFERED_MB = 256

# Senders take this long without progress to mean that the broker has stopped reading.
_PAUSED_SECONDS = 1.0


def cut_off_uploads(trial: Trial) -> None:
    uploads, unfinished = trial.scaled(50), _unfinished_frame()
    trial.start()
    work = f"{uploads} uploads, one after another, each cut off at {UPLOAD_MB} MB"
    with trial.beside_bystander(work):
        for _ in range(uploads):
            with trial.dial() as peer:
                peer.link.sendall(unfinished)
                peer.link.shutdown(socket.SHUT_WR)
                while peer.read() is not None:
                    pass
    trial.report_peak_memory(work, at_most(200))


def slow_subscribers(trial: Trial) -> None:
    subscribers, topic = trial.scaled(100), "/topic/large"
    trial.start()
    peers = [trial.dial() for _ in range(subscribers)]
    for peer in peers:
        write_confirmed(peer, [subscribe(topic, 0, 1000)])
    work = f"A 10 MB message to {subscribers} subscribers that do not read"
    with trial.beside_bystander(work):
        write_confirmed(trial.dial(), [send(topic, 0, size=10 * MB)])
        for peer in peers:
            if not peer.link.recv(1, socket.MSG_PEEK):
                raise ConnectionError("the broker closed a subscriber's connection")
    trial.report_peak_memory(work, at_most(200))


def half_sent_frames(trial: Trial) -> None:
    senders = trial.scaled(20)
    work = f"{senders} half-sent {UPLOAD_MB} MB frames"
    _hold_then_finish(trial, work, senders, _unfinished_frame(), b"x\0", UPLOAD_MB)


def open_transactions(trial: Trial) -> None:
    senders = trial.scaled(10)
    one_send = send(NOWHERE, 0, f"transaction:t\ncontent-length:{MB}\n", MB)
    opening = b"BEGIN\ntransaction:t\n\n\0" + one_send * TRANSACTION_MB
    commit = b"COMMIT\ntransaction:t\nreceipt:done\n\n\0"
    work = f"{senders} open {TRANSACTION_MB} MB transactions"
    _hold_then_finish(trial, work, senders, opening, commit, TRANSACTION_MB)


def _unfinished_frame() -> bytes:
    size = UPLOAD_MB * MB
    head = f"SEND\ndestination:{NOWHERE}\nreceipt:done\ncontent-length:{size + 1}\n\n"
    return head.encode() + b"x" * size


def _hold_then_finish(
    trial: Trial, work: str, senders: int, opening: bytes, ending: bytes, each_mb: int
) -> None:
    """All senders write as much of `opening` as the broker takes. Only then do they finish."""
    trial.start(f"[limits]\nmax_buffered = {MAX_BUFFERED_MB}MB")
    peers = [trial.dial() for _ in range(senders)]
    work += f", with `max_buffered = {MAX_BUFFERED_MB}MB`"
    data, written = memoryview(opening + ending), dict.fromkeys(peers, 0)
    with trial.beside_bystander(work):
        idle = trial.megabytes()
        _write_together(peers, data[: len(opening)], written, _PAUSED_SECONDS)
        trial.settle()
        _write_together(peers, data, written, None)
        answers = [peer.read() for peer in peers]
    finished = sum(answer is not None and answer.command == "RECEIPT" for answer in answers)
    trial.check(f"{work}: senders that finish", str(finished), str(senders), finished == senders)
    trial.report_peak_memory(work, at_most(round(MAX_BUFFERED_MB + each_mb + idle)))


def _write_together(
    peers: Sequence[Peer], data: memoryview, written: dict[Peer, int], timeout: float | None
) -> None:
    """Write the rest of `data` to each peer, until all are done or none moves within `timeout`."""
    with PollSelector() as selector:
        for peer in peers:
            selector.register(peer.link, EVENT_WRITE, peer)
        while selector.get_map() and (ready := selector.select(timeout)):
            for key, _ in ready:
                peer = key.data
                written[peer] += peer.link.send(data[written[peer] :], socket.MSG_DONTWAIT)
                if written[peer] == len(data):
                    selector.unregister(peer.link)
