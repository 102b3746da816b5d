"""The messages that waited in a queue at one moment, and a walk that visits each of them once.

A message gets a new key whenever it passes between ready and delayed. Its first key here is the
one that it had at that moment.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, islice
from operator import attrgetter

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.ports import keys
from stompbroker.operations.inspect.reading import SLICE, Reader, catching_due, released
from stompbroker.selector import Term

# Is given a waiting message and its first key. Returns False to get it again in the next slice.
Visit = Callable[[Message, int], bool]

# An entry of a dictionary or a set takes about as much memory as this many keys in an array.
_ENTRY_WEIGHT = 12


class Cohort:
    """It leaves out what was in flight at its moment, even if that has come back since."""

    def __init__(self, queue: Queue, cutoff: int | None = None, held: Iterable[int] = ()) -> None:
        self.queue = queue
        self.cutoff = min(next(queue.context.sequence), keys.LAST if cutoff is None else cutoff)
        resident = queue.backlog.resident if queue.in_flight else {}
        in_flight = compress(resident, map(attrgetter("holder"), resident.values()))
        # These are sequence numbers, which a retry within a group keeps under its new key.
        self.held = {*held, *map(keys.SEQUENCE_MASK.__and__, in_flight)}
        self.first_keys: dict[int, int] = {}  # by present key, for those that have had a new one
        self.walks: list[Walk] = []
        self._users = 0
        self.retain()

    @property
    def weight(self) -> int:
        return _ENTRY_WEIGHT * (len(self.held) + len(self.first_keys))

    def retain(self) -> None:
        if not self._users:
            self.queue.key_watchers += (self._follow,)
        self._users += 1

    def release(self) -> None:
        """Once nobody needs it, it costs the queue nothing more."""
        self._users -= 1
        if not self._users:
            watchers = self.queue.key_watchers
            self.queue.key_watchers = tuple(each for each in watchers if each != self._follow)
            self.first_keys = {}

    def includes(self, key: int) -> bool:
        sequence = key & keys.SEQUENCE_MASK
        return sequence < self.cutoff and sequence not in self.held

    def _follow(self, old: int, new: int) -> None:
        first = self.first_keys.pop(old, None)
        if first is not None or self.includes(old):
            self.first_keys[new] = first or old
            for walk in self.walks:
                walk.follow(old, new, first is None)


class Walk:
    """It goes by first keys, and then after the strays: those whose key changed before a visit.

    `between` runs after each slice. The first keys up to `after` are left out.
    """

    def __init__(
        self, cohort: Cohort, visit: Visit, between: Callable[[], Steps], max_body: int, after: int
    ) -> None:
        self._cohort = cohort
        self._visit = visit
        self._between = between
        self._max_body = max_body
        self._listed: Sequence[int] | None = None
        self._strays: dict[int, None] = {}
        self._failure: Exception | None = None
        self._reader = Reader(cohort.queue, self._visit_in_place, max_body, position=after)

    def over_all(self, terms: tuple[Term, ...] = ()) -> Steps:
        """The store may leave out messages that fail one of `terms`."""
        self._reader.terms = terms
        return self._walk(self._read_all())

    def over(self, first_keys: Sequence[int]) -> Steps:
        """Only the messages with these first keys, which are sorted."""
        self._listed = first_keys
        return self._walk(self._fetch_listed(first_keys))

    def follow(self, old: int, new: int, first_change: bool) -> None:
        if old in self._strays or (first_change and old > self._reader.position):
            self._strays.pop(old, None)
            self._strays[new] = None

    def _walk(self, in_place: Steps) -> Steps:
        self._strays = dict.fromkeys(self._cohort.first_keys)
        self._cohort.walks.append(self)
        try:
            yield from released(self._cohort.queue)
            yield from in_place
            with catching_due(self._cohort.queue, self._catch):
                yield from self._fetch_strays()
        finally:
            self._cohort.walks.remove(self)

    def _read_all(self) -> Steps:
        reader = self._reader
        while reader.position < keys.LAST:
            yield from reader.read(keys.LAST)
            # Keys of one rank are in order of arrival, so after one late key the rest are late.
            if reader.position & keys.SEQUENCE_MASK >= self._cohort.cutoff:
                reader.position |= keys.SEQUENCE_MASK
            yield from self._between()

    def _fetch_listed(self, listed: Sequence[int]) -> Steps:
        reader = self._reader
        while (start := bisect_right(listed, reader.position)) < len(listed):
            yield from reader.fetch(listed[start : start + SLICE])
            yield from self._between()

    def _fetch_strays(self) -> Steps:
        reader = Reader(self._cohort.queue, self._visit_stray, self._max_body)
        while some := sorted(islice(self._strays, reader.size)):
            yield from released(self._cohort.queue)
            yield from reader.fetch(some)
            for key in some[: bisect_right(some, reader.position)]:
                self._strays.pop(key, None)
            yield from self._between()
        if self._failure is not None:
            raise self._failure

    def _catch(self, message: Message) -> None:
        try:
            if message.key in self._strays:
                self._visit_stray(message)
        except Exception as error:
            self._failure = error
            self._strays.clear()

    def _visit_in_place(self, message: Message) -> bool:
        key, cohort = message.key, self._cohort
        passed = key in cohort.first_keys or message.holder is not None or not cohort.includes(key)
        return passed or self._visit(message, key)

    def _visit_stray(self, message: Message) -> bool:
        if message.key not in self._strays:
            return True
        first = self._cohort.first_keys[message.key]
        wanted = self._listed is None or _among(self._listed, first)
        if wanted and message.holder is None and not self._visit(message, first):
            return False
        del self._strays[message.key]
        return True


def _among(listed: Sequence[int], key: int) -> bool:
    place = bisect_right(listed, key)
    return place > 0 and listed[place - 1] == key
