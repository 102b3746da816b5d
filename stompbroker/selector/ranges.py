"""The numeric ranges and text prefixes that a selector requires, which an index can answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from stompbroker.selector import tree
from stompbroker.selector.headers import NOT_VERBATIM
from stompbroker.selector.like import literal_prefix
from stompbroker.selector.numeric import CONTEXT

# Both ends are included. Numbers have a fixed precision, so `< 6` is `<=` the number just below 6.
Interval = tuple[Decimal, Decimal]

# An index does one look-up for each length of prefix that it holds, so longer ones are cut.
_LONGEST_PREFIX = 256
_INFINITY = Decimal("Infinity")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True, slots=True)
class Range:
    """In every matching message, `header` is a number in exactly one of `intervals`."""

    header: str
    intervals: tuple[Interval, ...]


@dataclass(frozen=True, slots=True)
class Prefix:
    """In every matching message, `header` starts with exactly one of `prefixes`."""

    header: str
    prefixes: tuple[str, ...]


def index_ranges(root: tree.Node) -> tuple[Range | Prefix, ...]:
    """Comparisons of one header that are joined by AND give a single interval."""
    intervals: dict[str, Interval] = {}
    others: list[Range | Prefix] = []
    for found in map(_required_by, tree.joined_by("AND", root)):
        if found is None or found.header in NOT_VERBATIM:
            continue
        if isinstance(found, Range) and len(found.intervals) == 1:
            low, high = found.intervals[0]
            old_low, old_high = intervals.get(found.header, (low, high))
            intervals[found.header] = (max(low, old_low), min(high, old_high))
        else:
            others.append(found)
    return (*(_range(header, [interval]) for header, interval in intervals.items()), *others)


def _required_by(node: tree.Node) -> Range | Prefix | None:
    match node:
        case tree.Comparison(operator, tree.Header(_, header), tree.Number(number)):
            return _comparison(header, operator, number)
        case tree.Comparison(operator, tree.Number(number), tree.Header(_, header)):
            return _comparison(header, _MIRRORED.get(operator, operator), number)
        case tree.Between(tree.Header(_, header), tree.Number(low), tree.Number(high), negated):
            return _range(header, [_below(low), _above(high)] if negated else [(low, high)])
        case tree.In(tree.Header(_, header), strings, numbers) if not strings:
            return _range(header, [(number, number) for number in numbers])
        case tree.Like(tree.Header(_, header), pattern, escape):
            prefix = literal_prefix(pattern, escape)[:_LONGEST_PREFIX]
            return Prefix(header, (prefix,)) if prefix else None
        case tree.Junction("OR"):
            return _union([index_ranges(operand) for operand in tree.joined_by("OR", node)])
    return None


def _comparison(header: str, operator: str, number: Decimal) -> Range | None:
    match operator:
        case "=":
            return Range(header, ((number, number),))
        case "<":
            return Range(header, (_below(number),))
        case "<=":
            return Range(header, ((-_INFINITY, number),))
        case ">":
            return Range(header, (_above(number),))
        case ">=":
            return Range(header, ((number, _INFINITY),))
    return None


def _below(number: Decimal) -> Interval:
    return -_INFINITY, CONTEXT.next_minus(number)


def _above(number: Decimal) -> Interval:
    return CONTEXT.next_plus(number), _INFINITY


def _union(branches: list[tuple[Range | Prefix, ...]]) -> Range | Prefix | None:
    """An OR requires something only if all its branches constrain one header in the same way."""
    if not all(branches):
        return None
    chosen = [branch[0] for branch in branches]
    if len({(type(each), each.header) for each in chosen}) > 1:
        return None
    header = chosen[0].header
    if ranges := [each for each in chosen if isinstance(each, Range)]:
        return _range(header, (interval for each in ranges for interval in each.intervals))
    shortest: list[str] = []
    for prefix in sorted(p for each in chosen if isinstance(each, Prefix) for p in each.prefixes):
        if not shortest or not prefix.startswith(shortest[-1]):
            shortest.append(prefix)
    return Prefix(header, tuple(shortest))


def _range(header: str, intervals: Iterable[Interval]) -> Range:
    """Empty intervals are dropped, and overlapping ones are merged."""
    merged: list[Interval] = []
    for low, high in sorted(intervals):
        if merged and low <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        elif low <= high:
            merged.append((low, high))
    return Range(header, tuple(merged))
