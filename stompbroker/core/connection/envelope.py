"""From the headers of a SEND to those of a MESSAGE."""

from typing import Final

from stompbroker.core.connection import foreign
from stompbroker.core.delivery.destination import Destination
from stompbroker.core.delivery.message import Message
from stompbroker.core.errors import Refused
from stompbroker.core.headers import job, schedule
from stompbroker.core.headers.values import milliseconds, whole_number, without_null
from stompbroker.core.ports import trailer
from stompbroker.core.ports.keys import DEFAULT_PRIORITY
from stompbroker.core.ports.store import PERSISTENT, PERSISTENT_BY_REQUEST, TRANSIENT
from stompbroker.wire import encode_headers

# Only the broker may set these on a MESSAGE, so a client that forwards one cannot forge them.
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
_DURABILITIES: Final = {"true": PERSISTENT_BY_REQUEST, "false": TRANSIENT}
_MARKERS = ("pull", "browser")
_ALIASES = {
    "JMSType": "type",
    "JMSCorrelationID": "correlation-id",
    "JMSPriority": "priority",
}
_NUMBERS = {
    "priority": whole_number,
    "expires": milliseconds,
    "timestamp": milliseconds,
    "JMSXGroupSeq": whole_number,
}
_OTHERS = ("JMSDeliveryMode", "JMSXGroupID", "amq-msg-type")
_NEED_CARE: Final = _DROPPED.union(
    _MARKERS,
    _ALIASES,
    _NUMBERS,
    _OTHERS,
    schedule.HEADERS,
    foreign.SEND_HEADERS,
    (job.UNIQUE_KEY, job.UNIQUE_MODE),
)
_FOREIGN = frozenset(foreign.SEND_HEADERS)


class Envelope:
    """A checked SEND. It takes over the frame's headers, and leaves in them the sender's own."""

    _expires = 0
    _priority = DEFAULT_PRIORITY
    _timestamp = 0
    _scheduled = False
    dedup_id: str | None = None
    mark = b""  # of its unique key
    unique_mode: job.UniqueMode = "replace"

    label = ""  # escaped; if a dialect sets it, it is the MESSAGE's `destination`
    must_be_new = False  # whether its being a duplicate fails its transaction

    def __init__(
        self, headers: dict[str, str], body: bytes, forms: foreign.ForeignForms | None = None
    ) -> None:
        self.destination = headers.pop("destination", "")
        if not self.destination:
            raise Refused("the destination header is missing")
        self.headers = headers
        self.body = body
        self._counted = headers.pop("content-length", None) is not None or 0 in body
        self._durability: int | None = None
        if (asked := headers.pop("persistent", None)) is not None:
            self._durability = _DURABILITIES.get(asked.strip().lower(), PERSISTENT)
        if not headers:
            return
        if job.DEDUP_ID in headers:
            self.dedup_id = job.read_key(headers, job.DEDUP_ID)
            del headers[job.DEDUP_ID]
        if not _NEED_CARE.isdisjoint(headers):
            if forms is not None and not _FOREIGN.isdisjoint(headers):
                forms.in_send(self.destination, headers)
            self._normalise()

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
            if self._durability is None:
                self._durability = TRANSIENT if transient else PERSISTENT_BY_REQUEST
        numbers = {
            name: read(name, text)
            for name, read in _NUMBERS.items()
            if name in headers and (text := without_null(headers.pop(name)))
        }
        self._priority = min(9, max(0, numbers.get("priority", DEFAULT_PRIORITY)))
        self._expires = max(0, numbers.get("expires", 0))
        self._timestamp = numbers.get("timestamp", 0)
        if "JMSXGroupSeq" in numbers:
            headers["JMSXGroupSeq"] = str(numbers["JMSXGroupSeq"])
        if headers.get("JMSXGroupID") == "":
            del headers["JMSXGroupID"]
        self._counted |= headers.get("amq-msg-type") == "bytes"
        self._scheduled = schedule.check(headers)
        if job.UNIQUE_MODE in headers:
            self.unique_mode = job.read_unique_mode(headers)
            del headers[job.UNIQUE_MODE]
        if (unique_key := job.read_key(headers, job.UNIQUE_KEY)) is not None:
            self.mark = trailer.mark_for(unique_key)
            # A cancel is for what the destination has now, so it is never itself put off.
            self._scheduled &= self.unique_mode != "cancel"

    def follow_amqp(self, has_priority: bool) -> None:
        """The usual priority is the lowest, and persistence does not ask for a dead letter."""
        if not has_priority:
            self._priority = 0
        if self._durability == PERSISTENT_BY_REQUEST:
            self._durability = PERSISTENT

    def message(self, destination: Destination, message_id: str, now: int) -> Message:
        body, headers = self.body, self.headers
        size = len(body)
        durability = self._durability if not destination.temporary else TRANSIENT
        if durability is None:
            durability = PERSISTENT if destination.policy.persistent else TRANSIENT
        # Ruby's client takes the first name that ends in "content-length", so the real one leads.
        length = f"content-length:{size}\n" if self._counted else ""
        persistent = "persistent:true\n" if durability else ""
        label = self.label or destination.escaped_label
        block = (
            f"message-id:{message_id}\n{length}destination:{label}\n"
            f"expires:{self._expires}\npriority:{self._priority}\n"
            f"timestamp:{self._timestamp or now}\n{persistent}"
        ).encode()
        if headers:
            block += encode_headers(headers, "1.2")
        due = schedule.first_due(headers, now) if self._scheduled else 0
        if due and not schedule.follows_wall_clock(headers, now):
            due = destination.context.timeline.as_delay(due)
        message = Message(
            destination, message_id, block, body, size, durability, now, self._expires, due
        )
        if headers:
            message.sent_headers, message.group = headers, headers.get("JMSXGroupID")
            message.trailer = self.mark
            message.reply_to = headers.get("reply-to")
        return message
