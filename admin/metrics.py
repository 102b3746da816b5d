"""`/metrics` for Prometheus, and `/healthz` for a load balancer."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from flask import Blueprint, Response
from flask.typing import ResponseReturnValue

from stompbroker.config.warning_kinds import KINDS
from stompbroker.operations import Operations, Unavailable
from stompbroker.operations.snapshots import Census, Figures

# The text is sent in pieces, since joining it all at once would keep the broker's thread waiting.
LINES_AT_ONCE = 5000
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
    ("refused_total", "refused", "Sends refused because the queue was full."),
    ("dropped_total", "dropped", "Messages dropped by overflow = drop-oldest."),
)
_TOPIC = (
    ("subscribers", "subscribers", "Plain subscribers."),
    ("enqueued_total", "enqueued", "Messages published."),
    ("dropped_total", "dropped", "Copies that slow subscribers lost."),
    ("expired_total", "expired", "Copies that expired before delivery."),
)


def create_metrics(operations: Operations) -> Blueprint:
    blueprint = Blueprint("metrics", __name__)

    @blueprint.get("/metrics")
    def metrics() -> Response:
        try:
            census = operations.census()
        except Unavailable:
            census = None
        return Response(_pieces(_lines(census)), content_type=CONTENT_TYPE)

    @blueprint.get("/healthz")
    def health() -> ResponseReturnValue:
        return ({"status": "serving"}, 200) if operations.serving else ({"status": "standby"}, 503)

    return blueprint


def _pieces(lines: Iterator[str]) -> Iterator[bytes]:
    while piece := "".join(islice(lines, LINES_AT_ONCE)):
        yield piece.encode()


def _lines(census: Census | None) -> Iterator[str]:
    """Prometheus's client makes an object for each sample, too slowly for 100,000 queues."""
    serving = "1 while this broker holds the store, 0 while it stands by."
    yield from _family("serving", serving, [("", census is not None)])
    if census is None:
        return
    for name, field, explanation in _BROKER:
        if (value := getattr(census.overview, field)) is not None:
            yield from _family(name, explanation, [("", value)])
    yield from _labelled("queue", _QUEUE, census.queues)
    yield from _labelled("topic", _TOPIC, census.topics)
    yield from _warnings(census)


def _family(
    name: str, explanation: str, samples: Iterable[tuple[str, float | None]]
) -> Iterator[str]:
    name = f"stompbroker_{name}"
    yield f"# HELP {name} {explanation}\n"
    yield f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}\n"
    for labels, value in samples:
        if value is not None:
            yield f"{name}{labels} {float(value)}\n"


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace("\n", "\\n").replace('"', '\\"')


def _labelled(
    label: str, metrics: Iterable[tuple[str, str, str]], figures: Figures
) -> Iterator[str]:
    labels = [f'{{{label}="{_escaped(name)}"}}' for name in figures.names]
    for name, field, explanation in metrics:
        samples = zip(labels, figures.columns[field], strict=True)
        yield from _family(f"{label}_{name}", explanation, samples)


def _warnings(census: Census) -> Iterator[str]:
    by_kind = Counter(warning.kind for warning in census.warnings)
    counts = ((f'{{kind="{kind}"}}', by_kind[kind]) for kind in KINDS)
    yield from _family("warnings", "Warnings that stand, by kind.", counts)
    places = {
        f'{{destination="{_escaped(each.destination or "")}",kind="{each.kind}"}}': 1
        for each in census.warnings
    }
    yield from _family("warning", "1 for each warning that stands.", places.items())
