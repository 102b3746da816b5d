"""`/metrics` for Prometheus, and `/healthz` for a load balancer."""

from collections import Counter
from collections.abc import Iterable, Iterator

from flask import Blueprint, Response
from flask.typing import ResponseReturnValue
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stompbroker.config.warning_kinds import KINDS
from stompbroker.operations import Operations, Unavailable
from stompbroker.operations.snapshots import Census, QueueInfo, TopicInfo

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# Each row has a metric's name, its field in the snapshot, and its help. Counters end in _total.
_BROKER = (
    ("start_time_seconds", "started_at", "When the broker began to serve."),
    ("connections", "connections", "STOMP connections."),
    ("consumers", "consumers", "Subscriptions of every kind."),
    ("received_total", "received", "Messages taken from producers."),
    ("delivered_total", "delivered", "Messages written to consumers, redeliveries included."),
    ("forgiven_total", "forgiven", "Repeated or unknown ACKs, NACKs and UNSUBSCRIBEs."),
    ("commits_total", "commits", "Commits to the store."),
    ("memory_used_bytes", "memory_used", "Memory in messages, transactions and buffers."),
    ("memory_limit_bytes", "memory_limit", "The memory_limit setting."),
    ("store_size_bytes", "store_size", "Space that the store takes."),
    ("store_capacity_bytes", "store_capacity", "The size at which the store is full."),
)
_QUEUE = (
    ("ready", "ready", "Messages that wait for a consumer."),
    ("in_flight", "in_flight", "Messages delivered and not acknowledged."),
    ("delayed", "delayed", "Messages scheduled, or waiting for a retry."),
    ("consumers", "consumers", "Consumers."),
    ("paused", "paused", "1 while paused."),
    ("oldest_seconds", "oldest_seconds", "Age of the first ready message."),
    ("enqueued_total", "enqueued", "Messages that became ready."),
    ("acknowledged_total", "acknowledged", "Messages acknowledged."),
    ("expired_total", "expired", "Messages that expired."),
    ("dead_lettered_total", "dead_lettered", "Messages sent to the dead-letter queue."),
)
_TOPIC = (
    ("subscribers", "subscribers", "Plain subscribers."),
    ("enqueued_total", "enqueued", "Messages published."),
    ("dropped_total", "dropped", "Copies that slow subscribers lost."),
)


def create_metrics(operations: Operations) -> Blueprint:
    blueprint = Blueprint("metrics", __name__)

    @blueprint.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(_BrokerCollector(operations)), content_type=CONTENT_TYPE)

    @blueprint.get("/healthz")
    def health() -> ResponseReturnValue:
        return ({"status": "serving"}, 200) if operations.serving else ({"status": "standby"}, 503)

    return blueprint


class _BrokerCollector(Collector):
    def __init__(self, operations: Operations) -> None:
        self._operations = operations

    def collect(self) -> Iterator[Metric]:
        try:
            census = self._operations.census()
        except Unavailable:
            census = None
        serving = "1 while this broker holds the store, 0 while it stands by."
        yield GaugeMetricFamily("stompbroker_serving", serving, value=census is not None)
        if census is None:
            return
        for name, field, explanation in _BROKER:
            family = _family(name, explanation)
            if (value := getattr(census.overview, field)) is not None:
                family.add_metric([], value)
                yield family
        # Temporary destinations are left out, or Prometheus would keep a series for each.
        queues = [queue for queue in census.queues if queue.kind != "temporary"]
        yield from _labelled("queue", _QUEUE, queues)
        yield from _labelled("topic", _TOPIC, [t for t in census.topics if not t.temporary])
        yield from _warnings(census)


def _family(name: str, explanation: str, *labels: str) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"stompbroker_{name}", explanation, labels=labels)


def _labelled(
    label: str,
    metrics: Iterable[tuple[str, str, str]],
    destinations: list[QueueInfo] | list[TopicInfo],
) -> Iterator[Metric]:
    for name, field, explanation in metrics:
        family = _family(f"{label}_{name}", explanation, label)
        for destination in destinations:
            if (value := getattr(destination, field)) is not None:
                family.add_metric([destination.name], value)
        yield family


def _warnings(census: Census) -> Iterator[Metric]:
    by_kind = Counter(warning.kind for warning in census.warnings)
    family = _family("warnings", "Warnings that stand, by kind.", "kind")
    for kind in KINDS:
        family.add_metric([kind], by_kind[kind])
    yield family
    family = _family("warning", "1 for each warning that stands.", "kind", "destination")
    for place in dict.fromkeys((each.kind, each.destination or "") for each in census.warnings):
        family.add_metric(place, 1)
    yield family
