"""Which of a queue's messages a job covers, and the ranges of keys to read for them."""

from collections import deque
from collections.abc import Iterable

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.ports import keys
from stompbroker.operations import names, wording
from stompbroker.operations.errors import Invalid
from stompbroker.operations.inspect.messages import id_terms, parse_selector
from stompbroker.operations.snapshots import Selection
from stompbroker.operations.statistics.scans import skip_newer
from stompbroker.selector import Term

MOST_NAMED = 10_000


class JobScope:
    """A job covers only messages that were waiting at its start, not new or returned ones."""

    def __init__(self, queue: Queue, selection: Selection, uncounted: Iterable[int]) -> None:
        ways = selection.selector, selection.ids, selection.keys
        if selection.all + sum(way is not None for way in ways) != 1:
            raise Invalid("give exactly one of selector, ids, keys and all: true")
        if len(selection.ids or selection.keys or ()) > MOST_NAMED:
            raise Invalid(f"at most {MOST_NAMED} messages can be named at once")
        self.cutoff = next(queue.context.sequence)
        if selection.as_of is not None:
            self.cutoff = min(self.cutoff, names.parse_key(selection.as_of, "as_of"))
        self.everything = selection.all and selection.as_of is None
        resident = queue.backlog.resident.values() if queue.in_flight else ()
        self.held = {message.key for message in resident if message.holder is not None}
        self.held.update(uncounted)
        self._selector = self._ids = self._keys = None
        self.terms: tuple[Term, ...] = ()
        self.description = "all messages"
        # Delayed messages are read first, because one that comes due gets a key past the cutoff.
        self.ranges = deque([(keys.END, keys.LAST), (keys.START, keys.END)])
        if selection.selector is not None:
            self._selector = parse_selector(selection.selector, queue.context.settings.limits)
            if self._selector is None:
                raise Invalid("the selector is empty; for every message, give all: true")
            self.terms = self._selector.terms
            self.description = f"the messages with {wording.line(selection.selector)}"
        elif selection.ids is not None:
            self._ids = frozenset(selection.ids)
            self.terms = id_terms(self._ids)
            self.description = _chosen(len(self._ids))
            if not self._ids:
                self.ranges.clear()
        elif selection.keys is not None:
            self._keys = frozenset(names.parse_key(key, "a key") for key in selection.keys)
            self.ranges = _key_ranges(sorted(self._keys))
            self.description = _chosen(len(self._keys))

    def was_waiting(self, message: Message) -> bool:
        key = message.key
        if message.holder is not None:
            self.held.add(key)
        return key & keys.SEQUENCE_MASK < self.cutoff and key not in self.held

    def selects(self, message: Message) -> bool:
        if self._selector is not None:
            return message.matches(self._selector)
        if self._ids is not None:
            return message.id in self._ids
        return self._keys is None or message.key in self._keys

    def advance(self, reached: int) -> None:
        _, upto = self.ranges.popleft()
        if (position := skip_newer(reached, self.cutoff)) < upto:
            self.ranges.appendleft((position, upto))


def _chosen(count: int) -> str:
    return wording.counted(count, "chosen message")


def _key_ranges(chosen: list[int], gap: int = 100) -> deque[tuple[int, int]]:
    """Keys that lie close together share a read."""
    ranges: deque[tuple[int, int]] = deque()
    for key in chosen:
        after = ranges.pop()[0] if ranges and key - ranges[-1][1] <= gap else key - 1
        ranges.append((after, key))
    return ranges
