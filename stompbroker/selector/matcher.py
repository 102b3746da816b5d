"""Compiles a syntax tree to closures. None stands for SQL's unknown, and no closure raises."""

import operator
from collections.abc import Callable
from decimal import Decimal
from typing import TypeVar

from stompbroker.selector import tree
from stompbroker.selector.headers import NOT_VERBATIM, Headers, reader
from stompbroker.selector.like import like
from stompbroker.selector.numeric import NOT_A_NUMBER, OPERATIONS, read_number
from stompbroker.selector.tree import Kind, Node

T = TypeVar("T")
Value = Callable[[Headers], T | None]

_COMPARE: dict[str, Callable[[Decimal, Decimal], bool]] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def matcher(node: Node) -> Callable[[Headers], bool]:
    """A test of whether `node` is true. Unknown counts as false here, which lets it stop early."""
    match node:
        case tree.Comparison("=", tree.Header(_, header), tree.String(value)) if (
            header not in NOT_VERBATIM
        ):
            return lambda headers: headers.get(header) == value
        case tree.In(tree.Header(_, header), strings, numbers) if (
            not numbers and header not in NOT_VERBATIM
        ):
            return lambda headers: headers.get(header) in strings
        case tree.Junction(joiner, operands):
            return _short_circuit(list(map(matcher, operands)), decisive=joiner == "OR")
    condition = _condition(node)
    return lambda headers: condition(headers) is True


def _short_circuit(
    tests: list[Callable[[Headers], bool]], decisive: bool
) -> Callable[[Headers], bool]:
    def matches(headers: Headers) -> bool:
        for test in tests:
            if test(headers) is decisive:
                return decisive
        return not decisive

    return matches


def _condition(node: Node) -> Value[bool]:
    match node:
        case tree.Comparison():
            return _comparison(node)
        case tree.Junction(joiner, operands):
            return _junction(list(map(_condition, operands)), decisive=joiner == "OR")
        case tree.Not(operand):
            return _apply(operator.not_, _condition(operand))
        case tree.Between(operand, low, high, negated):
            number = _number(operand)
            above = _compare_numbers("<" if negated else ">=", number, _number(low))
            below = _compare_numbers(">" if negated else "<=", number, _number(high))
            return _junction([above, below], decisive=negated)
        case tree.In():
            return _membership(node)
        case tree.IsNull(operand):
            subject = _number(operand) if operand.kind is Kind.NUMBER else _condition(operand)
            return lambda headers: subject(headers) is None
        case tree.Like(operand, pattern, escape):
            return _apply(like(pattern, escape), _text(operand))
        case tree.Regex(operand, search):
            # As in ActiveMQ, a missing header makes REGEX false rather than unknown.
            text = _text(operand)
            return lambda headers: (found := text(headers)) is not None and search(found)
        case tree.Truth(truth):
            return lambda headers: truth
        case tree.Null():
            return lambda headers: None
    return _apply(_is_true, _text(node))


def _is_true(text: str) -> bool:
    return len(text) == 4 and text.lower() == "true"


def _text(node: Node) -> Value[str]:
    if isinstance(node, tree.Header):
        return reader(node.name)
    assert isinstance(node, tree.String)
    return lambda headers: node.value


def _number(node: Node) -> Value[Decimal]:
    match node:
        case tree.Number(value):
            return lambda headers: value
        case tree.Arithmetic():
            return _arithmetic(node)
    text = _text(node)
    return lambda headers: None if (found := text(headers)) is None else read_number(found)


def _apply(test: Callable[[T], bool], operand: Value[T]) -> Value[bool]:
    return lambda headers: None if (value := operand(headers)) is None else test(value)


def _junction(operands: list[Value[bool]], decisive: bool) -> Value[bool]:
    """AND is decided by one false operand, OR by one true operand."""

    def evaluate(headers: Headers) -> bool | None:
        result: bool | None = not decisive
        for operand in operands:
            value = operand(headers)
            if value is decisive:
                return decisive
            if value is None:
                result = None
        return result

    return evaluate


def _comparison(node: tree.Comparison) -> Value[bool]:
    left, right = node.left, node.right
    kinds = (left.kind, right.kind)
    if Kind.CONDITION in kinds:
        return _equality(node.operator == "=", _condition(left), _condition(right))
    if Kind.NUMBER in kinds or node.operator not in ("=", "<>"):
        return _compare_numbers(node.operator, _number(left), _number(right))
    return _equality(node.operator == "=", _text(left), _text(right))


def _equality(equal: bool, left: Value[T], right: Value[T]) -> Value[bool]:
    def evaluate(headers: Headers) -> bool | None:
        first, second = left(headers), right(headers)
        if first is None or second is None:
            return None
        return (first == second) is equal

    return evaluate


def _compare_numbers(symbol: str, left: Value[Decimal], right: Value[Decimal]) -> Value[bool]:
    compare = _COMPARE[symbol]

    def evaluate(headers: Headers) -> bool | None:
        first, second = left(headers), right(headers)
        if first is None or second is None:
            return None
        if first is NOT_A_NUMBER or second is NOT_A_NUMBER:
            return symbol == "<>"
        return compare(first, second)

    return evaluate


def _membership(node: tree.In) -> Value[bool]:
    strings, numbers = node.strings, node.numbers
    if node.operand.kind is Kind.NUMBER:
        allowed = numbers.union(map(read_number, strings)) - {NOT_A_NUMBER}
        return _apply(allowed.__contains__, _number(node.operand))
    if not numbers:
        return _apply(strings.__contains__, _text(node.operand))
    return _apply(lambda text: text in strings or read_number(text) in numbers, _text(node.operand))


def _arithmetic(node: tree.Arithmetic) -> Value[Decimal]:
    first = _number(node.first)
    steps = []
    for symbol, operand in node.steps:
        steps.append((OPERATIONS[symbol], _number(operand)))

    def evaluate(headers: Headers) -> Decimal | None:
        result = first(headers)
        for operation, operand in steps:
            value = operand(headers)
            if result is None or value is None:
                return None
            result = operation(result, value)
            # An operand that is no number, a division by zero and an overflow all end here.
            if not result.is_finite():
                return None
        return result

    return evaluate
