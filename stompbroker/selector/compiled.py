"""A parsed selector: its matcher, its index terms, and why it refuses a message."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from stompbroker.selector import tree
from stompbroker.selector.cost import estimate
from stompbroker.selector.errors import SelectorError, one_line, shown
from stompbroker.selector.headers import Headers, reader
from stompbroker.selector.matcher import matcher
from stompbroker.selector.parser import Parser
from stompbroker.selector.ranges import Prefix, Range, index_ranges
from stompbroker.selector.terms import index_terms

MAX_LENGTH = 8192
MAX_DEPTH = 64

_VALUES_DESCRIBED = 6


@dataclass(frozen=True)
class Failure:
    """A top-level clause that is not true, and the headers that it read (None: missing)."""

    clause: str
    values: dict[str, str | None]

    def describe(self) -> str:
        facts = [
            f"{one_line(header)} is {'missing' if value is None else shown(value)}"
            for header, value in self.values.items()
        ]
        if len(facts) > _VALUES_DESCRIBED:
            facts[_VALUES_DESCRIBED:] = [f"and {len(facts) - _VALUES_DESCRIBED} more"]
        clause = one_line(" ".join(self.clause.splitlines()), 200)
        return f"{clause} fails: {', '.join(facts) or 'it is never true'}"


@dataclass(frozen=True)
class Clause:
    """One operand of a selector's top-level AND."""

    text: str
    node: tree.Node
    reads: list[tree.Header]
    matches: Callable[[Headers], bool]

    def failure(self, headers: Headers) -> Failure | None:
        if self.matches(headers):
            return None
        return Failure(
            self.text, {read.header: reader(read.header)(headers) for read in self.reads}
        )


class Selector:
    """Made by `parse`. It never changes, so threads may share it."""

    def __init__(self, text: str, root: tree.Node, reads: list[tree.Header]) -> None:
        self.text = text
        self.root = root
        self.matches: Callable[[Headers], bool] = matcher(root)
        self.terms = index_terms(root)
        # If there is one, a message matches exactly when it satisfies this term.
        whole = self.terms and len(list(tree.joined_by("AND", root))) == 1
        self.sole_term = self.terms[0] if whole else None
        # `cost` is the microseconds that a match takes, apart from scanning the headers in `scans`.
        self.cost, self.scans = estimate(root)
        self._reads = reads
        self._ranges: tuple[Range | Prefix, ...] | None = None
        self._clauses: list[Clause] | None = None

    def __repr__(self) -> str:
        return f"Selector({self.text!r})"

    def cost_for(self, header: Callable[[str], str | None]) -> int:
        """The most microseconds that a match takes, given a function that looks up a header."""
        nanoseconds = 0
        for name, rate in self.scans:
            if value := header(name):
                nanoseconds += rate * len(value)
        return self.cost + nanoseconds // 1000

    @property
    def ranges(self) -> tuple[Range | Prefix, ...]:
        """The numeric ranges and prefixes that every matching message satisfies."""
        if self._ranges is None:
            self._ranges = index_ranges(self.root)
        return self._ranges

    @property
    def clauses(self) -> list[Clause]:
        if self._clauses is None:
            self._clauses = [self._clause(node) for node in tree.joined_by("AND", self.root)]
        return self._clauses

    def _clause(self, node: tree.Node) -> Clause:
        first = bisect_left(self._reads, node.start, key=attrgetter("start"))
        last = bisect_left(self._reads, node.end, key=attrgetter("start"))
        text = self.text[node.start : node.end]
        return Clause(text, node, self._reads[first:last], matcher(node))

    def explain(self, headers: Headers) -> list[Failure]:
        """The clauses that keep a message from matching; none if it matches."""
        return list(filter(None, (clause.failure(headers) for clause in self.clauses)))


def parse(text: str, *, max_length: int = MAX_LENGTH, max_depth: int = MAX_DEPTH) -> Selector:
    """Compile `text`, or raise SelectorError. A blank selector matches every message."""
    if len(text) > max_length:
        raise SelectorError(
            f"the selector has {len(text)} characters; max_selector_length is {max_length}"
        )
    if not text or text.isspace():
        return Selector(text, tree.Truth(True), [])
    parser = Parser(text, max_depth)
    return Selector(text, parser.parse(), parser.headers)
