"""When the findings on one destination become warnings, and which of them share a cause."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import count
from math import inf

from stompbroker.config.warning_kinds import KINDS
from stompbroker.operations.snapshots import WarningInfo
from stompbroker.operations.warnings.findings import EXPLAINING, Finding

# A condition must hold at this share of the looks, from when it was first seen.
LEAST_SHARE = 0.5
# It survives a gap of half of warn_after, and always one of this many seconds.
SHORTEST_GRACE = 2.5
# After a longer gap the trouble has come anew, and its warning need not outlast the next gap.
LONGEST_FLICKER = 5

SEVERITY = {kind: place for place, kind in enumerate(KINDS)}

_serials = count()


@dataclass(slots=True, eq=False)
class Condition:
    """One trouble over time. Its times are monotonic."""

    kind: str
    since: float
    seen_at: float
    findings: list[Finding]  # as last seen
    serial: int = field(default_factory=_serials.__next__)
    looks: int = 0
    hits: int = 0
    present: bool = True
    longest_gap: float = 0
    standing: bool = False
    early: bool = False  # It did not wait for warn_after, so it survives only a flicker.
    logged: bool = False
    warnings: tuple[WarningInfo, ...] = ()
    worded_at: float = -inf

    def hit(self, findings: list[Finding], now: float) -> None:
        if not self.present:
            gap = now - self.seen_at
            self.longest_gap = max(self.longest_gap, gap if gap <= LONGEST_FLICKER else 0)
        self.findings, self.seen_at, self.present = findings, now, True
        self.looks += 1
        self.hits += 1

    def miss(self) -> None:
        self.present = False
        self.looks += 1

    def stands(self, now: float, warn_after: float) -> bool:
        first = self.findings[0]
        if not self.present:
            # One that has been steady ends at once, and one that flickers outlasts its gaps.
            left = first.consumer is not None and first.consumer.closed
            return self.standing and not left and now - self.seen_at < 1.5 * self.longest_gap
        if self.standing or first.since is not None:
            return True
        held = now - self.since >= warn_after and self.hits >= LEAST_SHARE * self.looks
        return first.certain and (held or self.logged)

    def lapsed(self, now: float, warn_after: float) -> bool:
        if self.present:
            return False
        rare = not self.logged and self.hits < LEAST_SHARE * self.looks
        if rare and now - self.since >= warn_after:
            return True
        grace = max(SHORTEST_GRACE, warn_after / 2)
        return now - self.seen_at > (min(grace, LONGEST_FLICKER) if self.early else grace)


Conditions = dict[tuple[str, Hashable], Condition]


def judge(
    conditions: Conditions, findings: Iterable[Finding], now: float, warn_after: float
) -> list[Condition]:
    """Take in one look's findings. Returns the conditions that are over, and drops them."""
    found: dict[tuple[str, Hashable], list[Finding]] = {}
    for finding in findings:
        found.setdefault((finding.kind, finding.subject), []).append(finding)
    for identity, alike in found.items():
        if identity not in conditions:
            since = now if alike[0].since is None else alike[0].since
            conditions[identity] = Condition(identity[0], since, now, alike, early=since < now)
        conditions[identity].hit(alike, now)
    overdue = conditions.get(("overdue", None))
    newly_overdue = overdue is not None and overdue.present and not overdue.standing
    over = []
    for identity, condition in list(conditions.items()):
        if identity not in found:
            condition.miss()
        if condition.lapsed(now, warn_after):
            over.append(conditions.pop(identity))
        else:
            condition.standing = condition.stands(now, warn_after)
    if overdue is not None and overdue.standing:
        _prefer_explanation(overdue, conditions, hasten=newly_overdue)
    return over


def _prefer_explanation(overdue: Condition, conditions: Conditions, hasten: bool) -> None:
    """A cause that is already in sight need not wait for warn_after once a message is overdue."""
    holder = overdue.findings[0].consumer
    for condition in conditions.values():
        if condition.kind in EXPLAINING:
            first = condition.findings[0]
            # Among many workers one is often slow for a moment, without being the cause.
            to_blame = condition.kind != "stalled-consumer" or first.consumer is holder
            if hasten and condition.present and to_blame and not condition.standing:
                condition.standing = condition.early = True
            if condition.standing:
                overdue.standing = False


def by_cause(conditions: Conditions, most_alike: int) -> dict[Condition, list[Condition]]:
    """The standing conditions that are causes, each with those that follow from it."""
    standing, alike = [], Counter[str]()
    for condition in conditions.values():
        if condition.standing and alike[condition.kind] < most_alike:
            alike[condition.kind] += len(condition.findings)
            standing.append(condition)
    if len(standing) == 1:
        return {standing[0]: []}
    # Those that can follow from the fewest others are placed first.
    standing.sort(key=lambda each: (len(each.findings[0].follows), SEVERITY[each.kind]))
    causes: dict[Condition, list[Condition]] = {}
    cause_of_kind: dict[str, Condition] = {}
    for condition in standing:
        known = map(cause_of_kind.get, condition.findings[0].follows)
        if (cause := next(filter(None, known), None)) is None:
            causes[cause := condition] = []
        else:
            causes[cause].append(condition)
        cause_of_kind.setdefault(condition.kind, cause)
    return causes
