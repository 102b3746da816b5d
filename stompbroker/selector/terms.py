"""The parts of a selector that an index can answer."""

from dataclasses import dataclass

from stompbroker.selector import tree
from stompbroker.selector.headers import NOT_VERBATIM


@dataclass(frozen=True, slots=True)
class Term:
    """Every message that the selector matches has one of `values` in `header`."""

    header: str
    values: frozenset[str]


def index_terms(root: tree.Node) -> tuple[Term, ...]:
    terms = map(_term, tree.joined_by("AND", root))
    return tuple(term for term in terms if term and term.header not in NOT_VERBATIM)


def _term(node: tree.Node) -> Term | None:
    match node:
        case tree.Comparison("=", tree.Header(_, header), tree.String(value)):
            return Term(header, frozenset((value,)))
        case tree.In(tree.Header(_, header), strings, numbers) if not numbers:
            return Term(header, strings)
        case tree.Junction("OR", operands):
            terms = list(filter(None, map(_term, operands)))
            if len(terms) == len(operands) and len({term.header for term in terms}) == 1:
                return Term(terms[0].header, frozenset().union(*(term.values for term in terms)))
    return None
