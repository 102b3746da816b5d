"""The last hour, for charts, and the rounds that feed it and the meters."""

from array import array
from collections.abc import Iterator
from operator import attrgetter

from stompbroker.core.broker import Broker
from stompbroker.core.connection.connection import Connection
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic import Topic
from stompbroker.operations.background import Rounds, Timers, all_subscriptions
from stompbroker.operations.snapshots import BrokerPoint, Point
from stompbroker.operations.statistics.rates import Counts, Meters

HOUR = 3600
BROKER_STEP = 5.0
QUEUE_STEP = 10.0
# Only queues that have had traffic or a visitor get a trace, and only so many: 15 MB at the most.
MOST_TRACES = 1000


class Trace:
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
        """Times, the two rates and the gauges, with the runs filled in again."""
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
    unsubscribed = queue.subscribed - len(queue.consumers)
    return queue.enqueued, queue.acknowledged, queue.subscribed, unsubscribed


def _queue_sample(queue: Queue) -> Counts:
    return queue.enqueued, queue.acknowledged, queue.ready, queue.in_flight


class Recorder:
    def __init__(self, broker: Broker, timers: Timers) -> None:
        self._broker = broker
        self._now = timers.now
        self._began = now = timers.now()
        gone, closed = attrgetter("gone"), attrgetter("closed")
        self.traffic: Meters[Broker] = Meters(
            now, attrgetter("received", "delivered"), attrgetter("stopped")
        )
        self.queues: Meters[Queue] = Meters(now, _queue_counts, gone)
        self.topics: Meters[Topic] = Meters(now, lambda topic: (topic.enqueued,), gone)
        self.connections: Meters[Connection] = Meters(now, lambda client: (client.sent,), closed)
        self.subscriptions: Meters[Subscription] = Meters(
            now, attrgetter("delivered", "pulls", "empty_pulls"), closed
        )
        restored = sum(queue.ready for queue in broker.directory.queues.values())
        self._trace = Trace(now, self._broker_sample(restored, 0))
        self._traces: dict[Queue, Trace] = {}
        Rounds(timers, BROKER_STEP, self._record)

    def broker_history(self) -> tuple[BrokerPoint, ...]:
        points = self._trace.points(self._now(), BROKER_STEP)
        return tuple(BrokerPoint(at, ins, outs, *gauges) for at, ins, outs, gauges in points)

    def queue_history(self, queue: Queue) -> tuple[Point, ...]:
        """A queue that somebody looks at gets a trace, in place of the stalest if need be."""
        now = self._now()
        if queue not in self._traces:
            if len(self._traces) >= MOST_TRACES:
                del self._traces[min(self._traces, key=lambda each: self._traces[each].changed_at)]
            untouched = queue.enqueued == queue.acknowledged == queue.expired == 0
            trace = self._traces[queue] = Trace(
                self._began if untouched else now, _queue_sample(queue)
            )
            if now > trace.sampled_at:
                trace.add(now, _queue_sample(queue))
        points = self._traces[queue].points(now, QUEUE_STEP)
        return tuple(Point(at, ins, outs, *gauges) for at, ins, outs, gauges in points)

    def _broker_sample(self, ready: int, in_flight: int) -> Counts:
        broker = self._broker
        counters = broker.received, broker.delivered
        return *counters, ready, in_flight, broker.memory.used, broker.store.size

    def _record(self) -> Iterator[None]:
        broker, clock = self._broker, self._now
        began = clock()
        self.traffic.mark(broker, began)
        ready = in_flight = 0
        for queue in list(broker.directory.queues.values()):
            ready += queue.ready
            in_flight += queue.in_flight
            if self.queues.mark(queue, now := clock()) and queue not in self._traces:
                self._start_trace(queue, now)
            yield
        self._trace.add(clock(), self._broker_sample(ready, in_flight))
        yield from self._extend_traces()
        for topic in list(broker.directory.topics.values()):
            self.topics.mark(topic, clock())
            yield
        for client in list(broker.connections.values()):
            self.connections.mark(client, clock())
            yield
        for subscription in all_subscriptions(broker):
            self.subscriptions.mark(subscription, clock())
            yield
        for meters in (self.queues, self.topics, self.connections, self.subscriptions):
            yield from meters.end_round(began)

    def _start_trace(self, queue: Queue, now: float) -> None:
        if len(self._traces) >= MOST_TRACES or queue.temporary:
            return
        (came, went, *_), seconds = self.queues.recent(queue, now)
        if came or went:
            before = queue.enqueued - came, queue.acknowledged - went
            trace = self._traces[queue] = Trace(now - seconds, (*before, 0, 0))
            trace.add(now, _queue_sample(queue))

    def _extend_traces(self) -> Iterator[None]:
        for queue in list(self._traces):
            if (trace := self._traces.get(queue)) is None:
                continue
            now = self._now()
            crowded = len(self._traces) >= MOST_TRACES
            if queue.gone or (crowded and trace.changed_at < now - HOUR):
                del self._traces[queue]
            elif now - trace.sampled_at > QUEUE_STEP - BROKER_STEP / 2:
                trace.add(now, _queue_sample(queue))
            yield
