"""Decides which queues need a scan, and paces the scans so that they do not slow clients."""

from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.engine.agenda import Steps
from stompbroker.core.errors import quoted
from stompbroker.core.ports import keys
from stompbroker.operations.background import Timers, log
from stompbroker.operations.statistics.scans import (
    HeadScan,
    OldestScan,
    Scan,
    SelectorScan,
    unfiltered,
)

# All scans together read this many messages a second, on a busy broker and on a quiet one.
BUSY_PACE = 750
QUIET_PACE = 25_000
BUSY_FROM = 500  # messages received and delivered a second

# Before a changed queue is scanned again, it waits one second per this many messages last read.
RESCAN_IF_VIEWED = 10_000
RESCAN_IF_UNMATCHED = 1000
RESCAN_IF_HEALTHY = 100
SHORTEST_DELAY = 1.0
LONGEST_DELAY = 300.0
HEAD_SCAN_DELAY = 5.0
FAILURE_DELAY = 60.0


def withholds(queue: Queue) -> bool:
    """Whether a ready message may be missing from a lane that selects it and has caught up."""
    return bool(queue.groups.lanes or queue.groups.holds or queue.set_aside)


def may_leave_behind(queue: Queue) -> bool:
    """Whether the only consumer that may have a message could be one that does not select it."""
    owners = (queue.consumers.exclusive,) if queue.consumers.exclusive else queue.groups.lanes
    return len(queue.consumers.lanes) > 1 and not all(map(unfiltered, owners))


def unmatched_by_lanes(queue: Queue) -> int | None:
    """Count the ready messages that no consumer would take, or return None if that needs a scan."""
    if not queue.ready:
        return 0
    if may_leave_behind(queue):
        return None
    if queue.consumers.unfiltered_lane is not None:
        return 0
    lanes = queue.consumers.lanes.values()
    if withholds(queue) or any(lane.position < keys.END for lane in lanes):
        return None
    buffers = [lane.buffer for lane in lanes if lane.buffer]
    return queue.ready - len(buffers[0] if len(buffers) == 1 else set().union(*buffers))


