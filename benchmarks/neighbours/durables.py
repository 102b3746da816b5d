"""Rows in which a topic copies messages to many offline durable subscriptions."""

from contextlib import suppress

from benchmarks.neighbours.traffic import Consumers, send, subscribe, write_confirmed
from benchmarks.neighbours.trial import Trial
from benchmarks.report import at_most
from benchmarks.usage import bytes_written
from tests.faults.support import MB

TOPIC = "/topic/news"
SENDS = 1000


def large_body(trial: Trial) -> None:
    subscriptions = _start_with_subscriptions(trial)
    peer = trial.dial()
    work = f"A 1 MB message to {subscriptions:,} durable subscriptions"
    # The bytes are counted for a first message, because the bystander's commits write too.
    before = bytes_written(trial.broker.pid)
    write_confirmed(peer, [send(TOPIC, 0, size=MB)])
    written = (bytes_written(trial.broker.pid) - before) / MB
    trial.results.add(f"{work}: written", written, " MB", at_most(10))
    with trial.beside_bystander(work):
        write_confirmed(peer, [send(TOPIC, 1, size=MB)])
    _check_first_subscription(trial, 2)


def transaction(trial: Trial) -> None:
    subscriptions = _start_with_subscriptions(trial)
    peer = trial.dial()
    work = f"A transaction of {SENDS:,} sends to {subscriptions:,} durable subscriptions"
    with trial.beside_bystander(work, atomic=True):
        began = trial.cpu()
        peer.link.sendall(_transaction())
        peer.expect("RECEIPT")
        trial.results.add(f"{work}: CPU time", trial.cpu() - began, " s")
    trial.report_peak_memory(work)
    _check_first_subscription(trial, SENDS)


def transaction_limit(trial: Trial) -> None:
    setting, limit = "max_transaction_messages", trial.scaled(200_000)
    subscriptions = _start_with_subscriptions(trial, f"[limits]\n{setting} = {limit}")
    peer = trial.dial()
    work = f"A transaction of {SENDS * subscriptions:,} copies, with `{setting} = {limit}`"
    with trial.beside_bystander(work):
        began = trial.cpu()
        with suppress(ConnectionError):  # The broker may refuse before it has read the COMMIT.
            peer.link.sendall(_transaction())
        answer = peer.read()
        trial.results.add(f"{work}: CPU time", trial.cpu() - began, " s")
        named = answer is not None and setting in answer.headers.get("message", "")
        result = answer.command if answer else "no answer"
        trial.check(f"{work}: answer", result, "an ERROR that names the setting", named)


def _start_with_subscriptions(trial: Trial, settings: str = "") -> int:
    count = trial.scaled(1000)
    trial.start(settings)
    peer = trial.dial()
    write_confirmed(peer, map(_durable, range(count)))
    peer.disconnect()
    return count


def _durable(number: int) -> bytes:
    return subscribe(TOPIC, number, SENDS, f"activemq.subscriptionName:d{number}\n")


def _transaction() -> bytes:
    sends = b"".join(send(TOPIC, n, "transaction:t\n", 16) for n in range(SENDS))
    return b"BEGIN\ntransaction:t\n\n\0%bCOMMIT\ntransaction:t\nreceipt:t\n\n\0" % sends


def _check_first_subscription(trial: Trial, count: int) -> None:
    peer = trial.dial()
    peer.link.sendall(_durable(0))
    Consumers([peer], ack=False).read_all(count)
