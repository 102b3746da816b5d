"""A selector's terms as byte strings to look for in a row's header block."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import LargeBinary, bindparam, or_

from stompbroker.selector import Term
from stompbroker.store.backend import Backend, Expression
from stompbroker.store.schema import messages
from stompbroker.wire import encode_headers, escape

MOST_TERMS = 2
# A term's values are padded to one of these counts, which bounds the number of statements.
_WIDTHS = (1, 4, 16)

Shape = tuple[int, ...]


class Needles(NamedTuple):
    """A matching row's headers hold `prefix`, one of `values` and a newline."""

    header: str
    prefix: bytes
    values: list[bytes]


def needles_of(terms: Iterable[Term]) -> list[Needles]:
    """The terms that are cheap enough to search for, those with the fewest values first."""
    found = []
    for term in terms:
        if 0 < len(term.values) <= _WIDTHS[-1]:
            try:
                name = encode_headers({term.header: ""}, "1.2")[:-1]
                values = [escape(value, "1.2").encode() for value in term.values]
            except UnicodeEncodeError:
                continue
            prefix = name if term.header == "message-id" else b"\n" + name
            found.append(Needles(term.header, prefix, values))
    return sorted(found, key=lambda needles: len(needles.values))


def bind(terms: Sequence[Needles]) -> tuple[Shape, dict[str, bytes]]:
    """The shape of the condition for these terms, and its parameters."""
    shape, parameters = [], {}
    for term, (_, prefix, values) in enumerate(terms[:MOST_TERMS]):
        width = next(width for width in _WIDTHS if width >= len(values))
        shape.append(width)
        for place in range(width):
            parameters[f"line_{term}_{place}"] = prefix + values[place % len(values)] + b"\n"
    return tuple(shape), parameters


def conditions(backend: Backend, shape: Shape) -> list[Expression]:
    def holds(name: str) -> Expression:
        return backend.position(bindparam(name, type_=LargeBinary), messages.c.headers) > 0

    return [
        or_(*(holds(f"line_{term}_{place}") for place in range(width)))
        for term, width in enumerate(shape)
    ]
