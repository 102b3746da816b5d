"""From the headers of a SEND to those of a MESSAGE."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stompbroker.core import schedule
from stompbroker.core.errors import Refused, whole_number
from stompbroker.core.message import Message
from stompbroker.core.storage import PERSISTENT, PERSISTENT_BY_REQUEST, TRANSIENT

if TYPE_CHECKING:
    from stompbroker.core.destination import Destination

# The broker's own, on a MESSAGE. Forwarding a received message must not forge them.
_DROPPED = frozenset(
    {
        "message-id",
        "subscription",
        "ack",
        "redelivered",
        "JMSXDeliveryCount",
        "JMSXUserID",
        "receipt",
        "transaction",
        "original-subscription",
    }
)
_MARKERS = ("pull", "browser")
_ALIASES = {
    "JMSType": "type",
    "JMSCorrelationID": "correlation-id",
    "JMSPriority": "priority",
}
_NUMBERS = ("priority", "expires", "timestamp", "JMSXGroupSeq")
_OTHERS = ("JMSDeliveryMode", "JMSXGroupID", "amq-msg-type")
_NEED_CARE = _DROPPED.union(_MARKERS, _ALIASES, _NUMBERS, _OTHERS, schedule.HEADERS)


class Envelope:
    """A checked SEND. It takes over the frame's headers."""

    __slots__ = ("body", "destination", "expires", "headers", "persistent", "scheduled")

    def __init__(self, headers: dict[str, str], body: bytes) -> None:
        self.destination = headers.pop("destination", "")
        if not self.destination:
            raise Refused("the destination header is missing")
        self.headers = headers
        self.body = body
        self.expires = 0
        self.scheduled = False
        if not _NEED_CARE.isdisjoint(headers):
            self._normalise()
        self.persistent = headers.pop("persistent", None)

    def _normalise(self) -> None:
        headers = self.headers
        for name in _DROPPED.intersection(headers):
            del headers[name]
        for name in _MARKERS:
            if headers.get(name) == "end":
                del headers[name]
        for alias, name in _ALIASES.items():
            if alias in headers:
                headers.setdefault(name, headers.pop(alias))
        if "JMSDeliveryMode" in headers:
            transient = headers.pop("JMSDeliveryMode").strip().upper() in ("1", "NON_PERSISTENT")
            headers.setdefault("persistent", "false" if transient else "true")
        for name in _NUMBERS:
            if name in headers:
                headers[name] = str(whole_number(name, headers[name]))
        if "priority" in headers:
            headers["priority"] = str(min(9, max(0, int(headers["priority"]))))
        if "expires" in headers:
            self.expires = max(0, int(headers["expires"]))
            headers["expires"] = str(self.expires)
        if headers.get("JMSXGroupID") == "":
            del headers["JMSXGroupID"]
        if headers.get("amq-msg-type") == "bytes":
            headers["content-length"] = str(len(self.body))
        self.scheduled = schedule.check(headers)

    def message(self, destination: Destination, message_id: str, now: int) -> Message:
        body = self.body
        size = len(body)
        # Ruby's client takes the first name that ends in "content-length", so the real one leads.
        headers = {
            "message-id": message_id,
            "content-length": "",
            "destination": destination.label,
            "expires": "0",
            "priority": "4",
            "timestamp": str(now),
            **self.headers,
        }
        if headers["content-length"] or 0 in body:
            headers["content-length"] = str(size)
        else:
            del headers["content-length"]
        durability = self._durability(destination)
        if durability:
            headers["persistent"] = "true"
        due = schedule.first_due(headers, now) if self.scheduled else 0
        return Message(destination, headers, body, size, durability, now, self.expires, due)

    def _durability(self, destination: Destination) -> int:
        if destination.temporary:
            return TRANSIENT
        if self.persistent is None:
            return PERSISTENT if destination.policy.persistent else TRANSIENT
        asked = self.persistent.strip().lower()
        if asked == "false":
            return TRANSIENT
        return PERSISTENT_BY_REQUEST if asked == "true" else PERSISTENT
