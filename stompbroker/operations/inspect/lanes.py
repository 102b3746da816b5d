"""The counts of one selector of a queue. Its consumers' groups count with it."""

from typing import Literal

from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.delivery.queue.pool import Pool
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.ports import keys
from stompbroker.operations.snapshots import SelectorInfo
from stompbroker.operations.statistics.scan_scheduler import ScanScheduler, withholds
from stompbroker.operations.statistics.scans import unfiltered
from stompbroker.operations.thread_call import Work, total

# On a queue that keeps changing, a count is shown as complete for this many seconds.
FRESH_FOR = 5.0


def count_matches(lane: Lane, scans: ScanScheduler) -> tuple[int, bool]:
    """How many ready messages it selects, and whether that count is complete."""
    queue, buffered = lane.queue, len(lane.buffer)
    if unfiltered(lane) or not queue.ready:
        return queue.ready, True
    if lane.position == keys.END and not withholds(queue):
        return buffered, True
    scan = scans.selector_scan(queue)
    if scan is None or lane not in scan.lanes:
        return buffered, False
    age = queue.context.clock.monotonic() - scan.began_at
    fresh = scan.finished and (scan.current or age <= FRESH_FOR)
    return min(queue.ready, max(buffered, scan.matches[lane])), fresh


def describe_lane(lane: Lane, scans: ScanScheduler) -> Work[SelectorInfo]:
    in_groups = yield from total(lane.group_lanes, lambda own: len(own.buffer))
    to_groups = yield from total(lane.group_lanes, lambda own: own.delivered)
    queue, readers = lane.queue, lane.round_robin
    matches, complete = count_matches(lane, scans)
    caught_up = lane.position == keys.END or not queue.ready
    share = 1.0 if caught_up else _share(lane, scans)
    # A durable subscription's selector and noLocal apply before its messages reach the queue.
    selector = lane.selector.text if lane.selector else queue.record.selector or None
    return SelectorInfo(
        selector=selector,
        no_local=lane.not_from is not None or queue.record.no_local,
        wildcard=str(readers.addresses[0]) if isinstance(readers, Pool) else None,
        consumers=len(readers.consumers),
        matches=matches,
        complete=complete,
        buffered=len(lane.buffer) + in_groups,
        delivered=lane.delivered + lane.delivered_aside + to_groups,
        ever_matched=lane.ever_matched or matches > 0 or _was_fed(queue),
        paging="caught-up" if caught_up else _paging(lane),
        paged_share=share and round(share, 4),
    )


def _was_fed(queue: Queue) -> bool:
    return queue.record.kind == "durable" and bool(queue.enqueued or queue.length)


def _share(lane: Lane, scans: ScanScheduler) -> float | None:
    buffered, scan = len(lane.buffer) / lane.queue.ready, scans.selector_scan(lane.queue)
    if unfiltered(lane):
        return buffered
    if scan is not None and scan.finished and lane in scan.lanes:
        return max(buffered, scan.share_before(lane.position))
    return None


def _paging(lane: Lane) -> Literal["reading", "page-full", "behind-page"]:
    if lane.position >= lane.ceiling:
        return "behind-page"
    return "reading" if lane.has_room() else "page-full"
