"""Decimal numbers, so that `19.99 * 100 = 1999` holds and 64-bit ids compare exactly."""

import re
from collections.abc import Callable
from decimal import Context, Decimal
from functools import lru_cache

# A fixed precision bounds the cost of each operation; without traps none of them raises.
CONTEXT = Context(prec=50, Emin=-999_999, Emax=999_999, traps=[])

NOT_A_NUMBER = Decimal("NaN")

OPERATIONS: dict[str, Callable[[Decimal, Decimal], Decimal]] = {
    "+": CONTEXT.add,
    "-": CONTEXT.subtract,
    "*": CONTEXT.multiply,
    "/": CONTEXT.divide,
    "%": CONTEXT.remainder,
}

_LONG_TEXT = 512
_DECIMAL = re.compile(r"[+-]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")


def read_number(text: str) -> Decimal:
    """The number that a header spells, or the NOT_A_NUMBER object itself."""
    return _parse_remembered(text) if len(text) > _LONG_TEXT else _parse(text)


def _parse(text: str) -> Decimal:
    text = text.strip()
    return CONTEXT.create_decimal(text) if _DECIMAL.fullmatch(text) else NOT_A_NUMBER


# One selector can read the same long header thousands of times. The cache has room for every
# header of a frame within the default limits, so each is parsed once.
_parse_remembered = lru_cache(maxsize=1024)(_parse)
