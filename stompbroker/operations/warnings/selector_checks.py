"""Warnings about messages that selectors leave waiting."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.ports import keys
from stompbroker.operations import wording
from stompbroker.operations.snapshots import HeaderValue
from stompbroker.operations.statistics.scan_scheduler import ScanScheduler, unmatched_by_lanes
from stompbroker.operations.statistics.scans import Example, SelectorScan
from stompbroker.operations.times import to_wall
from stompbroker.operations.warnings.findings import Finding
from stompbroker.operations.warnings.watch import NO_BURST, QueueWatch, linger
from stompbroker.selector import Selector, near_miss
from stompbroker.selector.errors import one_line, shown

# Looking for a near miss is expensive, so it is done for a queue's oldest selectors only.
MOST_STARVED = 10

CORRECT_IT = (
    "Correct the selector, or the header that the producer sends. "
    "Names and values must agree exactly, in letter case too."
)
_COMPARE_IT = (
    "Compare the selector with the headers of a waiting message. "
    "If it is right, its messages are not being sent to this queue."
)
_AFTER_PAGE = ("blocked-behind-page",)


def count_unmatched(queue: Queue, scan: SelectorScan | None) -> tuple[int, bool]:
    """The count, and whether it is complete."""
    if (exact := unmatched_by_lanes(queue)) is not None:
        return exact, True
    if scan is None:
        return 0, False
    return min(scan.unmatched, queue.ready), scan.finished


def check_selectors(
    queue: Queue, watch: QueueWatch, scans: ScanScheduler, now: float
) -> Iterator[Finding]:
    scan = scans.selector_scan(queue) if queue.ready and queue.consumers.lanes else None
    count, complete = (0, True) if scan is None else count_unmatched(queue, scan)
    expiring = watch.expiries.within(linger(queue.context), now)
    findings: list[Finding] = []
    if scan is not None and count:
        watch.unmatched = scan if scan.unmatched else watch.unmatched
        findings += _check_unmatched(queue, scan, count, complete, expiring)
    elif watch.unmatched is not None and expiring:
        findings += _check_expired(queue, watch.unmatched)
    else:
        watch.unmatched = None
    yield from findings
    for finding in _check_visitor(queue, watch, scans.head(queue), now):
        if all(each.subject != finding.subject for each in findings):
            yield finding
    if scan is not None and queue.consumers.front is not None and not queue.paused:
        yield from _check_page(queue, queue.consumers.front, scan)


def _check_unmatched(
    queue: Queue, scan: SelectorScan, count: int, complete: bool, expiring: bool
) -> Iterator[Finding]:
    # These checks compare with a message's `enqueued`, so they use the wall clock.
    clock = queue.context.clock
    now = clock.wall()
    # Replies that each wait a moment for their consumer are unmatched, but not stuck.
    seen_at = now if scan.undisturbed else to_wall(clock, scan.began_at)
    since, warn_after = scan.unmatched_since, queue.context.settings.admin.warn_after
    stuck = since is not None and (expiring or seen_at - since >= warn_after)
    starved = list(islice(_starved_lanes(queue, scan), MOST_STARVED))
    mistyped = [lane for lane in starved if stuck and scan.hint(lane)]
    # Where messages expire, an example would be gone before anyone looked at it.
    example = None if expiring else scan.oldest_unmatched
    # A mistyped selector is the cause. Otherwise the messages say more than the selectors do.
    yield Finding(
        "unmatched-messages",
        queue,
        partial(_unmatched, queue, scan, count, complete, now),
        consumer=None if scan.blocker is None or scan.blocker.closed else scan.blocker,
        example=example,
        certain=stuck,
        follows=("starved-selector", "blocked-behind-page") if mistyped else _AFTER_PAGE,
    )
    for lane in sorted(starved, key=lambda lane: lane not in mistyped):
        describe = partial(_starved, lane, scan, count)
        consumer = next(iter(lane.round_robin.consumers))
        follows = (
            () if lane in mistyped else ("unmatched-messages", "starved-selector", *_AFTER_PAGE)
        )
        text = lane.selector and lane.selector.text
        example = scan.example_for(lane) if stuck and not expiring else None
        yield Finding("starved-selector", queue, describe, text, consumer, example, stuck, follows)


def _check_expired(queue: Queue, scan: SelectorScan) -> Iterator[Finding]:
    """The messages that a selector missed have expired, which has not made it right."""
    for lane in islice(_starved_lanes(queue, scan), MOST_STARVED):
        if lane.selector is not None and (hint := scan.hint(lane)):
            describe = partial(_starved_until_expiry, lane, hint)
            consumer = next(iter(lane.round_robin.consumers))
            yield Finding("starved-selector", queue, describe, lane.selector.text, consumer)


def _check_visitor(
    queue: Queue, watch: QueueWatch, head: Message | None, now: float
) -> Iterator[Finding]:
    """A consumer that keeps reconnecting may never stay for long enough to be scanned."""
    quiet = 2 * linger(queue.context)
    served, watch.acknowledged = queue.acknowledged != watch.acknowledged, queue.acknowledged
    if (left := queue.consumers.last_starved) is not None:
        if watch.visitor is None or watch.visitor.text != left.text:
            watch.visitor, watch.visits = left, NO_BURST
        watch.visits = watch.visits.updated(watch.visits.total + 1, now, quiet)
        queue.consumers.last_starved = None
    if (
        not queue.ready
        or not watch.visits.within(quiet, now)
        or (served and not queue.consumers.lanes)
    ):
        watch.visitor = None
    if (selector := watch.visitor) is None or watch.visits.rounds < 2 or head is None:
        return
    takers = (lane for lane in queue.consumers.index.candidates(head) if lane.selects(head))
    if not head.matches(selector) and not any(takers):
        describe = partial(_starved_visitor, selector, head, queue.ready)
        example = Example(head.id, head.key)
        yield Finding("starved-selector", queue, describe, selector.text, example=example)


def _starved_lanes(queue: Queue, scan: SelectorScan) -> Iterator[Lane]:
    for lane in queue.consumers.lanes.values():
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
    match = "matches" if count == 1 else "match"
    if (blocker := scan.blocker) is None:
        summary = f"{amount} {match} no consumer's selector."
        advice = (
            "Start a consumer whose selector covers them, or correct the selector or the "
            "producer. If nobody needs them, move or purge them, and send such messages with an "
            "expires header."
        )
    else:
        claim = (
            "has the queue exclusively"
            if blocker is queue.consumers.exclusive
            else "owns their group"
        )
        summary = (
            f"{amount} {match} no consumer that may have them: {wording.who(blocker)} {claim}, "
            "and does not select them."
        )
        advice = "Widen that consumer's selector, or disconnect it so that another takes over."
    if scan.unmatched_since is not None:
        summary += f" The oldest has waited {wording.duration(now - scan.unmatched_since)}."
    if values := scan.commonest(3):
        summary += f" Commonest: {', '.join(_value(each, count) for each in values)}."
    return summary, advice


def _value(entry: HeaderValue, most: int) -> str:
    """Messages may have left since the scan, so its count can be too high."""
    value = "missing" if entry.value is None else f"= {shown(entry.value)}"
    return f"{one_line(entry.header)} {value} ({min(entry.count, most):,})"


def _selector_of(lane: Lane) -> str:
    return wording.line(lane.selector.text) if lane.selector else "(none)"


def _starved(lane: Lane, scan: SelectorScan, unmatched: int) -> tuple[str, str]:
    summary = (
        f"The selector {_selector_of(lane)} has never matched, beside "
        f"{wording.counted(unmatched, 'message')} that no consumer takes."
    )
    return _with_hint(summary, scan.hint(lane))


def _starved_until_expiry(lane: Lane, hint: str) -> tuple[str, str]:
    summary = f"The selector {_selector_of(lane)} has never matched, and the messages expire."
    return _with_hint(summary, hint)


def _starved_visitor(selector: Selector, head: Message, waiting: int) -> tuple[str, str]:
    summary = (
        f"A consumer keeps subscribing with the selector {wording.line(selector.text)} and "
        f"leaving without a match, beside {wording.counted(waiting, 'waiting message')}."
    )
    return _with_hint(summary, near_miss(selector, [head.headers]))


def _with_hint(summary: str, hint: str | None) -> tuple[str, str]:
    return (summary, _COMPARE_IT) if hint is None else (f"{summary} {hint}", CORRECT_IT)


def _blocked(lane: Lane, matches: int) -> tuple[str, str]:
    page = wording.counted(lane.queue.policy.page_size, "message")
    return (
        f"The selector {_selector_of(lane)} matches {wording.counted(matches, 'message')} beyond "
        f"the first page of {page}, where selector_scan = page does not let it look.",
        "Set selector_scan = all for this queue, or raise its page_size. "
        "Until then, consume, move or purge the messages at its head.",
    )
