"""How the pages write numbers, times and message bodies. Each is a Jinja filter."""

import codecs
import json
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from markupsafe import Markup

from stompbroker.core.headers.address import parse_addresses
from stompbroker.logs import printable
from stompbroker.operations.snapshots import WarningInfo
from stompbroker.operations.wording import counted, size

HEX_SHOWN = 4096
TEXT_SHOWN = 65536
# This keeps a list of very long values small. The page of a message or a queue has them whole.
LONGEST_UNFOLDED = 8192
_LONGEST_TIP = 500
_SHORTEST_FOLD = 10
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\[\s*\]|\{\s*\}|[][{},:]|[^][{},:"\s]+')
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
# A list of messages leaves these headers out, since nearly every message has them.
_ROUTINE_HEADERS = {
    "content-length", "content-type", "destination", "expires", "message-id", "persistent",
    "priority", "redelivered", "timestamp", "JMSXDeliveryCount", "originalExpiration",
}  # fmt: skip


def number(value: int) -> str:
    return f"{value:,}"


def rate(value: float) -> str:
    if 0 < value < 0.1:
        return f"{value:.1g}" if value >= 0.001 else "0"
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}".removesuffix(".0")


def span(seconds: float | None) -> str:
    if seconds is None:
        return "\N{EN DASH}"
    if 0 < seconds < 1:
        return f"{rate(seconds * 1000)} ms"
    whole = round(seconds)
    if whole < 60:
        return f"{rate(max(seconds, 0))} s"
    if whole < 3600:
        parts = [(whole // 60, "min"), (whole % 60, "s")]
    elif whole < 86400:
        parts = [(whole // 3600, "h"), (whole // 60 % 60, "min")]
    else:
        parts = [(whole // 86400, "d"), (whole // 3600 % 24, "h")]
    return " ".join(f"{amount:,} {unit}" for amount, unit in parts if amount)


def moment(epoch: float) -> str:
    try:
        return datetime.fromtimestamp(epoch, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    except (OverflowError, ValueError, OSError):  # a sender chooses when its message expires
        return "after the year 9999"


def brief(text: str, length: int = 80) -> str:
    """Plain text on one line, with what would be invisible written as escapes.

    Long names mostly differ at their ends, so it is the middle that is left out.
    """
    if len(text) <= length:
        return printable(text)
    head, _, tail = _thirds(text, length)
    return f"{printable(head)}\N{HORIZONTAL ELLIPSIS}{printable(tail)}"


def folded(text: str, length: int = 80, in_link: bool = False) -> str:
    """Like `brief`, as HTML in which the middle opens on a click, and is copied with the rest.

    A checksum stands for the middle, so that texts which differ only there look different. In a
    link nothing opens, since the link leads to a page that has the whole text.
    """
    if len(text) <= length + _SHORTEST_FOLD:
        return printable(text)
    head, middle, tail = _thirds(text, length)
    mark = f"{zlib.crc32(middle.encode(errors='surrogatepass')) % 0x10000:04x}"
    opens = Markup("" if in_link else ' tabindex="0"')
    return Markup(
        '<span class="folded" title="{}"{}>{}<span data-mark="{}"><span>{}</span></span>{}</span>'
    ).format(
        brief(text, _LONGEST_TIP),
        opens,
        printable(head),
        mark,
        brief(middle, LONGEST_UNFOLDED),
        printable(tail),
    )


def _thirds(text: str, length: int) -> tuple[str, str, str]:
    start, end = length - length // 3, len(text) - length // 3
    return text[:start], text[start:end], text[end:]


def setting(value: Any, name: str) -> str:
    if value is None or value in ((), []):
        return "by kind of subscription" if name == "prefetch" else "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if name == "retry_delays":
        return ", ".join(map(span, value))
    if name == "ignore_warnings":
        return ", ".join(value)
    if name in (
        "ack_timeout",
        "max_wait",
        "lease",
        "dedup_window",
        "ttl",
        "delete_after",
        "retain",
    ):
        return span(value)
    return size(value) if name in ("window_size", "max_lag", "max_bytes") else str(value)


def own_headers(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [pair for pair in headers.items() if pair[0] not in _ROUTINE_HEADERS]


def as_text(body: bytes, cut: bool = True) -> str | None:
    """None for a binary body. One that was cut may end in the middle of a character."""
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(body, final=not cut)
    except UnicodeDecodeError:
        return None
    return None if _CONTROL.search(text) else text


class Body(NamedTuple):
    form: str
    text: str
    cut: bool


def laid_out(body: bytes, cut: bool) -> Body:
    text = as_text(body, cut)
    if text is None:
        return Body("hex", _hex(body[:HEX_SHOWN]), cut or len(body) > HEX_SHOWN)
    form = "text"
    if not cut and _is_json(text):
        form, text = "JSON", _indented(text)
    return Body(form, text[:TEXT_SHOWN], cut or len(text) > TEXT_SHOWN)


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _indented(text: str) -> str:
    """Only white space changes. Parsing and dumping would round numbers and drop repeated keys."""
    pieces, depth, length = [], 0, 0
    for found in _JSON_TOKEN.finditer(text):
        token = found[0]
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        if token in ("{", "[", ","):
            token += "\n" + "  " * depth
        elif token in ("}", "]"):
            token = "\n" + "  " * depth + token
        pieces.append(": " if token == ":" else token)
        if (length := length + len(token)) > TEXT_SHOWN:
            break
    return "".join(pieces)


def _hex(body: bytes) -> str:
    lines = []
    for offset in range(0, len(body), 16):
        row = body[offset : offset + 16]
        letters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        lines.append(f"{offset:08x}  {row.hex(' '):<47}  {letters}")
    return "\n".join(lines)


def verdict(code: str) -> str:
    """The verdict "exclusive" means that another consumer is, which a badge would not convey."""
    return "shut out" if code == "exclusive" else code.replace("-", " ")


def topics_in(addresses: str) -> list[tuple[str, str | None]]:
    """Each address of a composite, with its topic's name unless it is a wildcard or temporary."""
    return [
        (str(each), None if each.wildcard or each.temporary else each.name)
        for each in parse_addresses(addresses)
    ]


def by_cause(warnings: Iterable[WarningInfo]) -> list[tuple[WarningInfo, list[WarningInfo]]]:
    """Each cause with its parts. A part whose cause is not in the list stands for itself."""
    causes: list[tuple[WarningInfo, list[WarningInfo]]] = []
    for warning in warnings:
        last = causes[-1][0] if causes else None
        if last and last.kind == warning.part_of and _subject(last) == _subject(warning):
            causes[-1][1].append(warning)
        else:
            causes.append((warning, []))
    return causes


def _subject(warning: WarningInfo) -> str | None:
    return warning.wildcard or warning.destination


_ALL: list[Callable[..., object]] = [
    number, counted, rate, size, span, moment, brief, setting, own_headers, as_text, laid_out,
    printable, verdict, folded, topics_in, by_cause,
]  # fmt: skip
FILTERS = {function.__name__: function for function in _ALL}
