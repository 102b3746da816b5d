"""What a name in a selector means on a MESSAGE frame."""

from collections.abc import Callable, Mapping

Headers = Mapping[str, str]

JMS_NAMES = {
    "JMSCorrelationID": "correlation-id",
    "JMSDeliveryMode": "persistent",
    "JMSDestination": "destination",
    "JMSExpiration": "expires",
    "JMSMessageID": "message-id",
    "JMSPriority": "priority",
    "JMSRedelivered": "redelivered",
    "JMSReplyTo": "reply-to",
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

CHANGED_BY_REDELIVERY = frozenset({"redelivered", "JMSXDeliveryCount"})


def reader(name: str) -> Callable[[Headers], str | None]:
    """A function that gives the text for which `name` stands, or None if it is missing."""
    if name == "JMSDeliveryMode":
        return _delivery_mode
    header = JMS_NAMES.get(name, name)
    default = DEFAULTS.get(header)
    return lambda headers: headers.get(header, default)


def _delivery_mode(headers: Headers) -> str:
    return "PERSISTENT" if headers.get("persistent") == "true" else "NON_PERSISTENT"
