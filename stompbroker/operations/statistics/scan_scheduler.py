"""Decides which queues need a scan, and paces the scans so that clients do not feel them."""

from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.errors import quoted
from stompbroker.core.ports import keys
from stompbroker.operations.background import Timers, log
from stompbroker.operations.statistics.scans import HeadProbe, Scan, Survey, unfiltered

# Messages read a second, over all queues: while clients keep the broker busy, and otherwise.
BUSY_PACE = 750
QUIET_PACE = 25_000
BUSY_FROM = 500  # messages received and delivered a second

# A changed queue is surveyed again after a second for each so many messages that it had.
AGAIN_IF_WATCHED = 10_000
AGAIN_IF_UNMATCHED = 1000
AGAIN_IF_HEALTHY = 100
SHORTEST_REST = 1.0
LONGEST_REST = 300.0
PROBE_REST = 5.0
FAILURE_REST = 60.0


def unmatched_by_lanes(queue: Queue) -> int | None:
    """The ready messages that no consumer selects, where the lanes tell without a scan."""
    if not queue.ready or (None, None) in queue.lanes:
        return 0
    lanes = queue.lanes.values()
    if queue.groups.lanes or any(lane.position < keys.END for lane in lanes):
        return None
    buffers = [lane.buffer for lane in lanes if lane.buffer]
    return queue.ready - len(buffers[0] if len(buffers) == 1 else set().union(*buffers))


