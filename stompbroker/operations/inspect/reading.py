"""Reads a queue's messages for an operator, within the work budget."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.backlog import PageTaker
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.ports import keys
from stompbroker.selector import Term

# Returns False to end the slice before this message, which the next slice then starts with.
Visit = Callable[[Message], bool]

SLICE = 500
SMALLEST_SLICE = 8


class Reader:
    """Visits messages in key order, a slice at a time.

    A message that was read from the store is true only until its visit returns. So a slice that
    runs out of time drops the rest, and the next one is smaller.
    """

    def __init__(
        self,
        queue: Queue,
        visit: Visit,
        max_body: int = 0,
        terms: tuple[Term, ...] = (),
        position: int = keys.START,
    ) -> None:
        self._queue = queue
        self._visit = visit
        self._max_body = max_body
        self.terms = terms
        self._failure: Exception | None = None
        self.position = position  # Every key up to this one has been seen to.
        self.size = SLICE
        # Is called right after the last visit of a slice, before the queue can change.
        self.after_slice: Callable[[], None] | None = None

    def read(self, upto: int, most: int = SLICE) -> Steps:
        """One slice of the keys after `position`. What a visit raises is raised here."""
        read = partial(self._queue.backlog.read, self.position, upto, min(most, self.size))
        return self._slice(lambda take: read(take, self.terms, self._max_body))

    def fetch(self, wanted: Sequence[int]) -> Steps:
        """One slice of these sorted keys. Afterwards `position` says how far it came."""
        fetch = partial(self._queue.backlog.fetch, list(wanted[: self.size]))
        return self._slice(lambda take: fetch(take, self._max_body))

    def _slice(self, begin: Callable[[PageTaker], None]) -> Steps:
        yield lambda wake: begin(partial(self._take, wake))
        if self._failure is not None:
            raise self._failure

    def _take(self, wake: Callable[[], None], messages: list[Message], reached: int) -> None:
        agenda = self._queue.context.agenda
        self.size = min(SLICE, 2 * self.size)
        try:
            for visited, message in enumerate(messages):
                if visited and agenda.out_of_time():
                    self.size = min(SLICE, max(SMALLEST_SLICE, 2 * visited))
                elif self._visit(message):
                    continue
                reached = message.key - 1
                break
            if self.after_slice is not None:
                self.after_slice()
        except Exception as error:
            self._failure = error
        self.position = reached
        wake()


@contextmanager
def catching_due(queue: Queue, watcher: Callable[[Message], None]) -> Iterator[None]:
    """Show the watcher each message that comes due. No read can catch one that does so often."""
    queue.due_watchers += (watcher,)
    try:
        yield
    finally:
        queue.due_watchers = tuple(each for each in queue.due_watchers if each != watcher)


def released(queue: Queue) -> Steps:
    """Wait for the messages that the queue has accepted so far. No read shows them until then."""
    journal, last = queue.context.journal, queue.pending[-1].key if queue.pending else 0
    while queue.pending and not queue.gone and not queue.has_released(last):
        yield queue.when_released if queue.releasing else journal.after_next_commit
