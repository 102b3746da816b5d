"""Parsers for counts, rates, sizes and durations. Each raises ValueError with what it expected."""

import re
from collections.abc import Callable
from decimal import Decimal

from stompbroker.config.errors import suggest

_LARGEST = 2**63 - 1
_LONGEST_SECONDS = 3650 * 86400
_WHOLE = r"(?:[1-9][0-9]{0,2}(?:[,_ ][0-9]{3}){1,6}|[0-9]{1,20})"
_NUMBER = rf"(?:{_WHOLE}(?:\.[0-9]{{1,20}})?|\.[0-9]{{1,20}})"
_AMOUNT = re.compile(rf"({_NUMBER})\s*([a-z]*)\s*")

_BYTES = {"b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix in ("b", "ib", "")
}
_SECONDS = {
    name: Decimal(seconds)
    for seconds, names in {
        "0.001": "ms millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
    }.items()
    for name in names.split()
}


def count(least: int = 1, most: int = 2**31 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(_WHOLE, text) or not least <= _number(text) <= most:
            raise ValueError(f"expected a whole number from {least} to {most}")
        return int(_number(text))

    return parse


def rate(text: str) -> float:
    number = text.lower().removesuffix("/s").rstrip()
    if not re.fullmatch(_NUMBER, number) or not _number(number):
        raise ValueError("expected messages a second, above 0, such as 50 or 0.5")
    return float(_number(number))


def size(least: int = 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        found = _AMOUNT.fullmatch(text.lower())
        if not found:
            raise ValueError("expected a size, such as 512KB, 10MB or 1.5GB")
        unit = found[2] or "b"
        if unit not in _BYTES:
            raise ValueError(f"unknown unit; {suggest(unit, ['b', 'kb', 'mb', 'gb', 'tb'])}")
        if _BYTES[unit] == 1 and "." in found[1]:
            raise ValueError("expected a whole number of bytes, or a unit such as MB")
        total = int(_number(found[1]) * _BYTES[unit])
        if not least <= total <= _LARGEST:
            raise ValueError(f"expected from {least} to {_LARGEST} bytes")
        return total

    return parse


def duration(text: str) -> float:
    """Seconds. A bare number is refused, because ActiveMQ's users would mean milliseconds."""
    if text == "0":
        return 0.0
    text = text.lower()
    total, position = Decimal(0), 0
    while position < len(text) or not position:
        found = _AMOUNT.match(text, position)
        if not found or not found[2]:
            raise ValueError("expected a duration with its unit, such as 500ms, 1.5s, 2m or 1h")
        if found[2] not in _SECONDS:
            raise ValueError(f"unknown unit; {suggest(found[2], _SECONDS)}")
        total += _number(found[1]) * _SECONDS[found[2]]
        position = found.end()
    if total > _LONGEST_SECONDS:
        raise ValueError(f"expected at most {_LONGEST_SECONDS // 86400}d")
    return float(total)


def timeout(text: str) -> float:
    seconds = duration(text)
    if not seconds:
        raise ValueError("expected a duration above 0")
    return seconds


def _number(text: str) -> Decimal:
    return Decimal(re.sub("[,_ ]", "", text))
