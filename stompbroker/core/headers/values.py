"""Reads the value of one header as text, a number or a boolean."""

from stompbroker.core.errors import Refused, quoted


def required(headers: dict[str, str], name: str) -> str:
    value = headers.get(name)
    if not value:
        raise Refused(f"the {name} header is missing")
    return value


def whole_number(name: str, value: str, least: int | None = None, most: int = 2**62) -> int:
    """The value of the numeric header `name`."""
    text = value.strip()
    digits = text[1:] if text[:1] in ("-", "+") else text
    if not (digits.isascii() and digits.isdigit()):
        raise Refused(f"{name} must be a whole number, not {quoted(value)}")
    if len(digits) > 30 or abs(number := int(text)) > 2**63:
        raise Refused(f"{name} is out of range: {quoted(value)}")
    if least is not None and number < least:
        raise Refused(f"{name} must be at least {least}, not {number}")
    return min(number, most)


def flag(name: str, value: str) -> bool:
    """The value of the boolean header `name`."""
    text = value.strip().lower()
    if text not in ("true", "false"):
        raise Refused(f"{name} must be true or false, not {quoted(value)}")
    return text == "true"
