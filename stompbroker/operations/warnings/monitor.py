"""Runs every check periodically, and updates the active warnings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf

from stompbroker.core.broker import Broker
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.delivery.topic_subscription import TopicSubscription
from stompbroker.operations.background import PeriodicTask, Round, Timers, all_subscriptions
from stompbroker.operations.statistics.history import History
from stompbroker.operations.statistics.ready_times import ReadyTimes
from stompbroker.operations.statistics.scan_scheduler import ScanScheduler
from stompbroker.operations.warnings import consumer_checks, queue_checks, selector_checks
from stompbroker.operations.warnings.active import ActiveWarnings, log
from stompbroker.operations.warnings.broker_checks import BrokerChecks
from stompbroker.operations.warnings.findings import Finding
from stompbroker.operations.warnings.overdue import OverdueCheck
from stompbroker.operations.warnings.topic_checks import TopicChecks
from stompbroker.operations.warnings.watch import QueueWatch
from stompbroker.operations.warnings.wildcards import Wildcards

INTERVAL = 1.0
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
        self._ready_times = ReadyTimes(broker.context)
        broker.context.latencies.ready_since = self._ready_times.of
        self._overdue = OverdueCheck(self._ready_times, scans, history)
        self._broker_checks = BrokerChecks(broker)
        self._topics = TopicChecks()
        self._wildcards = Wildcards(broker.directory.queues.values())
        restored = (queue for queue in broker.directory.queues.values() if queue.depth)
        self._watches = {queue: QueueWatch(floor=-inf) for queue in restored}
        # A queue without a watch was empty at this time, or did not exist.
        self._last_round_began = self._now()
        self.active_warnings = ActiveWarnings(broker.context)
        # This has a task of its own, so that it stays regular when the other round is long.
        PeriodicTask(timers, INTERVAL, self._check_broker)
        PeriodicTask(timers, INTERVAL, self._check_destinations)

    def _check_broker(self) -> Round:
        self._ready_times.mark()
        now = self._now()
        yield self._update(None, now, self._broker_checks.check(now))

    def _check_destinations(self) -> Round:
        directory, active, began = self._broker.directory, self.active_warnings, self._now()
        self._topics.begin_round()
        self._wildcards.begin_round()
        found: defaultdict[Destination | None, list[Finding]] = defaultdict(list)
        yield from self._check_subscriptions(found)
        for queue in list(directory.queues.values()):
            if queue.gone or (queue not in found and self._is_at_rest(queue, began)):
                yield 1
            else:
                yield self._check_queue(queue, found.get(queue, ()))
        for topic in list(directory.topics.values()):
            if topic.expired or topic.dropped or topic in found or active.watches(topic):
                now = self._now()
                own = self._topics.check_topic(topic, now)
                yield self._update(topic, now, found.get(topic, ()), own)
            else:
                yield 1
        self._last_round_began = began
        yield from self._forget_deleted()
        yield from self._scans.prune()

    def _check_subscriptions(self, found: defaultdict[Destination | None, list[Finding]]) -> Round:
        for each in all_subscriptions(self._broker):
            on_topic = isinstance(each, TopicSubscription)
            if isinstance(each, QueueSubscription) and not each.closed:
                self._wildcards.note(each)
            if not each.closed and (each.held or each.pulls_only or on_topic):
                now = self._now()
                checks = [consumer_checks.check_subscription(each, self._history, now)]
                if isinstance(each, TopicSubscription):
                    checks.append(self._topics.check_subscriber(each, now))
                for finding in _collect(checks):
                    found[finding.destination].append(finding)
            yield 1

    def _is_at_rest(self, queue: Queue, now: float) -> bool:
        """Most queues are empty, and nothing has happened to them that a check would count."""
        if queue.depth or queue.delayed or self.active_warnings.watches(queue):
            return False
        if queue.record.selector and not queue.enqueued:
            return False
        events = queue.consumers.subscribed + queue.refused + queue.expired + queue.dropped
        if (watch := self._watches.get(queue)) is None:
            return not events
        watch.note_empty(now)
        bursts = watch.refusals, watch.expiries, watch.drops
        return events == watch.subscribed + sum(each.total for each in bursts)

    def _check_queue(self, queue: Queue, found: Iterable[Finding]) -> int:
        """Returns what that cost."""
        if (watch := self._watches.get(queue)) is None:
            watch = self._watches[queue] = QueueWatch(self._last_round_began)
        now = self._now()
        queue_checks.note_counters(queue, watch, now)
        checks = (
            self._overdue.check(queue, watch, now),
            queue_checks.check_queue(queue, watch, self._scans, self._wildcards, now),
            self._check_consumers(queue, watch, now),
        )
        findings = _collect((found, *checks))
        for finding in findings:
            finding.wildcard = self._wildcards.behind(finding, queue)
        return _cost(queue) + self._update(queue, now, findings)

    def _check_consumers(self, queue: Queue, watch: QueueWatch, now: float) -> Iterator[Finding]:
        if queue.ready:
            self._scans.schedule(queue)
        if watch.subscribed:
            yield from selector_checks.check_selectors(queue, watch, self._scans, now)
        if queue.record.selector:
            yield from self._topics.check_durable(queue, now)
        if queue.in_flight > 1 and queue.consumer_count > 1:
            yield from consumer_checks.check_hoarding(queue, now)
        if watch.subscribed - queue.consumer_count >= consumer_checks.MANY:
            yield from consumer_checks.check_churn(queue, self._history, now)

    def _update(
        self, destination: Destination | None, now: float, *checks: Iterable[Finding]
    ) -> int:
        return 1 + WORDING_COST * self.active_warnings.update(destination, _collect(checks), now)

    def _forget_deleted(self) -> Round:
        for destination in self.active_warnings.destinations():
            if destination.gone:
                self.active_warnings.forget(destination)
            yield 0
        for queue in list(self._watches):
            if queue.gone:
                del self._watches[queue]
            yield 0
        for named in list(self._wildcards.named_at):
            if named.gone:
                del self._wildcards.named_at[named]
            yield 0
        for topic in list(self._topics.watches):
            if topic.gone:
                del self._topics.watches[topic]
            yield 0


def _collect(checks: Iterable[Iterable[Finding]]) -> list[Finding]:
    """A check that raises does not affect the others."""
    findings: list[Finding] = []
    for check in checks:
        try:
            findings.extend(check)
        except Exception:
            log.exception("a check for warnings failed")
    return findings


def _cost(queue: Queue) -> int:
    """The hoarding check asks each consumer, and with several selectors tries held messages."""
    tries = (
        min(queue.in_flight, consumer_checks.MOST_TRIES) if len(queue.consumers.lanes) > 1 else 0
    )
    return BACKLOG_COST * bool(queue.ready) + (tries + queue.consumer_count) // 10
