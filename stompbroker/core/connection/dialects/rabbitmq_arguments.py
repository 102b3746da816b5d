"""The headers with which a RabbitMQ client declares a queue."""

from typing import Final

from stompbroker.config import Settings
from stompbroker.core.connection.dialects.rabbitmq_destinations import check_key, exchange_named
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.schedule import FAR_FUTURE
from stompbroker.core.headers.values import flag, optional, whole_number
from stompbroker.core.ports import declaration
from stompbroker.core.ports.declaration import DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY

# For each header: its option, and its least and greatest value.
_NUMBERS: Final = {
    "x-message-ttl": (declaration.TTL, 1, FAR_FUTURE),
    "x-expires": (declaration.DELETE_AFTER, 1, FAR_FUTURE),
    "x-max-length": (declaration.MAX_LENGTH, 0, FAR_FUTURE),
    "x-max-length-bytes": (declaration.MAX_BYTES, 0, FAR_FUTURE),
    "x-max-priority": (declaration.MAX_PRIORITY, 0, 9),
}
HEADER_OF: Final = {
    **{option: header for header, (option, _, _) in _NUMBERS.items()},
    declaration.OVERFLOW: "x-overflow",
    DEAD_LETTER_EXCHANGE: "x-dead-letter-exchange",
    DEAD_LETTER_KEY: "x-dead-letter-routing-key",
}
_OVERFLOWS: Final = {"drop-head": "drop-oldest", "reject-publish": "refuse"}
_UNSUPPORTED: Final = (
    "x-max-age",
    "x-stream-max-segment-size-bytes",
    "x-stream-filter",
    "x-stream-filter-size-bytes",
    "x-stream-match-unfiltered",
    "x-delivery-limit",
    "x-match",
)
HEADERS: Final = frozenset((*HEADER_OF.values(), *_UNSUPPORTED, "x-queue-type"))


def read_arguments(headers: dict[str, str], settings: Settings) -> dict[str, str]:
    """The options that make up the queue's policy."""
    for name in _UNSUPPORTED:
        if name in headers:
            raise Refused(f"{name} is not supported")
    options = {
        option: str(whole_number(header, text, least, most))
        for header, (option, least, most) in _NUMBERS.items()
        if (text := optional(headers, header))
    }
    if overflow := optional(headers, "x-overflow"):
        if overflow not in _OVERFLOWS:
            raise Refused(f"x-overflow must be drop-head or reject-publish, not {quoted(overflow)}")
        options[declaration.OVERFLOW] = _OVERFLOWS[overflow]
    return options | _dead_letters(headers, settings)


def as_headers(options: declaration.Declaration) -> dict[str, str]:
    """The inverse of `read_arguments`."""
    headers = {header: options[option] for option, header in HEADER_OF.items() if option in options}
    for theirs, ours in _OVERFLOWS.items():
        if headers.get("x-overflow") == ours:
            headers["x-overflow"] = theirs
    return headers


def _dead_letters(headers: dict[str, str], settings: Settings) -> dict[str, str]:
    exchange = optional(headers, "x-dead-letter-exchange")
    key = optional(headers, "x-dead-letter-routing-key")
    if "x-dead-letter-exchange" not in headers:
        if key:
            raise Refused("x-dead-letter-routing-key needs an x-dead-letter-exchange")
        return {}
    if exchange:
        exchange_named(exchange, settings)
    elif not key:
        raise Refused("an empty x-dead-letter-exchange needs an x-dead-letter-routing-key")
    if not key:
        return {DEAD_LETTER_EXCHANGE: exchange}
    check_key(exchange, key)
    return {DEAD_LETTER_EXCHANGE: exchange, DEAD_LETTER_KEY: key}


def is_stream(headers: dict[str, str]) -> bool:
    kind = optional(headers, "x-queue-type") or "classic"
    if kind not in ("classic", "quorum", "stream"):
        raise Refused(f"x-queue-type must be classic, quorum or stream, not {quoted(kind)}")
    return kind == "stream"


def is_durable(headers: dict[str, str], default: str = "false") -> bool:
    name = "durable" if "durable" in headers else "persistent"
    return flag(name, optional(headers, name, default))


def read_lifetime(headers: dict[str, str], durable: bool, auto_delete: str) -> dict[str, str]:
    """The options that say when the queue goes. `auto_delete` is the header's default."""
    if flag("exclusive", optional(headers, "exclusive")):
        return {declaration.AUTO_DELETE: declaration.TRANSIENT, declaration.EXCLUSIVE: "true"}
    if not flag("auto-delete", optional(headers, "auto-delete", auto_delete)):
        return {}
    return {declaration.AUTO_DELETE: declaration.DURABLE if durable else declaration.TRANSIENT}
