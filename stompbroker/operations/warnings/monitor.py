"""The round that looks for every kind of trouble."""

from collections.abc import Iterator
from functools import partial
from itertools import repeat

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.topic_subscription import TopicSubscription
from stompbroker.operations import wording
from stompbroker.operations.background import Rounds, Timers, all_subscriptions
from stompbroker.operations.statistics.history import Recorder
from stompbroker.operations.statistics.scan_scheduler import Surveyor
from stompbroker.operations.warnings import consumer_checks, selector_checks
from stompbroker.operations.warnings.active import Board, Finding

INTERVAL = 1.0
NEARLY_FULL = 0.8
# In a round's steps, where a glance at one object is 1: checking a backlog, wording a warning.
BACKLOG_COST = 5
WORDING_COST = 10


class Watch:
    def __init__(
        self, broker: Broker, timers: Timers, recorder: Recorder, surveyor: Surveyor
    ) -> None:
        self._broker = broker
        self._now = timers.now
        self._recorder = recorder
        self._surveyor = surveyor
        self.board = Board(broker.settings.admin.warn_after)
        Rounds(timers, INTERVAL, self._look)

    def _look(self) -> Iterator[None]:
        broker, clock = self._broker, self._now
        notice = self.board.begin()
        notice.add(_check_store(broker), clock())
        for queue in list(broker.directory.queues.values()):
            if (queue.depth or queue.delayed or queue.subscribed) and not queue.gone:
                shown = notice.add(self._check_queue(queue, now := clock()), now)
                yield from repeat(None, _cost(queue) + WORDING_COST * shown)
            yield
        for each in all_subscriptions(broker):
            if each.held or each.pulls_only or isinstance(each, TopicSubscription):
                now = clock()
                found = consumer_checks.check_subscription(each, self._recorder, now)
                yield from repeat(None, WORDING_COST * notice.add(found, now))
            yield
        self.board.post(notice)
        yield from self._surveyor.prune()

    def _check_queue(self, queue: Queue, now: float) -> Iterator[Finding]:
        if queue.ready:
            self._surveyor.review(queue)
            if queue.lanes and (survey := self._surveyor.survey_of(queue)) is not None:
                yield from selector_checks.check_selectors(queue, survey, now)
        if (queue.ready or queue.delayed) and queue.holds_dead_letters:
            yield Finding("dead-letters", queue, partial(self._dead_letters, queue, now))
        if queue.in_flight > 1 and len(queue.consumers) > 1:
            yield from consumer_checks.check_hoarding(queue, now)
        if queue.subscribed - len(queue.consumers) >= consumer_checks.MANY:
            yield from consumer_checks.check_churn(queue, self._recorder, now)

    def _dead_letters(self, queue: Queue, now: float) -> tuple[str, str]:
        count, oldest = queue.ready + queue.delayed, self._surveyor.oldest(queue)
        age = "" if oldest is None else f" The oldest came {wording.duration(now - oldest)} ago."
        verb = "waits" if count == 1 else "wait"
        return (
            f"{wording.counted(count, 'dead letter')} {verb} here.{age}",
            "Each one's dlqDeliveryFailureCause header says why it failed. Fix the cause, then "
            "retry them to their own queues, or purge them.",
        )


def _cost(queue: Queue) -> int:
    """Where consumers differ in their selectors, what they hold may be tried on each other."""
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
