"""The warnings that stand, ranked by trouble. Each is logged once, and so is its end."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from stompbroker.core.delivery.destination import Destination
from stompbroker.core.engine.context import Context
from stompbroker.operations import names
from stompbroker.operations.snapshots import Listing, WarningInfo
from stompbroker.operations.times import to_wall
from stompbroker.operations.warnings.conditions import (
    SEVERITY,
    Condition,
    Conditions,
    by_cause,
    judge,
)
from stompbroker.operations.warnings.findings import Finding
from stompbroker.operations.warnings.ranking import Rank, Ranking

log = logging.getLogger("stompbroker.warnings")

# A destination shows at most this many warnings of one kind, since more would add nothing.
MOST_ALIKE = 5
# The figures in the texts are renewed for about this many warnings a second.
WORDED_A_SECOND = 200


class ActiveWarnings:
    """The destination None stands for the whole broker."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._conditions: dict[Destination | None, Conditions] = {}
        self._ranks_on: dict[Destination | None, tuple[Rank, ...]] = {}
        self._ranking = Ranking()

    def __len__(self) -> int:
        return len(self._ranking.warnings)

    @property
    def causes(self) -> int:
        """How many warnings are not part of another."""
        return len(self._ranking.members)

    @property
    def warnings(self) -> tuple[WarningInfo, ...]:
        """All of them, in no order."""
        return tuple(self._ranking.warnings.values())

    def count_for(self, destination: Destination) -> int:
        return len(self._ranks_on.get(destination, ()))

    def gravity(self, destination: Destination) -> int:
        """The graver its worst warning, the higher. It is 0 without any."""
        ranks = self._ranks_on.get(destination)
        return len(SEVERITY) - min(ranks).cause.severity if ranks else 0

    def watches(self, destination: Destination) -> bool:
        return destination in self._conditions

    def destinations(self) -> list[Destination]:
        return list(filter(None, self._conditions))

    def page(self, only: Destination | None, after: str | None, limit: int) -> Listing[WarningInfo]:
        ranks = None if only is None else sorted(self._ranks_on.get(only, ()))
        return self._ranking.page(ranks, after, limit)

    def page_of_causes(self, after: str | None, limit: int) -> Listing[WarningInfo]:
        return self._ranking.page_of_causes(after, limit)

    def update(
        self, destination: Destination | None, findings: Iterable[Finding], now: float
    ) -> int:
        """Take in one look at a destination. Returns how many warnings it had to word."""
        ignored = destination.policy.ignore_warnings if destination else ()
        wanted = [each for each in findings if each.kind not in ignored]
        if not wanted and destination not in self._conditions:
            return 0
        conditions = self._conditions.setdefault(destination, {})
        for over in judge(conditions, wanted, now, self._context.settings.admin.warn_after):
            if over.logged:
                log.info("%s has ended", _title(over.kind, destination))
        if not conditions:
            del self._conditions[destination]
        causes = by_cause(conditions, MOST_ALIKE)
        worded = sum(self._word(each, now) for each in conditions.values() if each.standing)
        self._show(destination, dict(self._ranked(causes)))
        return worded

    def forget(self, deleted: Destination) -> None:
        for condition in self._conditions.pop(deleted, {}).values():
            if condition.logged:
                log.info("%s has ended", _title(condition.kind, deleted))
        self._show(deleted, {})

    def _word(self, condition: Condition, now: float) -> int:
        fresh = now - condition.worded_at < len(self) // WORDED_A_SECOND
        if fresh or not condition.present:
            return 0
        condition.worded_at = now
        since = to_wall(self._context.clock, condition.since)
        try:
            condition.warnings = tuple(
                _warning(finding, since) for finding in condition.findings[:MOST_ALIKE]
            )
        except Exception:
            log.exception("a warning could not be worded")
        return len(condition.warnings)

    def _ranked(
        self, causes: dict[Condition, list[Condition]]
    ) -> Iterator[tuple[Rank, WarningInfo]]:
        alike = Counter[str]()
        for cause, effects in causes.items():
            rank, place = self._ranking.rank(cause, effects), 0
            wildcard = cause.findings[0].wildcard
            for condition in (cause, *effects):
                for warning in condition.warnings[: MOST_ALIKE - alike[condition.kind]]:
                    shown = warning
                    if place or wildcard:
                        part_of = cause.kind if place else None
                        shown = replace(warning, part_of=part_of, wildcard=wildcard)
                    if not condition.logged:
                        condition.logged = True
                        _log(shown, condition.findings[0].destination)
                    yield rank._replace(place=place), shown
                    alike[condition.kind] += 1
                    place += 1

    def _show(self, destination: Destination | None, warnings: dict[Rank, WarningInfo]) -> None:
        for rank, warning in warnings.items():
            self._ranking.put(rank, warning)
        for rank in self._ranks_on.pop(destination, ()):
            if rank not in warnings:
                self._ranking.remove(rank)
        if warnings:
            self._ranks_on[destination] = tuple(warnings)


def _warning(finding: Finding, since: float) -> WarningInfo:
    summary, advice = finding.words()
    destination, consumer, example = finding.destination, finding.consumer, finding.example
    return WarningInfo(
        kind=finding.kind,
        destination=destination.address if destination else None,
        summary=summary,
        advice=advice,
        since=since,
        queue=names.queue_name_of(destination),
        consumer=names.consumer_id(consumer) if consumer else None,
        message_id=example.id if example else None,
        message_key=names.key_text(example.key) if example and example.key else None,
        cause=finding.cause,
        part_of=None,
        wildcard=None,
        wildcard_queues=1,
    )


def _log(warning: WarningInfo, destination: Destination | None) -> None:
    title = _title(warning.kind, destination)
    part = f" (part of {warning.part_of})" if warning.part_of else ""
    log.warning("%s%s: %s %s", title, part, warning.summary, warning.advice)


def _title(kind: str, destination: Destination | None) -> str:
    return kind if destination is None else f"{kind} on {destination.address!r}"
