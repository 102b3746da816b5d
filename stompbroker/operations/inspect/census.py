"""The figures of every destination, for the metrics.

They are kept in columns. An object for each of 100,000 queues would take seconds to make, and would
set off the garbage collector, which cannot be interrupted.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

from stompbroker.core.delivery.destination import Destination
from stompbroker.operations import names
from stompbroker.operations.inspect import readers
from stompbroker.operations.inspect.describe import Describer, counted_bytes
from stompbroker.operations.snapshots import Census, Figures
from stompbroker.operations.thread_call import Work, batches
from stompbroker.operations.times import age

AnyDestination = TypeVar("AnyDestination", bound=Destination)

_OF_QUEUES = (
    "ready",
    "in_flight",
    "delayed",
    "paused",
    "enqueued",
    "acknowledged",
    "expired",
    "dead_lettered",
    "refused",
    "duplicates",
    "replaced",
    "leases_expired",
    "dropped",
)
_OF_TOPICS = ("enqueued", "dropped", "expired", "duplicates")


def census(describer: Describer) -> Work[Census]:
    broker, oldest = describer.broker, describer.scans.oldest
    overview = yield from describer.overview()
    queues = yield from _figures(
        broker.directory.queues.values(),
        _OF_QUEUES,
        {
            "consumers": partial(readers.count, broker),
            "oldest_seconds": lambda queue: age(broker.clock.wall(), oldest(queue)),
            "bytes": counted_bytes,
            "max_bytes": attrgetter("policy.max_bytes"),
            "max_length": attrgetter("policy.max_length"),
        },
    )
    topics = yield from _figures(
        broker.directory.topics.values(),
        _OF_TOPICS,
        {"subscribers": lambda topic: len(topic.subscribers)},
    )
    latencies = broker.context.latencies
    return Census(
        overview,
        queues,
        topics,
        describer.active_warnings.warnings,
        commit=latencies.commit.snapshot(),
        queue_wait=latencies.queue_wait.snapshot(),
        time_to_ack=latencies.time_to_ack.snapshot(),
    )


def _figures(
    destinations: Iterable[AnyDestination],
    attributes: Iterable[str],
    computed: Mapping[str, Callable[[AnyDestination], float | None]],
) -> Work[Figures]:
    reads: dict[str, Callable[[AnyDestination], Any]] = {
        **{name: attrgetter(name) for name in attributes},
        **computed,
    }
    figures = Figures([], {name: [] for name in reads})
    for batch in batches(destinations):
        # Temporary destinations are left out, or Prometheus would keep a series for each.
        lasting = [each for each in batch if not (each.gone or each.temporary)]
        figures.names.extend(map(names.name_of, lasting))
        for name, read in reads.items():
            figures.columns[name].extend(map(read, lasting))
        yield None
    return figures
