"""What a name in a selector means on a MESSAGE frame."""

import re
from collections.abc import Callable, Mapping

Headers = Mapping[str, str]

JMS_NAMES = {
    "JMSCorrelationID": "correlation-id",
    "JMSDeliveryMode": "persistent",
    "JMSExpiration": "expires",
    "JMSMessageID": "message-id",
    "JMSPriority": "priority",
    "JMSRedelivered": "redelivered",
    "JMSTimestamp": "timestamp",
    "JMSType": "type",
}

# A header with a default can match while absent, so it never yields an index term.
DEFAULTS = {
    "JMSXDeliveryCount": "1",
    "JMSXGroupSeq": "0",
    "expires": "0",
    "persistent": "false",
    "priority": "4",
    "redelivered": "false",
}

# These names yield no index term either, because their value is rewritten, as in `queue://orders`.
ADDRESSES = {
    "JMSDestination": ("original-destination", "destination"),
    "JMSReplyTo": ("reply-to",),
}
NOT_VERBATIM = frozenset({*DEFAULTS, *ADDRESSES})
_STOMP_ADDRESS = re.compile(r"/(?:remote-(?=temp-))?((?:temp-)?(?:queue|topic))/(.*)", re.DOTALL)


def reader(name: str) -> Callable[[Headers], str | None]:
    """A function that gives the text for which `name` stands, or None if it is missing."""
    if name == "JMSDeliveryMode":
        return _delivery_mode
    if name in ADDRESSES:
        return lambda headers: _jms_address(headers, ADDRESSES[name])
    header = JMS_NAMES.get(name, name)
    default = DEFAULTS.get(header)
    return lambda headers: headers.get(header, default)


def _jms_address(headers: Headers, names: tuple[str, ...]) -> str | None:
    text = next((headers[name] for name in names if name in headers), None)
    if text is None:
        return None
    prefixed = _STOMP_ADDRESS.fullmatch(text)
    return f"{prefixed[1]}://{prefixed[2]}" if prefixed else f"queue://{text}"


def _delivery_mode(headers: Headers) -> str:
    return "PERSISTENT" if headers.get("persistent") == "true" else "NON_PERSISTENT"
