"""Starts counts, purges, moves and retries, and remembers the latest."""

from collections import deque
from dataclasses import replace
from functools import partial

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.errors import quoted
from stompbroker.core.ports.clock import Timer
from stompbroker.operations import names
from stompbroker.operations.actions import job_steps
from stompbroker.operations.actions.cohort import Cohort
from stompbroker.operations.actions.job_scope import scope_for
from stompbroker.operations.actions.running_job import Change, Count, QueueJob, RunningJob
from stompbroker.operations.background import Timers
from stompbroker.operations.errors import Conflict, Invalid, NotFound
from stompbroker.operations.inspect.paging import check_limit
from stompbroker.operations.snapshots import Action, Confirmation, Job, Listing, Selection
from stompbroker.operations.statistics.scan_scheduler import ScanScheduler
from stompbroker.operations.thread_call import Answer

MOST_RUNNING = 16
REMEMBERED = 50
# A count can be confirmed for this many seconds. Until then its messages are followed.
CONFIRMABLE_FOR = 3600
# Older counts lapse early if together they hold more than this many keys, of 8 bytes each.
MOST_KEYS = 4_000_000


class Jobs:
    def __init__(self, broker: Broker, timers: Timers, scans: ScanScheduler) -> None:
        self._broker = broker
        self._timers = timers
        self._scans = scans
        self._first_id = next(broker.context.sequence)
        self._running: dict[str, RunningJob] = {}
        # Counts are kept separately, so that they never push an action out of the recent jobs.
        self._actions: deque[Job] = deque(maxlen=REMEMBERED)
        self._counts: deque[Job] = deque(maxlen=REMEMBERED)
        # By `as_of`, what was in flight at each count. It is spared even after the count lapses.
        self._uncounted: deque[tuple[str, set[int]]] = deque(maxlen=REMEMBERED)
        self._confirmable: dict[str, Count] = {}  # oldest first
        self._lapses: dict[str, Timer] = {}
        self._confirmed: dict[str, str] = {}  # by count, the job that confirmed it

    def start(
        self,
        action: Action,
        queue: str,
        selection: Selection,
        actor: str,
        to: str | None = None,
        named: int = 0,
    ) -> Job:
        source = names.find_queue(self._broker, queue)
        scope = scope_for(source, selection)
        self._check_room(action)
        if action == "count":
            _refuse_target(action, to)
            cohort = self._cohort(source, selection.as_of)
            return self._begin(Count(cohort, scope, actor, selection, named))
        step, to = self._step_for(action, source, actor, to)
        count = self._count_as_of(source, selection.as_of)
        same = count and count.selection == replace(selection, as_of=count.selection.as_of)
        cohort = self._cohort(source, selection.as_of)
        run = Change(action, cohort, count.counted() if count and same else scope, actor, step)
        run.to, run.expected = to, count.count if count and same else None
        return self._begin(run)

    def confirm(self, identifier: str, action: Action, actor: str, to: str | None) -> Job:
        """Act on exactly what a count found. Asked again, it gives the job that did."""
        if identifier in self._confirmed:
            return self._find(self._confirmed[identifier])
        if (count := self._confirmable.get(identifier)) is None:
            raise NotFound(f"there is no count {quoted(identifier)} to confirm")
        self._check_room(action)
        step, to = self._step_for(action, count.queue, actor, to)
        count.cohort.retain()
        run = Change(action, count.cohort, count.counted(), actor, step)
        run.to, run.expected = to, count.count
        self._confirmed[identifier] = run.id
        if len(self._confirmed) > REMEMBERED:
            del self._confirmed[next(iter(self._confirmed))]
        self._lapse(identifier)
        return self._begin(run)

    def confirmation(self, identifier: str) -> Confirmation | Job:
        """What a count offers to confirm, or the job that has confirmed it."""
        if identifier in self._confirmed:
            return self._find(self._confirmed[identifier])
        count = self._confirmable.get(identifier) or self._running.get(identifier)
        if not isinstance(count, Count):
            raise NotFound(f"there is no count {quoted(identifier)} to confirm")
        return Confirmation(count.snapshot(), count.selection, tuple(count.sample))

    def _check_room(self, action: Action) -> None:
        counting = action == "count"
        alike = sum((each.action == "count") == counting for each in self._running.values())
        if alike >= MOST_RUNNING:
            raise Conflict(f"{MOST_RUNNING} jobs are running: wait for one to end")

    def _step_for(
        self, action: Action, queue: Queue, actor: str, to: str | None
    ) -> tuple[job_steps.Step, str | None]:
        if action == "move":
            if not to:
                raise Invalid("a move needs to: the queue to move to")
            move = job_steps.Move(self._broker, queue, to, actor)
            return move, move.to
        _refuse_target(action, to)
        if action == "retry":
            return partial(job_steps.retry, self._broker, actor), None
        return partial(job_steps.purge, actor), None

    def _count_as_of(self, queue: Queue, as_of: str | None) -> Count | None:
        for count in self._confirmable.values():
            if count.queue is queue and names.key_text(count.cohort.cutoff) == as_of:
                return count
        return None

    def _cohort(self, queue: Queue, as_of: str | None) -> Cohort:
        if as_of is None:
            return Cohort(queue)
        if count := self._count_as_of(queue, as_of):
            count.cohort.retain()
            return count.cohort
        held = next((held for each, held in self._uncounted if each == as_of), ())
        return Cohort(queue, names.parse_key(as_of, "as_of"), held)

    def begin(self, run: RunningJob) -> Job:
        """For a job that was made elsewhere."""
        self._check_room(run.action)
        return self._begin(run)

    def _begin(self, run: RunningJob) -> Job:
        self._running[run.id] = run
        run.when_ended.append(partial(self._record_end, run))
        run.begin()
        return run.snapshot()

    def _record_end(self, run: RunningJob) -> None:
        del self._running[run.id]
        job = run.snapshot()
        (self._counts if run.action == "count" else self._actions).append(job)
        if not isinstance(run, QueueJob):
            return
        if isinstance(run, Count):
            self._uncounted.append((job.as_of, run.cohort.held))
        else:
            self._scans.forget(run.queue)
        if isinstance(run, Count) and run.error is None:
            self._keep_confirmable(run)
        else:
            run.cohort.release()

    def _keep_confirmable(self, count: Count) -> None:
        kept = self._confirmable
        kept[count.id] = count
        self._lapses[count.id] = self._timers.later(
            CONFIRMABLE_FOR, partial(self._time_out, count.id)
        )
        while len(kept) > REMEMBERED or (len(kept) > 1 and self._keys_held() > MOST_KEYS):
            # A program that polls a count must not push out the one that a person is reading.
            self._lapse(min(list(kept.values())[:-1], key=lambda each: bool(each.sample)).id)

    def _keys_held(self) -> int:
        return sum(len(each.first_keys) + each.cohort.weight for each in self._confirmable.values())

    def _time_out(self, identifier: str) -> None:
        del self._lapses[identifier]
        self._lapse(identifier)

    def _lapse(self, identifier: str) -> None:
        if (timer := self._lapses.pop(identifier, None)) is not None:
            timer.cancel()
        if (count := self._confirmable.pop(identifier, None)) is not None:
            count.cohort.release()

    def _find(self, identifier: str) -> Job:
        if identifier in self._running:
            return self._running[identifier].snapshot()
        for job in (*self._actions, *self._counts):
            if job.id == identifier:
                return job
        earlier = names.is_key(identifier) and int(identifier, 16) < self._first_id
        ended = ": the broker has restarted or the host has moved, which ends every job"
        cause = ended if earlier else ""
        raise NotFound(f"there is no job {quoted(identifier)}{cause}")

    def watch(self, identifier: str, wait: float | None, answer: Answer[Job]) -> None:
        if wait == 0 or (run := self._running.get(identifier)) is None:
            answer.give(self._find(identifier))
            return

        def report() -> None:
            answer.give(run.snapshot())

        run.when_ended.append(report)
        if wait is not None:
            self._timers.later(wait, report)

    def recent(self, after: str | None, limit: int) -> Listing[Job]:
        check_limit(limit)
        running = [run.snapshot() for run in self._running.values() if run.action != "count"]
        jobs = sorted((*running, *self._actions), key=lambda job: -int(job.id, 16))
        total = len(jobs)
        if after is not None:
            last = names.parse_key(after, "after")
            jobs = [job for job in jobs if int(job.id, 16) < last]
        following = jobs[limit - 1].id if len(jobs) > limit else None
        return Listing(tuple(jobs[:limit]), following, total)

    def abandon(self) -> None:
        for run in list(self._running.values()):
            run.end("the broker stopped serving")
        for identifier in list(self._confirmable):
            self._lapse(identifier)


def _refuse_target(action: Action, to: str | None) -> None:
    if to is not None:
        raise Invalid(f"to is for a move, not for a {action}")
