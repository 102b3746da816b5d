"""The work that is still to do, and the time that it may take.

Handling a frame, a timer or a store reply only schedules tasks. `advance` then runs them, writes
once to each connection and starts at most one commit. That is a turn. When a few milliseconds are
spent, the rest waits until the sockets and timers have been seen to.
"""

import logging
from collections import OrderedDict
from collections.abc import Callable, Generator
from contextvars import Token
from functools import partial
from itertools import islice
from operator import length_hint
from typing import Final, ParamSpec, Protocol, TypeVar

from stompbroker.core.ports.clock import Clock, Timer
from stompbroker.logs import HOST

log = logging.getLogger("stompbroker.core")

Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply")

# Seconds of work between two looks at the sockets, and the least that one task gets of them.
TIME_SLICE: Final = 0.008
SHORTEST_SHARE: Final = 0.0002
# However many hosts are busy, each gets this much at a time.
SHORTEST_SLICE: Final = 0.001
# Seconds that the runnable tasks share. Smaller shares would cut busy clients' batches, and so
# make commits and writes small and many.
ROUND: Final = 2 * TIME_SLICE
# Work on no more items than this is not worth cutting into steps.
FEW = 64
# A loop whose steps are all cheap looks at the clock only once in this many.
STRIDE = 8
# Once this many tasks are runnable, each task may add only the few that an ordinary frame needs.
# The others are deferred, so that whoever comes next never stands behind thousands.
FEW_TASKS = 32
ORDINARY_TASKS: Final = 2
# Interrupted tasks get at least one slice in this many.
RESUME_EVERY = 4

# Is given a callback, and calls it when the awaited thing has happened.
Wait = Callable[[Callable[[], None]], None]
# Long work. It yields None wherever it may be interrupted, and a Wait when it cannot go on.
Steps = Generator[Wait | None, None, None]


class Task(Protocol):
    def serve(self) -> None:
        """Do at least one step. Stop when `out_of_time`, and ask to `resume_later`."""


class Flushable(Protocol):
    def flush(self) -> None: ...


def _log_failure(error: Exception) -> None:
    log.error("a task failed", exc_info=error)


def _leave_host(before: Token[str] | None) -> None:
    if before is not None:
        HOST.reset(before)


class Budget:
    """The agendas of one process divide a slice among those that are busy."""

    def __init__(self) -> None:
        self.busy = 0


