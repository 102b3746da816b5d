"""Parsers from a setting's text to its value. Each raises ValueError with what it expected."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Final, Literal, TypeVar

from stompbroker.config import quantities
from stompbroker.config.errors import quote, suggest
from stompbroker.config.ini import unquote
from stompbroker.passwords import check_hash
from stompbroker.patterns import Pattern, exchange_part, is_wildcard

T = TypeVar("T")
Kind = Literal["queue", "topic"]
Network = IPv4Network | IPv6Network
Dialect = Literal["activemq", "rabbitmq", "artemis"]

AUTO: Final = "auto"
SQLITE: Final = "sqlite:///"
DEFAULT_HOST: Final = "default"
EVERY_HOST: Final = "*"
OFF: Final = ("off", "none", "no", "false")

_TRUTH = dict.fromkeys(("yes", "on", "true", "y", "1"), True)
_TRUTH |= dict.fromkeys(("no", "off", "false", "n", "0"), False)
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://(?:[\w.-]+|\[[0-9a-f:.]+\])(?::[0-9]{1,5})?")


@dataclass(frozen=True, slots=True)
class Grant:
    kind: Kind
    pattern: Pattern


def optional(parse: Callable[[str], T]) -> Callable[[str], T | None]:
    def parse_optional(text: str) -> T | None:
        if text.lower() in ("", *OFF):
            return None
        try:
            return parse(text)
        except ValueError as error:
            raise ValueError(f"{error} (or leave it empty)") from None

    return parse_optional


def listed(parse: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    def parse_list(text: str) -> tuple[T, ...]:
        items = (unquote(item.strip()) for item in text.split(","))
        return tuple(parse(item) for item in items if item)

    return parse_list


def choice(*words: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in words:
            raise ValueError(suggest(text, words))
        return text.lower()

    return parse


def boolean(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise ValueError(suggest(text, ["yes", "no", "true", "false", "on", "off"]))
    return _TRUTH[text.lower()]


def boolean_or_unset(text: str) -> bool | None:
    return boolean(text) if text else None


def path(text: str) -> Path:
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise ValueError("that home folder is unknown") from None


def prefetch(text: str) -> int | Literal["auto"]:
    if text.lower() == AUTO:
        return AUTO
    if text[:1].isalpha():
        raise ValueError("expected a whole number or auto")
    return quantities.count(least=0)(text)


def max_prefetch(text: str) -> int | Literal["auto"]:
    if (cap := prefetch(text)) == 0:
        raise ValueError("expected at least 1, or auto")
    return cap


def window_size(text: str) -> int | None:
    # -1 is how the consumer-window-size header spells "no cap".
    return None if text == "-1" else optional(quantities.size(least=0))(text)


def delays(text: str) -> tuple[float, ...]:
    if re.search(r"[0-9],[0-9]", text):
        raise ValueError("give each delay a unit, and write a fraction with a point, as in 0.5s")
    if re.search(r"[a-zA-Z]\s+[0-9.]", text):
        raise ValueError("put commas between the delays, and no space inside one such as 1m30s")
    return listed(quantities.duration)(text)


def origin(text: str) -> str:
    """The origin as a browser would send it: in lower case, without a default port."""
    if text.lower() in ("file://", "file:///"):
        return "file://"  # Electron and Arduino clients send this origin, which has no host.
    text = text.lower().removesuffix("/")
    if text not in ("*", "null") and not _ORIGIN.fullmatch(text):
        raise ValueError("expected * or origins such as https://app.example.com, with no path")
    default_port = {"http": ":80", "https": ":443"}.get(text.partition(":")[0], "")
    return text.removesuffix(default_port)


def network(text: str) -> Network:
    try:
        return ip_network(text.removeprefix("[").removesuffix("]"), strict=False)
    except ValueError:
        raise ValueError(
            f"{quote(text)} is not an IP address or a network, such as 127.0.0.1 or 10.0.0.0/8"
        ) from None


def pattern(text: str) -> Pattern:
    parts = text.split(".")
    if not text or "," in text:
        raise ValueError("expected one name or pattern, such as orders.>")
    if ">" in parts[:-1]:
        raise ValueError("> must be the last part of a pattern")
    if any(len(part) > 1 and ("*" in part or ">" in part) for part in parts):
        raise ValueError("* and > must stand alone between dots, as in orders.* or orders.>")
    return Pattern(text)


def grant(text: str) -> Grant:
    if exchange := re.fullmatch(r"/exchange/([\w.:-]+)(?:/(\S*))?", text):
        keys = pattern(exchange[2] or ">")
        return Grant("topic", Pattern(f"{exchange_part(exchange[1])}.{keys}"))
    found = re.fullmatch(r"/(queue|topic)/(.*)", text, re.IGNORECASE)
    if not found:
        raise ValueError(f"{quote(text)} must start with /queue/ or /topic/")
    if re.search(r"[\s;]/(queue|topic)/", text, re.IGNORECASE):
        raise ValueError("put commas between the destinations")
    return Grant("queue" if found[1].lower() == "queue" else "topic", pattern(found[2]))


def queue_name(text: str) -> str:
    name = text.removeprefix("/queue/")
    elsewhere = text.startswith(("/topic/", "/temp-queue/", "/temp-topic/"))
    if not name or "," in name or is_wildcard(name) or elsewhere:
        raise ValueError("expected the name of one queue, with no wildcard or comma")
    return name


def host_name(text: str) -> str:
    """It becomes part of the name of a file or a schema."""
    if not re.fullmatch(r"[a-z0-9_]{1,32}", text):
        raise ValueError("a host's name has up to 32 lower-case letters, digits and _")
    return text


def host_names(text: str) -> tuple[str, ...]:
    names = listed(lambda name: name if name == EVERY_HOST else host_name(name))(text)
    return names or (DEFAULT_HOST,)


def node_name(text: str) -> str:
    if len(text) > 100 or not text.isprintable():
        raise ValueError("expected up to 100 printable characters")
    return text


def password_hash(text: str) -> str:
    """One or several, given back with a blank between them. No hash has a blank or a comma."""
    hashes = [unquote(each) for each in text.replace(",", " ").split()]
    for each in hashes:
        check_hash(each)
    return " ".join(hashes)


def store_url(text: str) -> str:
    scheme, separator, rest = text.partition("://")
    scheme = scheme.lower()
    if separator and scheme in ("postgresql", "postgres", "postgresql+psycopg"):
        return f"postgresql://{rest}"
    if not separator or scheme != "sqlite" or not rest.startswith("/"):
        raise ValueError("expected sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE")
    if rest == "/" or rest.startswith(("/:memory:", "/file:")) or "?" in rest:
        raise ValueError("expected the path of a file after sqlite:///, with no options")
    return SQLITE + str(path(rest[1:]))
