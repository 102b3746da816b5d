"""Warnings about messages that selectors leave waiting."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.ports import keys
from stompbroker.operations import wording
from stompbroker.operations.snapshots import HeaderValue
from stompbroker.operations.statistics.scan_scheduler import unmatched_by_lanes
from stompbroker.operations.statistics.scans import SelectorScan
from stompbroker.operations.times import to_wall
from stompbroker.operations.warnings.active import Finding
from stompbroker.selector.errors import one_line, shown

# Looking for a near miss is expensive, so it is done for a queue's oldest selectors only.
MOST_STARVED = 10


def count_unmatched(queue: Queue, scan: SelectorScan | None) -> tuple[int, bool]:
    """The count, and whether it is complete."""
    if (exact := unmatched_by_lanes(queue)) is not None:
        return exact, True
    if scan is None:
        return 0, False
    return min(scan.unmatched, queue.ready), scan.finished


def check_selectors(queue: Queue, scan: SelectorScan) -> Iterator[Finding]:
    # These checks compare with a message's `enqueued`, so they use the wall clock.
    clock = queue.context.clock
    now = clock.wall()
    count, complete = count_unmatched(queue, scan)
    if count:
        # Replies that each wait a moment for their consumer are unmatched, but not stuck.
        seen_at = now if scan.undisturbed else to_wall(clock, scan.began_at)
        since = scan.unmatched_since
        stuck = since is not None and seen_at - since >= queue.context.settings.admin.warn_after
        describe = partial(_unmatched, queue, scan, count, complete, now)
        example = scan.oldest_unmatched
        yield Finding("unmatched-messages", queue, describe, example=example, certain=stuck)
        starved = list(islice(_starved_lanes(queue, scan), MOST_STARVED))
        if stuck and len(starved) > 1:
            starved.sort(key=lambda lane: scan.hint(lane) is None)
        for lane in starved:
            describe = partial(_starved, lane, scan, count)
            consumer = next(iter(lane.round_robin.consumers))
            yield Finding("starved-selector", queue, describe, lane, consumer, example, stuck)
    if queue.front is not None and not queue.paused:
        yield from _check_page(queue, queue.front, scan)


def _starved_lanes(queue: Queue, scan: SelectorScan) -> Iterator[Lane]:
    for lane in queue.lanes.values():
        if lane.selector is None or lane.ever_matched:
            continue
        scanned = scan.finished and lane in scan.lanes and not scan.matches[lane]
        if lane.position == keys.END or scanned:
            yield lane


def _check_page(queue: Queue, front: Lane, scan: SelectorScan) -> Iterator[Finding]:
    for lane, last in scan.last_match.items():
        if not lane.closed and not lane.buffer and last.key > front.position:
            describe = partial(_blocked, lane, scan.matches[lane])
            consumer = next(iter(lane.round_robin.consumers))
            # A delivery changes the subject and so restarts the timing: the lane is not blocked.
            subject = lane, lane.delivered
            yield Finding("blocked-behind-page", queue, describe, subject, consumer, last)


def _unmatched(
    queue: Queue, scan: SelectorScan, count: int, complete: bool, now: float
) -> tuple[str, str]:
    amount = f"{'' if complete else 'At least '}{wording.counted(count, 'waiting message')}"
    summary = f"{amount} {'matches' if count == 1 else 'match'} no consumer's selector."
    if scan.unmatched_since is not None:
        summary += f" The oldest has waited {wording.duration(now - scan.unmatched_since)}."
    if values := scan.commonest(3):
        summary += f" Commonest: {', '.join(map(_value, values))}."
    advice = (
        "Start a consumer whose selector covers them, or correct the selector or the producer. "
        "If nobody needs them, move or purge them, and send such messages with an expires header."
    )
    return summary, advice


def _value(entry: HeaderValue) -> str:
    value = "missing" if entry.value is None else f"= {shown(entry.value)}"
    return f"{one_line(entry.header)} {value} ({entry.count:,})"


def _selector_of(lane: Lane) -> str:
    return wording.line(lane.selector.text) if lane.selector else "(none)"


def _starved(lane: Lane, scan: SelectorScan, unmatched: int) -> tuple[str, str]:
    summary = (
        f"The selector {_selector_of(lane)} has never matched, beside "
        f"{wording.counted(unmatched, 'message')} that no consumer takes."
    )
    if (hint := scan.hint(lane)) is None:
        return summary, (
            "Compare the selector with the headers of a waiting message. "
            "If it is right, its messages are not being sent to this queue."
        )
    return f"{summary} {hint}", (
        "Correct the selector, or the header that the producer sends. "
        "Names and values must agree exactly, in letter case too."
    )


def _blocked(lane: Lane, matches: int) -> tuple[str, str]:
    page = wording.counted(lane.queue.policy.page_size, "message")
    return (
        f"The selector {_selector_of(lane)} matches {wording.counted(matches, 'message')} beyond "
        f"the first page of {page}, where selector_scan = page does not let it look.",
        "Set selector_scan = all for this queue, or raise its page_size. "
        "Until then, consume, move or purge the messages at its head.",
    )
