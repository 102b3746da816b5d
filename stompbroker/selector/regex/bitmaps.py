"""A search that follows all partial matches at once, with one bit for each place in the value.

RE2 follows them one by one, so a long pattern on a long value costs it the product of the two.
Here each character of the pattern is two operations on an integer.
"""

from functools import lru_cache

from stompbroker.selector.regex.engine import compile_pattern, utf8
from stompbroker.selector.regex.structure import Character, Group, Node, Place, Repeat

# Making the bitmap of a character class counts as this many steps.
_ASCII_BITMAP = 100
_OTHER_BITMAP = 400
_FOR_DISTINCT_CHARACTER = 2
_WORD = r"(?:\w)"
_NEWLINE = r"(?:\n)"


class TooLong(Exception):
    """The search has used up its steps, as one for a group that repeats very often can."""


class _Value:
    """Bit n stands for the place before character n, or for that character."""

    def __init__(self, text: str) -> None:
        self.end = 1 << len(text)
        self.bitmaps: dict[str, int] = {}
        self._backwards = text[::-1]
        alphabet = "".join(sorted(set(text)))
        others = _OTHER_BITMAP + _FOR_DISTINCT_CHARACTER * len(alphabet)
        self.bitmap_steps = _ASCII_BITMAP if text.isascii() else others
        self._alphabet = utf8(alphabet)
        self._zeros = dict.fromkeys(map(ord, alphabet), "0")

    def make_bitmap(self, pattern: str) -> int:
        runs = compile_pattern(f"{pattern}+").findall(self._alphabet)
        members = b"".join(runs).decode(errors="surrogatepass")
        digits = self._zeros | dict.fromkeys(map(ord, members), "1")
        bitmap = self.bitmaps[pattern] = int(self._backwards.translate(digits), 2) if runs else 0
        return bitmap


# The patterns of one selector mostly search the same value, one after another.
_value_of = lru_cache(maxsize=1)(_Value)


def occurs(pattern: Group, text: str, most_steps: int) -> bool:
    value = _value_of(text)
    return bool(_Search(value, most_steps).after(pattern, 2 * value.end - 1))


class _Search:
    def __init__(self, value: _Value, most_steps: int) -> None:
        self._value = value
        self._steps_left = most_steps

    def after(self, node: Node, places: int) -> int:
        """The places at which a match of `node` ends, if it starts at one of these."""
        self._steps_left -= 1
        if self._steps_left < 0:
            raise TooLong
        if isinstance(node, Character):
            return (places & self._bitmap(node.pattern)) << 1
        if isinstance(node, Repeat):
            return self._after_repeat(node, places)
        if isinstance(node, Place):
            return places & self._places(node.kind)
        ends = 0
        for branch in node.branches:
            reached = places
            for part in branch:
                if not (reached := self.after(part, reached)):
                    break
            ends |= reached
        return ends

    def _after_repeat(self, repeat: Repeat, places: int) -> int:
        body, least, most = repeat
        for _ in range(least):
            if not (places := self.after(body, places)):
                return 0
        if most is None and isinstance(body, Character):
            # The carry of an addition runs to the end of each run of such characters.
            bitmap = self._bitmap(body.pattern)
            return (((places & bitmap) + bitmap) ^ bitmap) | places
        newest, count = places, least
        while newest and count != most:
            reached = places | self.after(body, newest)
            newest, places, count = reached ^ places, reached, count + 1
        return places

    def _bitmap(self, pattern: str) -> int:
        if (bitmap := self._value.bitmaps.get(pattern)) is not None:
            return bitmap
        self._steps_left -= self._value.bitmap_steps
        if self._steps_left < 0:
            raise TooLong
        return self._value.make_bitmap(pattern)

    def _places(self, kind: str) -> int:
        match kind:
            case r"\A":
                return 1
            case r"\z":
                return self._value.end
            case "^":
                return 1 | self._bitmap(_NEWLINE) << 1
            case "$":
                return self._value.end | self._bitmap(_NEWLINE)
        word = self._bitmap(_WORD)
        return word ^ word << 1
