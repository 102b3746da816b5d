"""Reads the value of one header as text, a number or a boolean.

Client libraries turn a header's value into text with their language's default conversion, so each
reader takes the spellings of PHP, JavaScript, Ruby and Python.
"""

import math
from decimal import Decimal

from stompbroker.core.errors import Refused, quoted
from stompbroker.selector.numeric import read_number

_LARGEST = 2**62  # fits the store's 64-bit columns, with room to add a time to it
_SMALLEST = -(2**63)
_NULLS = frozenset({"none", "null", "undefined", "nil"})
_INFINITIES = frozenset({"inf", "infinity"})
# PHP writes true as 1, and false as nothing at all.
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False, "": False}


def required(headers: dict[str, str], name: str) -> str:
    value = headers.get(name)
    if not value:
        raise Refused(f"the {name} header is missing")
    return value


def optional(headers: dict[str, str], name: str, default: str = "") -> str:
    """The trimmed value, or `default` if the header is absent or spells a language's null."""
    return without_null(headers[name], default) if name in headers else default


def without_null(value: str, default: str = "") -> str:
    text = value.strip()
    return default if text.lower() in _NULLS else text


def whole_number(name: str, value: str, least: int | None = None, most: int = _LARGEST) -> int:
    """A count, which may be written as a float. One above `most` is read as `most`."""
    number = _number(name, value, "a whole number")
    if number != int(number):
        raise Refused(f"{name} must be a whole number, not {quoted(value)}")
    return _bounded(name, int(number), least, most)


def milliseconds(name: str, value: str, least: int | None = None, most: int = _LARGEST) -> int:
    """A time or an interval. A fraction is rounded up, so that nothing happens early."""
    number = _number(name, value, "a number of milliseconds")
    return _bounded(name, math.ceil(number), least, most)


def flag(name: str, value: str) -> bool:
    truth = _BOOLEANS.get(value.strip().lower())
    if truth is None:
        raise Refused(f"{name} must be true or false, not {quoted(value)}")
    return truth


def _number(name: str, value: str, expected: str) -> int | Decimal:
    if value.isdigit() and value.isascii() and len(value) < 20:
        return int(value)
    if value.strip().lower() in _INFINITIES:
        return _LARGEST
    number = read_number(value)
    if number.is_nan():
        raise Refused(f"{name} must be {expected}, not {quoted(value)}")
    # Bounded here, because 1e999999 would take long to turn into an int.
    return _SMALLEST if number < _SMALLEST else _LARGEST if number > _LARGEST else number


def _bounded(name: str, number: int, least: int | None, most: int) -> int:
    if least is not None and number < least:
        raise Refused(f"{name} must be at least {least}, not {number}")
    return number if number < most else most
