"""LIKE and REGEX. Both take time linear in the header."""

import re
from collections.abc import Callable

from stompbroker.selector.errors import error_at, one_line

# RE2's cost per character grows with its program, and a short pattern can have a long one.
_MAX_INSTRUCTIONS = 10_000
_MAX_MEMORY = 1 << 20

_Piece = list[str | None]  # the characters between two %; None stands for _


def like(pattern: str, escape: str | None) -> Callable[[str], bool]:
    """A test for the whole of a value against a LIKE pattern."""
    pieces = _split(pattern, escape)
    head = _at(pieces[0])
    head_size = len(pieces[0])
    if len(pieces) == 1:
        return lambda value: len(value) == head_size and head(value, 0)
    tail = _at(pieces[-1])
    tail_size = len(pieces[-1])
    middle = [(_finder(piece), len(piece)) for piece in pieces[1:-1] if piece]

    def matches(value: str) -> bool:
        start, end = head_size, len(value) - tail_size
        if start > end or not head(value, 0) or not tail(value, end):
            return False
        # A piece has a fixed length, so its first occurrence is the best: no backtracking.
        for find, size in middle:
            found = find(value, start, end)
            if found < 0:
                return False
            start = found + size
        return True

    return matches


def _split(pattern: str, escape: str | None) -> list[_Piece]:
    pieces: list[_Piece] = [[]]
    index = 0
    while index < len(pattern):
        char = pattern[index]
        index += 1
        if char == escape and pattern[index : index + 1] in ("%", "_", escape):
            pieces[-1].append(pattern[index])
            index += 1
        elif char == "%":
            pieces.append([])
        else:
            pieces[-1].append(None if char == "_" else char)
    return pieces


def _at(piece: _Piece) -> Callable[[str, int], bool]:
    if None in piece:
        match = _with_wildcards(piece).match
        return lambda value, start: match(value, start) is not None
    text = "".join(filter(None, piece))
    return lambda value, start: value.startswith(text, start)


def _finder(piece: _Piece) -> Callable[[str, int, int], int]:
    if None in piece:
        search = _with_wildcards(piece).search
        return lambda value, start, end: hit.start() if (hit := search(value, start, end)) else -1
    text = "".join(filter(None, piece))
    return lambda value, start, end: value.find(text, start, end)


def _with_wildcards(piece: _Piece) -> re.Pattern[str]:
    return re.compile("".join(re.escape(char) if char else "." for char in piece), re.DOTALL)


class RegexCompiler:
    """Compiles the REGEX patterns of one selector, which share a limit on their size."""

    _instructions = 0

    def compile(self, pattern: str, offset: int) -> Callable[[str], bool]:
        import re2  # on first use: most brokers never need it in memory

        options = re2.Options()
        options.log_errors = False
        options.never_capture = True
        options.max_mem = _MAX_MEMORY
        try:
            regex = re2.compile(_utf8(pattern), options)
        except re2.error as error:
            reason = error.args[0]
            if isinstance(reason, bytes):
                reason = reason.decode(errors="replace")
            raise error_at(offset, f"bad REGEX pattern: {one_line(reason)}") from None
        self._instructions += regex.programsize
        if self._instructions > _MAX_INSTRUCTIONS:
            raise error_at(offset, "the REGEX patterns are too large; use smaller repeat counts")
        return lambda value: regex.search(_utf8(value)) is not None


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
