"""Searches the live messages of all queues, from the newest down, in memory and in the store."""

from collections.abc import Callable, Iterator
from functools import partial
from heapq import heappop, heappush
from itertools import takewhile

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.engine.agenda import FEW, Steps, reply_to
from stompbroker.core.ports import keys
from stompbroker.core.ports.store import LivePage, LiveScan
from stompbroker.operations.archive.criteria import Criteria
from stompbroker.operations.archive.hits import Hit, live_hit
from stompbroker.operations.inspect.reading import SLICE
from stompbroker.operations.thread_call import Work, batches

# Messages in the order of their sequence numbers, the highest first.
_Run = Iterator[Message]
# Messages from the store, and the sequence number down to which they are complete.
_Stored = tuple[list[Message], int]


def _sequence(message: Message) -> int:
    return message.key & keys.SEQUENCE_MASK


class LiveSearch:
    """Each stretch is read in memory first, so a message that spills meanwhile is not missed.

    A message that takes a new place, as for a retry, gets a number that the search has passed.
    """

    def __init__(self, broker: Broker, criteria: Criteria, before: int, floor: int = 0) -> None:
        self._broker = broker
        self._criteria = criteria
        self._queue = broker.directory.queues.get(criteria.address or "")
        absent = criteria.address is not None and self._queue is None
        self.before = floor if absent or not criteria.live_states else before
        self._floor = floor
        # Only messages in flight are sought, and they are all in memory.
        self._held_only = criteria.live_states == ("in-flight",)
        self._runs: list[tuple[int, int, Message, _Run]] | None = None  # a heap
        self._memory_before = self.before
        self._from_memory: dict[int, Hit] = {}  # by key, until the store has come as far

    @property
    def finished(self) -> bool:
        return self.before <= self._floor

    def read(self, wanted: int) -> Work[list[Hit]]:
        """The matches of the next stretch, newest first. They may be more than are wanted."""
        if self._memory_before >= self.before:
            yield from self._read_memory(wanted)
        answer: _Stored = yield from reply_to(partial(self._read_store, wanted))
        stored, reached = answer
        hits = {key: hit for key, hit in self._from_memory.items() if hit.arrival >= reached}
        for key in hits:
            del self._from_memory[key]
        for message in stored:
            if hit := (yield from live_hit(self._criteria, message)):
                hits[hit.key] = hit
            yield None
        self.before = reached
        return sorted(hits.values(), key=lambda hit: -hit.arrival)

    def _read_store(self, wanted: int, done: Callable[[_Stored], None]) -> None:
        criteria, context, queues = self._criteria, self._broker.context, self._broker.directory
        states = criteria.live_states
        scan = LiveScan(
            floor=self._memory_before,
            before=self.before,
            limit=SLICE if criteria.filter.selector or len(states) == 1 else min(wanted, SLICE),
            max_body=criteria.max_body,
            terms=criteria.terms,
            text=criteria.text,
            queue=self._queue.id if self._queue else 0,
            delayed=None if len(states) > 1 else states == ("delayed",),
            enqueued=(criteria.since, criteria.until),
        )

        def take(page: LivePage) -> None:
            messages = []
            for row in context.journal.fresh(page.rows):
                if (queue := queues.by_id.get(row.queue)) is not None:
                    message = Message.from_row(row, queue)
                    # Only the resident one knows of a delivery, but it may have dropped its body.
                    if resident := queue.backlog.resident.get(row.key):
                        message.holder, message.trailer = resident.holder, resident.trailer
                    messages.append(message)
            done((messages, page.reached))

        if self._held_only and not criteria.text:
            done(([], scan.floor))
        else:
            context.reads.search(scan, take)

    def _read_memory(self, wanted: int) -> Steps:
        if self._runs is None:
            self._runs = []
            everywhere = self._broker.directory.queues.values()
            for queues in batches([self._queue] if self._queue else everywhere):
                for queue in queues:
                    yield from self._add_runs(queue)
                yield None
        for _ in range(SLICE):
            if not self._runs:
                break
            *_, message, run = heappop(self._runs)
            self._push(run)
            waits = message.fate is None and not message.queue.gone
            if waits and (hit := (yield from live_hit(self._criteria, message))):
                self._from_memory[hit.key] = hit
                if len(self._from_memory) >= wanted:
                    break
            yield None
        self._memory_before = 1 - self._runs[0][0] if self._runs else self._floor

    def _add_runs(self, queue: Queue) -> Steps:
        if self._held_only and queue.in_flight:
            held: list[Message] = []
            for some in batches(queue.backlog.resident.values()):
                held += (each for each in some if each.holder and _sequence(each) < self.before)
                yield None
            self._push(iter(sorted(held, key=_sequence, reverse=True)))
        elif not self._held_only and (queue.backlog.unstored.messages or queue.pending):
            pending = [each for each in queue.pending if _sequence(each) < self.before]
            self._push(iter(sorted(pending, key=_sequence, reverse=True)))
            for rank in keys.RANKS:
                self._push(_unstored(queue, rank, self.before))
            yield None

    def _push(self, run: _Run) -> None:
        assert self._runs is not None
        if (message := next(run, None)) is not None and _sequence(message) >= self._floor:
            heappush(self._runs, (-_sequence(message), id(run), message, run))


def _unstored(queue: Queue, rank: int, before: int) -> _Run:
    key, count = rank + before, 1
    while some := queue.backlog.unstored.last_before(key, count):
        yield from takewhile(lambda message: message.key >= rank, some)
        if (key := some[-1].key) < rank:
            return
        count = FEW
