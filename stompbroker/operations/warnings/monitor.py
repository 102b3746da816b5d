"""Runs every check periodically, and updates the active warnings."""

from collections.abc import Iterator
from functools import partial
from itertools import repeat

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.topic_subscription import TopicSubscription
from stompbroker.operations import wording
from stompbroker.operations.background import PeriodicTask, Timers, all_subscriptions
from stompbroker.operations.statistics.history import History
from stompbroker.operations.statistics.scan_scheduler import ScanScheduler
from stompbroker.operations.warnings import consumer_checks, selector_checks
from stompbroker.operations.warnings.active import ActiveWarnings, Finding

INTERVAL = 1.0
NEARLY_FULL = 0.8
# Checking a backlog and wording a warning count as this many objects in a round's budget.
BACKLOG_COST = 5
WORDING_COST = 10


class Monitor:
    def __init__(
        self, broker: Broker, timers: Timers, history: History, scans: ScanScheduler
    ) -> None:
        self._broker = broker
        self._now = timers.now
        self._history = history
        self._scans = scans
        self.active_warnings = ActiveWarnings(broker.clock, broker.settings.admin.warn_after)
        PeriodicTask(timers, INTERVAL, self._check_all)

    def _check_all(self) -> Iterator[None]:
        broker, clock = self._broker, self._now
        update = self.active_warnings.begin()
        update.add(_check_store(broker), clock())
        for queue in list(broker.directory.queues.values()):
            if (queue.depth or queue.delayed or queue.subscribed) and not queue.gone:
                shown = update.add(self._check_queue(queue, now := clock()), now)
                yield from repeat(None, _cost(queue) + WORDING_COST * shown)
            yield
        for each in all_subscriptions(broker):
            if each.held or each.pulls_only or isinstance(each, TopicSubscription):
                now = clock()
                found = consumer_checks.check_subscription(each, self._history, now)
                yield from repeat(None, WORDING_COST * update.add(found, now))
            yield
        self.active_warnings.apply(update)
        yield from self._scans.prune()

    def _check_queue(self, queue: Queue, now: float) -> Iterator[Finding]:
        if queue.ready:
            self._scans.schedule(queue)
            if queue.lanes and (scan := self._scans.selector_scan(queue)) is not None:
                yield from selector_checks.check_selectors(queue, scan)
        if (queue.ready or queue.delayed) and queue.holds_dead_letters:
            yield Finding("dead-letters", queue, partial(self._dead_letters, queue))
        if queue.in_flight > 1 and queue.consumer_count > 1:
            yield from consumer_checks.check_hoarding(queue, now)
        if queue.subscribed - queue.consumer_count >= consumer_checks.MANY:
            yield from consumer_checks.check_churn(queue, self._history, now)

    def _dead_letters(self, queue: Queue) -> tuple[str, str]:
        now = self._broker.clock.wall()
        count, oldest = queue.ready + queue.delayed, self._scans.oldest(queue)
        age = "" if oldest is None else f" The oldest came {wording.duration(now - oldest)} ago."
        verb = "waits" if count == 1 else "wait"
        return (
            f"{wording.counted(count, 'dead letter')} {verb} here.{age}",
            "Each one's dlqDeliveryFailureCause header says why it failed. Fix the cause, then "
            "retry them to their own queues, or purge them.",
        )


def _cost(queue: Queue) -> int:
    """With several selectors, the hoarding check also tries held messages on idle consumers."""
    tries = min(queue.in_flight, consumer_checks.MOST_TRIES) if len(queue.lanes) > 1 else 0
    return BACKLOG_COST * bool(queue.ready) + tries // 10


def _check_store(broker: Broker) -> Iterator[Finding]:
    store, fault = broker.store, broker.journal.fault
    size, capacity = store.size, store.capacity
    if fault is not None or not store.room:
        summary = f"The store refuses new messages: {fault or store.shortage}."
    elif capacity is not None and size >= NEARLY_FULL * capacity:
        summary = (
            f"The store is {size / capacity:.0%} full: {wording.size(size)} of "
            f"{wording.size(capacity)}. When it is full, sends are refused."
        )
    else:
        return
    advice = "Consume or purge the deepest queues, and raise max_size or free disk space."
    yield Finding("store-pressure", None, lambda: (summary, advice))
