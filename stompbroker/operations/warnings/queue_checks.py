"""Warnings about a queue as a whole."""

from collections.abc import Iterator
from functools import partial

from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.operations import wording
from stompbroker.operations.statistics.scan_scheduler import ScanScheduler
from stompbroker.operations.statistics.scans import Example
from stompbroker.operations.warnings.findings import AFTER_STUCK, AFTER_VISITS, Finding
from stompbroker.operations.warnings.watch import SHORTEST_LINGER, Burst, QueueWatch, linger
from stompbroker.operations.warnings.wildcards import Wildcards


def note_counters(queue: Queue, watch: QueueWatch, now: float) -> None:
    subscribed = queue.consumers.subscribed
    watch.visited, watch.subscribed = subscribed != watch.subscribed, subscribed
    if queue.refused or queue.expired or queue.dropped or queue.looped:
        quiet = linger(queue.context)
        watch.refusals = watch.refusals.updated(queue.refused, now, quiet)
        watch.expiries = watch.expiries.updated(queue.expired, now, quiet)
        watch.drops = watch.drops.updated(queue.dropped, now, quiet)
        watch.loops = watch.loops.updated(queue.looped, now, quiet)


def check_queue(
    queue: Queue, watch: QueueWatch, scans: ScanScheduler, wildcards: Wildcards, now: float
) -> Iterator[Finding]:
    # A client that connects for each job is a consumer, though it is seldom seen.
    attended = queue.consumer_count or watch.visited
    if queue.holds_dead_letters:
        if queue.ready or queue.delayed:
            yield Finding("dead-letters", queue, partial(_dead_letters, queue, scans))
    elif queue.ready and not attended and queue.record.kind != "durable":
        describe = partial(_no_consumer, queue, scans, wildcards)
        # An ACK changes the subject, and so restarts the timing.
        yield Finding("no-consumer", queue, describe, queue.acknowledged, follows=AFTER_VISITS)
    refusing = queue.refused and queue.limited
    if refusing and (queue.shortage(1, 1) or watch.refusals.within(SHORTEST_LINGER, now)):
        describe = partial(_full, queue, watch.refusals, now)
        yield Finding("queue-full", queue, describe, follows=AFTER_STUCK)
    if queue.dropped and watch.drops.within(linger(queue.context), now):
        describe = partial(_dropped, watch.drops, now)
        yield Finding("messages-dropped", queue, describe, follows=AFTER_STUCK)
    if queue.expired:
        yield from check_expiries(queue, watch.expiries, now)
    # Consumers that restart return their messages once, so one round is no loop.
    looping = watch.loops.rounds > 1 and watch.loops.within(linger(queue.context), now)
    if looping and queue.last_looped and (queue.depth or queue.delayed):
        message_id, deliveries = queue.last_looped
        describe = partial(_looping, watch.loops, message_id, deliveries)
        yield Finding("redelivery-loop", queue, describe, example=Example(message_id, 0))


def check_expiries(destination: Destination, expiries: Burst, now: float) -> Iterator[Finding]:
    if expiries.within(linger(destination.context), now):
        describe = partial(_expired, expiries, now)
        yield Finding("messages-dropped", destination, describe, follows=AFTER_STUCK)


def _age_of_oldest(queue: Queue, scans: ScanScheduler) -> str | None:
    oldest = scans.oldest(queue)
    return None if oldest is None else wording.duration(queue.context.clock.wall() - oldest)


def _dead_letters(queue: Queue, scans: ScanScheduler) -> tuple[str, str]:
    count, age = queue.ready + queue.delayed, _age_of_oldest(queue, scans)
    summary = f"{wording.counted(count, 'dead letter')} {'waits' if count == 1 else 'wait'} here."
    return (
        summary + (f" The oldest came {age} ago." if age else ""),
        "Each one's dlqDeliveryFailureCause header says why it failed. Fix the cause, then "
        "retry them to their own queues, or purge them.",
    )


def _no_consumer(queue: Queue, scans: ScanScheduler, wildcards: Wildcards) -> tuple[str, str]:
    count, age = queue.ready, _age_of_oldest(queue, scans)
    waiting = f"{wording.counted(count, 'message')} {'waits' if count == 1 else 'wait'}"
    if (wildcard := wildcards.departed(queue)) or queue.consumers.subscribed:
        whose = f"consumers of {wording.line(wildcard)}" if wildcard else "queue's consumers"
        summary = f"{waiting}, and the {whose} have all gone."
        advice = "Start the workers again, and see why they stopped."
    else:
        summary = f"{waiting}, and no consumer has subscribed since the broker started."
        advice = (
            "Start a consumer, or check the name that it subscribes to. If the queue is read "
            "only now and then, set ignore_warnings = no-consumer and a longer max_wait."
        )
    return summary + (f" The oldest came {age} ago." if age else ""), advice


def _full(queue: Queue, refusals: Burst, now: float) -> tuple[str, str]:
    fed = " Its topic's publishers are refused with it." if queue.feed else ""
    given = {}
    if (most := queue.policy.max_length) is not None:
        given["max_length"] = f"{most:,}"
    if (most := queue.policy.max_bytes) is not None:
        given["max_bytes"] = wording.size(most)
    at = " or ".join(f"{name} of {value}" for name, value in given.items())
    return (
        f"The queue has refused {wording.counted(refusals.count, 'send')} at its {at}, "
        f"the last {wording.ago(now - refusals.last_at)}.{fed}",
        f"Add consumers, purge what is not needed, or raise {' or '.join(given)}.",
    )


def _dropped(drops: Burst, now: float) -> tuple[str, str]:
    return (
        f"The full queue has dropped {wording.counted(drops.count, 'message')} to make room "
        f"(overflow = drop-oldest), the last {wording.ago(now - drops.last_at)}.",
        "Add consumers, or raise its limit. If only the newest messages matter, set "
        "ignore_warnings = messages-dropped.",
    )


def _expired(expiries: Burst, now: float) -> tuple[str, str]:
    return (
        f"{wording.counted(expiries.count, 'message')} expired before a consumer took "
        f"{'it' if expiries.count == 1 else 'them'}, the last "
        f"{wording.ago(now - expiries.last_at)}.",
        "Add consumers, or send with a later expires. If they are meant to expire, set "
        "ignore_warnings = messages-dropped.",
    )


def _looping(loops: Burst, message_id: str, deliveries: int) -> tuple[str, str]:
    return (
        f"The same messages keep coming back unacknowledged, {wording.counted(loops.count, 'time')}"
        f" so far. Message {wording.line(message_id)} has been delivered {deliveries:,} times.",
        "See why the consumers reject them, or leave without an ACK. Move or purge a message "
        "that can never succeed.",
    )
