"""Which of a cohort's messages a job covers."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.ports.keys import SEQUENCE_MASK
from stompbroker.operations import names, wording
from stompbroker.operations.actions.cohort import Walk
from stompbroker.operations.errors import Invalid
from stompbroker.operations.inspect.messages import id_terms, identity, parse_selector
from stompbroker.operations.snapshots import Selection, State

MOST_NAMED = 10_000


class JobScope:
    """All the messages. Each subclass is one way to choose some."""

    description = "all messages"
    state: State | None = None

    def walk(self, new_walk: Callable[[], Walk]) -> Steps:
        return new_walk().over_all()

    def selects(self, message: Message, first_key: int) -> bool:
        return True


class Matching(JobScope):
    def __init__(self, queue: Queue, text: str) -> None:
        if (selector := parse_selector(text, queue.context.settings.limits)) is None:
            raise Invalid("the selector is empty; for every message, give all: true")
        self._selector = selector
        self.description = f"the messages with {wording.line(text)}"

    def walk(self, new_walk: Callable[[], Walk]) -> Steps:
        return new_walk().over_all(self._selector.terms)

    def selects(self, message: Message, first_key: int) -> bool:
        return message.matches(self._selector)


class WithIds(JobScope):
    def __init__(self, ids: Sequence[str]) -> None:
        self._ids = frozenset(ids)
        self.description = _chosen(len(self._ids))

    def walk(self, new_walk: Callable[[], Walk]) -> Steps:
        if self._ids:
            yield from new_walk().over_all(id_terms(self._ids))

    def selects(self, message: Message, first_key: int) -> bool:
        return message.id in self._ids


class WithKeys(JobScope):
    def __init__(self, first_keys: Sequence[int], description: str) -> None:
        self._keys = first_keys
        self.description = description

    def walk(self, new_walk: Callable[[], Walk]) -> Steps:
        return new_walk().over(self._keys)


class Ticked(JobScope):
    """A message is sought under the key with which it was listed, and failing that by identity."""

    def __init__(self, queue: Queue, ticks: Sequence[tuple[str, str]]) -> None:
        self._queue = queue
        self._unfound = {names.parse_key(key, "a key"): which for which, key in ticks}
        self._found: set[int] = set()
        self._sought: dict[str, list[int]] = defaultdict(list)  # by identity, the old keys
        self.description = _chosen(len(self._unfound))

    def walk(self, new_walk: Callable[[], Walk]) -> Steps:
        yield from new_walk().over(sorted(self._unfound))
        for key, which in self._unfound.items():
            # One that is resident and was not visited is in flight.
            if key not in self._queue.backlog.resident:
                self._sought[which].append(key)
        if ids := frozenset(which.partition("~")[0] for which in self._sought):
            yield from new_walk().over_all(id_terms(ids))

    def selects(self, message: Message, first_key: int) -> bool:
        if first_key in self._found:
            return False
        which = identity(message.headers)
        if self._unfound.get(first_key) == which:
            del self._unfound[first_key]
        elif (old := self._sought.get(which)) and _is_no_older(first_key, old[-1]):
            old.pop()
        else:
            return False
        self._found.add(first_key)
        return True


def _is_no_older(key: int, other: int) -> bool:
    return key & SEQUENCE_MASK >= other & SEQUENCE_MASK


def _chosen(count: int) -> str:
    return wording.counted(count, "chosen message")


def scope_for(queue: Queue, selection: Selection) -> JobScope:
    scope = _way_of_choosing(queue, selection)
    if selection.state is not None:
        scope.state = selection.state
        scope.description = scope.description.replace("messages", f"{scope.state} messages", 1)
    return scope


def _way_of_choosing(queue: Queue, selection: Selection) -> JobScope:
    ways = selection.selector, selection.ids, selection.keys, selection.ticks
    if selection.all + sum(way is not None for way in ways) != 1:
        raise Invalid("give exactly one of selector, ids, keys and all: true")
    if len(selection.ids or selection.keys or selection.ticks or ()) > MOST_NAMED:
        raise Invalid(f"at most {MOST_NAMED} messages can be named at once")
    if selection.selector is not None:
        return Matching(queue, selection.selector)
    if selection.ids is not None:
        return WithIds(selection.ids)
    if selection.keys is not None:
        chosen = sorted({names.parse_key(key, "a key") for key in selection.keys} - {0})
        return WithKeys(chosen, _chosen(len(chosen)))
    return JobScope() if selection.ticks is None else Ticked(queue, selection.ticks)
