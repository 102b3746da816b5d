"""A condition that has held for long enough becomes an active warning, and is logged once."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.ports.clock import Clock
from stompbroker.operations import names
from stompbroker.operations.snapshots import WarningInfo
from stompbroker.operations.statistics.scans import Example
from stompbroker.operations.times import to_wall

log = logging.getLogger("stompbroker.warnings")

# The most serious kinds come first.
KINDS = (
    "store-pressure",
    "starved-selector",
    "blocked-behind-page",
    "unmatched-messages",
    "stalled-consumer",
    "idle-puller",
    "slow-subscriber",
    "hoarding-consumer",
    "dead-letters",
    "empty-polling",
    "selector-churn",
)
# A destination shows at most this many warnings of one kind, since more would add nothing.
MOST_ALIKE = 5

Identity = tuple[str, str | None, Hashable]


@dataclass(slots=True)
class Finding:
    """A condition that holds now."""

    kind: str
    destination: Destination | None
    # This returns the summary and the advice. It is called only if the warning is shown.
    words: Callable[[], tuple[str, str]]
    subject: Hashable = None  # This tells it from others of its kind and destination.
    consumer: Subscription | None = None
    example: Example | None = None
    certain: bool = True  # An uncertain finding is timed, but does not yet become a warning.

    @property
    def identity(self) -> Identity:
        address = None if self.destination is None else self.destination.address
        return self.kind, address, self.subject


class ActiveWarnings:
    def __init__(self, clock: Clock, warn_after: float) -> None:
        self._clock = clock
        self._warn_after = warn_after
        self._since: dict[Identity, float] = {}
        self._active: dict[Identity, WarningInfo] = {}
        self._counts: Counter[str | None] = Counter()

    @property
    def warnings(self) -> tuple[WarningInfo, ...]:
        return tuple(self._active.values())

    def count_for(self, destination: Destination) -> int:
        return self._counts.get(destination.address, 0)

    def begin(self) -> "WarningUpdate":
        return WarningUpdate(self._clock, self._since, self._active, self._warn_after)

    def apply(self, update: "WarningUpdate") -> None:
        for identity, warning in self._active.items():
            if identity not in update.active:
                log.info("%s has ended", _title(warning))
        self._since, self._active = update.since, update.active
        self._counts = Counter(warning.destination for warning in self._active.values())


class WarningUpdate:
    """The next set of active warnings, collected over one round. Its times are monotonic."""

    def __init__(
        self,
        clock: Clock,
        since: dict[Identity, float],
        active: dict[Identity, WarningInfo],
        after: float,
    ) -> None:
        self._clock = clock
        self._was_since, self._was_active, self._warn_after = since, active, after
        self.since: dict[Identity, float] = {}
        self.active: dict[Identity, WarningInfo] = {}
        self._alike: Counter[tuple[str, str | None]] = Counter()

    def add(self, findings: Iterable[Finding], now: float) -> int:
        """Return how many findings are shown. A check that raises does not affect the others."""
        try:
            return self._add(findings, now)
        except Exception:
            log.exception("a check for warnings failed")
            return 0

    def _add(self, findings: Iterable[Finding], now: float) -> int:
        shown = 0
        for finding in findings:
            identity = finding.identity
            since = self.since[identity] = self._was_since.get(identity, now)
            was_active = identity in self._was_active
            due = was_active or (finding.certain and now - since >= self._warn_after)
            if due and self._alike[identity[:2]] < MOST_ALIKE:
                self._alike[identity[:2]] += 1
                shown += 1
                warning = self.active[identity] = _warning(finding, to_wall(self._clock, since))
                if not was_active:
                    log.warning("%s: %s %s", _title(warning), warning.summary, warning.advice)
        return shown


def _warning(finding: Finding, since: float) -> WarningInfo:
    summary, advice = finding.words()
    example = finding.example
    return WarningInfo(
        kind=finding.kind,
        destination=finding.identity[1],
        summary=summary,
        advice=advice,
        since=since,
        queue=names.queue_name_of(finding.destination),
        consumer=names.consumer_id(finding.consumer) if finding.consumer else None,
        message_id=example.id if example else None,
        message_key=names.key_text(example.key) if example else None,
    )


def _title(warning: WarningInfo) -> str:
    place = "" if warning.destination is None else f" on {warning.destination!r}"
    return warning.kind + place
