"""Samples the broker periodically, for the rate meters and for charts of the last hour."""

from collections.abc import Iterator
from operator import attrgetter
from typing import TypeVar

from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import Connection, connections_of
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic import Topic
from stompbroker.core.engine.agenda import Steps
from stompbroker.operations.background import PeriodicTask, Timers
from stompbroker.operations.snapshots import BrokerPoint, Point
from stompbroker.operations.statistics.rates import Counts, RateMeter
from stompbroker.operations.statistics.series import HOUR, TimeSeries
from stompbroker.operations.thread_call import Work, batches
from stompbroker.operations.times import to_wall

BROKER_STEP = 5.0
QUEUE_STEP = 10.0
# A queue gets a time series once it has traffic or a backlog, or is viewed.
# This limit keeps them within 20 MB.
MOST_SERIES = 1000

AnyPoint = TypeVar("AnyPoint", bound=Point)


def _queue_counts(queue: Queue) -> Counts:
    unsubscribed = queue.consumers.subscribed - queue.consumer_count
    return queue.enqueued, queue.acknowledged, queue.consumers.subscribed, unsubscribed


def _queue_sample(queue: Queue) -> Counts:
    return queue.enqueued, queue.acknowledged, queue.ready, queue.in_flight


class History:
    def __init__(self, broker: Broker, timers: Timers) -> None:
        self._broker = broker
        self._now = timers.now
        self._timers = timers
        now = timers.now()
        gone, closed = attrgetter("gone"), attrgetter("closed")
        self.traffic: RateMeter[Broker] = RateMeter(
            now, attrgetter("context.received", "context.delivered"), attrgetter("agenda.stopped")
        )
        self.queues: RateMeter[Queue] = RateMeter(now, _queue_counts, gone)
        self.topics: RateMeter[Topic] = RateMeter(now, lambda topic: (topic.enqueued,), gone)
        self.connections: RateMeter[Connection] = RateMeter(
            now, lambda connection: (connection.sent,), closed
        )
        self.subscriptions: RateMeter[Subscription] = RateMeter(
            now, attrgetter("delivered", "pulls", "empty_pulls"), closed
        )
        self._broker_series = TimeSeries(BROKER_STEP, now, self._broker_sample(0, 0))
        self._queue_series: dict[Queue, TimeSeries] = {}
        self._charting = False
        PeriodicTask(timers, BROKER_STEP, self._sample_rates)
        timers.later(BROKER_STEP, self._begin_charting)

    def broker_history(self) -> Work[tuple[BrokerPoint, ...]]:
        return self._points(self._broker_series, BrokerPoint)

    def queue_history(self, queue: Queue) -> Work[tuple[Point, ...]]:
        """A viewed queue always gets a series. At the limit it replaces the one longest idle."""
        all_series = self._queue_series
        if queue not in all_series:
            if len(all_series) >= MOST_SERIES:
                del all_series[min(all_series, key=lambda each: all_series[each].changed_at)]
            all_series[queue] = TimeSeries(QUEUE_STEP, self._now(), _queue_sample(queue))
        return self._points(all_series[queue], Point)

    def _points(self, series: TimeSeries, kind: type[AnyPoint]) -> Work[tuple[AnyPoint, ...]]:
        points = []
        for at, ins, outs, gauges in series.points(self._now()):
            points.append(kind(to_wall(self._broker.clock, at), ins, outs, *gauges))
            yield None
        return tuple(points)

    def _broker_sample(self, ready: int, in_flight: int) -> Counts:
        broker = self._broker
        counters = broker.context.received, broker.context.delivered
        return *counters, ready, in_flight, broker.memory.total, broker.store.size

    def _sample_rates(self) -> Iterator[None]:
        broker, clock = self._broker, self._now
        began = clock()
        self.traffic.sample(broker, began)
        for queue in list(broker.directory.queues.values()):
            used = self.queues.sample(queue, now := clock())
            if (used or queue.depth) and queue not in self._queue_series:
                self._start_series(queue, now)
            yield
        for topic in list(broker.directory.topics.values()):
            self.topics.sample(topic, clock())
            yield
        for connection in list(connections_of(broker).values()):
            self.connections.sample(connection, clock())
            yield
            for subscription in list(connection.subscriptions.values()):
                self.subscriptions.sample(subscription, clock())
                yield
        for meter in (self.queues, self.topics, self.connections, self.subscriptions):
            yield from meter.end_round(began)

    def _start_series(self, queue: Queue, now: float) -> None:
        if len(self._queue_series) >= MOST_SERIES or queue.temporary:
            return
        (enqueued, acknowledged, *_), seconds = self.queues.recent(queue, now)
        # Backlogs that only stand still leave half of the series for queues with traffic.
        if enqueued or acknowledged or (queue.depth and len(self._queue_series) < MOST_SERIES / 2):
            before = queue.enqueued - enqueued, queue.acknowledged - acknowledged
            series = TimeSeries(QUEUE_STEP, now - seconds, (*before, 0, 0))
            series.add(now, _queue_sample(queue))
            self._queue_series[queue] = series

    def _begin_charting(self) -> None:
        """Charts have a round of their own, since that of the rates is long with many subjects."""
        self._timers.later(BROKER_STEP, self._begin_charting)
        if not self._charting:
            self._charting = True
            self._broker.agenda.spawn(self._chart())

    def _chart(self) -> Steps:
        try:
            yield from self._extend_broker_series()
            yield from self._extend_queue_series()
        finally:
            self._charting = False

    def _extend_broker_series(self) -> Steps:
        depth = in_flight = 0
        for queues in batches(self._broker.directory.queues.values()):
            depth += sum(map(attrgetter("depth"), queues))
            in_flight += sum(map(attrgetter("in_flight"), queues))
            yield None
        self._broker_series.add(self._now(), self._broker_sample(depth - in_flight, in_flight))

    def _extend_queue_series(self) -> Steps:
        for queue in list(self._queue_series):
            if (series := self._queue_series.get(queue)) is None:
                continue
            now = self._now()
            crowded = len(self._queue_series) >= MOST_SERIES
            if queue.gone or (crowded and series.changed_at < now - HOUR):
                del self._queue_series[queue]
            elif now - series.sampled_at > QUEUE_STEP - BROKER_STEP / 2:
                series.add(now, _queue_sample(queue))
            yield None
