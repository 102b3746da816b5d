"""Tokens -> a type-checked tree, by precedence climbing."""

from decimal import Decimal
from typing import TypeVar

from stompbroker.selector import tree
from stompbroker.selector.errors import SelectorError, error_at, one_line, shown
from stompbroker.selector.headers import JMS_NAMES
from stompbroker.selector.regex.compiler import RegexCompiler
from stompbroker.selector.tokens import Token, number_value, quoted_name, string_value, tokenize
from stompbroker.selector.tree import Kind, Node

# Whatever the setting says: a deeper tree could exhaust Python's stack while it is matched.
_DEPTH_CEILING = 100

_OR, _AND, _PREDICATE, _SUM, _PRODUCT, _SIGN = range(1, 7)
_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
_PRECEDENCE = {
    "OR": _OR,
    "AND": _AND,
    **dict.fromkeys((*_COMPARISONS, "IS", "NOT", "IN", "LIKE", "BETWEEN"), _PREDICATE),
    **dict.fromkeys("+-", _SUM),
    **dict.fromkeys("*/%", _PRODUCT),
}
_NOT_A_STRING = "strings take single quotes, not double quotes"

N = TypeVar("N", bound=Node)


class Parser:
    """Parses one selector, and lists in `headers` the names that it reads, in order."""

    def __init__(self, text: str, max_depth: int) -> None:
        self.headers: list[tree.Header] = []
        self._tokens = tokenize(text)
        self._index = 0
        self._next = self._tokens[0]
        self._depth = 0
        self._max_depth = min(max_depth, _DEPTH_CEILING)
        self._regexes = RegexCompiler()

    def parse(self) -> Node:
        try:
            root = self._expression(_OR)
        except RecursionError:
            raise self._too_deep() from None
        if self._next.kind != "end":
            raise self._unexpected("AND, OR or the end")
        return _condition(root)

    def _expression(self, lowest: int) -> Node:
        """An expression whose operators all bind at least as tightly as `lowest`."""
        node = self._operand(lowest)
        highest = _PRODUCT
        while lowest <= (level := _PRECEDENCE.get(self._next.kind, 0)) <= highest:
            start = node.start
            if level == _PREDICATE:
                node = self._predicate(node)
            elif level > _PREDICATE:
                node = tree.Arithmetic(_numeric(node), [])
                while _PRECEDENCE.get(self._next.kind) == level:
                    node.steps.append((self._take().kind, _numeric(self._expression(level + 1))))
            else:
                node = tree.Junction(self._next.kind, [_condition(node)])
                while self._accept(node.operator):
                    node.operands.append(_condition(self._expression(level + 1)))
            self._place(node, start)
            highest = level - 1
        if lowest <= level == _PREDICATE:
            raise self._unexpected("AND or OR between two comparisons")
        return node

    def _operand(self, lowest: int) -> Node:
        token = self._next
        node: Node
        match token.kind:
            case "name":
                node = self._name()
            case "quoted":
                node = self._header(quoted_name(self._take()))
            case "string":
                node = tree.String(string_value(self._take()))
            case "number":
                node = tree.Number(number_value(self._take()))
            case "TRUE" | "FALSE":
                node = tree.Truth(self._take().kind == "TRUE")
            case "NULL":
                self._take()
                node = tree.Null()
            case "(":
                self._descend()
                node = self._expression(_OR)
                self._expect(")", "a closing parenthesis")
                self._depth -= 1
            case "NOT" if lowest <= _PREDICATE:
                self._descend()
                node = tree.Not(_condition(self._expression(_PREDICATE)))
                self._depth -= 1
            case "+" | "-":
                self._descend()
                node = _signed(token.kind, _numeric(self._expression(_SIGN)))
                self._depth -= 1
            case _:
                raise self._unexpected("a header name or a value")
        return self._place(node, token.start)

    def _name(self) -> Node:
        token = self._take()
        name = token.text
        if self._next.kind == "(":
            if name.upper() == "REGEX":
                return self._regex()
            problem = f"the function {one_line(name)} is not supported; only REGEX is"
            raise error_at(token.start, problem)
        if self._next.kind == "string" and name.upper() in ("XPATH", "XQUERY"):
            raise error_at(token.start, f"{name.upper()} is not supported; select on a header")
        return self._header(name)

    def _header(self, name: str) -> Node:
        header = tree.Header(name, JMS_NAMES.get(name, name))
        self.headers.append(header)
        return header

    def _regex(self) -> Node:
        self._descend()
        pattern = self._expect("string", "a pattern in single quotes")
        self._expect(",", "a comma and a header name")
        operand = _textual(self._expression(_SUM))
        self._expect(")", "a closing parenthesis")
        self._depth -= 1
        return tree.Regex(operand, self._regexes.compile(string_value(pattern), pattern.start))

    def _predicate(self, left: Node) -> Node:
        if self._next.kind in _COMPARISONS:
            operator = self._take().kind
            # `color = "red"` is far more often a mistake than a comparison of two headers.
            if self._next.kind == "quoted":
                advice = "a header's name needs parentheses around it here"
                raise error_at(self._next.start, f"{_NOT_A_STRING}; {advice}")
            return _comparison(operator, left, self._expression(_SUM))
        node: Node
        if self._accept("IS"):
            negated = self._accept("NOT")
            self._expect("NULL", "NULL")
            node = tree.IsNull(left)
        else:
            negated = self._accept("NOT")
            if self._accept("BETWEEN"):
                return self._between(left, negated)
            if self._accept("IN"):
                node = self._in(left)
            else:
                self._expect("LIKE", "BETWEEN, IN or LIKE")
                node = self._like(left)
        return tree.Not(node) if negated else node

    def _between(self, operand: Node, negated: bool) -> Node:
        _numeric(operand)
        low = _numeric(self._expression(_SUM))
        self._expect("AND", "AND")
        return tree.Between(operand, low, _numeric(self._expression(_SUM)), negated)

    def _in(self, operand: Node) -> Node:
        _require(operand, "a header", Kind.HEADER, Kind.STRING, Kind.NUMBER)
        strings: set[str] = set()
        numbers: set[Decimal] = set()
        self._expect("(", "a list in parentheses")
        while True:
            if self._next.kind == "string":
                strings.add(string_value(self._take()))
            else:
                sign = self._take().kind if self._next.kind in ("+", "-") else "+"
                number = number_value(self._expect("number", "a quoted string or a number"))
                numbers.add(number.copy_negate() if sign == "-" else number)
            if not self._accept(","):
                break
        self._expect(")", "a comma or a closing parenthesis")
        return tree.In(operand, frozenset(strings), frozenset(numbers))

    def _like(self, operand: Node) -> Node:
        pattern = string_value(self._expect("string", "a pattern in single quotes"))
        escape = None
        if self._accept("ESCAPE"):
            token = self._expect("string", "a character in single quotes")
            escape = string_value(token)
            if len(escape) != 1:
                raise error_at(token.start, "ESCAPE takes exactly one character")
        return tree.Like(_textual(operand), pattern, escape)

    def _take(self) -> Token:
        token = self._next
        self._index += 1
        self._next = self._tokens[self._index]
        return token

    def _accept(self, kind: str) -> bool:
        if self._next.kind != kind:
            return False
        self._take()
        return True

    def _expect(self, kind: str, wanted: str) -> Token:
        if self._next.kind != kind:
            raise self._unexpected(wanted)
        return self._take()

    def _descend(self) -> None:
        """Take the token that opens a level of nesting."""
        self._depth += 1
        if self._depth > self._max_depth:
            raise self._too_deep()
        self._take()

    def _place(self, node: N, start: int) -> N:
        node.start = start
        node.end = self._tokens[self._index - 1].end
        return node

    def _unexpected(self, wanted: str) -> SelectorError:
        token = self._next
        if token.kind == "end":
            found = "the end"
        else:
            found = one_line(token.text) if token.kind == "string" else shown(token.text)
        advice = f"; {_NOT_A_STRING}" if token.kind == "quoted" else ""
        return error_at(token.start, f"expected {wanted}, found {found}{advice}")

    def _too_deep(self) -> SelectorError:
        problem = f"nested more than {self._max_depth} levels deep (max_selector_depth)"
        return error_at(self._next.start, problem)


