"""Exchanges and routing keys, as the names of topics.

A key of `amq.topic` is the topic of that name. For any other exchange, the key follows a first
part that names the exchange: `exchange:events.orders.paid`.
"""

from collections.abc import Iterable

from stompbroker.config import Kind
from stompbroker.config.exchanges import TOPIC_EXCHANGE, ExchangeType
from stompbroker.core.headers.address import Address
from stompbroker.patterns import EXCHANGE, KeyPattern, exchange_part

_WILDCARDS = {"*": "%2A", ">": "%3E"}
_TOPIC, _KEYS = "/topic/", "/keys/"


def literal(text: str, but: str = "") -> str:
    """As a name in which nothing has a special meaning, `but` for that wildcard."""
    text = text.replace(",", "%2C").replace("?consumer.", "%3Fconsumer.")
    return ".".join(part if part == but else _WILDCARDS.get(part, part) for part in text.split("."))


def topic_for(exchange: str, key: str) -> Address:
    return Address("topic", _in_exchange(exchange, literal(key)))


def matching(kind: Kind, pattern: str) -> Address:
    """`pattern` may have `*` and `#`."""
    keys = KeyPattern(pattern)
    wildcard = len(keys.literals) <= pattern.count(".")
    return Address(kind, keys.cover, keys=pattern) if wildcard else Address(kind, pattern)


def bound_by(exchange: str, kind: ExchangeType, key: str) -> Address:
    """The topics that a binding with this key leads to its queue."""
    if kind == "direct":
        return topic_for(exchange, key)
    return matching("topic", _in_exchange(exchange, "#" if kind == "fanout" else literal(key, "*")))


def _in_exchange(exchange: str, key: str) -> str:
    if not key:
        return exchange_part(exchange)
    return key if exchange == TOPIC_EXCHANGE else f"{exchange_part(exchange)}.{key}"


def split_topic(name: str) -> tuple[str, str]:
    """The exchange, and the key or the pattern of keys."""
    if not name.startswith(EXCHANGE):
        return TOPIC_EXCHANGE, name
    first, _, key = name.removeprefix(EXCHANGE).partition(".")
    return first.replace("/", "."), key


def destination_for(exchange: str, key: str) -> str:
    """The `destination` of a message that was published so. The empty exchange has the queues."""
    key = key.replace("/", "%2F")
    if exchange in ("", TOPIC_EXCHANGE):
        return f"/{'topic' if exchange else 'queue'}/{key}"
    return f"/exchange/{exchange}/{key}" if key else f"/exchange/{exchange}"


def published_to(destination: str) -> tuple[str, str]:
    """The inverse of `destination_for`."""
    exchange, key = "", destination.removeprefix("/queue/")
    if destination.startswith(_TOPIC):
        exchange, key = split_topic(destination.removeprefix(_TOPIC))
    elif destination.startswith("/exchange/"):
        exchange, _, key = destination.removeprefix("/exchange/").partition("/")
    return exchange, key.replace("%2F", "/")


def encode_bindings(topics: Iterable[Address]) -> str:
    """For a queue's record, so this is part of the store's format."""
    return ",".join(_KEYS + topic.keys if topic.keys else str(topic) for topic in topics)


def decode_bindings(text: str) -> list[Address]:
    return [
        matching("topic", each.removeprefix(_KEYS))
        if each.startswith(_KEYS)
        else Address("topic", each.removeprefix(_TOPIC))
        for each in text.split(",")
        if each
    ]
