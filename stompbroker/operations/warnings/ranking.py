"""The order of the warnings: by cause, where one cause may span the queues of a wildcard."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from stompbroker.core.errors import quoted
from stompbroker.operations.errors import Invalid
from stompbroker.operations.snapshots import Listing, WarningInfo
from stompbroker.operations.warnings.conditions import SEVERITY, Condition
from stompbroker.operations.warnings.findings import Finding

# A list by cause names this many of a cause's other queues.
OTHERS_NAMED = 5


class Cause(NamedTuple):
    severity: int
    since: int  # in milliseconds
    serial: int


class Rank(NamedTuple):
    cause: Cause
    merely_waits: int  # 1 in a queue that only waits for a consumer that has stalled in another
    member: int  # the serial number of its destination's leading condition
    place: int  # 0 for that condition's own warning


class Ranking:
    def __init__(self) -> None:
        self.warnings: dict[Rank, WarningInfo] = {}
        self.members = Counter[Cause]()
        self._ranks: list[Rank] = []
        self._shared: dict[Hashable, Cause] = {}
        self._shared_as: dict[Cause, Hashable] = {}
        self._serials = count(-1, -1)  # Those of conditions are not negative.

    def rank(self, leading: Condition, effects: list[Condition]) -> Rank:
        severity = min(SEVERITY[each.kind] for each in (leading, *effects))
        own = Cause(severity, int(leading.since * 1000), leading.serial)
        finding = leading.findings[0]
        if finding.wildcard is None:
            return Rank(own, 0, leading.serial, 0)
        if finding.cause in ("held", "refused") and (stall := self._stall(finding.wildcard)):
            return Rank(stall, 1, leading.serial, 0)
        key = _trouble(finding)
        if (shared := self._shared.get(key)) is None:
            shared = self._shared[key] = own._replace(serial=next(self._serials))
            self._shared_as[shared] = key
        return Rank(shared, 0, leading.serial, 0)

    def _stall(self, wildcard: str) -> Cause | None:
        stall = self._shared.get((wildcard, "stalled-consumer", None))
        if stall is None or stall not in self.members or self._first(stall).merely_waits:
            return None
        return stall

    def put(self, rank: Rank, warning: WarningInfo) -> None:
        if rank not in self.warnings:
            insort(self._ranks, rank)
            self.members[rank.cause] += not rank.place
        self.warnings[rank] = warning

    def remove(self, rank: Rank) -> None:
        del self.warnings[rank], self._ranks[bisect_left(self._ranks, rank)]
        if not rank.place:
            self.members[rank.cause] -= 1
            if not self.members[rank.cause]:
                del self.members[rank.cause]
                self._shared.pop(self._shared_as.pop(rank.cause, None), None)

    def page(
        self, only: Sequence[Rank] | None, after: str | None, limit: int
    ) -> Listing[WarningInfo]:
        """The gravest and then the oldest come first, each followed by those that are its part."""
        ranks = self._ranks if only is None else only
        start = _start(ranks, after)
        shown = ranks[start : start + limit]
        following = _cursor(shown[-1]) if start + limit < len(ranks) else None
        items = tuple(self._describe(rank, alone=only is not None) for rank in shown)
        return Listing(items, following, len(ranks))

    def page_of_causes(self, after: str | None, limit: int) -> Listing[WarningInfo]:
        """`limit` counts causes, so that one with thousands of queues hides no other."""
        ranks, shown = self._ranks, list[Rank]()
        at = _start(ranks, after)
        while limit and at < len(ranks):
            end = bisect_right(ranks, ranks[at].cause, key=lambda rank: rank.cause)
            first, others = ranks[at].member, 0
            for rank in map(ranks.__getitem__, range(at, end)):
                if rank.member == first:
                    shown.append(rank)
                elif not rank.place:
                    if (others := others + 1) > OTHERS_NAMED:
                        break
                    shown.append(rank)
            at, limit = end, limit - 1
        following = _cursor(ranks[at - 1]) if at < len(ranks) else None
        return Listing(tuple(map(self._describe, shown)), following, len(self.members))

    def _first(self, cause: Cause) -> Rank:
        return self._ranks[bisect_left(self._ranks, cause, key=lambda rank: rank.cause)]

    def _describe(self, rank: Rank, alone: bool = False) -> WarningInfo:
        warning, queues = self.warnings[rank], self.members[rank.cause]
        if queues == 1:
            return warning
        first = self._first(rank.cause)
        part_of = warning.part_of if alone or rank == first else self.warnings[first].kind
        return replace(warning, part_of=part_of, wildcard_queues=queues)


def _trouble(finding: Finding) -> Hashable:
    selector = finding.subject if finding.kind == "starved-selector" else None
    return finding.wildcard, finding.cause or finding.kind, selector


def _cursor(rank: Rank) -> str:
    return "_".join(map(str, (*rank.cause, *rank[1:])))


def _start(ranks: Sequence[Rank], cursor: str | None) -> int:
    if cursor is None:
        return 0
    try:
        severity, since, serial, merely_waits, member, place = map(int, cursor.split("_"))
    except ValueError:
        raise Invalid(f"after is not a cursor of this list: {quoted(cursor)}") from None
    return bisect_right(ranks, Rank(Cause(severity, since, serial), merely_waits, member, place))
