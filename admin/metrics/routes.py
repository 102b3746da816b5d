"""`/metrics` for Prometheus, and `/healthz` for a load balancer."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from flask import Blueprint, Response
from flask.typing import ResponseReturnValue

from stompbroker.admin.api.description import described
from stompbroker.config.warning_kinds import KINDS
from stompbroker.operations import Operations, Unavailable
from stompbroker.operations.archive.snapshots import ArchiveInfo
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
_ARCHIVE = (
    ("archive_size_bytes", "size", "Space that the archive takes in the store."),
    ("archive_capacity_bytes", "capacity", "The archive_size setting."),
    ("archive_oldest_time_seconds", "oldest_at", "When the oldest archived message was settled."),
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
    ("duplicates_total", "duplicates", "Sends dropped for a known dedup id or a kept unique key."),
    ("replaced_total", "replaced", "Messages replaced or cancelled by a unique key."),
    ("leases_expired_total", "leases_expired", "Messages taken back at the end of their lease."),
    ("bytes", "bytes", "Size of the bodies, in a queue with max_bytes or drop-oldest."),
    ("max_bytes", "max_bytes", "The max_bytes policy, where it is set."),
    ("max_length", "max_length", "The max_length policy, where it is set."),
)
_TOPIC = (
    ("subscribers", "subscribers", "Plain subscribers."),
    ("enqueued_total", "enqueued", "Messages published."),
    ("dropped_total", "dropped", "Copies that slow subscribers lost."),
    ("expired_total", "expired", "Copies that expired before delivery."),
    ("duplicates_total", "duplicates", "Sends dropped for a known dedup id."),
)


def create_metrics(operations: Operations) -> Blueprint:
    blueprint = Blueprint("metrics", __name__)

    @blueprint.get("/metrics")
    @described("Get the metrics, in Prometheus's text format.", "text/plain")
    def metrics() -> Response:
        try:
            text = chain(_text(operations.census()), _archive(operations.archive()))
        except Unavailable:
            text = chain(_text(None))
        return Response(text, content_type=CONTENT_TYPE)

    @blueprint.get("/healthz")
    @described(
        "Say whether this broker serves.",
        {"status": str},
        also={503: {"status": str}},
        sign_in=False,
    )
    def health() -> ResponseReturnValue:
        return ({"status": "serving"}, 200) if operations.serving else ({"status": "standby"}, 503)

    return blueprint


def _text(census: Census | None) -> Iterator[str]:
    """Prometheus's client makes an object for each sample, too slowly for 100,000 queues."""
    serving = "1 while this broker holds the store, 0 while it stands by."
    yield from _family("serving", serving, [""], [census is not None])
    if census is None:
        return
    for name, field, explanation in _BROKER:
        if (value := getattr(census.overview, field)) is not None:
            yield from _family(name, explanation, [""], [value])
    yield from _labelled("queue", _QUEUE, census.queues)
    yield from _labelled("topic", _TOPIC, census.topics)
    yield from _warnings(census)


def _archive(archive: ArchiveInfo) -> Iterator[str]:
    for name, field, explanation in _ARCHIVE:
        yield from _family(name, explanation, [""], [getattr(archive, field)])


def _family(
    name: str, explanation: str, labels: Sequence[str], values: Sequence[float | None]
) -> Iterator[str]:
    """A sample whose value is None is left out."""
    name = f"stompbroker_{name}"
    kind = "counter" if name.endswith("_total") else "gauge"
    yield f"# HELP {name} {explanation}\n# TYPE {name} {kind}\n"
    for start in range(0, len(values), LINES_AT_ONCE):
        piece = slice(start, start + LINES_AT_ONCE)
        # Most queues have the same few values, and writing a number is most of a line's cost.
        texts = {each: "" if each is None else f" {float(each)}\n" for each in set(values[piece])}
        samples = zip(labels[piece], map(texts.get, values[piece]), strict=True)
        yield "".join([f"{name}{label}{text}" for label, text in samples if text])


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace("\n", "\\n").replace('"', '\\"')


def _labelled(
    label: str, metrics: Iterable[tuple[str, str, str]], figures: Figures
) -> Iterator[str]:
    labels = [f'{{{label}="{_escaped(name)}"}}' for name in figures.names]
    for name, field, explanation in metrics:
        yield from _family(f"{label}_{name}", explanation, labels, figures.columns[field])


def _warnings(census: Census) -> Iterator[str]:
    by_kind = Counter(warning.kind for warning in census.warnings)
    kinds, counts = [f'{{kind="{kind}"}}' for kind in KINDS], [by_kind[kind] for kind in KINDS]
    yield from _family("warnings", "Warnings that stand, by kind.", kinds, counts)
    places = {
        f'{{destination="{_escaped(each.destination or "")}",kind="{each.kind}"}}': 1
        for each in census.warnings
    }
    yield from _family("warning", "1 for each warning that stands.", [*places], [*places.values()])