class Surveyor:
    def __init__(self, broker: Broker, timers: Timers) -> None:
        self._broker = broker
        self._timers = timers
        self._probes: dict[Queue, HeadProbe] = {}  # finished
        self._surveys: dict[Queue, Survey] = {}  # finished
        self._probing: OrderedDict[Queue, HeadProbe] = OrderedDict()
        self._surveying: OrderedDict[Queue, Survey] = OrderedDict()
        self._lines: deque[OrderedDict[Queue, HeadProbe] | OrderedDict[Queue, Survey]] = deque(
            (self._probing, self._surveying)
        )
        self._failed: set[Queue] = set()
        self._working = False
        self._traffic = timers.now(), 0
        self.examined = 0

    def oldest(self, queue: Queue) -> float | None:
        """When the first ready message was enqueued, if that is known."""
        if not queue.ready:
            return None
        if self._head_is_buffered(queue):
            return queue.lanes[None, None].buffer[0].enqueued / 1000
        probe = self._probes.get(queue)
        return probe.oldest / 1000 if probe is not None and probe.oldest is not None else None

    def _head_is_buffered(self, queue: Queue) -> bool:
        lane = queue.lanes.get((None, None))
        return bool(
            lane and lane.buffer and not queue.policy.prioritized and not queue.groups.lanes
        )

    def survey_of(self, queue: Queue) -> Survey | None:
        """The last finished one, or else the one under way."""
        return self._surveys.get(queue) or self._surveying.get(queue)

    def review(self, queue: Queue, watched: bool = False) -> None:
        """Start the scans that a queue needs. One that somebody watches gets more, and sooner."""
        if not queue.ready or queue in self._failed:
            self.forget(queue)
            return
        self.review_head(queue, watched)
        if not self._needs_survey(queue, watched):
            if (
                (None, None) in queue.lanes
                and (survey := self.survey_of(queue))
                and survey.unmatched
            ):
                self._forget_survey(queue)
            return
        if (survey := self.survey_of(queue)) is not None and survey.refuted():
            self._forget_survey(queue)
        if queue not in self._surveying and self._survey_is_due(queue, watched):
            self._surveying[queue] = Survey(queue, self._timers.now())
            self._wake()
        if watched and queue in self._surveying:
            self._surveying.move_to_end(queue, last=False)

    def review_head(self, queue: Queue, watched: bool) -> None:
        if not queue.ready or queue in self._failed or self._head_is_buffered(queue):
            self._probes.pop(queue, None)
            return
        now, last = self._timers.now(), self._probes.get(queue)
        rest = SHORTEST_REST if watched else PROBE_REST
        due = last is None or (not last.current and now - last.ended_at >= rest)
        if due and queue not in self._probing:
            self._probing[queue] = HeadProbe(queue, now)
            self._wake()
        if watched and queue in self._probing:
            self._probing.move_to_end(queue, last=False)

    def _needs_survey(self, queue: Queue, watched: bool) -> bool:
        if not queue.lanes:
            return False
        if unmatched_by_lanes(queue) != 0:
            return True
        behind = [
            lane
            for lane in queue.lanes.values()
            if lane.position < keys.END and not unfiltered(lane)
        ]
        blocked = queue.front is not None and any(not lane.buffer for lane in behind)
        return blocked or (watched and bool(behind))

    def _survey_is_due(self, queue: Queue, watched: bool) -> bool:
        last = self._surveys.get(queue)
        if last is None:
            return True
        if last.current:
            return False
        if watched or not last.undisturbed or any(lane.closed for lane in last.lanes):
            pace = AGAIN_IF_WATCHED
        elif last.unmatched or queue.front is not None:
            pace = AGAIN_IF_UNMATCHED
        else:
            pace = AGAIN_IF_WATCHED if unmatched_by_lanes(queue) else AGAIN_IF_HEALTHY
        rest = min(LONGEST_REST, max(SHORTEST_REST, last.examined / pace))
        return self._timers.now() - last.ended_at >= rest

    def forget(self, queue: Queue) -> None:
        """What is known of it no longer holds."""
        self._probes.pop(queue, None)
        self._probing.pop(queue, None)
        self._forget_survey(queue)

    def _forget_survey(self, queue: Queue) -> None:
        self._surveys.pop(queue, None)
        self._surveying.pop(queue, None)

    def prune(self) -> Iterator[None]:
        for queue in [*self._probes, *self._surveys, *self._surveying]:
            if not queue.ready:
                self.forget(queue)
            elif not queue.lanes:
                self._forget_survey(queue)
            yield

    def _wake(self) -> None:
        if not self._working:
            self._working = True
            self._timers.later(0, self._read)

    def _read(self) -> None:
        self._lines.rotate()
        line = next(filter(None, self._lines), None)
        if line is None:
            self._working = False
            return
        scan: Scan = line[next(iter(line))]
        line.move_to_end(scan.queue)
        take = partial(self._take, scan)
        with self._or_give_up(scan):
            scan.queue.backlog.read(scan.position, keys.END, scan.limit, take, max_body=0)

    def _take(self, scan: Scan, messages: list[Message], reached: int) -> None:
        self.examined += len(messages)
        with self._or_give_up(scan):
            self._step_done(scan, scan.take(messages, reached))

    @contextmanager
    def _or_give_up(self, scan: Scan) -> Iterator[None]:
        """Each step schedules the next, so one that fails must too. Its queue is left a while."""
        try:
            yield
        except Exception:
            log.exception("a scan of %s failed", quoted(scan.queue.address))
            self.forget(scan.queue)
            self._failed.add(scan.queue)
            self._timers.later(FAILURE_REST, partial(self._failed.discard, scan.queue))
            self._timers.later(0, self._read)

    def _step_done(self, scan: Scan, work: float) -> None:
        scan.ended_at, queue = self._timers.now(), scan.queue
        if scan.finished and self._probing.get(queue) is scan:
            self._probes[queue] = self._probing.pop(queue)
        elif scan.finished and self._surveying.get(queue) is scan:
            self._surveys[queue] = self._surveying.pop(queue)
        self._timers.later(work / self._pace(), self._read)

    def _pace(self) -> int:
        (then, before), broker = self._traffic, self._broker
        now, count = self._traffic = self._timers.now(), broker.received + broker.delivered
        return BUSY_PACE if count - before > BUSY_FROM * max(now - then, 0.01) else QUIET_PACE
