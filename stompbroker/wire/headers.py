"""Header lines, and each version's escapes.

STOMP has no escape for NUL, and 1.0 has none at all. A character that would break the frame is
still written as a backslash sequence there: the receiver sees two characters instead of one, but
never a header or a frame that nobody sent.
"""

import re
from collections.abc import Mapping
from typing import Final

# Backslash comes first, so that it is not applied to the other escapes.
_ESCAPES: Final = {
    "1.0": (("\r", r"\r"), ("\n", r"\n"), ("\0", r"\0")),
    "1.1": (("\\", r"\\"), (":", r"\c"), ("\n", r"\n"), ("\0", r"\0")),
    "1.2": (("\\", r"\\"), (":", r"\c"), ("\r", r"\r"), ("\n", r"\n"), ("\0", r"\0")),
}
# The escapes that can be applied to a whole block of lines at once.
_BLOCK_ESCAPES: Final = {version: escapes[:-2] for version, escapes in _ESCAPES.items()}

_UNESCAPED = {escaped: plain for plain, escaped in _ESCAPES["1.2"]}
_WIRE_SEQUENCES = {"1.1": re.compile(r"\\[\\cn]"), "1.2": re.compile(r"\\[\\cnr]")}
_STORED_SEQUENCES = re.compile(r"\\[\\cnr0]")


def escape(text: str, version: str) -> str:
    """Make `text` safe as a header's value."""
    for plain, escaped in _ESCAPES[version]:
        if plain in text:
            text = text.replace(plain, escaped)
    return text


def encode_headers(headers: Mapping[str, str], version: str) -> bytes:
    """The `name:value` lines, each ending in LF."""
    if version == "1.0":
        # Ruby's client raises on an empty value, and a colon would end a name early.
        headers = {name.replace(":", r"\c"): value for name, value in headers.items() if value}
    if not headers:
        return b""
    # NUL stands in for the colon after each name while the colons in the text are escaped.
    block = "".join([f"{name}\0{value}\n" for name, value in headers.items()])
    if block.count("\n") == block.count("\0") == len(headers):
        for plain, escaped in _BLOCK_ESCAPES[version]:
            if plain in block:
                block = block.replace(plain, escaped)
        return block.replace("\0", ":").encode()
    return "".join(
        f"{escape(name, version)}:{escape(value, version)}\n" for name, value in headers.items()
    ).encode()


def decode_headers(block: bytes) -> dict[str, str]:
    """The exact inverse of `encode_headers(headers, "1.2")`."""
    text = block.decode()
    headers = split_lines(text.split("\n")[:-1])
    return _unescape(headers, _STORED_SEQUENCES) if "\\" in text else headers


def split_lines(lines: list[str]) -> dict[str, str]:
    """The first of a repeated name wins; a line without a colon has an empty value."""
    headers: dict[str, str] = {}
    for line in lines:
        name, _, value = line.partition(":")
        headers.setdefault(name, value)
    return headers


def normalise_headers(headers: dict[str, str], version: str) -> dict[str, str]:
    """Trims the values on STOMP 1.0, and undoes the escapes on later versions."""
    if version == "1.0":
        return {name: value.strip(" \t") for name, value in headers.items()}
    return _unescape(headers, _WIRE_SEQUENCES[version])


def _unescape(headers: dict[str, str], sequences: re.Pattern[str]) -> dict[str, str]:
    plain: dict[str, str] = {}
    for name, value in headers.items():
        if "\\" in name:
            name = sequences.sub(_plain_character, name)
        if "\\" in value:
            # Mostly the only escapes are colons, and `replace` is several times faster.
            colons = value.replace(r"\c", ":")
            only_colons = "\\" not in colons
            value = colons if only_colons else sequences.sub(_plain_character, value)
        if name not in plain:
            plain[name] = value
    return plain


def _plain_character(sequence: re.Match[str]) -> str:
    return _UNESCAPED[sequence[0]]
