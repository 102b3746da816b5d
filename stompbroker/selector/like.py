"""LIKE. A pattern is a series of fixed-length pieces, separated by `%`."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import takewhile

_Piece = list[str | None]  # None stands for `_`.

# These are nanoseconds for each character of the value. They choose between two ways to search.
_ATTEMPT_COST = 30  # The `re` module starts to compare a piece at one position.
_STEP_COST = 2  # It compares one more character there.
_BITMAP_COST = 4  # The bitmap of one character is built.
_FIND_COST = 5  # `str.find` looks for a piece that has no `_`.

# On a value this short, no pattern makes the `re` module slow.
_SHORT_VALUE = 256
_LONG_PIECE = 100
_ONLY_ONES = bytes(byte if byte == ord("1") else ord("0") for byte in range(256))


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
        positions = _positions_in(value) if end > _SHORT_VALUE else None
        # A piece has a fixed length, so its first occurrence is the best and nothing backtracks.
        for find, size in middle:
            found = find(value, start, end, positions)
            if found < 0:
                return False
            start = found + size
        return True

    return matches


def literal_prefix(pattern: str, escape: str | None) -> str:
    """The text with which every matching value starts."""
    return "".join(filter(None, takewhile(bool, _split(pattern, escape)[0])))


def scan_cost(pattern: str, escape: str | None) -> int:
    """About the most nanoseconds that a match takes for each character of the value."""
    middle = [piece for piece in _split(pattern, escape)[1:-1] if piece]
    return max(map(_search_cost, middle), default=0)


def _search_cost(piece: _Piece) -> int:
    """Past `_LONG_PIECE`, `str.find` and the bitmaps both gain on a comparison at each position."""
    size = min(len(piece), _LONG_PIECE)
    bitmaps = _BITMAP_COST * len(set(piece))
    return max(_ATTEMPT_COST + _STEP_COST * size, bitmaps) if None in piece else _FIND_COST + size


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


class _Positions:
    """Where characters occur in one value. Each answer is computed when it is first needed."""

    def __init__(self, value: str) -> None:
        self._value = value
        self._counts: dict[str, int] = {}
        self._bitmaps: dict[str, int] = {}

    def count(self, char: str) -> int:
        if char not in self._counts:
            self._counts[char] = self._value.count(char)
        return self._counts[char]

    def bitmap(self, char: str) -> int:
        """A bit for each character of the value, the first one highest, set where it is `char`."""
        if char not in self._bitmaps:
            marked = self._value
            if char != "1":
                marked = marked.replace("1", "2" if char == "0" else "0").replace(char, "1")
            self._bitmaps[char] = int(marked.encode("ascii", "replace").translate(_ONLY_ONES), 2)
        return self._bitmaps[char]


# The patterns of one selector mostly search the same value, one after another.
_positions_in = lru_cache(maxsize=1)(_Positions)


def _at(piece: _Piece) -> Callable[[str, int], bool]:
    if None in piece:
        match = _with_wildcards(piece).match
        return lambda value, start: match(value, start) is not None
    text = "".join(filter(None, piece))
    return lambda value, start: value.startswith(text, start)


def _finder(piece: _Piece) -> Callable[[str, int, int, _Positions | None], int]:
    """A function that gives the first position of `piece` within value[start:end], or -1."""
    literals = [(offset, char) for offset, char in enumerate(piece) if char]
    size = len(piece)
    if len(literals) == size:
        text = "".join(filter(None, piece))
        return lambda value, start, end, _: value.find(text, start, end)
    if not literals:
        return lambda value, start, end, _: start if start + size <= end else -1
    # The `re` module skips quickly to a literal, so leading `_` are left out of its pattern.
    lead, first = literals[0]
    search = _with_wildcards(piece[lead:]).search
    attempt_cost = _ATTEMPT_COST + _STEP_COST * size
    bitmaps_cost = _BITMAP_COST * len({char for _, char in literals})

    def find(value: str, start: int, end: int, positions: _Positions | None) -> int:
        if not positions or positions.count(first) * attempt_cost <= len(value) * bitmaps_cost:
            hit = search(value, start + lead, end)
            return hit.start() - lead if hit else -1
        # Try all starting positions at once, with one bit for each (the shift-and algorithm).
        choices = end - size - start + 1
        if choices <= 0:
            return -1
        starts = ((1 << choices) - 1) << (len(value) - start - choices)
        for offset, char in literals:
            starts &= positions.bitmap(char) << offset
            if not starts:
                return -1
        return len(value) - starts.bit_length()

    return find


def _with_wildcards(piece: _Piece) -> re.Pattern[str]:
    return re.compile("".join(re.escape(char) if char else "." for char in piece), re.DOTALL)