def _comparison(operator: str, left: Node, right: Node) -> Node:
    for side in (left, right):
        if side.kind is Kind.NULL:
            raise error_at(side.start, "NULL cannot be compared; write IS NULL or IS NOT NULL")
    if operator not in ("=", "<>"):
        return tree.Comparison(operator, _numeric(left), _numeric(right))
    if Kind.CONDITION in (left.kind, right.kind) and Kind.NUMBER in (left.kind, right.kind):
        raise error_at(right.start, "a number cannot be compared with TRUE or FALSE")
    if isinstance(right, tree.Header) and not isinstance(left, tree.Header):
        left, right = right, left  # so that later stages look for the header on one side only
    return tree.Comparison(operator, left, right)


def _signed(sign: str, operand: Node) -> Node:
    if isinstance(operand, tree.Number):
        return tree.Number(operand.value.copy_negate() if sign == "-" else operand.value)
    return tree.Arithmetic(tree.Number(Decimal(0)), [(sign, operand)])


def _condition(node: Node) -> Node:
    return _require(node, "a condition", Kind.CONDITION, Kind.HEADER, Kind.NULL)


def _numeric(node: Node) -> Node:
    return _require(node, "a number or a header", Kind.NUMBER, Kind.HEADER)


def _textual(node: Node) -> Node:
    return _require(node, "a header", Kind.HEADER, Kind.STRING)


def _require(node: Node, wanted: str, *kinds: Kind) -> Node:
    if node.kind not in kinds:
        raise error_at(node.start, f"expected {wanted}, found {node.kind.value}")
    return node
