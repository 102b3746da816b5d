"""Counts, purges, moves and retries: a slice and a commit at a time, while clients go on."""

import logging
from array import array
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.message import SMALL_BODY, Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.errors import quoted
from stompbroker.operations import names, wording
from stompbroker.operations.actions import job_steps
from stompbroker.operations.actions.job_scope import JobScope
from stompbroker.operations.background import Timers
from stompbroker.operations.errors import Conflict, Invalid, NotFound
from stompbroker.operations.snapshots import Action, Job, Selection
from stompbroker.operations.statistics.scan_scheduler import ScanScheduler
from stompbroker.operations.thread_call import Answer

log = logging.getLogger("stompbroker.actions")

SLICE = 500
SLICE_BYTES = 8 << 20  # A commit copies about this many bytes of bodies at most.
MOST_RUNNING = 16
REMEMBERED = 50


class RunningJob:
    """One job as it runs."""

    def __init__(
        self,
        broker: Broker,
        action: Action,
        queue: Queue,
        selection: Selection,
        actor: str,
        to: str | None,
        uncounted: Iterable[int],
    ) -> None:
        self.action = action
        self.queue = queue
        self._actor = actor
        self._clock = queue.context.clock
        self._journal = queue.context.journal
        self._scope = JobScope(queue, selection, uncounted)
        self.held = self._scope.held
        self._step, self._to = _step_for(broker, action, queue, to)
        self._copies = action in ("move", "retry")
        self.id = names.key_text(next(queue.context.sequence))
        self._total = queue.ready + queue.delayed
        self._count = self._skipped = self._examined = 0
        self._error: str | None = None
        self._started_at = self._clock.wall()
        self.ended_at: float | None = None
        self.when_ended: list[Callable[[], None]] = []

    def snapshot(self) -> Job:
        ended = self.ended_at is not None
        done = ended and self._error is None
        return Job(
            id=self.id,
            action=self.action,
            queue=names.name_of(self.queue),
            to=self._to,
            selection=self._scope.description,
            actor=self._actor,
            state="done" if done else "failed" if ended else "running",
            count=self._count,
            skipped=self._skipped,
            examined=self._examined,
            total=self._total,
            progress=1.0 if done else round(min(0.99, self._examined / max(1, self._total)), 4),
            error=self._error,
            as_of=names.key_text(self._scope.cutoff),
            started_at=self._started_at,
            ended_at=self.ended_at,
        )

    def begin(self) -> None:
        if self.action != "count":
            log.info("%s began %s", quoted(self._actor), self._title())
        elif self._scope.everything:
            self._count = self._examined = self._total
            self.end(None)
            return
        self._read()

    def _title(self) -> str:
        to = "" if self._to is None else f" to {quoted(self._to)}"
        return f"a {self.action} of {self._scope.description} in {quoted(self.queue.address)}{to}"

    def _read(self) -> None:
        if not self._scope.ranges:
            self.end(None)
            return
        after, upto = self._scope.ranges[0]
        max_body = SMALL_BODY if self._copies else 0
        self.queue.backlog.read(after, upto, SLICE, self._take, self._scope.terms, max_body)

    def _take(self, messages: list[Message], reached: int) -> None:
        if self.ended_at is not None:
            return
        handled, weight = 0, 0
        error = "the queue was deleted" if self.queue.gone else None
        try:
            for message in filter(self._scope.was_waiting, messages):
                if self._copies and handled and not self._journal.can_move(message.row_size):
                    # A nearly full store has room again once this slice's moves are committed.
                    reached = message.key - 1
                    break
                self._examined += 1
                if not self._scope.selects(message):
                    continue
                if not self._step(message):
                    self._skipped += 1
                    continue
                handled += 1
                weight += message.size * self._copies
                if weight > SLICE_BYTES:
                    reached = message.key
                    break
        except Conflict as conflict:
            error = str(conflict)
        except Exception:
            log.exception("%s failed", self._title())
            error = "the broker could not handle a message; see its log"
        self._scope.advance(reached)
        changed = handled and self.action != "count"
        ticket = self._journal.latest if changed else 0
        self._journal.when_committed(ticket, partial(self._committed, handled, error))

    def _committed(self, handled: int, error: str | None) -> None:
        self._count += handled
        if error is not None:
            self.end(error)
        elif self.ended_at is None:
            self._read()

    def end(self, error: str | None) -> None:
        if self.ended_at is not None:
            return
        self._error, self.ended_at = error, self._clock.wall()
        if self.action != "count":
            outcome = "finished" if error is None else f"could not finish ({error})"
            count = wording.counted(self._count, "message")
            log.info("%s %s %s: %s", quoted(self._actor), outcome, self._title(), count)
        callbacks, self.when_ended = self.when_ended, []
        for callback in callbacks:
            callback()


