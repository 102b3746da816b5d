"""Parses an ini file. Unlike configparser, it keeps each entry's line number for errors.

Indentation means nothing, so a value cannot run over lines. A line that cannot be read is never
quoted, since it may hold a password.
"""

import json
import re
from dataclasses import dataclass, field

from stompbroker.config.errors import ConfigError

# Word processors turn straight quotes into curly ones, and either may open or close a value.
_QUOTE_FAMILIES = ('"\u201c\u201d\u201e', "'\u2018\u2019")
_QUOTED = re.compile("|".join(f"[{marks}]([^{marks}]*)[{marks}]" for marks in _QUOTE_FAMILIES))
_QUOTES = tuple("".join(_QUOTE_FAMILIES))
_LINE_BREAK = re.compile(r"\r{0,2}\n|\r")
_COMMENT = re.compile(r"(?<!\S)[;#]")
# In a binding such as `#.eu -> europe`, the # is a wildcard.
_COMMENT_AFTER_BINDINGS = re.compile(r"(?<!\S)(?:;|#(?!(?:\.\S*?)?\s*->))")
_HEADER = re.compile(r"\[(.*?)\]\s*(?:[;#].*)?")
_ENTRY = re.compile(r"([\w.-]+)\s*[=:]\s*(.*)")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
# These invisible characters come from pasting out of web pages, or from joining files.
_INVISIBLE = str.maketrans({"\ufeff": None, "\u200b": None, "\xa0": " ", "\u202f": " "})


@dataclass(frozen=True)
class Entry:
    key: str
    value: str
    place: str
    secret: bool = False  # No error may quote the value, whatever its key.


@dataclass(frozen=True)
class Section:
    """`[kind:name]`. The kind is in lower case; `name` is None without a colon."""

    kind: str
    name: str | None
    place: str
    entries: list[Entry] = field(default_factory=list)


def decode(data: bytes) -> str:
    """A byte that cannot be decoded becomes U+FFFD, which `parse` allows only in comments."""
    return data.decode(json.detect_encoding(data), "replace")


def parse(text: str, source: str) -> list[Section]:
    sections: list[Section] = []
    for number, line in enumerate(_lines(text), start=1):
        if not line or line[0] in ";#":
            continue
        place = f"{source}, line {number}"
        try:
            if line[0] == "[":
                sections.append(_section(line, place))
                continue
            entry = _entry(line, place)
            if not sections:
                raise ValueError("a setting must come after a section header, such as [broker]")
            sections[-1].entries.append(entry)
        except ValueError as error:
            raise ConfigError(f"{place}: {error}") from None
    return sections


def lone_value(text: str) -> str:
    """The only value in a file. A secret may hold #, so nothing is a comment."""
    lines = [line for line in _lines(text) if line]
    if len(lines) > 1:
        raise ValueError(f"expected only the value, on one line, but there are {len(lines)} lines")
    return unquote(_checked("".join(lines)))


def _lines(text: str) -> list[str]:
    lines = _LINE_BREAK.split(text.translate(_INVISIBLE).removesuffix("\x1a"))
    return [line.strip() for line in lines]


def unquote(text: str) -> str:
    found = _QUOTED.fullmatch(text)
    return found[1] or found[2] or "" if found else text


def _section(line: str, place: str) -> Section:
    found = _HEADER.fullmatch(line)
    if not found:
        raise ValueError("expected a section header alone on its line, such as [broker]")
    kind, colon, name = _checked(found[1]).partition(":")
    return Section(kind.strip().lower(), unquote(name.strip()) if colon else None, place)


def _entry(line: str, place: str) -> Entry:
    found = _ENTRY.fullmatch(line)
    if not found:
        _checked(line)
        raise ValueError("expected `key = value` on one line, a [section] or a ; comment")
    key = found[1].lower().replace("-", "_")
    comments = _COMMENT_AFTER_BINDINGS if key == "bindings" else _COMMENT
    return Entry(key, _checked(_value(found[2], comments)), place)


def _value(text: str, comments: re.Pattern[str]) -> str:
    quoted = _QUOTED.match(text)
    if not quoted and text.startswith(_QUOTES):
        raise ValueError("the value's closing quote is missing")
    if quoted and text[quoted.end() :].lstrip()[:1] in ("", ";", "#"):
        return unquote(quoted[0])
    comment = comments.search(text, quoted.end() if quoted else 0)
    text = text[: comment.start()].rstrip() if comment else text
    if quoted and not text[quoted.end() :].lstrip().startswith(","):
        raise ValueError("there is text after the value's closing quote")
    return text


def _checked(text: str) -> str:
    if _CONTROL.search(text) or "\ufffd" in text:
        raise ValueError("a control character or an unknown encoding; save the file as UTF-8 text")
    return text
