"""Starts the jobs over the archive, and remembers counts so that each is confirmed once."""

from dataclasses import dataclass, field
from typing import Literal

from stompbroker.core.broker import Broker
from stompbroker.core.errors import quoted
from stompbroker.operations.actions.jobs import CONFIRMABLE_FOR, REMEMBERED, Jobs
from stompbroker.operations.actions.targets import QueueTarget
from stompbroker.operations.archive.running import ArchiveCounting, Erasure, Replay
from stompbroker.operations.archive.scope import ArchiveScope
from stompbroker.operations.archive.snapshots import ArchiveCount, ArchiveSelection
from stompbroker.operations.errors import Conflict, Invalid, NotFound
from stompbroker.operations.snapshots import Job
from stompbroker.operations.thread_call import Work

Change = Literal["replay", "erase"]


@dataclass
class _Remembered:
    counting: ArchiveCounting
    lapses_at: float
    confirmed_by: dict[Change, Replay | Erasure] = field(default_factory=dict)


class ArchiveJobs:
    def __init__(self, broker: Broker, jobs: Jobs) -> None:
        self._broker = broker
        self._jobs = jobs
        self._counts: dict[str, _Remembered] = {}  # oldest first

    def count(self, selection: ArchiveSelection, actor: str, named: int) -> Work[Job]:
        scope = ArchiveScope(self._broker, selection)
        yield from scope.open()
        counting = ArchiveCounting(self._broker, scope, actor, named)
        job = self._jobs.begin(counting)
        counts = self._counts
        counts[job.id] = _Remembered(counting, self._broker.clock.monotonic() + CONFIRMABLE_FOR)
        if len(counts) > REMEMBERED:
            # A program that polls a count must not push out the one that a person is reading.
            del counts[min(list(counts)[:-1], key=lambda each: bool(counts[each].counting.sample))]
        return job

    def start(
        self, change: Change, selection: ArchiveSelection, actor: str, to: str | None
    ) -> Work[Job]:
        scope = ArchiveScope(self._broker, selection)
        yield from scope.open()
        return self._jobs.begin(self._new(change, scope, actor, to))

    def confirmation(self, identifier: str, change: Change) -> ArchiveCount | Job:
        """What a count offers to confirm, or the job that has confirmed it."""
        found = self._find(identifier)
        if change in found.confirmed_by:
            return found.confirmed_by[change].snapshot()
        run = found.counting
        return ArchiveCount(run.snapshot(), run.scope.selection, tuple(run.sample), run.replayed)

    def confirm(
        self,
        identifier: str,
        change: Change,
        actor: str,
        to: str | None,
        selection: ArchiveSelection | None,
    ) -> Job:
        """Act on what a count found. Asked again, it gives the job that did."""
        found = self._find(identifier)
        counting = found.counting
        if selection not in (None, counting.scope.selection):
            raise Invalid("as_of is that of a count of other messages")
        if counting.ended_at is None or counting.error is not None:
            raise Conflict("the count has not finished")
        if (done := found.confirmed_by.get(change)) is not None:
            if done.to != (None if to is None else QueueTarget(self._broker, to).name):
                raise Conflict("this count has already been replayed to another queue; count again")
        else:
            run = self._new(change, counting.scope, actor, to)
            run.expected, run.as_of = counting.count, identifier
            self._jobs.begin(run)
            found.confirmed_by[change] = run
        return found.confirmed_by[change].snapshot()

    def _new(
        self, change: Change, scope: ArchiveScope, actor: str, to: str | None
    ) -> Replay | Erasure:
        if change == "replay":
            return Replay(self._broker, scope, actor, to)
        return Erasure(self._broker, scope, actor)

    def _find(self, identifier: str) -> _Remembered:
        found = self._counts.get(identifier)
        if found is None or found.lapses_at <= self._broker.clock.monotonic():
            raise NotFound(f"there is no count {quoted(identifier)} to confirm; count again")
        return found
