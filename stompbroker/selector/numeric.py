"""Decimal numbers, so that `19.99 * 100 = 1999` holds and 64-bit ids compare exactly."""

import re
from collections.abc import Callable
from decimal import Context, Decimal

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

_DECIMAL = re.compile(r"[+-]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")


def read_number(text: str) -> Decimal:
    """The number that a header spells, or the NOT_A_NUMBER object itself."""
    text = text.strip()
    return CONTEXT.create_decimal(text) if _DECIMAL.fullmatch(text) else NOT_A_NUMBER