class ScanScheduler:
    def __init__(self, broker: Broker, timers: Timers) -> None:
        self._broker = broker
        self._timers = timers
        self._head_results: dict[Queue, HeadScan] = {}
        self._selector_results: dict[Queue, SelectorScan] = {}
        self._head_scans: OrderedDict[Queue, HeadScan] = OrderedDict()
        self._selector_scans: OrderedDict[Queue, SelectorScan] = OrderedDict()
        self._oldest_scans: OrderedDict[Queue, OldestScan] = OrderedDict()
        self._pending: deque[OrderedDict[Queue, Any]] = deque(
            (self._head_scans, self._selector_scans, self._oldest_scans)
        )
        self._failed: set[Queue] = set()
        self._working = False
        self._traffic = timers.now(), 0
        self.examined = 0

    def oldest(self, queue: Queue) -> float | None:
        """Return the wall time at which the first ready message was enqueued, if it is known."""
        head = self.head(queue)
        return None if head is None else head.enqueued / 1000

    def head(self, queue: Queue) -> Message | None:
        """Return the first ready message as it was last seen, perhaps without its body."""
        if not queue.ready:
            return None
        if self._head_is_buffered(queue) and (lane := queue.consumers.unfiltered_lane):
            return lane.buffer[0]
        scan = self._head_results.get(queue)
        return None if scan is None else scan.oldest

    def _head_is_buffered(self, queue: Queue) -> bool:
        lane = queue.consumers.unfiltered_lane
        return bool(lane and lane.buffer and not queue.policy.prioritized and not withholds(queue))

    def selector_scan(self, queue: Queue) -> SelectorScan | None:
        """Return the queue's last finished selector scan, or else the one under way."""
        return self._selector_results.get(queue) or self._selector_scans.get(queue)

    def run(self, scan: OldestScan) -> None:
        """Carry this scan on to its end. Its owner keeps the result."""
        if not scan.finished and scan.queue not in self._failed:
            self._oldest_scans[scan.queue] = scan
            self._wake()

    def schedule(self, queue: Queue, viewed: bool = False) -> None:
        """Start the scans that a queue needs. A queue being viewed gets more, and sooner."""
        if not queue.ready or queue in self._failed:
            self.forget(queue)
            return
        self.schedule_head(queue, viewed)
        if not self._needs_selector_scan(queue, viewed):
            if (
                queue.consumers.unfiltered_lane is not None
                and (scan := self.selector_scan(queue))
                and scan.unmatched
            ):
                self._forget_selector_scan(queue)
            return
        if (scan := self.selector_scan(queue)) is not None and scan.outdated():
            self._forget_selector_scan(queue)
        if queue not in self._selector_scans and self._selector_scan_is_due(queue, viewed):
            self._selector_scans[queue] = SelectorScan(queue, self._timers.now())
            self._wake()
        if viewed and queue in self._selector_scans:
            self._selector_scans.move_to_end(queue, last=False)

    def schedule_head(self, queue: Queue, viewed: bool) -> None:
        if not queue.ready or queue in self._failed or self._head_is_buffered(queue):
            self._head_results.pop(queue, None)
            return
        now, last = self._timers.now(), self._head_results.get(queue)
        delay = SHORTEST_DELAY if viewed else HEAD_SCAN_DELAY
        due = last is None or (not last.current and now - last.ended_at >= delay)
        if due and queue not in self._head_scans:
            self._head_scans[queue] = HeadScan(queue, now)
            self._wake()
        if viewed and queue in self._head_scans:
            self._head_scans.move_to_end(queue, last=False)

    def _needs_selector_scan(self, queue: Queue, viewed: bool) -> bool:
        if not queue.consumers.lanes:
            return False
        if unmatched_by_lanes(queue) != 0:
            return True
        behind = [
            lane
            for lane in queue.consumers.lanes.values()
            if (lane.position < keys.END or withholds(queue)) and not unfiltered(lane)
        ]
        blocked = queue.consumers.front is not None and any(not lane.buffer for lane in behind)
        return blocked or (viewed and bool(behind))

    def _selector_scan_is_due(self, queue: Queue, viewed: bool) -> bool:
        last = self._selector_results.get(queue)
        if last is None:
            return True
        if last.current:
            return False
        if viewed or not last.undisturbed or any(lane.closed for lane in last.lanes):
            pace = RESCAN_IF_VIEWED
        elif last.unmatched or queue.consumers.front is not None:
            pace = RESCAN_IF_UNMATCHED
        else:
            pace = RESCAN_IF_VIEWED if unmatched_by_lanes(queue) else RESCAN_IF_HEALTHY
        delay = min(LONGEST_DELAY, max(SHORTEST_DELAY, last.examined / pace))
        return self._timers.now() - last.ended_at >= delay

    def forget(self, queue: Queue) -> None:
        """Discard the queue's scans, finished or not, because their results are out of date."""
        self._head_results.pop(queue, None)
        self._head_scans.pop(queue, None)
        self._forget_selector_scan(queue)

    def _forget_selector_scan(self, queue: Queue) -> None:
        self._selector_results.pop(queue, None)
        self._selector_scans.pop(queue, None)

    def prune(self) -> Iterator[None]:
        for queue in [*self._head_results, *self._selector_results, *self._selector_scans]:
            if not queue.ready:
                self.forget(queue)
            elif not queue.consumers.lanes:
                self._forget_selector_scan(queue)
            yield

    def _wake(self) -> None:
        if not self._working:
            self._working = True
            self._timers.later(0, self._read)

    def _read(self) -> None:
        self._pending.rotate()
        pending = next(filter(None, self._pending), None)
        if pending is None:
            self._working = False
            return
        scan: Scan = pending[next(iter(pending))]
        pending.move_to_end(scan.queue)
        self._timers.spawn(self._request(scan))

    def _request(self, scan: Scan) -> Steps:
        def arrived(messages: list[Message], reached: int) -> None:
            self._timers.spawn(self._take(scan, messages, reached))

        with self._or_give_up(scan):
            yield from scan.prepare()
            scan.queue.backlog.read(scan.position, keys.END, scan.limit, arrived, max_body=0)

    def _take(self, scan: Scan, messages: list[Message], reached: int) -> Steps:
        self.examined += len(messages)
        with self._or_give_up(scan):
            self._step_done(scan, (yield from scan.take(messages, reached)))

    @contextmanager
    def _or_give_up(self, scan: Scan) -> Iterator[None]:
        """If a step fails, skip its queue for a while and go on with the other queues' scans."""
        try:
            yield
        except Exception:
            log.exception("a scan of %s failed", quoted(scan.queue.address))
            self.forget(scan.queue)
            self._oldest_scans.pop(scan.queue, None)
            self._failed.add(scan.queue)
            self._timers.later(FAILURE_DELAY, partial(self._failed.discard, scan.queue))
            self._timers.later(0, self._read)

    def _step_done(self, scan: Scan, work: float) -> None:
        scan.ended_at, queue = self._timers.now(), scan.queue
        if scan.finished and self._head_scans.get(queue) is scan:
            self._head_results[queue] = self._head_scans.pop(queue)
        elif scan.finished and self._selector_scans.get(queue) is scan:
            self._selector_results[queue] = self._selector_scans.pop(queue)
        elif scan.finished and self._oldest_scans.get(queue) is scan:
            del self._oldest_scans[queue]
        self._timers.later(work / self._pace(), self._read)

    def _pace(self) -> int:
        (then, before), broker = self._traffic, self._broker
        now, count = self._traffic = (
            self._timers.now(),
            broker.context.received + broker.context.delivered,
        )
        return BUSY_PACE if count - before > BUSY_FROM * max(now - then, 0.01) else QUIET_PACE
