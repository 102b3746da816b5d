"""The warnings that stand, ranked by trouble. Each is logged once, and so is its end."""

import logging
from bisect import bisect_left, bisect_right, insort
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from stompbroker.core.delivery.destination import Destination
from stompbroker.core.engine.context import Context
from stompbroker.core.errors import quoted
from stompbroker.operations import names
from stompbroker.operations.errors import Invalid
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

log = logging.getLogger("stompbroker.warnings")

# A destination shows at most this many warnings of one kind, since more would add nothing.
MOST_ALIKE = 5
# The figures in the texts are renewed for about this many warnings a second.
WORDED_A_SECOND = 200

# A cause's severity, start in milliseconds and serial number, and a place among its warnings.
Rank = tuple[int, ...]


class ActiveWarnings:
    """The destination None stands for the whole broker."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._conditions: dict[Destination | None, Conditions] = {}
        self._ranks_on: dict[Destination | None, tuple[Rank, ...]] = {}
        self._ranks: list[Rank] = []
        self._warnings: dict[Rank, WarningInfo] = {}
        self.causes = 0  # warnings that are not part of another

    def __len__(self) -> int:
        return len(self._warnings)

    @property
    def warnings(self) -> tuple[WarningInfo, ...]:
        """All of them, in no order."""
        return tuple(self._warnings.values())

    def count_for(self, destination: Destination) -> int:
        return len(self._ranks_on.get(destination, ()))

    def gravity(self, destination: Destination) -> int:
        """The graver its worst warning, the higher. It is 0 without any."""
        ranks = self._ranks_on.get(destination)
        return len(SEVERITY) - min(ranks)[0] if ranks else 0

    def watches(self, destination: Destination) -> bool:
        return destination in self._conditions

    def destinations(self) -> list[Destination]:
        return list(filter(None, self._conditions))

    def page(self, only: Destination | None, after: str | None, limit: int) -> Listing[WarningInfo]:
        """The gravest and then the oldest come first, each followed by those that are its part."""
        ranks = self._ranks if only is None else sorted(self._ranks_on.get(only, ()))
        start = 0 if after is None else bisect_right(ranks, _parse_cursor(after))
        shown = ranks[start : start + limit]
        following = "_".join(map(str, shown[-1])) if start + limit < len(ranks) else None
        return Listing(tuple(map(self._warnings.__getitem__, shown)), following, len(ranks))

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
        fresh = now - condition.worded_at < len(self._warnings) // WORDED_A_SECOND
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
            severity = min(SEVERITY[each.kind] for each in (cause, *effects))
            rank, place = (severity, int(cause.since * 1000), cause.serial), 0
            for condition in (cause, *effects):
                for warning in condition.warnings[: MOST_ALIKE - alike[condition.kind]]:
                    shown = replace(warning, part_of=cause.kind) if place else warning
                    if not condition.logged:
                        condition.logged = True
                        _log(shown, condition.findings[0].destination)
                    yield (*rank, place), shown
                    alike[condition.kind] += 1
                    place += 1

    def _show(self, destination: Destination | None, warnings: dict[Rank, WarningInfo]) -> None:
        for rank in self._ranks_on.pop(destination, ()):
            if rank not in warnings:
                del self._warnings[rank], self._ranks[bisect_left(self._ranks, rank)]
                self.causes -= not rank[-1]
        for rank, warning in warnings.items():
            if rank not in self._warnings:
                insort(self._ranks, rank)
                self.causes += not rank[-1]
            self._warnings[rank] = warning
        if warnings:
            self._ranks_on[destination] = tuple(warnings)


def _parse_cursor(cursor: str) -> Rank:
    try:
        severity, since, serial, place = map(int, cursor.split("_"))
    except ValueError:
        raise Invalid(f"after is not a cursor of this list: {quoted(cursor)}") from None
    return severity, since, serial, place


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
    )


def _log(warning: WarningInfo, destination: Destination | None) -> None:
    title = _title(warning.kind, destination)
    part = f" (part of {warning.part_of})" if warning.part_of else ""
    log.warning("%s%s: %s %s", title, part, warning.summary, warning.advice)


def _title(kind: str, destination: Destination | None) -> str:
    return kind if destination is None else f"{kind} on {destination.address!r}"