def _step_for(
    broker: Broker, action: Action, queue: Queue, to: str | None
) -> tuple[job_steps.Step, str | None]:
    if action == "move":
        if not to:
            raise Invalid("a move needs to: the queue to move to")
        move = job_steps.Move(broker, queue, to)
        return move, move.to
    if to is not None:
        raise Invalid(f"to is for a move, not for a {action}")
    if action == "retry":
        return partial(job_steps.retry, broker), None
    return (job_steps.count if action == "count" else job_steps.purge), None


class Jobs:
    def __init__(self, broker: Broker, timers: Timers, scans: ScanScheduler) -> None:
        self._broker = broker
        self._timers = timers
        self._scans = scans
        self._running: dict[str, RunningJob] = {}
        # Counts are kept separately, so that they never push an action out of the recent jobs.
        self._actions: deque[Job] = deque(maxlen=REMEMBERED)
        self._counts: deque[Job] = deque(maxlen=REMEMBERED)
        # These keys were in flight during each count. An action that confirms the count must
        # skip them, even if they have returned to the queue since.
        self._uncounted: deque[tuple[str, Iterable[int]]] = deque(maxlen=REMEMBERED)

    def start(
        self, action: Action, queue: str, selection: Selection, actor: str, to: str | None
    ) -> Job:
        source = names.find_queue(self._broker, queue)
        uncounted = next((held for as_of, held in self._uncounted if as_of == selection.as_of), ())
        run = RunningJob(self._broker, action, source, selection, actor, to, uncounted)
        counting = action == "count"
        alike = sum((each.action == "count") == counting for each in self._running.values())
        if alike >= MOST_RUNNING:
            raise Conflict(f"{MOST_RUNNING} jobs are running: wait for one to end")
        self._running[run.id] = run
        run.when_ended.append(partial(self._record_end, run))
        run.begin()
        return run.snapshot()

    def _record_end(self, run: RunningJob) -> None:
        del self._running[run.id]
        if run.action == "count":
            self._counts.append(job := run.snapshot())
            self._uncounted.append((job.as_of, array("Q", run.held)))
        else:
            self._actions.append(run.snapshot())
            self._scans.forget(run.queue)

    def watch(self, identifier: str, wait: float | None, answer: Answer[Job]) -> None:
        if (run := self._running.get(identifier)) is None:
            ended = (job for job in (*self._actions, *self._counts) if job.id == identifier)
            if (job := next(ended, None)) is None:
                raise NotFound(f"there is no job {quoted(identifier)}")
            answer.give(job)
            return

        def report() -> None:
            answer.give(run.snapshot())

        if wait == 0:
            report()
            return
        run.when_ended.append(report)
        if wait is not None:
            self._timers.later(wait, report)

    def recent(self) -> tuple[Job, ...]:
        running = [run.snapshot() for run in self._running.values() if run.action != "count"]
        return tuple(sorted((*running, *self._actions), key=lambda job: int(job.id, 16))[::-1])

    def abandon(self) -> None:
        for run in list(self._running.values()):
            run.end("the broker stopped serving")
