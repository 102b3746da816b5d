"""Reads what is sought from a request."""

import math
import re
from datetime import UTC, datetime

from flask import request

from stompbroker.core.errors import quoted
from stompbroker.operations import Invalid
from stompbroker.operations.archive.snapshots import Filter
from stompbroker.selector import SelectorError, parse

PARAMETERS = ("q", "text", "selector", "queue", "state", "since", "until")
_OPERATOR = re.compile(r"[=<>]|regex\s*\(|\s(?:like|in|between|is)\b", re.IGNORECASE)
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# As seconds this is in the year 5138, and as milliseconds in 1973.
_MILLISECONDS_FROM = 1e11


def epoch_seconds(name: str, value: object) -> float | None:
    """Takes epoch seconds, or ISO 8601, which is in UTC unless it has an offset."""
    if value is None or value == "":
        return None
    try:
        if isinstance(value, str) and re.match(r"\s*\d{4}-", value):
            moment = datetime.fromisoformat(value.strip())
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            if name != "until" or "." in value:
                return seconds
            # An end that is given as a day or in whole seconds takes in all of its day or second.
            return seconds + (86399.999 if _DAY.fullmatch(value.strip()) else 0.999)
        is_number = isinstance(value, str | int | float) and not isinstance(value, bool)
        if is_number and math.isfinite(seconds := float(str(value))):
            # Headers hold milliseconds, and one pasted as an end would choose everything.
            if seconds >= _MILLISECONDS_FROM:
                raise Invalid(f"{name} must be epoch seconds, not milliseconds: divide it by 1000")
            return seconds
    except (ValueError, OverflowError):
        pass
    example = "2030-01-31T12:00:00Z"
    raise Invalid(f"{name} must be epoch seconds or like {example}, not {quoted(str(value))}")


def filter_in_query() -> Filter:
    given = request.args
    return Filter(
        text=given.get("text", ""),
        selector=given.get("selector", "").strip(),
        queue=given.get("queue", ""),
        state=given.get("state", ""),
        since=epoch_seconds("since", given.get("since")),
        until=epoch_seconds("until", given.get("until")),
    )


def selector_fault(typed: str) -> str | None:
    """Why text that looks like a selector is none."""
    if _OPERATOR.search(typed):
        try:
            parse(typed)
        except SelectorError as error:
            return str(error)
    return None


def is_selector(typed: str) -> bool:
    """A bare word would parse too, as a header that is true."""
    return bool(_OPERATOR.search(typed)) and selector_fault(typed) is None