class Agenda:
    """Interrupted tasks wait in a line of their own, so long work does not delay short work."""

    def __init__(self, clock: Clock, budget: Budget | None = None, host: str = "") -> None:
        """What is logged during its work names `host`."""
        self._clock = clock
        self._host = host
        self._budget = budget or Budget()
        self._now = clock.between_steps
        self.few = FEW
        self.stride = STRIDE
        self.on_failure: Callable[[Exception], None] = _log_failure
        self.stopped = False
        # These dictionaries are sets that keep their order.
        self._runnable: dict[Task, None] = {}
        self._interrupted: dict[Task, None] = {}
        self._deferred: OrderedDict[Task, None] = OrderedDict()
        self._every_turn: dict[Task, None] = {}
        self._unflushed: dict[Flushable, None] = {}
        self._turn_endings: list[Callable[[], None]] = []
        self._slice = self._time_left = TIME_SLICE
        self._deadline = 0.0
        self._slices_skipped = 0
        self._advancing = False
        self._next_slice: Timer | None = None

    # Tasks

    def schedule(self, task: Task) -> None:
        self._runnable[task] = None

    def unschedule(self, task: Task) -> None:
        self._runnable.pop(task, None)

    def resume_later(self, task: Task) -> None:
        self._interrupted[task] = None

    def spawn(self, steps: Steps) -> None:
        self.schedule(Resumable(self, steps))

    def run_or_spawn(self, steps: Steps, count: int) -> None:
        """For steps that never wait: they run at once if `count` items are few."""
        if count > self.few:
            self.spawn(steps)
        else:
            run_at_once(steps)

    def serve_every_turn(self, task: Task, wanted: bool) -> None:
        if wanted:
            self._every_turn[task] = None
        else:
            self._every_turn.pop(task, None)

    def flush_soon(self, outlet: Flushable) -> None:
        self._unflushed[outlet] = None

    def at_end_of_turn(self, callback: Callable[[], None]) -> None:
        self._turn_endings.append(callback)

    def out_of_time(self) -> bool:
        """Whether the running task has used its share."""
        return self._now() > self._deadline

    def far_out_of_time(self) -> bool:
        """For work that is costly to interrupt: whether it is a whole slice over its share."""
        return self._now() > self._deadline + TIME_SLICE

    @property
    def idle(self) -> bool:
        return not (self._runnable or self._interrupted or self._deferred)

    @property
    def behind(self) -> bool:
        """Whether short work is piling up. Whatever makes more of it should then slow down."""
        return len(self._runnable) > FEW_TASKS

    # Events

    def event(self, callback: Callable[Arguments, None]) -> Callable[Arguments, None]:
        """Wrap a callback for the store, a timer or anyone else who calls from outside a turn."""

        def handle(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
            if self.stopped:
                return
            began = self._now()
            self._deadline = began + self._slice
            before = self._enter_host()
            try:
                callback(*arguments, **keywords)
            finally:
                _leave_host(before)
                self._time_left -= self._now() - began
                self.advance()

        return handle

    def call_deferring_tasks(self, callback: Callable[[], None]) -> None:
        """Call it, and defer all that it schedules if many tasks are runnable."""
        allowed = len(self._runnable)
        callback()
        self._defer_excess(allowed)

    def later(self, delay: float, callback: Callable[[], None]) -> Timer:
        return self._clock.call_later(delay, self.event(callback))

    def every(self, interval: float, callback: Callable[[], None]) -> None:
        self.later(interval, partial(self._repeat, interval, callback))

    def _repeat(self, interval: float, callback: Callable[[], None]) -> None:
        self.every(interval, callback)
        callback()

    def stop(self) -> None:
        """Timers and store replies do nothing from now on."""
        self.stopped = True

    # Turns

    def advance(self) -> None:
        if self._advancing or self.stopped:
            return
        if self._time_left > 0:
            self._advancing = True
            end = self._now() + self._time_left
            before = self._enter_host()
            try:
                while self._take_turn(end) and (self._runnable or self._unflushed):
                    pass
            finally:
                _leave_host(before)
                self._advancing = False
                self._time_left = end - self._now()
        unfinished = self._runnable or self._interrupted or self._deferred or self._time_left <= 0
        if unfinished and self._next_slice is None:
            self._budget.busy += 1
            self._next_slice = self._clock.call_later(0, self._begin_slice)

    def _enter_host(self) -> Token[str] | None:
        return HOST.set(self._host) if self._host else None

    def _begin_slice(self) -> None:
        self._next_slice = None
        self._slice = max(TIME_SLICE / self._budget.busy, SHORTEST_SLICE)
        self._budget.busy -= 1
        self._slices_skipped = (self._slices_skipped + 1) % RESUME_EVERY if self.behind else 0
        if self._interrupted and not self._slices_skipped and not self.stopped:
            self._advancing = True
            before = self._enter_host()
            self._resume_interrupted(self._now() + self._slice)
            _leave_host(before)
            self._advancing = False
        self._time_left = self._slice
        self._admit_deferred()
        self.advance()

    def _resume_interrupted(self, end: float) -> None:
        share = max(SHORTEST_SHARE, self._slice / len(self._interrupted))
        for task in list(islice(self._interrupted, round(self._slice / share))):
            del self._interrupted[task]
            self._deadline = self._now() + share
            allowed = len(self._runnable) + ORDINARY_TASKS
            self._attempt(task.serve)
            self._defer_excess(allowed)
            if self._now() > end:
                return

    def _defer_excess(self, allowed: int, ahead: int = 0) -> None:
        """`ahead` counts the tasks that have left `_runnable` to be served, and have yet to run."""
        runnable = self._runnable
        excess = len(runnable) - max(FEW_TASKS - ahead, allowed)
        self._deferred.update(reversed([runnable.popitem() for _ in range(excess)]))

    def _admit_deferred(self) -> None:
        for _ in range(min(max(1, FEW_TASKS // 2 - len(self._runnable)), len(self._deferred))):
            self._runnable[self._deferred.popitem(last=False)[0]] = None

    def _take_turn(self, end: float) -> bool:
        """False if the time ran out."""
        in_time = True
        while self._runnable and in_time:
            in_time = self._serve_runnable(end)
            if self._deferred and in_time and not self._runnable:
                self._admit_deferred()
        if self._every_turn:
            for task in list(self._every_turn):
                self._attempt(task.serve)
        if self._unflushed:
            unflushed, self._unflushed = self._unflushed, {}
            for outlet in unflushed:
                try:
                    outlet.flush()
                except Exception as error:
                    self.on_failure(error)
        for callback in self._turn_endings:
            try:
                callback()
            except Exception as error:
                self.on_failure(error)
        return in_time

    def _serve_runnable(self, end: float) -> bool:
        tasks = self._runnable
        scheduled = self._runnable = {}
        share = min(self._slice, max(SHORTEST_SHARE, ROUND / len(tasks)))
        waiting, now = iter(tasks), self._now()
        for task in waiting:
            if task in self._interrupted:
                continue
            self._deadline = now + share
            before = len(scheduled)
            try:
                task.serve()
            except Exception as error:
                self.on_failure(error)
            if len(scheduled) - before > ORDINARY_TASKS:
                self._defer_excess(before + ORDINARY_TASKS, length_hint(waiting))
            if (now := self._now()) > end:
                self._runnable = dict.fromkeys(waiting) | self._runnable
                return False
        return True

    def _attempt(self, callback: Callable[[], None]) -> None:
        try:
            callback()
        except Exception as error:
            self.on_failure(error)


class Resumable:
    """Runs steps across turns. Its owner is the task that is scheduled when they can go on."""

    def __init__(self, agenda: Agenda, steps: Steps, owner: Task | None = None) -> None:
        self._agenda = agenda
        self._steps = steps
        self._owner = owner or self
        self._waiting = False
        self.long = False  # if so, it lines up with the interrupted tasks, also after a wait

    def serve(self) -> None:
        self.run()

    def run(self) -> bool:
        """Whether the steps have ended."""
        if self._waiting:
            return False
        for wait in self._steps:
            if wait is not None:
                self._waiting = True
                wait(self.wake)
                return False
            if self._agenda.out_of_time():
                self.long = True
                self._agenda.resume_later(self._owner)
                return False
        return True

    def wake(self) -> None:
        """End the wait, also early: steps check again whatever they waited for."""
        self._waiting = False
        (self._agenda.resume_later if self.long else self._agenda.schedule)(self._owner)


def run_at_once(steps: Steps) -> None:
    """For steps that never wait, where they are few or no client is there to be held up."""
    for wait in steps:
        assert wait is None


def reply_to(ask: Callable[[Callable[[Reply], None]], None]) -> Generator[Wait, None, Reply]:
    """Steps that call `ask` with a callback, and end with what that is given."""
    replies: list[Reply] = []
    waiting: list[Callable[[], None]] = []

    def take(reply: Reply) -> None:
        replies.append(reply)
        for callback in waiting:
            callback()

    ask(take)
    while not replies:
        yield waiting.append
    return replies[0]
