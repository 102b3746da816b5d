"""Calls from a request's thread to the broker's thread, and their results."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeVar

from stompbroker.core.engine.agenda import FEW, Agenda, Steps, Wait
from stompbroker.operations.errors import Unavailable

Value = TypeVar("Value")
Target = TypeVar("Target")

Post = Callable[[Callable[[], None]], object]
# Steps for the agenda that end with a result. The broker's state may change wherever they yield.
Work = Generator[Wait | None, None, Value]


def batches(items: Iterable[Value]) -> Iterator[list[Value]]:
    """Cut items that cost little into one step's worth each. They may change meanwhile."""
    rest = iter(list(items))
    while batch := list(islice(rest, FEW)):
        yield batch


def total(items: Iterable[Value], amount: Callable[[Value], int]) -> Work[int]:
    result = 0
    for batch in batches(items):
        result += sum(map(amount, batch))
        yield None
    return result


class Answer(Generic[Value]):
    """The result that a thread waits for. Only the first value or error is kept."""

    def __init__(self) -> None:
        self._future: Future[Value] = Future()

    def give(self, value: Value) -> None:
        with suppress(InvalidStateError):
            self._future.set_result(value)

    def fail(self, error: Exception) -> None:
        with suppress(InvalidStateError):
            self._future.set_exception(error)

    def guard(self, step: Callable[..., None]) -> Callable[..., None]:
        """Wrap a callback so that an exception in it is raised in the waiting thread."""

        def guarded(*arguments: object) -> None:
            try:
                step(*arguments)
            except Exception as error:
                self.fail(error)

        return guarded

    def follow(self, agenda: Agenda, work: Work[Value]) -> None:
        """Have the agenda do the work between other tasks, and give its result or its error."""

        def steps() -> Steps:
            try:
                self.give((yield from work))
            except Exception as error:
                self.fail(error)

        agenda.spawn(steps())

    def wait(self) -> Value:
        return self._future.result()


class ThreadCaller(Generic[Target]):
    """Runs calls on the broker's thread. Closing fails the pending ones, so that none hangs."""

    def __init__(self, post: Post) -> None:
        self._post = post
        self._lock = threading.Lock()
        self._waiting: set[Answer[Any]] = set()
        self.target: Target | None = None

    def open(self, target: Target) -> None:
        self.target = target

    def close(self) -> None:
        with self._lock:
            self.target = None
            for answer in self._waiting:
                answer.fail(Unavailable("the broker stopped serving before it could answer"))

    def ask(self, work: Callable[[Target, Answer[Value]], None]) -> Value:
        """Run `work` on the broker's thread, and wait for its answer, which may come later."""
        answer: Answer[Value] = Answer()
        with self._lock:
            if (target := self.target) is None:
                raise Unavailable("the broker is standing by, and does not hold the store")
            self._waiting.add(answer)
        try:
            self._post(partial(self._run, target, work, answer))
            return answer.wait()
        finally:
            with self._lock:
                self._waiting.discard(answer)

    def _run(
        self, target: Target, work: Callable[[Target, Answer[Value]], None], answer: Answer[Value]
    ) -> None:
        if self.target is target:
            answer.guard(work)(target, answer)
