"""Whether one client's heavy use of the broker stalls another client, or exhausts memory."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial

from benchmarks.bench import Bench
from benchmarks.neighbours import consumers, durables, memory, routing
from benchmarks.neighbours.trial import Trial
from benchmarks.report import Table

ROWS: dict[str, Callable[[Trial], None]] = {
    "leave-20": partial(consumers.leave, workers=20),
    "leave-70": partial(consumers.leave, workers=70),
    "sigterm": consumers.sigterm,
    "slow-workers": consumers.slow_workers,
    "groups": consumers.groups,
    "range-backlog": routing.range_backlog,
    "range-topic": routing.range_topic,
    "interval-topic": routing.interval_topic,
    "prefix-topic": routing.prefix_topic,
    "large-like": routing.large_like,
    "large-regex": routing.large_regex,
    "wildcards": routing.wildcards,
    "durable-body": durables.large_body,
    "durable-transaction": durables.transaction,
    "transaction-limit": durables.transaction_limit,
    "uploads": memory.cut_off_uploads,
    "slow-subscribers": memory.slow_subscribers,
    "half-frames": memory.half_sent_frames,
    "open-transactions": memory.open_transactions,
    "metrics": routing.metrics,
}


def run(bench: Bench, rows: Sequence[str] = ()) -> Table:
    """Each row runs once, on a broker of its own. A row that fails does not stop the others."""
    table = Table("Neighbours (one run each)", ("Row", "Work", "Result", "Target", "Met"))
    for name in rows or ROWS:
        began = time.monotonic()
        trial = Trial(bench)
        trial.run(ROWS[name])
        table.rows += [[f"`{name}`", *cells] for cells in trial.results.rows]
        table.failures += [f"`{name}` failed: {failure}" for failure in trial.results.failures]
        print(f"  {name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return table
