"""Rows in which consumers leave, hold many messages, or own message groups."""

import resource
from socket import SHUT_RDWR

from benchmarks.bulk import fill
from benchmarks.neighbours.traffic import Consumers, send, subscribe, write_confirmed
from benchmarks.neighbours.trial import ROW_SECONDS, Trial
from benchmarks.report import at_most
from tests.support.peer import Peer

JOBS = "/queue/jobs"
PREFETCH = 1000


def leave(trial: Trial, workers: int) -> None:
    workers = trial.scaled(workers)
    peers = _workers_with_full_windows(trial, workers)
    work = f"{workers} workers leave, each holding {PREFETCH:,}"
    with trial.beside_bystander(work):
        began = trial.cpu()
        for peer in peers:
            # The bystander's process inherited the socket, so closing it here would not end it.
            peer.link.shutdown(SHUT_RDWR)
        trial.results.add(f"{work}: CPU time", trial.settle() - began, " s", at_most(3))
    _drain(trial, JOBS, workers * PREFETCH)


def sigterm(trial: Trial) -> None:
    workers = trial.scaled(70)
    _workers_with_full_windows(trial, workers)
    work = f"SIGTERM while {workers} workers hold {PREFETCH:,} each"
    with trial.beside_bystander(work):
        # A child's CPU time is added to its parent's account when the parent has waited for it.
        before = _cpu_of_ended_children() + trial.cpu()
        status = trial.broker.stop(ROW_SECONDS * max(1, trial.scale))
        trial.results.add(f"{work}: CPU time", _cpu_of_ended_children() - before, " s", at_most(3))
        trial.check(f"{work}: exit status", str(status), "0", status == 0)
    trial.broker.start()
    _drain(trial, JOBS, workers * PREFETCH)


def slow_workers(trial: Trial) -> None:
    window, backlog = trial.scaled(PREFETCH), trial.scaled(20_000)
    trial.start(f"[broker]\nmemory_limit = {trial.scaled(128 * 1024)}KB")
    write_confirmed(trial.dial(), (send(JOBS, n, size=15 * 1024) for n in range(10 * window)))
    for queue in ("/queue/alone", "/queue/beside"):
        fill(trial.broker.port, queue, range(backlog))
    trial.broker.restart()  # Both backlogs must then be read from the store.
    work = "10 slow workers fill `memory_limit` with 15 KB messages"
    with trial.beside_bystander(work):
        alone = _drain(trial, "/queue/alone", backlog)
        peers = [trial.dial() for _ in range(10)]
        for peer in peers:
            peer.link.sendall(subscribe(JOBS, 0, window))
        workers = Consumers(peers, ack=False)
        workers.read_until(1)
        # The broker may stop short of the workers' windows, so they read until it sends no more.
        while workers.read(0.5):
            pass
        trial.settle()
        beside = _drain(trial, "/queue/beside", backlog)
        work += ": CPU time for a message of another backlog, against alone"
        trial.results.compare(work, beside, alone, " µs", at_most(1.5))


def groups(trial: Trial) -> None:
    group_count = trial.scaled(5000)
    count = 6 * group_count
    trial.start(f"[limits]\nmax_groups = {max(10_000, group_count)}")
    for consumers in (10, 100):
        queue = f"/queue/groups{consumers}"
        frames = (send(queue, n, f"JMSXGroupID:g{n % group_count}\n") for n in range(count))
        write_confirmed(trial.dial(), frames)
    work = f"{count:,} messages in {group_count:,} groups over 100 consumers"
    with trial.beside_bystander(work):
        # With this window, the first deliveries give each of 100 consumers its share of groups.
        window = max(1, group_count // 100)
        few, many = (_drain(trial, f"/queue/groups{n}", count, n, window) for n in (10, 100))
        work += ": CPU time for a message, against 10"
        trial.results.compare(work, many, few, " µs", at_most(1.5))


def _workers_with_full_windows(trial: Trial, workers: int) -> list[Peer]:
    trial.start()
    fill(trial.broker.port, JOBS, range(workers * PREFETCH))
    peers = [trial.dial() for _ in range(workers)]
    for peer in peers:
        peer.link.sendall(subscribe(JOBS, 0, PREFETCH))
    Consumers(peers, ack=False).read_all(workers * PREFETCH)
    return peers


def _drain(
    trial: Trial, queue: str, count: int, consumers: int = 1, window: int = PREFETCH
) -> float:
    """The microseconds of the broker's CPU time for each message."""
    peers = [trial.dial() for _ in range(consumers)]
    began = trial.cpu()
    for peer in peers:
        peer.link.sendall(subscribe(queue, 0, window))
    Consumers(peers).read_all(count)
    peers[0].request("UNSUBSCRIBE", id=0)  # Its receipt follows the last acknowledgements.
    return (trial.cpu() - began) / count * 1e6


def _cpu_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
