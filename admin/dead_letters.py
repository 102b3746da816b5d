"""Sorts dead letters by why and where they failed, so that each kind can be retried by itself."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from stompbroker.core.headers.job import FAILURE_REASON
from stompbroker.operations.snapshots import MessageInfo, MessagePage

CAUSE = "dlqDeliveryFailureCause"
# The causes are those of this many dead letters. A search finds the ones that lie beyond.
TALLIED = 300
MOST_CAUSES = 6
# Reasons that agree in this many characters count as one, which keeps their selectors short.
REASON_LENGTH = 200


class Cause(NamedTuple):
    text: str
    reason: str | None
    origin: str
    amount: int
    selector: str


class Tally(NamedTuple):
    causes: list[Cause]
    among: int | None  # how many messages were looked at, if there are more
    others: str | None  # a selector for the dead letters with other causes, if there may be some


def tally(page: MessagePage, search: Callable[..., MessagePage], selector: str) -> Tally:
    """Tally from the start of this page on."""
    messages, last = page.items, page
    if page.next is not None and page.complete:
        last = search(after=page.next, limit=TALLIED - len(messages), patience=0.02)
        messages += last.items
    causes = _commonest(messages)
    cut = last.next is not None or len(causes) == MOST_CAUSES
    among = None if last.next is None else len(messages)
    return Tally(causes, among, _other_than(causes, selector) if cut else None)


def _origin_header(headers: Mapping[str, str]) -> str:
    return "original-subscription" if "original-subscription" in headers else "original-destination"


def _commonest(messages: Sequence[MessageInfo]) -> list[Cause]:
    kinds = Counter(
        (headers[CAUSE], headers.get(FAILURE_REASON, "")[:REASON_LENGTH], name, headers[name])
        for headers in (each.headers for each in messages if each.state != "in-flight")
        if CAUSE in headers and (name := _origin_header(headers)) in headers
    )
    return [
        Cause(text, _shown(reason), origin, amount, _selector(text, reason, name, origin))
        for (text, reason, name, origin), amount in kinds.most_common(MOST_CAUSES)
    ]


def _shown(reason: str) -> str | None:
    return f"{reason}…" if len(reason) == REASON_LENGTH else reason or None


def _other_than(causes: Sequence[Cause], selector: str) -> str:
    """A selector for the matches of `selector` that have none of these causes."""
    clauses = [f"NOT ({cause.selector})" for cause in causes]
    return " AND ".join([f"({selector})", *clauses] if selector else clauses)


def _selector(text: str, reason: str, name: str, origin: str) -> str:
    """It is true or false for every dead letter, and never unknown, so it can be negated."""
    durable = "IS NOT NULL" if name == "original-subscription" else "IS NULL"
    same = f"{CAUSE} = {_literal(text)} AND {name} = {_literal(origin)}"
    return f"{same} AND original-subscription {durable} AND {_has_reason(reason)}"


def _has_reason(reason: str) -> str:
    if not reason:
        return f"({FAILURE_REASON} IS NULL OR {FAILURE_REASON} = '')"
    if len(reason) < REASON_LENGTH:
        return f"{FAILURE_REASON} IS NOT NULL AND {FAILURE_REASON} = {_literal(reason)}"
    pattern = _literal(re.sub("[!%_]", r"!\g<0>", reason) + "%")
    return f"{FAILURE_REASON} IS NOT NULL AND {FAILURE_REASON} LIKE {pattern} ESCAPE '!'"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
