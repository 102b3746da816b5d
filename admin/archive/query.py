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


def epoch_seconds(name: str, value: object) -> float | None:
    """Takes epoch seconds, or ISO 8601, which is in UTC unless it has an offset."""
    if value is None or value == "":
        return None
    try:
        if isinstance(value, str) and re.match(r"\s*\d{4}-", value):
            moment = datetime.fromisoformat(value.strip())
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            # An end that is given in whole seconds takes in all of its second.
            return seconds + 0.999 if name == "until" and "." not in value else seconds
        is_number = isinstance(value, str | int | float) and not isinstance(value, bool)
        if is_number and math.isfinite(seconds := float(str(value))):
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
