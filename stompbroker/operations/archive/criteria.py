"""A filter, checked and compiled: what the store is asked for, and the exact test."""

from collections.abc import Mapping
from typing import get_args

from stompbroker.config import Limits
from stompbroker.core.broker import Broker
from stompbroker.core.errors import quoted
from stompbroker.core.ports.archive import STATES, UNBOUNDED, ArchiveScan
from stompbroker.core.ports.store import ANY_BODY
from stompbroker.operations import names
from stompbroker.operations.actions.simple import encoded
from stompbroker.operations.archive.snapshots import Filter
from stompbroker.operations.errors import Invalid
from stompbroker.operations.inspect.messages import (
    PREVIEW,
    PREVIEWED_UP_TO,
    id_terms,
    parse_selector,
)
from stompbroker.operations.snapshots import State
from stompbroker.operations.thread_call import Work
from stompbroker.patterns import is_wildcard

LIVE_STATES: tuple[str, ...] = get_args(State)
LONGEST_TEXT = 1000
# A body is searched this many bytes in one step.
STRETCH = 256 << 10
# A preview begins this many bytes before the text that was found.
LEAD = 30

# These count only as a whole, or the id that ends in -1 would find those that end in -10 and -11.
_IDS = ("message-id", "original-message-id")
_STATES = {
    "": (*LIVE_STATES, *STATES),
    "live": LIVE_STATES,
    "archived": STATES,
    **{state: (state,) for state in (*LIVE_STATES, *STATES)},
}


class Criteria:
    """Any thread may make one. `locate` must then run on the broker's."""

    def __init__(self, wanted: Filter, limits: Limits, message_id: str | None = None) -> None:
        if wanted.state not in _STATES:
            known = ", ".join(filter(None, _STATES))
            raise Invalid(f"state must be one of {known}, not {quoted(wanted.state)}")
        if len(wanted.text) > LONGEST_TEXT:
            raise Invalid(f"text has {len(wanted.text)} characters; the most is {LONGEST_TEXT}")
        encoded(wanted.queue, "queue")
        encoded(wanted.selector, "selector")
        self.filter = wanted
        self.text = wanted.text
        self._needle = encoded(wanted.text, "text").lower()
        self._selector = parse_selector(wanted.selector, limits)
        self._id = message_id
        self.terms = self._selector.terms if self._selector else ()
        if message_id is not None:
            self.terms += id_terms(frozenset({message_id}))
        self.live_states = tuple(each for each in LIVE_STATES if each in _STATES[wanted.state])
        self.archived_states = tuple(each for each in STATES if each in _STATES[wanted.state])
        self.since = _milliseconds(wanted.since, 0)
        self.until = _milliseconds(wanted.until, UNBOUNDED)
        if self.since > self.until:
            raise Invalid("since is later than until")
        self.max_body = ANY_BODY if self.text else PREVIEWED_UP_TO
        self.address: str | None = None

    def locate(self, broker: Broker) -> None:
        if text := self.filter.queue:
            found = names.pasted(broker, text)
            # What a deleted queue had is still in the archive.
            self.address = found.address if found else names.queue_address(text)
            kind, _, name = self.address[1:].partition("/")
            # An empty answer would read as "it never arrived".
            if not found and kind in ("queue", "topic") and is_wildcard(name):
                raise Invalid(f"queue must be one queue or topic, not the wildcard {quoted(text)}")

    def archive_scan(self) -> ArchiveScan:
        return ArchiveScan(
            max_body=self.max_body,
            destination=self.address,
            states=self.archived_states if len(self.archived_states) < len(STATES) else (),
            since=self.since,
            until=self.until,
            message_id=self._only_value("message-id"),
            correlation_id=self._only_value("correlation-id"),
            text=self.text,
            terms=self.terms,
        )

    def _only_value(self, header: str) -> str | None:
        terms = (term for term in self.terms if term.header == header and len(term.values) == 1)
        return next((value for term in terms for value in term.values), None)

    def is_id_of(self, headers: Mapping[str, str]) -> bool:
        """Whether the text is this message's id or its correlation id."""
        ids = headers["message-id"], headers.get("correlation-id")
        return bool(self.text) and self.text in ids

    def selects(self, headers: Mapping[str, str]) -> bool:
        if self._id is not None and headers["message-id"] != self._id:
            return False
        return self._selector is None or self._selector.matches(headers)

    def find_text(self, headers: Mapping[str, str], body: bytes | None) -> Work[int | None]:
        """Where in the body the text is: 0 if it is only in a header, and None if in neither."""
        if not (needle := self._needle):
            return 0
        body = body or b""
        for start in range(0, len(body), STRETCH):
            if start:
                yield None
            if (place := body[start : start + STRETCH + len(needle)].lower().find(needle)) >= 0:
                return start + place
        for name, value in headers.items():
            folded = value.encode().lower()
            if needle == folded or (name not in _IDS and needle in folded):
                return 0
        return None

    def preview(self, body: bytes | None, place: int) -> bytes | None:
        if body is None or len(body) > self.max_body:
            return None
        start = place - LEAD if place > 2 * LEAD else 0
        # It must not begin within a character.
        while 0 < start < place and body[start] & 0xC0 == 0x80:
            start += 1
        return ("\N{HORIZONTAL ELLIPSIS}".encode() if start else b"") + body[
            start : start + PREVIEW
        ]


def _milliseconds(seconds: float | None, otherwise: int) -> int:
    return otherwise if seconds is None else round(min(max(0, seconds * 1000), UNBOUNDED))
