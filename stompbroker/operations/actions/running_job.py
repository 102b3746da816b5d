"""A count, purge, move or retry as it runs: a slice and a commit at a time, while clients go on."""

import logging
from abc import ABC, abstractmethod
from array import array
from bisect import insort
from collections.abc import Callable
from functools import partial

from stompbroker.core.delivery.message import SMALL_BODY, Message
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.engine.context import Context
from stompbroker.core.engine.journal import PACED_BYTES
from stompbroker.core.errors import quoted
from stompbroker.core.ports import keys
from stompbroker.operations import names, wording
from stompbroker.operations.actions.cohort import Cohort, Walk
from stompbroker.operations.actions.job_scope import JobScope, WithKeys
from stompbroker.operations.actions.job_steps import Step
from stompbroker.operations.errors import Conflict
from stompbroker.operations.inspect import messages
from stompbroker.operations.snapshots import Action, Job, MessageInfo, Selection

log = logging.getLogger("stompbroker.actions")


class RunningJob(ABC):
    to: str | None = None
    expected: int | None = None
    as_of: str

    def __init__(
        self, context: Context, action: Action, queue: str | None, selection: str, actor: str
    ) -> None:
        self.action = action
        self._queue_name = queue
        self._description = selection
        self._actor = actor
        self._agenda, self._clock = context.agenda, context.clock
        self.id = names.key_text(next(context.sequence))
        self.count = self._skipped = self._examined = self._total = 0
        self.error: str | None = None
        self._started_at = self._clock.wall()
        self.ended_at: float | None = None
        self.when_ended: list[Callable[[], None]] = []

    def snapshot(self) -> Job:
        ended = self.ended_at is not None
        done = ended and self.error is None
        return Job(
            id=self.id,
            action=self.action,
            queue=self._queue_name,
            to=self.to,
            selection=self._description,
            actor=self._actor,
            state="done" if done else "failed" if ended else "running",
            count=self.count,
            expected=self.expected,
            skipped=self._skipped,
            examined=self._examined,
            total=self._total,
            progress=1.0 if done else round(min(0.99, self._progress()), 4),
            error=self.error,
            as_of=self.as_of,
            started_at=self._started_at,
            ended_at=self.ended_at,
        )

    def _progress(self) -> float:
        return self._examined / max(1, self._total)

    def begin(self) -> None:
        if self.action != "count":
            self._total = self._total if self.expected is None else self.expected
            log.info("%s began %s", quoted(self._actor), self._title())
            self.when_ended.insert(0, self._log_end)
        self._agenda.spawn(self._run())

    def _run(self) -> Steps:
        error = None
        try:
            yield from self._work()
        except Conflict as conflict:
            error = str(conflict)
        except Exception:
            log.exception("%s failed", self._title())
            error = "the broker could not handle a message; see its log"
        yield from self._commit()
        self.end(error)

    @abstractmethod
    def _work(self) -> Steps: ...

    @abstractmethod
    def _title(self) -> str: ...

    def _commit(self) -> Steps:
        yield from ()

    def end(self, error: str | None) -> None:
        if self.ended_at is None:
            self.error, self.ended_at = error, self._clock.wall()
            callbacks, self.when_ended = self.when_ended, []
            for callback in callbacks:
                callback()

    def _log_end(self) -> None:
        outcome = "finished" if self.error is None else f"could not finish ({self.error})"
        count = wording.counted(self.count, "message")
        if self.expected not in (None, self.count):
            count += f" of the {self.expected:,} that were counted"
        log.info("%s %s %s: %s", quoted(self._actor), outcome, self._title(), count)


class QueueJob(RunningJob):
    """A job over the messages that wait in one queue."""

    def __init__(self, action: Action, cohort: Cohort, scope: JobScope, actor: str) -> None:
        self.queue = queue = cohort.queue
        super().__init__(queue.context, action, names.name_of(queue), scope.description, actor)
        self.cohort = cohort
        self.scope = scope
        self.as_of = names.key_text(cohort.cutoff)
        # What is accepted and not yet released is older than the cohort's cutoff too.
        self._total = queue.ready + queue.delayed + len(queue.pending)

    @abstractmethod
    def _visit(self, message: Message, first_key: int) -> bool: ...

    def _walk(self, max_body: int) -> Steps:
        after = keys.END if self.scope.state == "delayed" else keys.START
        return self.scope.walk(
            partial(Walk, self.cohort, self._visit, self._between_slices, max_body, after)
        )

    def _covers(self, message: Message, first_key: int) -> bool:
        self._examined += 1
        in_state = self.scope.state in (None, messages.state_of(message))
        return in_state and self.scope.selects(message, first_key)

    def _between_slices(self) -> Steps:
        yield from self._commit()
        if self.queue.gone or self.ended_at is not None:
            raise Conflict("the queue was deleted")

    def _title(self) -> str:
        to = "" if self.to is None else f" to {quoted(self.to)}"
        return f"a {self.action} of {self.scope.description} in {quoted(self.queue.address)}{to}"


class _SampleFull(Exception):
    pass


class Count(QueueJob):
    """It remembers which messages it counted, for an action that confirms it."""

    def __init__(
        self, cohort: Cohort, scope: JobScope, actor: str, selection: Selection, named: int
    ) -> None:
        super().__init__("count", cohort, scope, actor)
        self.selection = selection
        self._named = named
        self.sample: list[MessageInfo] = []  # the first `named` of them
        # The queue knows how many it has in all, and the cohort knows which they are.
        self._whole = selection == Selection(all=True)
        self.first_keys = array("Q")

    def begin(self) -> None:
        if self._whole:
            self.count = self._total
        super().begin()

    def counted(self) -> JobScope:
        return self.scope if self._whole else WithKeys(self.first_keys, self.scope.description)

    def _work(self) -> Steps:
        max_body = messages.PREVIEWED_UP_TO if self._named else 0
        try:
            if self._named or not self._whole:
                yield from self._walk(max_body)
        except _SampleFull:
            pass
        if self._whole:
            self._examined = self._total

    def _visit(self, message: Message, first_key: int) -> bool:
        if not self._covers(message, first_key):
            return True
        if len(self.sample) < self._named:
            self.sample.append(messages.describe(message))
        elif self._whole:
            raise _SampleFull
        if not self._whole:
            self.count += 1
            insort(self.first_keys, first_key)
        return True


class Change(QueueJob):
    """A purge, move or retry. Its `count` grows only as its slices are committed."""

    def __init__(
        self, action: Action, cohort: Cohort, scope: JobScope, actor: str, step: Step
    ) -> None:
        super().__init__(action, cohort, scope, actor)
        self._step = step
        self._journal = self.queue.context.journal
        self._copies = action != "purge"
        self._uncommitted = self._copied_bytes = 0

    def _work(self) -> Steps:
        return self._walk(SMALL_BODY if self._copies else 0)

    def _visit(self, message: Message, first_key: int) -> bool:
        if self.ended_at is not None or (self._copies and self._slice_is_full(message)):
            return False
        if not self._covers(message, first_key):
            return True
        if self._step(message):
            self._uncommitted += 1
            self._copied_bytes += message.size
        else:
            self._skipped += 1
        return True

    def _slice_is_full(self, message: Message) -> bool:
        # A nearly full store has room again once this slice's moves are committed.
        cramped = self._uncommitted > 0 and not self._journal.can_move(message.row_size)
        return cramped or self._copied_bytes > PACED_BYTES

    def _commit(self) -> Steps:
        while changed := self._uncommitted:
            self._uncommitted = self._copied_bytes = 0
            yield self._journal.when_all_committed
            self.count += changed
