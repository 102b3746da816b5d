"""Turns a selector's terms into SQL conditions, so that a scan skips rows that cannot match."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Integer, LargeBinary, cast, func, literal, or_

from stompbroker.selector import Term
from stompbroker.store.backend import Backend, Expression, blob
from stompbroker.store.schema import messages
from stompbroker.wire import escape

MOST_TERMS = 2
# Only this much of a value is compared here. The selector itself tests the rest.
VALUE_BYTES = 100
# A term's values are repeated up to one of these counts, which bounds the number of statements.
_WIDTHS = (1, 4, 32, 256)
# With this few values, searching for each header line is quicker than extracting the value.
_MOST_SEARCHES = 4
_NEWLINE = literal(b"\n", LargeBinary)

# The number of values in each term. Searches of one shape share a prepared statement.
Shape = tuple[int, ...]


class SearchTerm(NamedTuple):
    """A matching row's headers hold `prefix` followed by one of `values`."""

    prefix: bytes
    values: tuple[bytes, ...]  # Each ends in a newline, and their number is one of _WIDTHS.


def search_terms(terms: Iterable[Term]) -> list[SearchTerm]:
    """The terms that can be searched for, those with the fewest values first."""
    found = []
    for term in terms:
        if 0 < len(term.values) <= _WIDTHS[-1]:
            start = b"" if term.header == "message-id" else b"\n"
            values = sorted(encode(value) + b"\n" for value in term.values)
            width = next(width for width in _WIDTHS if width >= len(values))
            values += values[:1] * (width - len(values))
            found.append(SearchTerm(start + encode(term.header) + b":", tuple(values)))
    return sorted(found, key=lambda term: len(term.values))


def encode(text: str) -> bytes:
    return escape(text, "1.2").encode(errors="surrogatepass")


def value_after(
    backend: Backend, prefix: Expression, headers: Expression = messages.c.headers
) -> Expression:
    """The rest of the line that `prefix` begins, with its newline, cut to VALUE_BYTES."""
    start = backend.position(prefix, headers) + func.length(prefix)
    rest = func.substr(headers, start, VALUE_BYTES)
    end = func.coalesce(func.nullif(backend.position(_NEWLINE, rest), 0), VALUE_BYTES)
    return func.substr(rest, 1, cast(end, Integer))


def values_named(name: str, width: int) -> list[Expression]:
    return [blob(f"{name}_{place}") for place in range(width)]


def bind_values(name: str, values: Sequence[bytes]) -> dict[str, bytes]:
    return {f"{name}_{place}": value[:VALUE_BYTES] for place, value in enumerate(values)}


def conditions(
    backend: Backend, shape: Shape, headers: Expression = messages.c.headers
) -> list[Expression]:
    found: list[Expression] = []
    for term, width in enumerate(shape):
        wanted = values_named(f"wanted_{term}", width)
        if width <= _MOST_SEARCHES:
            found.append(or_(*(backend.position(line, headers) > 0 for line in wanted)))
        else:
            found.append(value_after(backend, blob(f"prefix_{term}"), headers).in_(wanted))
    return found


def bind(terms: Sequence[SearchTerm]) -> tuple[Shape, dict[str, bytes]]:
    """The shape of the conditions for these terms, and their parameters."""
    parameters: dict[str, bytes] = {}
    for term, (prefix, values) in enumerate(terms[:MOST_TERMS]):
        if len(values) <= _MOST_SEARCHES:
            parameters |= {f"wanted_{term}_{n}": prefix + value for n, value in enumerate(values)}
        else:
            parameters |= {f"prefix_{term}": prefix, **bind_values(f"wanted_{term}", values)}
    return tuple(len(term.values) for term in terms[:MOST_TERMS]), parameters
