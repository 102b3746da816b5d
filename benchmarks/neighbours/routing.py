"""Rows with very many selectors or queues, and with very large patterns."""

import random
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from benchmarks.bulk import BATCH
from benchmarks.neighbours.traffic import Consumers, send, subscribe, write_confirmed
from benchmarks.neighbours.trial import Trial
from benchmarks.report import at_most
from tests.support.peer import Peer

TRANSIENT = "persistent:false\n"
LONGEST_VALUE = 10_000


def range_backlog(trial: Trial) -> None:
    """Only the last messages match, and there is one for each selector."""
    selectors, backlog, queue = trial.scaled(1000), trial.scaled(100_000), "/queue/numbers"
    trial.start()
    peer = trial.dial()
    write_confirmed(peer, (send(queue, n, f"n:{-n}\n") for n in range(backlog)))
    write_confirmed(peer, (send(queue, n, f"n:{selectors}\n") for n in range(selectors)))
    work = f"{selectors:,} selectors `n > K` on a backlog of {backlog:,}"
    with trial.beside_bystander(work):
        began = trial.cpu()
        frames = (subscribe(queue, k, 1, f"selector:n > {k}\n") for k in range(selectors))
        peer.link.sendall(b"".join(frames))
        Consumers([peer], ack=False).read_all(selectors)
        trial.results.add(f"{work}: CPU time", trial.cpu() - began, " s")
    trial.report_peak_memory(work)


def range_topic(trial: Trial) -> None:
    _many_selectors(trial, "`n > K`", lambda k: f"n > {k}", lambda k: "1")


def interval_topic(trial: Trial) -> None:
    _many_selectors(trial, "`n >= K AND n < K+1`", lambda k: f"n >= {k} AND n < {k + 1}", str)


def prefix_topic(trial: Trial) -> None:
    _many_selectors(trial, "`n LIKE 'K.%'`", lambda k: f"n LIKE '{k}.%'", lambda k: f"{k}.eu")


def _many_selectors(
    trial: Trial, form: str, selector: Callable[[int], str], value: Callable[[int], str]
) -> None:
    """For every K, exactly one of the selectors matches `value(K)`."""
    many, count = max(20, trial.scaled(10_000)), trial.scaled(10_000)
    trial.start()
    work = f"{many:,} selectors {form} on a topic"
    costs = []
    with trial.beside_bystander(work):
        for selectors in (10, many):
            topic, peers = f"/topic/t{selectors}", [trial.dial() for _ in range(10)]
            for first, peer in enumerate(peers):
                own = range(first, selectors, len(peers))
                frames = (subscribe(topic, k, 1000, f"selector:{selector(k)}\n") for k in own)
                write_confirmed(peer, frames)
            sends = [send(topic, n, f"{TRANSIENT}n:{value(n % selectors)}\n") for n in range(count)]
            costs.append(_relay(trial, sends, peers))
        work += ": CPU time for a delivery, against 10"
        trial.results.compare(work, costs[1], costs[0], " µs", at_most(2))


def large_like(trial: Trial) -> None:
    selector = " OR ".join(["n LIKE '%a_b%'"] * 440)
    _large_pattern(trial, "440 `LIKE` patterns in one selector", selector, "a" * LONGEST_VALUE)


def large_regex(trial: Trial) -> None:
    value = "".join(random.Random(0).choices("ab", k=LONGEST_VALUE))
    _large_pattern(
        trial, "A `REGEX` near the size limit", f"REGEX('a{'[ab]{1000}' * 9}c', n)", value
    )


def _large_pattern(trial: Trial, name: str, selector: str, value: str) -> None:
    """The pattern fails after a full search, and NOT turns that into a delivery to wait for."""
    count, topic = trial.scaled(10), "/topic/patterns"
    trial.start()
    peer = trial.dial()
    work = f"{name}, on a 10 KB header"
    with trial.beside_bystander(work):
        write_confirmed(peer, [subscribe(topic, 0, 1000, f"selector:NOT ({selector})\n")])
        sends = [send(topic, n, f"{TRANSIENT}n:{value}\n") for n in range(count)]
        cost = _relay(trial, sends, [peer])
        trial.results.add(f"{work}: CPU time for a message", cost / 1000, " ms")


def wildcards(trial: Trial) -> None:
    many = count = max(2, trial.scaled(10_000))
    trial.start(f"[limits]\nmax_destinations = {max(100_000, 2 * many)}")
    work = f"100 wildcard workers over {many:,} queues"
    joining, steady = [], []
    with trial.beside_bystander(work):
        for queues in (1, many):
            prefix, peers = f"/queue/of{queues}", [trial.dial() for _ in range(100)]
            sends = [send(f"{prefix}.{n % queues}", n) for n in range(count)]
            write_confirmed(trial.dial(), sends)
            trial.settle()
            began = trial.cpu()
            for peer in peers:
                peer.link.sendall(subscribe(f"{prefix}.>", 0, 100))
            Consumers(peers).read_all(count)
            joining.append((trial.settle() - began) / count * 1e6)
            steady.append(_relay(trial, sends, peers))
        for phase, (one, spread) in (
            ("of a backlog that they join", joining),
            ("sent later", steady),
        ):
            label = f"{work}: CPU time for a message {phase}, against one queue"
            trial.results.compare(label, spread, one, " µs", at_most(4))


def metrics(trial: Trial) -> None:
    queues = trial.scaled(99_000)
    trial.start(f"[limits]\nmax_destinations = {max(100_000, queues + 1000)}")
    write_confirmed(trial.dial(), (send(f"/queue/q{n}", n, TRANSIENT, 8) for n in range(queues)))
    work = f"`/metrics` with {queues:,} queues"
    address = urlsplit(trial.broker.console_url).netloc
    with trial.beside_bystander(work), closing(HTTPConnection(address)) as connection:
        began = trial.cpu()
        connection.request("GET", "/metrics")
        response = connection.getresponse()
        response.read()
        trial.results.add(f"{work}: CPU time", trial.cpu() - began, " s", at_most(5))
        trial.check(f"{work}: status", str(response.status), "200", response.status == 200)


def _relay(trial: Trial, sends: list[bytes], peers: list[Peer]) -> float:
    """The microseconds of the broker's CPU time for each message, from SEND to delivery."""
    producer, consumers = trial.dial(), Consumers(peers)
    began = trial.cpu()
    for start in range(0, len(sends), BATCH):
        batch = sends[start : start + BATCH]
        producer.link.sendall(b"".join(batch))
        consumers.read_until(start + len(batch))
    cost = (trial.cpu() - began) / len(sends) * 1e6
    consumers.read_all(len(sends))
    return cost
