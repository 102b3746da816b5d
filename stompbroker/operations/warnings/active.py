"""RoundRobin conditions that have held for long enough into warnings, and logs each once."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.operations import names
from stompbroker.operations.snapshots import WarningInfo
from stompbroker.operations.statistics.scans import Example

log = logging.getLogger("stompbroker.warnings")

# The gravest first.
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
# Of one kind for one destination. A thousand stalled workers are one piece of news.
MOST_ALIKE = 5

Identity = tuple[str, str | None, Hashable]


@dataclass(slots=True)
class Finding:
    """A condition that holds now."""

    kind: str
    destination: Destination | None
    words: Callable[[], tuple[str, str]]  # summary and advice; only asked for if it is shown
    subject: Hashable = None  # tells it from others of its kind and destination
    consumer: Subscription | None = None
    example: Example | None = None
    certain: bool = True  # False: its time counts, but it is not shown yet

    @property
    def identity(self) -> Identity:
        address = None if self.destination is None else self.destination.address
        return self.kind, address, self.subject


class Board:
    def __init__(self, warn_after: float) -> None:
        self._warn_after = warn_after
        self._since: dict[Identity, float] = {}
        self._standing: dict[Identity, WarningInfo] = {}
        self._counts: Counter[str | None] = Counter()

    @property
    def warnings(self) -> tuple[WarningInfo, ...]:
        return tuple(self._standing.values())

    def count_for(self, destination: Destination) -> int:
        return self._counts.get(destination.address, 0)

    def begin(self) -> "Notice":
        return Notice(self._since, self._standing, self._warn_after)

    def post(self, notice: "Notice") -> None:
        for identity, warning in self._standing.items():
            if identity not in notice.standing:
                log.info("%s has ended", _title(warning))
        self._since, self._standing = notice.since, notice.standing
        self._counts = Counter(warning.destination for warning in self._standing.values())


class Notice:
    """The board's next state, filled in over one round."""

    def __init__(
        self, since: dict[Identity, float], standing: dict[Identity, WarningInfo], after: float
    ) -> None:
        self._was_since, self._was_standing, self._warn_after = since, standing, after
        self.since: dict[Identity, float] = {}
        self.standing: dict[Identity, WarningInfo] = {}
        self._alike: Counter[tuple[str, str | None]] = Counter()

    def add(self, findings: Iterable[Finding], now: float) -> int:
        """Returns how many of them are shown. A check that fails costs only its own warnings."""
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
            stood = identity in self._was_standing
            ripe = stood or (finding.certain and now - since >= self._warn_after)
            if ripe and self._alike[identity[:2]] < MOST_ALIKE:
                self._alike[identity[:2]] += 1
                shown += 1
                warning = self.standing[identity] = _warning(finding, since)
                if not stood:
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
