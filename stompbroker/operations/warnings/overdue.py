"""The symptom: a message has been ready or held for longer than its queue's `max_wait`.

The queue is read only when its watch's floor is that old, so a healthy one is read at most once
per `max_wait`.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.headers.flow import Refusal
from stompbroker.core.ports import keys
from stompbroker.operations import wording
from stompbroker.operations.statistics.history import History
from stompbroker.operations.statistics.rates import time_to_drain
from stompbroker.operations.statistics.ready_times import ReadyTimes
from stompbroker.operations.statistics.scan_scheduler import ScanScheduler
from stompbroker.operations.statistics.scans import Example, OldestScan
from stompbroker.operations.warnings.findings import Finding
from stompbroker.operations.warnings.watch import QueueWatch
from stompbroker.selector.errors import shown

LANES_ASKED = 100


class Cause(NamedTuple):
    name: str
    sentence: str
    advice: str
    consumer: Subscription | None = None


class OverdueCheck:
    def __init__(self, ready_times: ReadyTimes, scans: ScanScheduler, history: History) -> None:
        self._ready_times = ready_times
        self._scans = scans
        self._history = history

    def check(self, queue: Queue, watch: QueueWatch, now: float) -> Iterator[Finding]:
        max_wait = queue.policy.max_wait
        if not queue.depth:
            watch.floor = now
        if max_wait is None or now - watch.floor <= max_wait:
            watch.oldest = watch.next_oldest = None
            watch.overdue = False
            return
        self._look(queue, watch, now, max_wait)
        scan = watch.oldest
        if scan is None or scan.message is None:
            return
        # If messages have left since the scan, it only proves what was overdue at that time.
        # A warning that already stands stays until the next scan has answered.
        proven_at = now if scan.current or watch.overdue else scan.began_at
        watch.overdue = proven_at - watch.floor > max_wait
        if watch.overdue:
            message = queue.backlog.resident.get(scan.message.key, scan.message)
            cause = self._cause(message, now, max_wait)
            yield Finding(
                "overdue",
                queue,
                partial(_overdue, now - watch.floor, max_wait, cause),
                consumer=cause.consumer,
                example=Example(message.id, message.key),
                cause=cause.name,
                since=watch.floor,
            )

    def _look(self, queue: Queue, watch: QueueWatch, now: float, max_wait: float) -> None:
        _take_result(watch)
        if watch.oldest is not None and watch.oldest.current and watch.oldest.message is not None:
            return
        if now - watch.floor > max_wait:
            watch.next_oldest = watch.next_oldest or OldestScan(queue, now, self._ready_times)
            self._scans.run(watch.next_oldest)
            _take_result(watch)

    def _cause(self, message: Message, now: float, max_wait: float) -> Cause:
        """Lasting reasons come before passing ones, as in a message's verdicts."""
        queue, holder = message.queue, message.holder
        if holder is not None:
            # Behind a long backlog the oldest message is always one that was just delivered.
            silence = now - (holder.waiting_for_ack_since or now)
            usual = holder.time_to_ack or max_wait
            if not queue.ready or silence > 2 * usual:
                return _held(message, holder)
        if queue.paused:
            return Cause("paused", "The queue is paused.", "Resume the queue.")
        if not queue.consumer_count:
            return _unattended(queue)
        if queue.groups.is_held_back(message):
            return Cause(
                "group-waiting",
                f"An earlier message of its group, {shown(message.group or '')}, has failed and "
                "goes first.",
                "Fix or purge the failing message, or set group_retry = skip to let the rest pass.",
            )
        taker = holder or _taker(message)
        if taker is None:
            return Cause(
                "unmatched",
                "No consumer that may have it selects it.",
                "Start a consumer that selects it, or move or purge it.",
            )
        recent = self._history.queues.recent(queue, now)
        refusal = taker.refusal(message.size, queue)
        flowing = recent.counts[1] or now - taker.last_ack_at < 2 * (taker.time_to_ack or 0)
        if refusal is not None and (not flowing or refusal is Refusal.NOT_PULLING):
            return Cause(
                "refused",
                f"Consumer {wording.who(taker)} cannot take it. "
                + wording.refusal(refusal, taker, queue),
                "See what holds that consumer up, or start another.",
                taker,
            )
        if queue.policy.prioritized and holder is None and _is_outranked(message):
            return Cause(
                "outranked",
                "Messages of a higher priority keep going first.",
                "Add consumers, or give the messages of low priority a queue of their own.",
            )
        return _busy(queue, recent.rate(0), recent.rate(1))


