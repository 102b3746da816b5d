"""Estimates of the time that one match takes, for the broker's work budget."""

from collections import Counter
from collections.abc import Iterator

from stompbroker.selector import tree
from stompbroker.selector.headers import ADDRESSES
from stompbroker.selector.like import scan_cost
from stompbroker.selector.regex.compiler import CompiledRegex
from stompbroker.selector.tree import Kind

# These are nanoseconds. Reading a long number is priced by the character, like a scan.
_NODE = 150
_NUMBER_READ = 400
_NUMBER_CHARACTER = 15
_PATTERN_CHARACTER = 5
_LIKE_PIECE = 400
_REGEX_CALL = 3000


def estimate(root: tree.Node) -> tuple[int, tuple[tuple[str, int], ...]]:
    """The fixed microseconds, and for each scanned header the nanoseconds for one character."""
    fixed = 0
    scans: Counter[str] = Counter()
    pending = [root]
    while pending:
        node = pending.pop()
        fixed += _NODE
        if isinstance(node, tree.Like):
            fixed += _LIKE_PIECE * node.pattern.count("%") + _PATTERN_CHARACTER * len(node.pattern)
        elif isinstance(node, tree.Regex):
            fixed += _REGEX_CALL
        for operand, rate in _operands(node):
            pending.append(operand)
            if rate and isinstance(operand, tree.String):
                fixed += rate * len(operand.value)
            elif rate and isinstance(operand, tree.Header):
                fixed += 0 if isinstance(node, tree.Like | tree.Regex) else _NUMBER_READ
                for header in ADDRESSES.get(operand.header, (operand.header,)):
                    scans[header] += rate
    return max(1, round(fixed / 1000)), tuple(scans.items())


def _operands(node: tree.Node) -> Iterator[tuple[tree.Node, int]]:
    """Each operand, with the nanoseconds that `node` spends on a character of its text."""
    match node:
        case tree.Junction(_, operands):
            yield from ((operand, 0) for operand in operands)
        case tree.Not(operand) | tree.IsNull(operand):
            yield operand, 0
        case tree.Comparison(operator, left, right):
            numeric = operator not in ("=", "<>") or Kind.NUMBER in (left.kind, right.kind)
            yield from ((side, _NUMBER_CHARACTER if numeric else 0) for side in (left, right))
        case tree.Between(operand, low, high):
            # The operand is evaluated once for each bound.
            yield from ((each, _NUMBER_CHARACTER) for each in (operand, operand, low, high))
        case tree.Arithmetic(first, steps):
            yield first, _NUMBER_CHARACTER
            yield from ((operand, _NUMBER_CHARACTER) for _, operand in steps)
        case tree.In(operand, _, numbers):
            yield operand, _NUMBER_CHARACTER if numbers else 0
        case tree.Like(operand, pattern, escape):
            yield operand, scan_cost(pattern, escape)
        case tree.Regex(operand, CompiledRegex() as regex):
            yield operand, regex.scan_cost
