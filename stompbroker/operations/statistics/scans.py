"""One pass over a queue's ready messages, for the counts that the core does not keep."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import Counter
from operator import itemgetter
from typing import NamedTuple

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.selector_index import SelectorIndex
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.ports import keys
from stompbroker.operations.snapshots import HeaderValue
from stompbroker.operations.statistics.ready_times import ReadyTimes, keeps_its_place
from stompbroker.operations.thread_call import Work
from stompbroker.selector.hints import NearMiss, closest

SLICE = 250
# The search for the oldest message starts with a short read, and may grow to a long one.
SHORTEST_READ = 8
LONGEST_READ = 2000
SAMPLES = 100
HEADERS_TALLIED = 3
VALUES_TALLIED = 1000
LONGEST_VALUE = 600
# The unit of work is reading one message. These are the costs of a query and of a selector match.
READ_COST = 20
MATCH_COST = 0.1


class Example(NamedTuple):
    id: str
    key: int  # 0 if it is not known


def skip_newer(reached: int, cutoff: int) -> int:
    """Return the key to continue from, skipping messages that arrived after the cutoff.

    Keys of one priority are in order of arrival, so after one late key the rest are late too.
    """
    return reached | keys.SEQUENCE_MASK if reached & keys.SEQUENCE_MASK >= cutoff else reached


def unfiltered(reader: Lane | Subscription) -> bool:
    return reader.selector is None and reader.not_from is None


class Scan(ABC):
    def __init__(self, queue: Queue, now: float) -> None:
        self.queue = queue
        self.position = keys.START
        self.began_at = self.ended_at = now
        self._state = self._state_now()

    @property
    def finished(self) -> bool:
        return self.position >= keys.END

    @property
    def current(self) -> bool:
        """Whether scanning again would give the same."""
        return self._state == self._state_now()

    @property
    @abstractmethod
    def limit(self) -> int:
        """How many messages to read next."""

    def _state_now(self) -> tuple[int, ...]:
        return self.queue.enqueued - self.queue.depth, self.queue.in_flight

    def prepare(self) -> Steps:
        """What must be done before the next read."""
        yield from ()

    @abstractmethod
    def take(self, messages: list[Message], reached: int) -> Work[float]:
        """Process one slice, and return its cost in units of work."""


class HeadScan(Scan):
    """Finds the age of the first ready message of each priority."""

    oldest: Message | None = None

    @property
    def limit(self) -> int:
        return min(SLICE, self.queue.in_flight + 1)

    def take(self, messages: list[Message], reached: int) -> Work[float]:
        yield from ()
        self.position = reached
        if first := next((message for message in messages if message.holder is None), None):
            if self.oldest is None or first.enqueued < self.oldest.enqueued:
                self.oldest = first.without_body()
            by_rank = self.queue.policy.prioritized
            self.position = first.key | keys.SEQUENCE_MASK if by_rank else keys.END
        return READ_COST + len(messages)


class OldestScan(Scan):
    """Finds the message that has been ready or held for longest. It heads one of the priorities."""

    def __init__(self, queue: Queue, now: float, ready_times: ReadyTimes) -> None:
        super().__init__(queue, now)
        self._ready_times = ready_times
        self._limit = SHORTEST_READ
        self.message: Message | None = None
        self.since = now  # when it became ready, on the monotonic clock
        resident = queue.backlog.resident
        if queue.depth == len(resident) <= SLICE:
            self._note(list(resident.values()), keys.END)

    def _state_now(self) -> tuple[int, ...]:
        return (self.queue.enqueued - self.queue.depth,)

    @property
    def limit(self) -> int:
        return self._limit

    def take(self, messages: list[Message], reached: int) -> Work[float]:
        yield from ()
        self._note(messages, reached)
        return READ_COST + len(messages)

    def _note(self, messages: list[Message], reached: int) -> None:
        for message in messages:
            if (since := self._ready_times.of(message)) < self.since:
                self.since, self.message = since, message.without_body()
                self.message.group = message.group
        if len(messages) >= self.queue.depth:
            self.position = keys.END
        elif messages and not keeps_its_place(messages[-1]):
            self.position = max(reached, messages[-1].key | keys.SEQUENCE_MASK)
        else:
            # The head of a fast queue is rows whose deletion is not yet committed.
            self.position, self._limit = reached, min(LONGEST_READ, 4 * self._limit)


class SelectorScan(Scan):
    """Matches the messages that were there when it began against the selectors of that moment."""

    def __init__(self, queue: Queue, now: float) -> None:
        super().__init__(queue, now)
        self.lanes = set(queue.consumers.lanes.values())
        self._checked_lanes = self.lanes
        self._index: SelectorIndex[Lane] = SelectorIndex()
        self._unprepared = list(queue.consumers.lanes.values())
        self._cutoff = next(queue.context.sequence)
        self._removal_counts = queue.consumers.subscribed, queue.expired
        self.examined = 0
        self.matches: Counter[Lane] = Counter()
        self.last_match: dict[Lane, Example] = {}
        self._progress: list[tuple[int, int]] = []  # a key, and `examined` up to it
        self.unmatched = 0
        # An exclusive consumer or a group's owner that does not select what others would take.
        self.blocker: Subscription | None = None
        self._oldest: Message | None = None
        self._samples: list[Message] = []
        self._hints: dict[Lane, NearMiss | None] = {}
        self._values: Counter[tuple[str, str | None]] = Counter()
        self._headers: list[str] = []

    def prepare(self) -> Steps:
        lanes, self._unprepared = self._unprepared, []
        read: Counter[str] = Counter()
        for place, lane in enumerate(lanes):
            self._index.add(lane, lane.selector)
            if place < SAMPLES and lane.selector is not None:
                read.update(each.header for part in lane.selector.clauses for each in part.reads)
            yield None
        self._headers += (header for header, _ in read.most_common(HEADERS_TALLIED))

    def _state_now(self) -> tuple[int, ...]:
        queue = self.queue
        return (
            queue.enqueued,
            queue.depth,
            queue.in_flight,
            queue.consumers.subscribed,
            queue.consumer_count,
        )

    @property
    def limit(self) -> int:
        """A slice is smaller when each message may have to be tried on many selectors."""
        tries = self._index.unindexed + self._index.ranged
        return max(10, int(SLICE / (1 + tries * MATCH_COST)))

    @property
    def undisturbed(self) -> bool:
        """Whether no consumer has joined and nothing has expired, so the unmatched remain."""
        return self._removal_counts == (self.queue.consumers.subscribed, self.queue.expired)

    @property
    def oldest_unmatched(self) -> Example | None:
        return None if self._oldest is None else Example(self._oldest.id, self._oldest.key)

    @property
    def unmatched_since(self) -> float | None:
        return None if self._oldest is None else self._oldest.enqueued / 1000

    def take(self, messages: list[Message], reached: int) -> Work[float]:
        tries = 0
        for message in messages:
            if message.holder is not None or message.key & keys.SEQUENCE_MASK >= self._cutoff:
                continue
            self.examined += 1
            candidates = self._index.candidates(message)
            tries += len(candidates)
            matched = False
            for lane in candidates:
                if lane.selects(message):
                    matched = True
                    self.matches[lane] += 1
                    self.last_match[lane] = Example(message.id, message.key)
                yield None
            if not matched or self._is_left_behind(message):
                self._tally(message)
            yield None
        setup = 0 if self._progress else len(self.lanes)
        self._progress.append((reached, self.examined))
        self.position = skip_newer(reached, self._cutoff)
        return READ_COST + setup + len(messages) + tries * MATCH_COST

    def _is_left_behind(self, message: Message) -> bool:
        only = self.queue.consumers.exclusive or self.queue.groups.owner(message)
        if only is None or only.selects(message):
            return False
        self.blocker = self.blocker or only
        return True

    def _tally(self, message: Message) -> None:
        self.unmatched += 1
        if self._oldest is None or message.enqueued < self._oldest.enqueued:
            self._oldest = message.without_body()
        new_value = False
        for header in self._headers:
            value = message.headers.get(header)
            entry = header, value and value[:LONGEST_VALUE]
            if entry in self._values or len(self._values) < VALUES_TALLIED:
                self._values[entry] += 1
                new_value = new_value or self._values[entry] == 1
        # Half of the samples are kept for new header values, as a near miss may be far back.
        if len(self._samples) < (SAMPLES if new_value else SAMPLES // 2):
            self._samples.append(message.without_body())
            self._hints.clear()

    def outdated(self) -> bool:
        """Whether a consumer has come or gone so that its oldest unmatched message can go."""
        if (oldest := self._oldest) is None:
            return False
        if self.blocker is not None:
            return self.blocker.closed
        lanes = set(self.queue.consumers.lanes.values())
        newcomers, self._checked_lanes = lanes - self._checked_lanes, lanes
        return any(lane.selects(oldest) for lane in newcomers)

    def commonest(self, most: int) -> tuple[HeaderValue, ...]:
        return tuple(HeaderValue(*entry, count) for entry, count in self._values.most_common(most))

    def hint(self, lane: Lane) -> str | None:
        """Say how the lane's selector nearly matches the unmatched messages, if it does."""
        miss = self._near_miss(lane)
        return None if miss is None else miss.text

    def example_for(self, lane: Lane) -> Example | None:
        """The unmatched message that shows the lane's near miss, or else the oldest."""
        if (miss := self._near_miss(lane)) is None:
            return self.oldest_unmatched
        return Example(self._samples[miss.sample].id, self._samples[miss.sample].key)

    def _near_miss(self, lane: Lane) -> NearMiss | None:
        if lane.selector is None or not self._samples:
            return None
        if lane not in self._hints:
            self._hints = {each: hint for each, hint in self._hints.items() if not each.closed}
            self._hints[lane] = closest(lane.selector, [each.headers for each in self._samples])
        return self._hints[lane]

    def share_before(self, position: int) -> float:
        place = bisect_right(self._progress, position, key=itemgetter(0))
        passed = self._progress[place - 1][1] if place else 0
        return passed / max(1, self.examined)
