"""The syntax tree. A chain of one precedence is one node, so only nesting makes it deep."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum


class Kind(Enum):
    """What an expression yields, in the words of an error message."""

    CONDITION = "a condition"
    HEADER = "a header"
    NULL = "NULL"
    NUMBER = "a number"
    STRING = "a string"


class Node:
    """`start` and `end` are its place in the selector's text, parentheses included."""

    kind = Kind.CONDITION
    start = 0
    end = 0


@dataclass
class Truth(Node):
    value: bool


class Null(Node):
    kind = Kind.NULL


@dataclass
class String(Node):
    kind = Kind.STRING
    value: str


@dataclass
class Number(Node):
    kind = Kind.NUMBER
    value: Decimal


@dataclass
class Header(Node):
    kind = Kind.HEADER
    name: str  # The name as the selector spells it.
    header: str  # The name as the frame spells it.


@dataclass
class Arithmetic(Node):
    kind = Kind.NUMBER
    first: Node
    steps: list[tuple[str, Node]]


@dataclass
class Junction(Node):
    operator: str  # AND or OR
    operands: list[Node]


@dataclass
class Not(Node):
    operand: Node


@dataclass
class Comparison(Node):
    operator: str
    left: Node
    right: Node


@dataclass
class Between(Node):
    operand: Node
    low: Node
    high: Node
    negated: bool  # This differs from Not: text that is no number fails both forms.


@dataclass
class In(Node):
    operand: Node
    strings: frozenset[str]
    numbers: frozenset[Decimal]


@dataclass
class IsNull(Node):
    operand: Node


@dataclass
class Like(Node):
    operand: Node
    pattern: str
    escape: str | None


@dataclass
class Regex(Node):
    operand: Node
    search: Callable[[str], bool]


def joined_by(operator: str, node: Node) -> list[Node]:
    """The operands that `operator` joins at the top of `node`, through any parentheses."""
    found = []
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, Junction) and node.operator == operator:
            pending.extend(reversed(node.operands))
        else:
            found.append(node)
    return found
