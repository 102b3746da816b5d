"""How the lists compare names: as a reader does, whatever the letter case or the Unicode form."""

import re
from collections.abc import Iterable
from contextlib import suppress
from unicodedata import normalize

from stompbroker.core.errors import Refused
from stompbroker.core.headers.address import Address, parse_addresses
from stompbroker.logs import printable
from stompbroker.patterns import Pattern

_ACCENTS = re.compile("[\u0300-\u036f]")


def fold(text: str) -> str:
    return text.lower() if text.isascii() else normalize("NFD", normalize("NFD", text).casefold())


def alphabetical(text: str) -> str:
    """A sort key that puts `apple` and `école` before `Zebra`."""
    return text.lower() if text.isascii() else _ACCENTS.sub("", fold(text))


class Search:
    """What was typed, or pasted from a page."""

    def __init__(self, text: str) -> None:
        wanted = fold(text.strip())
        # A page writes an ellipsis where it leaves out a part of a long name.
        self._pieces = wanted.split("\N{HORIZONTAL ELLIPSIS}")
        # Every address starts alike, so "queue" would otherwise find all of them.
        self._is_address = wanted.startswith("/")
        parts: tuple[Address, ...] = ()
        if self._is_address:
            with suppress(Refused):
                parts = parse_addresses(wanted)
        self._exact = set(map(str, parts))
        self._patterns = [(f"/{each.kind}/", Pattern(each.name)) for each in parts if each.wildcard]

    def finds(self, text: str, addresses: Iterable[str]) -> bool:
        """A wildcard or a composite address also finds each address that it stands for."""
        if self._has_pieces(fold(text)) or self._has_escaped(text):
            return True
        return self._is_address and any(map(self._finds_address, set(addresses)))

    def _finds_address(self, address: str) -> bool:
        folded = fold(address)
        if folded in self._exact or self._has_pieces(folded) or self._has_escaped(address):
            return True
        return bool(self._patterns) and any(
            folded.startswith(prefix) and pattern.matches(folded[len(prefix) :])
            for prefix, pattern in self._patterns
        )

    def _has_escaped(self, text: str) -> bool:
        """A page writes what is invisible as escapes."""
        return not text.isprintable() and self._has_pieces(fold(printable(text)))

    def _has_pieces(self, text: str) -> bool:
        place = 0
        for piece in self._pieces:
            if (place := text.find(piece, place)) < 0:
                return False
            place += len(piece)
        return True
