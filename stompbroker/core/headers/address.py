"""The `destination` header."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from stompbroker.config import Kind
from stompbroker.core.errors import Refused, quoted
from stompbroker.patterns import KeyPattern, Pattern, is_wildcard

_PREFIXED = re.compile(r"/(temp-|remote-temp-)?(queue|topic)/(.*)", re.DOTALL)
_CONSUMER_QUEUE = re.compile(r"(Consumer\.[^.]+\.)(VirtualTopic\..+)", re.DOTALL)


class Address(NamedTuple):
    kind: Kind
    name: str  # If temporary, this starts with the owner's connection id and a hyphen.
    temporary: bool = False
    keys: str = ""  # A `KeyPattern` that narrows the wildcard in `name`.

    def __str__(self) -> str:
        return f"/{'remote-temp-' if self.temporary else ''}{self.kind}/{self.name}"

    @property
    def wildcard(self) -> bool:
        return not self.temporary and is_wildcard(self.name)

    @property
    def pattern(self) -> Pattern | KeyPattern:
        return KeyPattern(self.keys) if self.keys else Pattern(self.name)

    @property
    def label(self) -> str:
        """The `destination` on a MESSAGE. A temporary one is written as its owner named it."""
        return f"/temp-{self.kind}/{self.name.partition('-')[2]}" if self.temporary else str(self)

    def belongs_to(self, connection_id: str) -> bool:
        return self.temporary and self.name.partition("-")[0] == connection_id


def parse_addresses(text: str, connection_id: str = "") -> tuple[Address, ...]:
    """One address, or the several of a composite. A name with no known prefix is a queue's."""
    addresses: dict[Address, None] = {}
    # A list that was joined by hand often ends in a comma.
    for part in text.partition("?consumer.")[0].rstrip().removesuffix(",").split(","):
        prefixed = _PREFIXED.fullmatch(part.strip())
        scope, kind, name = prefixed.groups() if prefixed else (None, "queue", part.strip())
        if not name:
            raise Refused(f"destination {quoted(text)} has an empty name")
        if scope == "temp-":
            name = f"{connection_id}-{name}"
        addresses[Address("topic" if kind == "topic" else "queue", name, bool(scope))] = None
    return tuple(addresses)


def split_consumer_queue(name: str) -> tuple[str, str] | None:
    """Splits `Consumer.A.VirtualTopic.X` into `Consumer.A.` and the topic that feeds it."""
    found = _CONSUMER_QUEUE.fullmatch(name)
    return (found[1], found[2]) if found else None


def durable_address(client_id: str, name: str) -> str:
    return f"/durable/{quote(client_id, safe='')}/{name}"


def split_durable_address(address: str) -> tuple[str, str]:
    """Its client-id, which may be empty, and its name."""
    client_id, _, name = address.removeprefix("/durable/").partition("/")
    return unquote(client_id), name


def as_owner_sees(reply_to: str, connection_id: str) -> str:
    """A connection knows its own temporary destinations by the names that it gave them."""
    for kind in ("queue", "topic"):
        reply_to = reply_to.replace(f"/remote-temp-{kind}/{connection_id}-", f"/temp-{kind}/")
    return reply_to
