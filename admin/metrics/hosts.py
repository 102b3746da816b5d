"""The metrics of each host, from its snapshot."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from stompbroker.admin.metrics.exposition import Samples, braced, family, histogram, label
from stompbroker.config import DEFAULT_HOST
from stompbroker.config.warning_kinds import KINDS
from stompbroker.operations import Operations, Unavailable
from stompbroker.operations.archive.snapshots import ArchiveInfo
from stompbroker.operations.snapshots import Census, Figures

# Each row has a metric's name, its field in the snapshot, and its help. Counters end in _total.
_BROKER = (
    ("start_time_seconds", "started_at", "When the broker began to serve."),
    ("connections", "connections", "STOMP connections."),
    ("consumers", "consumers", "Subscriptions of every kind."),
    ("received_total", "received", "Messages taken from producers."),
    ("unrouted_total", "unrouted", "Sends that reached no queue and no subscriber."),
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
_LATENCIES = (
    ("commit_duration_seconds", "commit", "How long the store took to answer a commit."),
    ("queue_wait_seconds", "queue_wait", "From ready in a queue to delivered. Sampled."),
    ("time_to_ack_seconds", "time_to_ack", "From delivered to its ACK or NACK. Sampled."),
)

Table = Iterable[tuple[str, str, str]]


class HostSnapshot(NamedTuple):
    census: Census
    archive: ArchiveInfo


def snapshot_of(operations: Operations) -> HostSnapshot | None:
    """None if this process does not serve the host. In a cluster, each is thus counted once."""
    if not operations.serving:
        return None
    try:
        return HostSnapshot(operations.census(), operations.archive())
    except Unavailable:
        return None


def hosts_text(snapshots: Mapping[str, HostSnapshot | None]) -> Iterator[str]:
    """The format wants a family's samples together, so each family goes over all the hosts."""
    # Below here a host is known by its label, and the default host's is empty.
    hosts = {
        "" if name == DEFAULT_HOST else label("host", name): snapshot
        for name, snapshot in snapshots.items()
    }
    yield from family(
        "stompbroker_serving",
        "1 while this broker holds the store, 0 while it stands by.",
        (([braced(host)], [snapshot is not None]) for host, snapshot in hosts.items()),
    )
    served = {host: each for host, each in hosts.items() if each is not None}
    if not served:
        return
    censuses = {host: each.census for host, each in served.items()}
    yield from _single(_BROKER, {host: each.overview for host, each in censuses.items()})
    yield from _single(_ARCHIVE, {host: each.archive for host, each in served.items()})
    for name, field, explanation in _LATENCIES:
        parts = ((host, getattr(each, field)) for host, each in censuses.items())
        yield from histogram(f"stompbroker_{name}", explanation, parts)
    yield from _labelled("queue", _QUEUE, {host: each.queues for host, each in censuses.items()})
    yield from _labelled("topic", _TOPIC, {host: each.topics for host, each in censuses.items()})
    for name, explanation, samples in (
        ("stompbroker_warnings", "Warnings that stand, by kind.", _warnings_by_kind),
        ("stompbroker_warning", "1 for each warning that stands.", _warnings_by_place),
    ):
        yield from family(name, explanation, map(samples, censuses, censuses.values()))


def _single(metrics: Table, sources: Mapping[str, object]) -> Iterator[str]:
    labels = [braced(host) for host in sources]
    for name, field, explanation in metrics:
        values = [getattr(source, field) for source in sources.values()]
        yield from family(f"stompbroker_{name}", explanation, [(labels, values)])


def _labelled(kind: str, metrics: Table, figures: Mapping[str, Figures]) -> Iterator[str]:
    labels = {
        host: [braced(host, label(kind, name)) for name in each.names]
        for host, each in figures.items()
    }
    for name, field, explanation in metrics:
        parts = ((labels[host], each.columns[field]) for host, each in figures.items())
        yield from family(f"stompbroker_{kind}_{name}", explanation, parts)


def _warnings_by_kind(host: str, census: Census) -> Samples:
    counts = Counter(warning.kind for warning in census.warnings)
    return [braced(host, label("kind", kind)) for kind in KINDS], [counts[kind] for kind in KINDS]


def _warnings_by_place(host: str, census: Census) -> Samples:
    places = {
        braced(host, label("destination", each.destination or ""), label("kind", each.kind)): 1
        for each in census.warnings
    }
    return [*places], [*places.values()]
