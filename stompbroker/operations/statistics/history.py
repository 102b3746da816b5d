"""Samples the broker periodically, for the rate meters and for charts of the last hour."""

from array import array
from collections.abc import Iterator
from operator import attrgetter

from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import Connection, connections_of
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic import Topic
from stompbroker.operations.background import PeriodicTask, Timers, all_subscriptions
from stompbroker.operations.snapshots import BrokerPoint, Point
from stompbroker.operations.statistics.rates import Counts, RateMeter
from stompbroker.operations.times import to_wall

HOUR = 3600
BROKER_STEP = 5.0
QUEUE_STEP = 10.0
# A queue gets a time series once it has traffic or is viewed. This limit keeps them within 15 MB.
MOST_SERIES = 1000


class TimeSeries:
    """Samples of two counters and some gauges. A run of equal samples is kept as its two ends."""

    __slots__ = ("_samples", "_width", "changed_at")

    def __init__(self, now: float, values: Counts) -> None:
        self._width = 1 + len(values)
        self._samples = array("d", (now, *values))
        self.changed_at = now

    def add(self, now: float, values: Counts) -> None:
        samples, width = self._samples, self._width
        new = array("d", values)
        if samples[1 - width :] != new:
            self.changed_at = now
        elif len(samples) > width and samples[1 - 2 * width : -width] == new:
            del samples[-width:]
        samples.append(now)
        samples.extend(new)
        while samples[width] <= now - HOUR:
            del samples[:width]

    @property
    def sampled_at(self) -> float:
        return self._samples[-self._width]

    def points(self, now: float, step: float) -> Iterator[tuple[float, float, float, list[int]]]:
        """Yield each step's monotonic time, two rates and gauges, expanding runs of samples."""
        samples, width = self._samples, self._width
        for place in range(width, len(samples), width):
            began, first_before, second_before = samples[place - width : place - width + 3]
            at, first, second, *gauges = samples[place : place + width]
            lasted = at - began
            rates = (first - first_before) / lasted, (second - second_before) / lasted
            for back in reversed(range(max(1, round(min(lasted, HOUR) / step)))):
                if (time := at - back * step) > now - HOUR:
                    yield time, round(rates[0], 2), round(rates[1], 2), list(map(int, gauges))


def _queue_counts(queue: Queue) -> Counts:
    unsubscribed = queue.subscribed - queue.consumer_count
    return queue.enqueued, queue.acknowledged, queue.subscribed, unsubscribed


def _queue_sample(queue: Queue) -> Counts:
    return queue.enqueued, queue.acknowledged, queue.ready, queue.in_flight


class History:
    def __init__(self, broker: Broker, timers: Timers) -> None:
        self._broker = broker
        self._now = timers.now
        self._began = now = timers.now()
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
        restored = sum(queue.ready for queue in broker.directory.queues.values())
        self._broker_series = TimeSeries(now, self._broker_sample(restored, 0))
        self._queue_series: dict[Queue, TimeSeries] = {}
        PeriodicTask(timers, BROKER_STEP, self._record)

    def broker_history(self) -> tuple[BrokerPoint, ...]:
        points = self._broker_series.points(self._now(), BROKER_STEP)
        return tuple(
            BrokerPoint(to_wall(self._broker.clock, at), ins, outs, *gauges)
            for at, ins, outs, gauges in points
        )

    def queue_history(self, queue: Queue) -> tuple[Point, ...]:
        """A viewed queue always gets a series. At the limit it replaces the one longest idle."""
        now = self._now()
        if queue not in self._queue_series:
            if len(self._queue_series) >= MOST_SERIES:
                del self._queue_series[
                    min(self._queue_series, key=lambda each: self._queue_series[each].changed_at)
                ]
            untouched = queue.enqueued == queue.acknowledged == queue.expired == 0
            series = self._queue_series[queue] = TimeSeries(
                self._began if untouched else now, _queue_sample(queue)
            )
            if now > series.sampled_at:
                series.add(now, _queue_sample(queue))
        points = self._queue_series[queue].points(now, QUEUE_STEP)
        return tuple(
            Point(to_wall(self._broker.clock, at), ins, outs, *gauges)
            for at, ins, outs, gauges in points
        )

    def _broker_sample(self, ready: int, in_flight: int) -> Counts:
        broker = self._broker
        counters = broker.context.received, broker.context.delivered
        return *counters, ready, in_flight, broker.memory.total, broker.store.size

    def _record(self) -> Iterator[None]:
        broker, clock = self._broker, self._now
        began = clock()
        self.traffic.sample(broker, began)
        ready = in_flight = 0
        for queue in list(broker.directory.queues.values()):
            ready += queue.ready
            in_flight += queue.in_flight
            if self.queues.sample(queue, now := clock()) and queue not in self._queue_series:
                self._start_series(queue, now)
            yield
        self._broker_series.add(clock(), self._broker_sample(ready, in_flight))
        yield from self._extend_series()
        for topic in list(broker.directory.topics.values()):
            self.topics.sample(topic, clock())
            yield
        for connection in list(connections_of(broker).values()):
            self.connections.sample(connection, clock())
            yield
        for subscription in all_subscriptions(broker):
            self.subscriptions.sample(subscription, clock())
            yield
        for meter in (self.queues, self.topics, self.connections, self.subscriptions):
            yield from meter.end_round(began)

    def _start_series(self, queue: Queue, now: float) -> None:
        if len(self._queue_series) >= MOST_SERIES or queue.temporary:
            return
        (enqueued, acknowledged, *_), seconds = self.queues.recent(queue, now)
        if enqueued or acknowledged:
            before = queue.enqueued - enqueued, queue.acknowledged - acknowledged
            series = self._queue_series[queue] = TimeSeries(now - seconds, (*before, 0, 0))
            series.add(now, _queue_sample(queue))

    def _extend_series(self) -> Iterator[None]:
        for queue in list(self._queue_series):
            if (series := self._queue_series.get(queue)) is None:
                continue
            now = self._now()
            crowded = len(self._queue_series) >= MOST_SERIES
            if queue.gone or (crowded and series.changed_at < now - HOUR):
                del self._queue_series[queue]
            elif now - series.sampled_at > QUEUE_STEP - BROKER_STEP / 2:
                series.add(now, _queue_sample(queue))
            yield
