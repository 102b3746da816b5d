"""What an [exchange:NAME] section may say, and the exchanges that exist without one."""

import re
from typing import Final, Literal, NamedTuple

from stompbroker.config import values
from stompbroker.config.errors import quote

ExchangeType = Literal["topic", "direct", "fanout"]

# Its keys are the ordinary topics.
TOPIC_EXCHANGE: Final = "amq.topic"
BUILT_IN: dict[str, ExchangeType] = {
    "amq.direct": "direct",
    "amq.fanout": "fanout",
    TOPIC_EXCHANGE: "topic",
}
# RabbitMQ has these too, of a type that is not offered here.
HEADERS_EXCHANGES = ("amq.headers", "amq.match")
LONGEST_KEY = 255


class Binding(NamedTuple):
    key: str
    queue: str


def exchange_name(text: str) -> str:
    if not re.fullmatch(r"[\w.:-]{1,255}", text):
        raise ValueError("an exchange needs a name of letters, digits and . _ - :")
    if text.startswith("amq.") and text not in BUILT_IN:
        raise ValueError(f"the only exchanges that start with amq. are {', '.join(BUILT_IN)}")
    return text


def exchange_type(text: str) -> str:
    if text.lower() == "headers":
        raise ValueError("a headers exchange is not supported; use a topic and selectors")
    return values.choice("topic", "direct", "fanout")(text)


def binding(text: str) -> Binding:
    """With no arrow it is only a queue, as a fanout exchange needs no key."""
    key, _, queue = map(str.strip, text.rpartition("->"))
    if "->" in key:
        raise ValueError(f"put commas between the bindings in {quote(text)}")
    if len(key.encode()) > LONGEST_KEY:
        raise ValueError(f"a key has at most {LONGEST_KEY} bytes")
    return Binding(key, values.queue_name(queue))


def check(name: str, kind: str, bindings: tuple[Binding, ...]) -> None:
    if kind != BUILT_IN.get(name, kind):
        raise ValueError(f"the type of {name} is always {BUILT_IN[name]}")
    for each in bindings if kind == "topic" else ():
        if not each.key:
            raise ValueError(f"the binding of {quote(each.queue)} needs a key, as in # -> QUEUE")
