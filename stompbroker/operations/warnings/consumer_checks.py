"""Warnings about how consumers behave. Every time here is monotonic."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import cast

from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.message import Message
from stompbroker.core.delivery.queue.lane import Lane
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic_subscription import TopicSubscription
from stompbroker.core.headers.flow import Refusal
from stompbroker.operations import wording
from stompbroker.operations.statistics.history import History
from stompbroker.operations.statistics.rates import Recent
from stompbroker.operations.statistics.scans import Example
from stompbroker.operations.warnings.findings import AFTER_VISITS, Finding

# A wait of fewer seconds than this is normal, and is never reported.
SHORTEST_WAIT = 1.0
# Empty pulls and short subscriptions are reported once they reach both this count and this rate.
MANY = 10
MANY_A_SECOND = 2
# These bound the search for a buffered message that an idle consumer could take.
BUFFERED_TRIED = 200
IDLE_TRIED = 10
MOST_TRIES = 1000
PEERS_ASKED = 20

_FULL = (Refusal.WINDOW, Refusal.BYTE_WINDOW)


def check_subscription(each: Subscription, history: History, now: float) -> Iterator[Finding]:
    if (destination := next(iter(each.destinations), None)) is None:
        return
    if each.held and now - each.last_ack_at >= SHORTEST_WAIT:
        yield from _check_stall(each, now)
    if each.pulls_only and not each.pulls:
        yield from _check_puller(each)
    elif each.empty_pulls:
        recent = history.subscriptions.recent(each, now, each.created_at)
        _, pulls, empty = recent.counts
        if _many(empty, recent) and empty >= 0.8 * pulls:
            yield Finding("empty-polling", destination, partial(_polling, each, recent), None, each)


def check_churn(queue: Queue, history: History, now: float) -> Iterator[Finding]:
    recent = history.queues.recent(queue, now)
    _, acknowledged, began, ended = recent.counts
    brief = min(began, ended)
    if _many(brief, recent) and acknowledged <= 2 * began:
        describe = partial(_churn, brief / recent.seconds)
        yield Finding("selector-churn", queue, describe, follows=AFTER_VISITS)


def _many(count: int, recent: Recent) -> bool:
    return count >= MANY and count >= MANY_A_SECOND * recent.seconds


def _check_stall(each: Subscription, now: float) -> Iterator[Finding]:
    silence = now - cast(float, each.waiting_for_ack_since)
    if silence < SHORTEST_WAIT:
        return
    oldest = next(iter(each.held.values()))[0]
    if _is_within_lease(each, oldest):
        return
    if not _should_have_answered(each, oldest.destination, silence):
        return
    usual = _usual_time(each, oldest.destination)
    if usual is None:
        timeout = each.context.settings.admin.warn_after
    else:
        # The time to an ACK includes the wait behind the rest of the window.
        timeout = usual * max(2, 5 / len(each.held))
    if silence >= timeout:
        describe = partial(_owing if wording.owes_oldest(each) else _stalled, each, silence)
        example = Example(oldest.id, oldest.key) if each.holds(oldest) else None
        # Each consumer is timed apart: among many workers, one or another is always slow.
        yield Finding(
            "stalled-consumer",
            oldest.destination,
            describe,
            each,
            each,
            example,
            follows=("hoarding-consumer", "stalled-consumer"),
        )


def _is_within_lease(each: Subscription, message: Message) -> bool:
    """A lease says how long a job may take, and the broker takes it back by itself."""
    leased = isinstance(each, QueueSubscription) and each.lease_for(message.destination)
    return bool(leased) and each.holds(message)


def _should_have_answered(each: Subscription, source: Destination, silence: float) -> bool:
    if not isinstance(each, QueueSubscription):
        # Until its window is full, a topic's subscriber loses nothing and holds nobody up.
        return _window_is_full(each)
    if len(each.held) > 1:
        return True
    # One long job is no trouble, unless others have to wait for it.
    max_wait = source.policy.max_wait
    if max_wait is not None and silence > max_wait:
        return True
    return any(refusal in _FULL for refusal in islice(each.upcoming(), PEERS_ASKED))


def _window_is_full(each: Subscription) -> bool:
    if each.refusal() in _FULL:
        return True
    # Whether a byte window is full depends on the size of the next message.
    return each.window_size is not None and Refusal.BYTE_WINDOW in each.upcoming()


def _usual_time(each: Subscription, source: Destination) -> float | None:
    """Return its usual time to an ACK. Before its first ACK, use that of its slowest peer."""
    if each.time_to_ack is not None or not isinstance(source, Queue):
        return each.time_to_ack
    times = (peer.time_to_ack for peer in islice(source.consumers, PEERS_ASKED))
    return max((time for time in times if time is not None), default=None)


def _check_puller(each: Subscription) -> Iterator[Finding]:
    describe = partial(_idle_puller, each)
    if isinstance(each, TopicSubscription) and each.backlog:
        yield Finding("idle-puller", each.backlog[0].destination, describe, None, each)
    elif isinstance(each, QueueSubscription):
        for lane in each.lanes():
            if lane.buffer and each.refusal(0, lane.queue) is Refusal.NOT_PULLING:
                example = Example(lane.buffer[0].id, lane.buffer[0].key)
                yield Finding("idle-puller", lane.queue, describe, None, each, example)
                return


def check_hoarding(queue: Queue, now: float) -> Iterator[Finding]:
    lanes = queue.consumers.lanes.values()
    consumers = {each: lane for lane in lanes for each in lane.round_robin.consumers}
    holders = [each for each in consumers if len(each.held) > 1]
    if not holders:
        return
    holders.sort(key=lambda each: len(each.held), reverse=True)
    idle = {lane: each for each, lane in consumers.items() if _has_spare_time(each, lane, now)}
    others, tries = list(islice(idle.values(), IDLE_TRIED)), 0
    for holder in holders if idle else ():
        own = idle.get(consumers[holder])
        takers = [own] if own else others
        for message, waited in _buffered(holder, queue, now):
            if (tries := tries + len(takers)) > MOST_TRIES:
                return
            sooner = (each for each in takers if not each.held or waited > 2 * _job_time(each))
            if taker := next((each for each in sooner if each.selects(message)), None):
                describe = partial(_hoarding, holder, taker)
                example = Example(message.id, message.key)
                yield Finding("hoarding-consumer", queue, describe, None, holder, example)
                break


def _has_spare_time(each: QueueSubscription, lane: Lane, now: float) -> bool:
    """A worker that keeps its queue empty has time to spare, even if it is seen at a job."""
    if lane.buffer or len(each.held) > 1 or wording.owes_oldest(each):
        return False
    refusal = each.refusal(0, lane.queue)
    if not each.held:
        return refusal is None
    on_time = now - cast(float, each.waiting_for_ack_since) <= 2 * _job_time(each)
    return each.time_to_ack is not None and on_time and refusal in (None, *_FULL)


def _job_time(each: Subscription) -> float:
    return each.time_to_ack or 0


def _buffered(
    holder: QueueSubscription, queue: Queue, now: float
) -> Iterator[tuple[Message, float]]:
    """Yield what it holds after its first message, and for how long. A group's must stay."""
    for message, delivered_at, _ in islice(holder.held.values(), 1, BUFFERED_TRIED):
        if now - delivered_at < SHORTEST_WAIT:
            return
        if message.destination is queue and message.group is None and holder.holds(message):
            yield message, now - delivered_at


