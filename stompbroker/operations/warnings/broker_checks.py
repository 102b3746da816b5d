"""Warnings about the broker as a whole: its store, its memory and its thread."""

from collections.abc import Iterator
from functools import partial

from stompbroker.core.broker import Broker
from stompbroker.operations import wording
from stompbroker.operations.warnings.dialect_checks import check_dialects
from stompbroker.operations.warnings.findings import Finding

STORE_NEARLY_FULL = 0.8
# Relief keeps the memory in use within a few percent of its limit.
MEMORY_AT_LIMIT = 0.9
SLOW_COMMIT = 0.5
# The thread also waits for Python's lock, so it never gets quite all of a core.
BUSY_SHARE = 0.85


class BrokerChecks:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._now = broker.clock.monotonic
        self._cpu = self._now(), broker.clock.cpu()
        self._timing_since: float | None = None  # when the commit under way was first seen
        self._last_commit_took = 0.0

    def check(self, now: float) -> Iterator[Finding]:
        yield from self._check_room()
        yield from self._check_commits(now)
        yield from self._check_memory()
        yield from self._check_cpu(now)
        yield from check_dialects(self._broker, now)

    def _check_room(self) -> Iterator[Finding]:
        store, fault = self._broker.store, self._broker.journal.fault
        size, capacity = store.size, store.capacity
        if fault is not None or not store.room:
            summary = f"The store refuses new messages: {fault or store.shortage}."
        elif capacity is not None and size >= STORE_NEARLY_FULL * capacity:
            summary = (
                f"The store is {size / capacity:.0%} full: {wording.size(size)} of "
                f"{wording.size(capacity)}. When it is full, sends are refused."
            )
        else:
            return
        advice = "Consume or purge the deepest queues, and raise max_size or free disk space."
        yield Finding("store-pressure", None, lambda: (summary, advice))

    def _check_commits(self, now: float) -> Iterator[Finding]:
        """A commit is timed from the round that finds it under way, which costs commits nothing."""
        journal = self._broker.journal
        took, self._last_commit_took = self._last_commit_took, 0.0
        if self._timing_since is None and journal.committed < journal.ticket - 1:
            self._timing_since = now
            journal.when_committed(journal.ticket - 1, partial(self._committed, now))
        waited = 0.0 if self._timing_since is None else now - self._timing_since
        if journal.fault is None and max(took, waited) >= SLOW_COMMIT:
            yield Finding("slow-store", None, partial(_slow_store, took, waited))

    def _committed(self, since: float) -> None:
        self._timing_since, self._last_commit_took = None, self._now() - since

    def _check_memory(self) -> Iterator[Finding]:
        memory = self._broker.memory
        if memory.used >= MEMORY_AT_LIMIT * memory.limit:
            describe = partial(_memory, memory.used, memory.limit, memory.in_flight, memory.lagging)
            yield Finding("memory-pressure", None, describe)

    def _check_cpu(self, now: float) -> Iterator[Finding]:
        (then, before), used = self._cpu, self._broker.clock.cpu()
        self._cpu = now, used
        if now > then and (share := (used - before) / (now - then)) >= BUSY_SHARE:
            yield Finding("busy-broker", None, partial(_busy, min(1, share)))


def _slow_store(took: float, waited: float) -> tuple[str, str]:
    if waited > took:
        fact = f"A commit has been waiting for the store for {wording.duration(waited)}"
    else:
        fact = f"A commit took at least {wording.duration(took)}"
    return (
        f"{fact}. Persistent sends and their receipts wait for it.",
        "Check the disk, or the database server: its load, its locks and the network to it.",
    )


def _memory(used: int, limit: int, in_flight: int, lagging: int) -> tuple[str, str]:
    if in_flight > used / 2:
        part = f"Consumers hold {wording.size(in_flight)} of it unacknowledged."
        advice = "Lower the consumers' prefetch, or set max_prefetch, or raise memory_limit."
    elif lagging > used / 2:
        part = f"{wording.size(lagging)} of it waits for topic subscribers, who lose the excess."
        advice = "Make the slow subscribers faster, or raise memory_limit."
    else:
        part = "Further messages wait in the store, which is slower."
        advice = "Consume or purge the deepest queues, or raise memory_limit."
    return f"Messages take {wording.size(used)} of the {wording.size(limit)} limit. {part}", advice


def _busy(share: float) -> tuple[str, str]:
    return (
        f"The broker's thread uses {share:.0%} of a processor core, and cannot use a second one. "
        "Every client waits longer.",
        "Find the busiest connections. Have them send in batches or acknowledge cumulatively, or "
        "move some queues to another broker.",
    )