def _take_result(watch: QueueWatch) -> None:
    if (scan := watch.next_oldest) is not None and scan.finished:
        watch.oldest, watch.next_oldest = scan, None
        watch.floor = max(watch.floor, scan.since)


def _taker(message: Message) -> Subscription | None:
    queue = message.queue
    if (only := queue.consumers.exclusive or queue.groups.owner(message)) is not None:
        return only if only.selects(message) else None
    lanes = list(islice(queue.consumers.index.candidates(message), LANES_ASKED))
    selecting = (lane for lane in lanes if lane.selects(message))
    return next((each for lane in selecting for each in lane.round_robin.consumers), None)


def _is_outranked(message: Message) -> bool:
    """Whether a message of a higher priority is next in line, or being worked on."""
    rank = message.key & ~keys.SEQUENCE_MASK
    for lane in islice(message.queue.consumers.lanes.values(), LANES_ASKED):
        held = (next(iter(each.window), None) for each in islice(lane.round_robin.consumers, 5))
        ahead = [delivery[0] for delivery in held if delivery and delivery[0].holder]
        ahead += islice(lane.buffer, 1)
        if any(each.destination is message.queue and each.key < rank for each in ahead):
            return True
    return False


def _held(message: Message, holder: Subscription) -> Cause:
    who = wording.who(holder)
    if holder.window.uncommitted and holder.window.token_for(message.id) is None:
        return Cause(
            "transaction",
            f"Consumer {who} has answered it in a transaction that is still open.",
            "Have it commit or abort. Disconnecting it gives the message back to the queue.",
            holder,
        )
    return Cause(
        "held",
        f"Consumer {who} holds it, and has not acknowledged it.",
        "If it hangs, or has skipped this message, disconnect it. If jobs take this long, "
        "raise max_wait.",
        holder,
    )


def _unattended(queue: Queue) -> Cause:
    if queue.record.kind == "durable":
        return Cause(
            "subscriber-away",
            "The durable subscriber is away.",
            "Have it subscribe again. If it is gone for good, delete this subscription.",
        )
    return Cause(
        "no-consumer",
        "The queue has no consumers.",
        "Start one. If its messages are meant to wait this long, raise max_wait.",
    )


def _busy(queue: Queue, in_rate: float, out_rate: float) -> Cause:
    rates = f"{wording.rate(in_rate)} a second come in and {wording.rate(out_rate)} go out"
    backlog = f"the backlog of {queue.depth:,}"
    if (left := time_to_drain(queue.depth, in_rate, out_rate)) is None:
        return Cause(
            "busy",
            f"The consumers do not keep up: {rates}, so {backlog} will not drain.",
            "Add consumers, or make them faster.",
        )
    return Cause(
        "busy",
        f"The queue is busy: {rates}, so {backlog} will have drained in about "
        f"{wording.duration(left)}.",
        "Add consumers to drain it sooner. If such waits are normal here, raise max_wait.",
    )


def _overdue(age: float, max_wait: float, cause: Cause) -> tuple[str, str]:
    return (
        f"The oldest message has waited {wording.duration(age)}, and max_wait is "
        f"{wording.duration(max_wait)}. {cause.sentence}",
        cause.advice,
    )