def _hoarding(holder: QueueSubscription, idle: QueueSubscription) -> tuple[str, str]:
    summary = (
        f"Consumer {wording.who(holder)} holds {wording.counted(len(holder.held), 'message')} "
        f"while {wording.who(idle)}, which could take some, "
        f"{'has time to spare' if idle.held else 'is idle'}."
    )
    if holder.pulls_only:
        return summary, "Pull with a smaller count, so that the rest stay in the queue."
    return summary, (
        f"Lower its prefetch from {holder.prefetch or 'no cap'}: cap it on the queue, or have it "
        "subscribe with activemq.prefetchSize:1, or auto to follow its pace."
    )


def _stalled(each: Subscription, silence: float) -> tuple[str, str]:
    usual = each.time_to_ack
    habit = (
        "it has never sent one" if usual is None else f"it usually takes {wording.duration(usual)}"
    )
    holds = "has a full window of" if _window_is_full(each) else "holds"
    return (
        f"Consumer {wording.who(each)} {holds} "
        f"{wording.counted(len(each.held), 'message')} and has sent no ACK for "
        f"{wording.duration(silence)}; {habit}.",
        "See whether it hangs, or forgets to ACK. Disconnecting it gives a queue's messages to "
        "other consumers; the ack_timeout setting does that by itself.",
    )


def _owing(each: Subscription, silence: float) -> tuple[str, str]:
    full = " It gets no more until it answers." if _window_is_full(each) else ""
    return (
        f"Consumer {wording.who(each)} has let a lease expire, and has sent no ACK for "
        f"{wording.duration(silence)}. That message was taken back.{full}",
        "See whether it hangs, and restart it. If jobs take this long, have it extend its leases, "
        "or make them longer.",
    )


def _idle_puller(each: Subscription) -> tuple[str, str]:
    return (
        f"Consumer {wording.who(each)} has prefetch 0 and has never pulled, "
        "while messages wait for it.",
        "With prefetch 0 nothing is sent until the client asks, with a SEND to /pull. "
        "To have messages pushed one at a time, subscribe with activemq.prefetchSize:1.",
    )


def _polling(each: Subscription, recent: Recent) -> tuple[str, str]:
    return (
        f"Consumer {wording.who(each)} makes {recent.rate(2):,.0f} pulls a second "
        "that come back empty.",
        "Give the pulls a longer timeout, such as timeout:15000: the broker answers as soon as "
        "a message is there. Or leave an interval between them.",
    )


def _churn(rate: float) -> tuple[str, str]:
    return (
        f"{rate:,.0f} subscriptions a second begin and end here, for about one message each.",
        "Keep one subscription open. For replies, give each client a named or temporary reply "
        "queue (reply-to:/temp-queue/NAME) in place of a selector per request.",
    )
