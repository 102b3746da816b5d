"""Compiles the REGEX patterns of one selector, and chooses how each value is searched."""

from contextlib import suppress
from functools import cached_property

from stompbroker.selector.errors import error_at, one_line
from stompbroker.selector.regex import bitmaps, structure
from stompbroker.selector.regex.engine import compile_pattern, utf8

# RE2's cost per character grows with its program, and a short pattern can have a long one.
_MAX_INSTRUCTIONS = 10_000
_INSTRUCTION_COST = 10  # Nanoseconds for one character, when RE2 cannot use its cached automaton.
# RE2 is mostly far quicker than the bitmaps, so it searches unless it could take this long.
_LONGEST_SEARCH = 20_000_000
# The bitmaps give way to RE2 after this many steps, and this many more for each instruction.
_STEPS = 500
_STEPS_FOR_INSTRUCTION = 4


class RegexCompiler:
    """The patterns of one selector share a limit on their size."""

    instructions = 0

    def compile(self, pattern: str, offset: int) -> "CompiledRegex":
        try:
            regex = CompiledRegex(pattern, self)
        except ValueError as error:
            raise error_at(offset, f"bad REGEX pattern: {one_line(str(error))}") from None
        self.instructions += regex.instructions
        if self.instructions > _MAX_INSTRUCTIONS:
            raise error_at(offset, "the REGEX patterns are too large; use smaller repeat counts")
        return regex


class CompiledRegex:
    """Call it with a value to learn whether the pattern occurs there."""

    def __init__(self, pattern: str, compiler: RegexCompiler) -> None:
        regex = compile_pattern(pattern)
        self._pattern = pattern
        self._compiler = compiler
        self._search = regex.search
        self.instructions: int = regex.programsize
        # The most nanoseconds that a search takes for each character of the value.
        self.scan_cost = self.instructions * _INSTRUCTION_COST

    @cached_property
    def _structure(self) -> structure.Group | None:
        return structure.read(self._pattern)

    def __call__(self, value: str) -> bool:
        data = utf8(value)
        longest = len(data) * self._compiler.instructions * _INSTRUCTION_COST
        if longest > _LONGEST_SEARCH and self._structure is not None:
            with suppress(bitmaps.TooLong):
                most_steps = _STEPS + _STEPS_FOR_INSTRUCTION * self.instructions
                return bitmaps.occurs(self._structure, value, most_steps)
        return self._search(data) is not None
