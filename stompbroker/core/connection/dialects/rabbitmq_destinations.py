"""RabbitMQ's `destination` header."""

import re
from typing import Literal, NamedTuple

from stompbroker.config import Exchange, Settings
from stompbroker.config.exchanges import HEADERS_EXCHANGES, LONGEST_KEY, TOPIC_EXCHANGE
from stompbroker.core.connection import statistics
from stompbroker.core.connection.dialects.translator import TEMPORARY
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers import routing_keys
from stompbroker.core.headers.address import Address
from stompbroker.patterns import EXCHANGE

_FORM = re.compile(r"/(queue|amq/queue|reply-queue|topic|exchange)/(.*)", re.DOTALL)
_REPLY_QUEUE = re.compile(r"[0-9a-f]{10,}-.+", re.DOTALL)
_FORMS = "/queue/, /amq/queue/, /topic/, /exchange/, /temp-queue/ or /reply-queue/"


class Endpoint(NamedTuple):
    """With the kind "native", `key` is a whole destination that needs no translation."""

    kind: Literal["queue", "existing queue", "exchange", "native"]
    key: str
    exchange: str = ""

    @property
    def queue(self) -> Address:
        return Address("queue", routing_keys.literal(self.key))

    @property
    def native(self) -> str:
        """Where a SEND goes."""
        if self.kind == "exchange":
            return str(routing_keys.topic_for(self.exchange, self.key))
        return self.key if self.kind == "native" else str(self.queue)


def read_endpoint(text: str, settings: Settings) -> Endpoint:
    if (text := text.strip()).startswith(TEMPORARY):
        return Endpoint("native", text)
    found = _FORM.fullmatch(text)
    if not found and text.startswith("/"):
        raise Refused(f"destination {quoted(text)} must start with {_FORMS}")
    form, rest = (found[1], found[2]) if found else ("queue", text)
    exchange = TOPIC_EXCHANGE if form == "topic" else ""
    if form == "exchange":
        exchange, _, rest = rest.partition("/")
    elif form == "topic" and rest.startswith(EXCHANGE):
        exchange, rest = routing_keys.split_topic(rest)
    elif form == "reply-queue" and _REPLY_QUEUE.fullmatch(rest):
        return Endpoint("native", f"/remote-temp-queue/{rest}")
    key = rest.replace("%2F", "/")
    if key.startswith("amq.rabbitmq.reply-to"):
        raise Refused("direct reply-to is not supported; use reply-to:/temp-queue/NAME")
    if exchange:
        exchange_named(exchange, settings)
        check_key(exchange, key)
        return Endpoint("exchange", key, exchange)
    if not key:
        raise Refused(f"destination {quoted(text)} has an empty name")
    if form == "queue" and key.startswith(statistics.NAME):
        return Endpoint("native", f"/queue/{key}")
    return Endpoint("queue" if form == "queue" else "existing queue", key)


def exchange_named(name: str, settings: Settings) -> Exchange:
    if name in HEADERS_EXCHANGES:
        raise Refused(f"{name} is a headers exchange, which is not supported; use selectors")
    if name not in settings.exchanges:
        raise Refused(f"no exchange {quoted(name)}; an [exchange:NAME] section declares one")
    return settings.exchanges[name]


def check_key(exchange: str, key: str) -> None:
    if len(key.encode()) > LONGEST_KEY:
        raise Refused(f"the routing key {quoted(key)} is longer than {LONGEST_KEY} bytes")
    if exchange == TOPIC_EXCHANGE and (not key or key.startswith(EXCHANGE)):
        raise Refused(f"{TOPIC_EXCHANGE} needs a routing key, which may not start with {EXCHANGE}")
